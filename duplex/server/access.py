"""Who may call: holders of an API key, and of a client secret that one of them had made.

A secret carries its own expiry and settings, sealed with its key, so replicas share nothing but the keys.
"""

import base64
import hashlib
import re
import secrets
import time
import zlib
from collections.abc import Sequence

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from starlette.requests import HTTPConnection

from duplex.errors import InputError, SetupError

MOST_SETTINGS_BYTES = 1 << 20
_SECRET_PREFIX = "ek_"
_RESUME_PREFIX = "duplex-resume-"
_LONGEST_SECRET = 7000  # it travels in a header, and servers take lines of 8 KiB
_BROWSERS_PREFIX = "openai-insecure-api-key."  # a page cannot set a WebSocket's headers, only subprotocols


class Access:
    """With no keys, anyone may do anything, and a secret only brings its settings."""

    def __init__(self, api_keys: Sequence[str]) -> None:
        self._keys = [api_keys] if isinstance(api_keys, str) else list(api_keys)
        if not all(isinstance(key, str) and re.fullmatch(r"[!-~]+", key) for key in self._keys):
            raise SetupError("an API key must be one or more ASCII letters, digits or signs, with no spaces")
        self._seals = {key: _seal_for(key) for key in self._keys or [""]}
        self.first_key = next(iter(self._seals))
        self._any_seal = MultiFernet(self._seals.values())

    @property
    def is_keyed(self) -> bool:
        return bool(self._keys)

    def has_key(self, client: HTTPConnection) -> bool:
        return not self._keys or any(is_same(_credential(client), key) for key in self._keys)

    def require_key(self, client: HTTPConnection) -> str:
        """Returns it, or "" if there are none. Raises InputError."""
        if not self.has_key(client):
            raise _refused(client, "an API key")
        return _credential(client) if self._keys else ""

    def admit(self, client: HTTPConnection, *, even_late: bool = False) -> str:
        """Returns the settings in the client's secret, as JSON, or "". Raises InputError."""
        if opened := self._open(_credential(client)):
            expires_at, _, settings = opened.partition(" ")
            if time.time() >= int(expires_at) and not even_late:
                raise InputError("the client secret has expired", code="client_secret_expired")
            return settings
        if not self.has_key(client):
            raise _refused(client, "an API key or a client secret")
        return ""

    def make_secret(self, key: str, expires_at: int, settings: str) -> str:
        sealed = self._seals[key].encrypt(zlib.compress(f"{expires_at} {settings}".encode(), 9))
        secret = _SECRET_PREFIX + sealed.decode().rstrip("=")  # a subprotocol cannot hold "="
        if len(secret) > _LONGEST_SECRET or len(settings) >= MOST_SETTINGS_BYTES // 2:
            raise InputError(
                "the session is too long for a client secret, which holds about 10,000 characters of prose: "
                "send the rest with session.update",
                code="session_too_large",
            )
        return secret

    def _open(self, secret: str) -> str | None:
        if not (secret.startswith(_SECRET_PREFIX) and secret.isascii()):
            return None
        sealed = secret.removeprefix(_SECRET_PREFIX)
        try:
            packed = self._any_seal.decrypt(sealed + "=" * (-len(sealed) % 4))
            # With no keys, anyone can seal anything.
            opened = zlib.decompressobj().decompress(packed, MOST_SETTINGS_BYTES).decode()
        except (InvalidToken, zlib.error, ValueError):
            return None
        return opened if re.match(r"[0-9]{1,12} ", opened) else None


def new_resume_token() -> str:
    return _RESUME_PREFIX + secrets.token_urlsafe(24)


def resume_token_of(client: HTTPConnection) -> str | None:
    """It comes in place of a key, and not in the URL, which proxies log."""
    return given if (given := _credential(client)).startswith(_RESUME_PREFIX) else None


def is_same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), secret.encode())


def _seal_for(key: str) -> Fernet:
    """Slow on purpose: whoever holds a secret could otherwise try short keys against it."""
    derived = hashlib.scrypt(key.encode(), salt=b"duplex client secrets", n=1 << 14, r=8, p=1, dklen=32)
    return Fernet(base64.urlsafe_b64encode(derived))


def _credential(client: HTTPConnection) -> str:
    scheme, _, value = client.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return value.strip()
    offered = (name for name in client.scope.get("subprotocols", ()) if name.startswith(_BROWSERS_PREFIX))
    return next(offered, "").removeprefix(_BROWSERS_PREFIX)


def _refused(client: HTTPConnection, wanted: str) -> InputError:
    cause = "what was given is not one" if _credential(client) else "none was given"
    return InputError(f"this needs {wanted}: {cause}", code="invalid_api_key")
