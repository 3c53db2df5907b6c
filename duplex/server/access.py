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
from dataclasses import dataclass, field

from cryptography.fernet import Fernet, InvalidToken
from starlette.requests import HTTPConnection

from duplex.errors import InputError, SetupError
from duplex.server.guesses import Guesses
from duplex.server.origins import is_loopback

MOST_SETTINGS_BYTES = 1 << 20
_SECRET_PREFIX = "ek_"
_OF_PROXIES = ("forwarded", "via", "x-real-ip", "cf-connecting-ip")
_RESUME_PREFIX = "duplex-resume-"
_LONGEST_SECRET = 7000  # it travels in a header, and servers take lines of 8 KiB
_BROWSERS_PREFIX = "openai-insecure-api-key."  # a page cannot set a WebSocket's headers, only subprotocols


@dataclass(frozen=True)
class Credential:
    """An API key, or a client secret that was made with it. On a server with no keys, `key` is ""."""

    key: str = field(repr=False)
    is_key: bool
    settings: str = field(default="", repr=False)  # a secret's, as JSON; no two secrets have the same


class Access:
    """With no keys, a secret only brings its settings, and anyone may do anything.

    But a proxy exposes a server without its knowing, so what one forwards needs `allow_anyone`.
    """

    def __init__(self, api_keys: Sequence[str], allow_anyone: bool) -> None:
        self.keys = [api_keys] if isinstance(api_keys, str) else list(api_keys)
        if not all(isinstance(key, str) and re.fullmatch(r"[!-~]+", key) for key in self.keys):
            raise SetupError("an API key must be one or more ASCII letters, digits or signs, with no spaces")
        self._seals = {key: _seal_for(key) for key in self.keys or [""]}
        self.first_key = next(iter(self._seals))
        self._allow_anyone = allow_anyone
        # A secret can be sealed with a guessed key. Counted apart, stale ones do not shut out a key's owner.
        self._wrong_keys, self._wrong_secrets = Guesses("keys"), Guesses("client secrets")

    @property
    def is_keyed(self) -> bool:
        return bool(self.keys)

    def has_key(self, client: HTTPConnection) -> bool:
        try:
            self.require_key(client)
        except InputError:
            return False
        return True

    def require_key(self, client: HTTPConnection, wanted: str = "an API key") -> str:
        """Returns it, or "" if there are none. Raises InputError."""
        if not self.keys:
            self._check_not_exposed(client)
            return ""
        if given := _credential(client):
            (guesses := self._guesses_like(given)).check(_address_of(client))
            if any(is_same(given, key) for key in self.keys):
                return given
            guesses.note(_address_of(client), given)
        cause = "what was given is not one" if given else "none was given"
        raise InputError(f"this needs {wanted}: {cause}", code="invalid_api_key")

    def admit(self, client: HTTPConnection, *, even_late: bool = False) -> Credential:
        """Raises InputError."""
        self._check_not_exposed(client)
        if given := _credential(client):
            self._guesses_like(given).check(_address_of(client))
        for key, seal in self._seals.items():
            if opened := _open(seal, given):
                expires_at, _, settings = opened.partition(" ")
                if time.time() >= int(expires_at) and not even_late:
                    raise InputError("the client secret has expired", code="client_secret_expired")
                return Credential(key, False, settings)
        return Credential(self.require_key(client, "an API key or a client secret"), True)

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

    def _guesses_like(self, given: str) -> Guesses:
        return self._wrong_secrets if given.startswith(_SECRET_PREFIX) else self._wrong_keys

    def _check_not_exposed(self, client: HTTPConnection) -> None:
        if not (self.keys or self._allow_anyone) and _is_forwarded(client):
            raise InputError(
                "this came through a proxy, and the server has no key: "
                "set --api-key, or add --allow-anyone if that is meant",
                code="proxy_needs_key",
            )


def is_from_this_machine(client: HTTPConnection) -> bool:
    return bool(client.client and is_loopback(client.client.host)) and not _is_forwarded(client)


def _address_of(client: HTTPConnection) -> str:
    return client.client.host if client.client else ""


def _is_forwarded(client: HTTPConnection) -> bool:
    return any(name in _OF_PROXIES or name.startswith("x-forwarded-") for name in client.headers)


def _open(seal: Fernet, secret: str) -> str | None:
    if not (secret.startswith(_SECRET_PREFIX) and secret.isascii()):
        return None
    sealed = secret.removeprefix(_SECRET_PREFIX)
    try:
        packed = seal.decrypt(sealed + "=" * (-len(sealed) % 4))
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
