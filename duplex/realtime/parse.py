"""From a message to a typed event, or to an error that names its cause."""

import json
import re
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from duplex.errors import InputError
from duplex.realtime.schema import ClientEvent, Event, SessionSettings, UpdateSession

_CLIENT_EVENT: TypeAdapter[ClientEvent] = TypeAdapter(Annotated[ClientEvent, Field(discriminator="type")])
# An error's path also names the branches of unions, which mean nothing to a client.
_UNION_BRANCH = re.compile(
    r"constrained-\w+|(input|output)_(text|audio|image)|message|function_call(_output)?|literal\[.*"
)


class BadEventError(InputError):
    def __init__(
        self, message: str, code: str, param: str | None = None, event_id: str | None = None
    ) -> None:
        super().__init__(message, code=code)
        self.param, self.event_id = param, event_id


def parse(message: str | bytes) -> ClientEvent:
    """Raises BadEventError, naming the first thing that is wrong."""
    try:
        return _CLIENT_EVENT.validate_json(message)
    except ValidationError as refusal:
        error = refusal.errors(include_url=False, include_input=False)[0]
    try:
        event_id = Event.model_validate_json(message).event_id
    except ValidationError:
        event_id = None
    kind, path = error["type"], error["loc"][1:]
    if kind in ("json_invalid", "string_unicode"):
        raise BadEventError(
            f"the message is not valid JSON: {error['msg'].removeprefix('Invalid JSON: ')}", "invalid_json"
        )
    if not path and kind == "union_tag_invalid":
        tag = error["ctx"]["tag"][:80]
        raise BadEventError(
            f"the event type {tag!r} is unknown or not supported", "invalid_event", "type", event_id
        )
    if not path:
        raise BadEventError("an event must be a JSON object with a 'type'", "invalid_event", "type", event_id)
    param = ".".join(str(step) for step in path if not _UNION_BRANCH.fullmatch(str(step)))[:200]
    if kind == "missing":
        raise BadEventError(f"{param} is missing", "missing_required_parameter", param, event_id)
    reason = error["msg"].removeprefix("Value error, ")[:300]
    raise BadEventError(f"{param}: {reason}", "invalid_value", param, event_id)


def parse_settings(text: str) -> SessionSettings:
    """The `session` that comes with a WebRTC offer. Raises BadEventError."""
    try:
        update = parse(json.dumps({"type": "session.update", "session": json.loads(text)}))
    except (json.JSONDecodeError, RecursionError) as error:
        raise BadEventError(f"the session is not valid JSON: {error}", "invalid_json", "session") from error
    assert isinstance(update, UpdateSession)
    return update.session
