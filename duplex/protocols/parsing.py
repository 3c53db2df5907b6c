"""From a message to a typed event, or to an error that names its cause."""

import binascii
import re
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from duplex.errors import DuplexError, InputError

T = TypeVar("T")

# An error's path also names the branches of unions, which mean nothing to a client.
_UNION_BRANCH = re.compile(
    r"constrained-\w+|(input|output)_(text|audio|image)|message|function_call(_output)?|literal\[.*|audio/pcm[ua]?"
)

_DEEPEST = 200  # pydantic's own limit
# The parser holds the GIL, and so every call, for a time that grows with the count of values.
_MOST_STRUCTURE = 200_000
_SLICE = 1 << 16


class BadEventError(InputError):
    def __init__(
        self, message: str, code: str, param: str | None = None, event_id: str | None = None
    ) -> None:
        super().__init__(message, code=code)
        self.param, self.event_id = param, event_id


def from_base64(value: object) -> bytes:
    if not isinstance(value, str):
        raise ValueError("must be a base64 string")
    try:
        return binascii.a2b_base64(value, strict_mode=True)
    except ValueError as error:
        raise ValueError("is not valid base64") from error


Base64 = Annotated[bytes, BeforeValidator(from_base64)]
Id = Annotated[str, Field(min_length=1, max_length=128)]


class Wire(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Event(Wire):
    event_id: Annotated[str, Field(max_length=512)] | None = None


def parse_json(kinds: TypeAdapter[T], message: str | bytes, tag: str | None = "type") -> T:
    """`tag` is the field that tells the `kinds` apart. Raises BadEventError, naming the first thing wrong."""
    if len(message) > _MOST_STRUCTURE:
        check_structure(message)
    try:
        return kinds.validate_json(message)
    except ValidationError as refusal:
        error = refusal.errors(include_url=False)[0]
        raise _explain(error, message, tag) from None


def error_json(error: DuplexError, cause: Event | None = None) -> dict[str, Any]:
    """As OpenAI's protocols tell of one. `cause` is the client's event that was refused."""
    param, event_id = (error.param, error.event_id) if isinstance(error, BadEventError) else (None, None)
    return {
        "type": "invalid_request_error" if isinstance(error, InputError) else "server_error",
        "code": error.code,
        "message": str(error),
        "param": param,
        "event_id": cause.event_id if cause else event_id,
    }


def check_structure(message: str | bytes) -> None:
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


def _explain(error: ErrorDetails, message: str | bytes, tag: str | None) -> BadEventError:
    kind, path = error["type"], error["loc"][bool(tag) :]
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
        given = error["ctx"]["tag"][:80]
        return BadEventError(
            f"the event type {given!r} is unknown or not supported", "invalid_event", tag, event_id
        )
    if not path:
        wanted = f"an event must be a JSON object with a {tag!r}" if tag else "the body must be a JSON object"
        return BadEventError(wanted, "invalid_event", tag, event_id)
    param = ".".join(str(step) for step in path if not _UNION_BRANCH.fullmatch(str(step)))[:200]
    if kind == "missing":
        return BadEventError(f"{param} is missing", "missing_required_parameter", param, event_id)
    if kind == "extra_forbidden":
        return BadEventError(f"{param} is unknown or not supported", "unknown_parameter", param, event_id)
    reason = error["msg"].removeprefix("Value error, ")[:300]
    if kind == "literal_error" and isinstance(error["input"], str):
        reason += f", not {error['input'][:40]!r}"
    return BadEventError(f"{param}: {reason}", "invalid_value", param, event_id)
