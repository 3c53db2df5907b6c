"""For testing an agent, an adapter or a program that holds a session, with no model and no waiting."""

from duplex.testing.caller import Caller
from duplex.testing.clock import in_virtual_time
from duplex.testing.conformance import check_adapter
from duplex.testing.scripted import ScriptedModel

__all__ = ["Caller", "ScriptedModel", "check_adapter", "in_virtual_time"]
