"""From a message to a typed event, or to an error that names its cause."""

import json
import re
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from duplex.errors import InputError
from duplex.protocols.realtime.schema import (
    ClientEvent,
    CreateResponse,
    Event,
    ReplySettings,
    SessionSettings,
    UpdateSession,
)

_CLIENT_EVENT: TypeAdapter[ClientEvent] = TypeAdapter(Annotated[ClientEvent, Field(discriminator="type")])
# An error's path also names the branches of unions, which mean nothing to a client.
_UNION_BRANCH = re.compile(
    r"constrained-\w+|(input|output)_(text|audio|image)|message|function_call(_output)?|literal\[.*"
)

_DEEPEST = 200  # pydantic's own limit
# The parser holds the GIL, and so every call, for a time that grows with the count of values.
_MOST_STRUCTURE = 200_000
_MOST_SCHEMA_CHARACTERS = 1_000_000
_SLICE = 1 << 16


class BadEventError(InputError):
    def __init__(
        self, message: str, code: str, param: str | None = None, event_id: str | None = None
    ) -> None:
        super().__init__(message, code=code)
        self.param, self.event_id = param, event_id


def parse(message: str | bytes) -> ClientEvent:
    """Raises BadEventError, naming the first thing that is wrong."""
    if len(message) > _MOST_STRUCTURE:
        _check_structure(message)
    try:
        event = _CLIENT_EVENT.validate_json(message)
    except ValidationError as refusal:
        error = refusal.errors(include_url=False, include_input=False)[0]
        raise _explain(error, message) from None
    if type(event) is UpdateSession:
        _check_schemas(event.session, "session.tools", event.event_id)
    elif type(event) is CreateResponse and event.response:
        _check_schemas(event.response, "response.tools", event.event_id)
    return event


def parse_settings(text: str) -> SessionSettings:
    """A `session` that comes by itself, as with a WebRTC offer. Raises BadEventError."""
    _check_structure(text)
    try:
        session = json.dumps({"type": "session.update", "session": json.loads(text)})
    except (ValueError, RecursionError) as error:
        raise BadEventError(f"the session is not valid JSON: {error}", "invalid_json", "session") from error
    update = parse(session)
    assert isinstance(update, UpdateSession)
    return update.session


def _check_structure(message: str | bytes) -> None:
    """Counts what is neither white space nor inside a string: in slices, between which other threads run."""
    count, quotes, escape = 0, 0, b""
    for start in range(0, len(message), _SLICE):
        part = message[start : start + _SLICE]
        data = escape + (part.encode(errors="replace") if isinstance(part, str) else part)
        if b"\\" in data:
            data = data.replace(b"\\\\", b"__").replace(b'\\"', b"__")
        escape = b"\\" * data.endswith(b"\\")
        pieces = data.split(b'"')
        count += len(b"".join(pieces[quotes % 2 :: 2]).translate(None, b" \t\r\n"))
        quotes += len(pieces) - 1
        if count + quotes > _MOST_STRUCTURE:
            raise BadEventError(
                f"the message holds too many values: the limit is {_MOST_STRUCTURE:,} characters "
                "of JSON's punctuation and numbers",
                "too_many_values",
            )


def _check_schemas(settings: ReplySettings, param: str, event_id: str | None) -> None:
    """They may hold anything, and are sent back to the client and on to the model."""
    try:
        schemas = [tool.parameters for tool in settings.tools or ()]
        size = len(json.dumps(schemas, allow_nan=False, ensure_ascii=False))
    except ValueError:
        raise BadEventError(f"{param}: a number is not finite", "invalid_value", param, event_id) from None
    if size > _MOST_SCHEMA_CHARACTERS:
        reason = f"their parameters hold at most {_MOST_SCHEMA_CHARACTERS:,} characters in all"
        raise BadEventError(f"{param}: {reason}", "invalid_value", param, event_id)


def _explain(error: ErrorDetails, message: str | bytes) -> BadEventError:
    kind, path = error["type"], error["loc"][1:]
    if kind in ("json_invalid", "string_unicode"):
        reason = error["msg"].removeprefix("Invalid JSON: ")
        if reason.startswith("recursion limit"):
            return BadEventError(f"the message's JSON is nested over {_DEEPEST} deep", "invalid_json")
        return BadEventError(f"the message is not valid JSON: {reason}", "invalid_json")
    try:
        event_id = Event.model_validate_json(message).event_id
    except ValidationError:
        event_id = None
    if not path and kind == "union_tag_invalid":
        tag = error["ctx"]["tag"][:80]
        return BadEventError(
            f"the event type {tag!r} is unknown or not supported", "invalid_event", "type", event_id
        )
    if not path:
        return BadEventError(
            "an event must be a JSON object with a 'type'", "invalid_event", "type", event_id
        )
    param = ".".join(str(step) for step in path if not _UNION_BRANCH.fullmatch(str(step)))[:200]
    if kind == "missing":
        return BadEventError(f"{param} is missing", "missing_required_parameter", param, event_id)
    reason = error["msg"].removeprefix("Value error, ")[:300]
    return BadEventError(f"{param}: {reason}", "invalid_value", param, event_id)
