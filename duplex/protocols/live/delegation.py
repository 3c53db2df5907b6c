"""Hands the model's tool calls to the client, and brings back what it answers."""

import contextlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence

from duplex.chat import ToolCall
from duplex.conversation import Item, ToolResult, new_id
from duplex.errors import InputError
from duplex.protocols.base import Json
from duplex.protocols.live import schema
from duplex.protocols.parsing import BadEventError
from duplex.protocols.realtime.schema import FunctionTool
from duplex.session.notices import usual_words
from duplex.session.session import DuplexSession

DELEGATE = FunctionTool(
    name="delegate",
    description="Hand the user's request to the application, which has heard all that was said. Use it "
    "for whatever you cannot know or do yourself. Its answer comes later.",
)

_MOST_REMEMBERED = 256


class Delegations:
    """With the type `client`, the model has one tool, DELEGATE. With `responses`, it has the client's own."""

    def __init__(self, session: DuplexSession, config: schema.Delegation) -> None:
        self._session, self.config = session, config
        self._ids: deque[str] = deque(maxlen=_MOST_REMEMBERED)
        self._acknowledges_at: float | None = None
        self._withdraw: Callable[[], None] = lambda: None
        self._owes_reply = False

    def as_json(self) -> Json:
        backend = {"model": (self.config.responses and self.config.responses.model) or "duplex"}
        own = self.config.model_dump(include={"type", "acknowledgement_delay_ms"}, exclude_none=True)
        return own | ({"responses": backend} if self.config.type == "responses" else {})

    def update(self, changes: schema.Delegation) -> schema.Delegation:
        """The settings with those changes. Raises InputError."""
        if changes.type != self.config.type:
            raise _refusal("session.delegation.type", "cannot change")
        own = {name: value for name, value in changes if value is not None}
        if self.config.responses and changes.responses:
            given = {name: getattr(changes.responses, name) for name in changes.responses.model_fields_set}
            own["responses"] = self.config.responses.model_copy(update=given)
        return self.config.model_copy(update=own)

    def write(self, calls: Sequence[ToolCall], now: float, has_spoken: bool) -> Iterator[Json]:
        if not has_spoken:
            self._acknowledges_at = now + (self.config.acknowledgement_delay_ms or 0) / 1000
        self._ids.append(own_id := calls[0].id)
        delegation = {"id": own_id, "type": "delegation", "target": self.config.type}
        created = {"type": "session.delegation.created", "offset_ms": round(now * 1000)}
        if self.config.type == "client":
            yield created | {"delegation": delegation}
            return
        response = {"id": new_id("resp"), "object": "response", "status": "in_progress", "output": []}
        items = [_call_item(call) for call in calls]
        yield created | {"delegation": delegation | {"response_id": response["id"]}}
        steps: list[Json] = [
            {"type": "response.created", "response": response},
            *(
                {"type": "response.output_item.done", "output_index": n, "item": i}
                for n, i in enumerate(items)
            ),
            {"type": "response.completed", "response": response | {"status": "completed", "output": items}},
        ]
        for number, step in enumerate(steps):
            yield {
                "type": "response.event",
                "delegation_id": own_id,
                "event": step | {"sequence_number": number},
            }

    def append(self, message: schema.Append) -> None:
        if message.delegation_id and (message.delegation_id not in self._ids or self.config.type != "client"):
            raise _refusal("delegation_id", "names no delegation to the client")
        if message.type == "session.instructions.append":
            self._session.add_item(Item("system", (message.content,)))
            return
        aloud = message.type == "session.commentary.append"
        self._session.inform(message.content, aloud=aloud, call_id=(aloud and message.delegation_id) or "")
        self._stop_acknowledging()

    def answer(self, result: schema.Result | None) -> None:
        """A function's result, or with None, the word that they have all come."""
        if self.config.type != "responses":
            raise _refusal("type", "needs a delegation of the type responses")
        if result:
            self._session.add_item(Item("tool", (ToolResult(result.call_id, result.output),)))
        self._owes_reply |= result is None
        self._stop_acknowledging()

    def beat(self, now: float) -> None:
        if not self._session.is_open:
            return
        with contextlib.suppress(InputError):  # a reply is under way, so the next beat tries again
            if self._owes_reply:
                self._session.request_reply()
                self._owes_reply = False
            if self._acknowledges_at is not None and now >= self._acknowledges_at:
                self._acknowledges_at = None
                self._withdraw = self._session.say(usual_words(self._session.language).holding)

    def _stop_acknowledging(self) -> None:
        self._acknowledges_at = None
        self._withdraw()


def _call_item(call: ToolCall) -> Json:
    named = {"id": new_id("fc"), "call_id": call.id, "name": call.name, "arguments": call.arguments}
    return {"type": "function_call", "status": "completed", **named}


def _refusal(param: str, reason: str) -> BadEventError:
    return BadEventError(f"{param}: {reason}", "invalid_value", param)
