"""The request for a client secret, its answer, and what a secret brings to a call."""

import json
import time
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError

from duplex.conversation import new_id
from duplex.models import Models
from duplex.protocols.base import Handshake, Json
from duplex.protocols.parsing import BadEventError, Wire
from duplex.protocols.realtime.parse import parse_settings
from duplex.protocols.realtime.settings import Settings
from duplex.server.access import Access, Credential

USUAL_SECONDS = 600


class _Expiry(Wire):
    anchor: Literal["created_at"] = "created_at"
    seconds: Annotated[int, Field(ge=10, le=7200)] = USUAL_SECONDS


class _Wish(Wire):
    expires_after: _Expiry | None = None
    session: dict[str, Any] | None = None
    caller: dict[str, Any] | None = None
    max_calls: Annotated[int, Field(ge=1, le=100_000)] = 1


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
    own = {"caller": wish.caller, "max_calls": wish.max_calls, "nonce": new_id("secret")}
    session = json.dumps((wish.session or {}) | own, ensure_ascii=False)
    hidden = {"instructions": None} if not access.is_keyed and models.is_private(has_keys=False) else {}
    settings = Settings.usual(models.config, models.tts is not None).merged(parse_settings(session))
    expires_at = int(time.time()) + (wish.expires_after or _Expiry()).seconds
    return {
        "value": access.make_secret(key, expires_at, session),
        "expires_at": expires_at,
        "session": {"id": new_id("sess"), **settings.as_json(), **hidden},
    }


def opened(credential: Credential | None, query: Mapping[str, str]) -> Handshake:
    secret = credential.settings if credential else ""
    if not (credential and credential.key and secret):  # with no keys, the client could have sealed it
        return Handshake(query, (secret,) * bool(secret))
    return Handshake(query, (), secret, caller=json.loads(secret).get("caller") or {})


def calls_allowed(credential: Credential | None) -> int | None:
    """At once, on a client secret. With no keys, anyone can make more secrets, so there is no limit."""
    if not (credential and credential.key and credential.settings):
        return None
    return int(json.loads(credential.settings).get("max_calls", 1))
