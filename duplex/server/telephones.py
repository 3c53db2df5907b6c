"""How telephone calls reach a server."""

import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass, field

from yarl import URL

from duplex.errors import SetupError

Network = ipaddress.IPv4Network | ipaddress.IPv6Network


@dataclass(frozen=True, kw_only=True)
class TelephoneConfig:
    """Raises SetupError for a value that cannot be used."""

    twilio_auth_token: str | None = field(default=None, repr=False)
    public_url: str | None = None  # where Twilio reaches the app, if a proxy changes the host or the path
    audiosocket_port: int | None = None
    audiosocket_allow: Sequence[str] = ()  # addresses and networks; with none, it listens on loopback

    def __post_init__(self) -> None:
        if self.twilio_auth_token is not None and not self.twilio_auth_token.strip():
            raise SetupError("Twilio's auth token is empty")
        if self.public_url is not None and not _is_plain_url(self.public_url):
            raise SetupError(
                "the public URL must look like https://voice.example.com, with or without a path"
            )
        if self.audiosocket_port is not None and self.audiosocket_port not in range(65_536):
            raise SetupError("AudioSocket's port must be from 0 to 65535")
        if self.networks and self.audiosocket_port is None:
            raise SetupError("--audiosocket-allow needs --audiosocket-port")

    @property
    def networks(self) -> list[Network]:
        try:
            return [ipaddress.ip_network(each, strict=False) for each in self.audiosocket_allow]
        except ValueError as error:
            raise SetupError(
                f"AudioSocket allows addresses such as 10.0.0.5 or 10.0.0.0/24: {error}"
            ) from None


def _is_plain_url(text: str) -> bool:
    try:
        url = URL(text)
    except ValueError:
        return False
    return url.scheme in ("http", "https") and bool(url.host) and not (url.query or url.fragment or url.user)
