"""For testing an adapter, or a program that holds a session, with no model and no waiting."""

from duplex.testing.clock import in_virtual_time
from duplex.testing.conformance import check_adapter
from duplex.testing.scripted import ScriptedModel

__all__ = ["ScriptedModel", "check_adapter", "in_virtual_time"]
