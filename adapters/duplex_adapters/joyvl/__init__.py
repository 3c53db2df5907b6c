"""JoyAI-VL-Interaction: a model that watches, and decides each second whether to speak."""

from duplex_adapters.joyvl.adapter import JoyVLDuplexAdapter
from duplex_adapters.joyvl.layouts import sample_frames
from duplex_adapters.joyvl.output import Action, OutputParser
from duplex_adapters.joyvl.policy import JoyVLPolicy

__all__ = ["Action", "JoyVLDuplexAdapter", "JoyVLPolicy", "OutputParser", "sample_frames"]
