"""Turns messages into a model's own prompt text and tensors."""

import contextlib
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import transformers

from duplex.chat import Message, Tool
from duplex.engines.content import media_of, modality, to_template_parts, to_template_strings
from duplex.engines.refusals import classify
from duplex.engines.thoughts import mentions_thinking, thinking_switch
from duplex.engines.tools import describe_tool
from duplex.errors import MediaLimitError, ModelError, SetupError
from duplex.media import SPEECH_RATE, Audio, Frame

SMOL_VLM = ("smolvlm", "idefics3")


class Prompter:
    def __init__(self, folder: Path, config: Any, chat_template: str | None, thinking: bool) -> None:
        self._thinking = thinking
        self._processor = _load_processor(folder, config)
        self.tokenizer = getattr(self._processor, "tokenizer", self._processor)
        self._template = chat_template or self._processor.chat_template or self.tokenizer.chat_template
        if not self._template:
            raise SetupError(f"this '{config.model_type}' model has no chat template: give it one")
        self.placeholders: dict[str, str] = {
            kind: token
            for kind in ("image", "audio")
            if self.tokenizer is not self._processor
            and (token := getattr(self._processor, f"{kind}_token", None))
        }
        self.thinks = mentions_thinking(str(self._template))
        self.sample = self.render([Message("user", "Hello")])  # a broken template fails now, not in a call
        self.will_think = self.thinks and thinking
        self.stop_tokens = {*_stop_tokens(folder, config), self.tokenizer.eos_token_id}

    def render(self, messages: Sequence[Message], tools: Sequence[Tool] = ()) -> str:
        kinds = [modality(part) for part in media_of(messages)]
        if unknown := set(kinds) - set(self.placeholders):
            raise MediaLimitError(f"this model takes no {unknown.pop()} input")
        if self._takes_parts:
            text = self._apply(to_template_parts(messages), tools)
        else:
            text = self._apply(to_template_strings(messages, self.placeholders), tools)
        for kind, placeholder in self.placeholders.items():
            if (found := text.count(placeholder)) != kinds.count(kind):
                raise ModelError(f"the prompt has {found} {placeholder} for {kinds.count(kind)} {kind} parts")
        return text

    @property
    def offers_tools(self) -> bool:
        """Whether the template describes tools itself, and asks for calls in the form that we read."""
        with contextlib.suppress(Exception):
            return '<tool_call>\n{"name"' in self.render([Message("user", "Hello")], [Tool("probe")])
        return False

    def tokenize(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False))

    def process(self, text: str, media: Sequence[Frame | Audio]) -> Any:
        """The network's inputs, with each placeholder expanded to its many tokens."""
        inputs: dict[str, Any] = {}
        if images := [part.image for part in media if isinstance(part, Frame)]:
            inputs["images"] = [images]
        if clips := [part.resampled(SPEECH_RATE).samples for part in media if isinstance(part, Audio)]:
            inputs |= {"audio": clips, "sampling_rate": SPEECH_RATE}
        return self._processor(text=[text], add_special_tokens=False, return_tensors="pt", **inputs)

    @functools.cached_property
    def _takes_parts(self) -> bool:
        """A template for strings fails on a list, or prints it."""
        try:
            text = self._apply(to_template_parts([Message("user", "probe")]))
        except Exception:
            return False
        return "probe" in text and "'type'" not in text

    def _apply(self, messages: list[dict[str, Any]], tools: Sequence[Tool] = ()) -> str:
        offered = [{"type": "function", "function": describe_tool(tool)} for tool in tools] or None
        options = {"add_generation_prompt": True, "tokenize": False} | thinking_switch(self._thinking)
        try:
            return str(
                self.tokenizer.apply_chat_template(
                    messages, chat_template=self._template, tools=offered, **options
                )
            )
        except jinja2.TemplateError as error:
            raise classify(f"the chat template failed: {error}") from error


def _stop_tokens(folder: Path, config: Any) -> list[int]:
    has_own = (folder / "generation_config.json").exists()
    kind = transformers.GenerationConfig
    stops = (kind.from_pretrained(folder) if has_own else kind.from_model_config(config)).eos_token_id
    return stops if isinstance(stops, list) else [stops]


def _load_processor(folder: Path, config: Any) -> Any:
    if config.model_type not in SMOL_VLM:
        return transformers.AutoProcessor.from_pretrained(folder)
    # SmolVLM's own processor is this one plus video files, for which it demands torchvision.
    processor = transformers.Idefics3Processor.from_pretrained(folder)
    # Split into tiles, one picture would cost up to seventeen.
    processor.image_processor.do_image_splitting = False
    processor.image_processor.size = dict(processor.image_processor.max_image_size)
    return processor
