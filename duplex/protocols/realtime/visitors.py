"""What a visitor, who has no API key, may neither change nor see of an agent."""

from collections import OrderedDict
from dataclasses import replace
from typing import TypeVar

from duplex import events
from duplex.errors import InputError
from duplex.protocols.realtime import schema
from duplex.session.history import MOST_ITEMS

S = TypeVar("S", bound=schema.ReplySettings)


def without_agents_part(settings: S) -> S:
    """Raises InputError if it has one. Clients send empty values as a matter of course, and those pass."""
    for name in ("instructions", "tools", "tool_choice"):
        if (value := getattr(settings, name)) and (name, value) != ("tool_choice", "auto"):
            raise refused(f"set {name}")
    return settings.model_copy(update={"instructions": None, "tools": None, "tool_choice": None})


def check_item(item: schema.AnyItem) -> None:
    """Raises InputError for one by which a visitor would speak as the agent, or as its owner."""
    if isinstance(item, schema.CallItem) or (isinstance(item, schema.MessageItem) and item.role != "user"):
        raise refused("add items other than the user's own")


def refused(wish: str) -> InputError:
    return InputError(f"this agent does not let a client {wish} without an API key", code="agent_is_private")


class HiddenTools:
    """Leaves out the server's tool calls and their results. No other event then names their items."""

    def __init__(self) -> None:
        self._follows: OrderedDict[str | None, str | None] = OrderedDict()  # the item before each hidden one

    def filter(self, event: events.SessionEvent) -> events.SessionEvent | None:
        match event:
            case events.ItemAdded(item, previous_id) if item.bridged:
                self._follows[item.id] = self._follows.get(previous_id, previous_id)
                if len(self._follows) > 2 * MOST_ITEMS:
                    self._follows.popitem(last=False)
                return None
            case events.ItemAdded(_, previous_id) if previous_id in self._follows:
                return replace(event, previous_id=self._follows[previous_id])
            case events.ItemDeleted(item_id) if item_id in self._follows:
                return None
            case events.TaskChanged():  # a client may know that it is waiting, though not for what
                return replace(event, title="The agent's own work", result=None)
        return event
