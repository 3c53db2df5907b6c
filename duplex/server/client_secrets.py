"""The request for a client secret, its answer, and what a secret brings to a call."""

import json
import time
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError

from duplex.conversation import new_id
from duplex.models import Models
from duplex.protocols.base import Handshake, Json
from duplex.protocols.realtime.parse import BadEventError, parse_settings
from duplex.protocols.realtime.schema import Wire
from duplex.protocols.realtime.settings import Settings
from duplex.server.access import Access

USUAL_SECONDS = 600


class _Expiry(Wire):
    anchor: Literal["created_at"] = "created_at"
    seconds: Annotated[int, Field(ge=10, le=7200)] = USUAL_SECONDS


class _Wish(Wire):
    expires_after: _Expiry | None = None
    session: dict[str, Any] | None = None
    caller: dict[str, Any] | None = None


def create_secret(body: bytes | str, key: str, access: Access, models: Models) -> Json:
    """Raises InputError, so that wrong settings fail here and not in the visitor's call."""
    try:
        wish = _Wish.model_validate_json(body.strip() or "{}")
    except ValidationError as refusal:
        error = refusal.errors(include_url=False, include_input=False)[0]
        param = ".".join(map(str, error["loc"]))
        raise BadEventError(
            f"{param or 'the body'}: {error['msg']}", "invalid_value", param or None
        ) from None
    if wish.caller and not access.is_keyed:
        raise BadEventError(
            "caller: the server has no API key, so anyone could claim to be anyone", "invalid_value", "caller"
        )
    session = json.dumps((wish.session or {}) | {"caller": wish.caller}, ensure_ascii=False)
    hidden = {"instructions": None} if not access.is_keyed and models.is_private(has_keys=False) else {}
    settings = Settings.usual(models.config, models.tts is not None).merged(parse_settings(session))
    expires_at = int(time.time()) + (wish.expires_after or _Expiry()).seconds
    return {
        "value": access.make_secret(key, expires_at, session),
        "expires_at": expires_at,
        "session": {"id": new_id("sess"), **settings.as_json(), **hidden},
    }


def opened(
    secret: str, query: Mapping[str, str], has_key: bool, access: Access, models: Models
) -> tuple[Handshake, Json]:
    """A client's handshake, and what the host says of the caller. `secret` is what its own held, or ""."""
    is_visitor = not (access.is_keyed and has_key) and models.is_private(has_keys=access.is_keyed)
    if not (secret and access.is_keyed):  # with no keys, the client could have sealed it
        return Handshake(query, (secret,) * bool(secret), is_visitor=is_visitor), {}
    return Handshake(query, (), secret, is_visitor), json.loads(secret).get("caller") or {}
