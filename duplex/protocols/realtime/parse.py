"""From a message to a typed event of Realtime's."""

import json
from typing import Annotated

from pydantic import Field, TypeAdapter

from duplex.protocols.parsing import BadEventError, check_structure, parse_json
from duplex.protocols.realtime.schema import (
    ClientEvent,
    CreateResponse,
    ReplySettings,
    SessionSettings,
    UpdateSession,
)

_CLIENT_EVENT: TypeAdapter[ClientEvent] = TypeAdapter(Annotated[ClientEvent, Field(discriminator="type")])
_MOST_SCHEMA_CHARACTERS = 1_000_000


def parse(message: str | bytes) -> ClientEvent:
    """Raises BadEventError, naming the first thing that is wrong."""
    event = parse_json(_CLIENT_EVENT, message)
    if type(event) is UpdateSession:
        check_schemas(event.session, "session.tools", event.event_id)
    elif type(event) is CreateResponse and event.response:
        check_schemas(event.response, "response.tools", event.event_id)
    return event


def parse_settings(text: str) -> SessionSettings:
    """A `session` that comes by itself, as with a WebRTC offer. Raises BadEventError."""
    check_structure(text)
    try:
        session = json.dumps({"type": "session.update", "session": json.loads(text)})
    except (ValueError, RecursionError) as error:
        raise BadEventError(f"the session is not valid JSON: {error}", "invalid_json", "session") from error
    update = parse(session)
    assert isinstance(update, UpdateSession)
    return update.session


def check_schemas(settings: ReplySettings, param: str, event_id: str | None) -> None:
    """They may hold anything, and are sent back to the client and on to the model."""
    try:
        schemas = [tool.parameters for tool in settings.tools or ()]
        size = len(json.dumps(schemas, allow_nan=False, ensure_ascii=False))
    except ValueError:
        raise BadEventError(f"{param}: a number is not finite", "invalid_value", param, event_id) from None
    if size > _MOST_SCHEMA_CHARACTERS:
        reason = f"their parameters hold at most {_MOST_SCHEMA_CHARACTERS:,} characters in all"
        raise BadEventError(f"{param}: {reason}", "invalid_value", param, event_id)
