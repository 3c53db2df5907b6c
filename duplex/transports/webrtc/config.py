"""How WebRTC finds a path through the network."""

import ipaddress
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from urllib.parse import unquote

from aiortc import RTCIceServer
from aiortc.rtcicetransport import parse_stun_turn_uri

from duplex.errors import SetupError

_CREDENTIALS = re.compile(r"(?P<scheme>turns?):(?P<user>[^:]+):(?P<password>.+)@(?P<place>[^@]+)")


@dataclass(frozen=True, kw_only=True)
class WebRtcConfig:
    """The defaults contact no one: media uses the address at which the caller reached the server.

    Each of `ice_servers` is stun:HOST[:PORT] or turn[s]:USER:PASSWORD@HOST[:PORT][?transport=tcp].
    """

    ice_servers: Sequence[str] = field(default=(), repr=False)
    udp_ports: range | None = None  # one for each call
    advertised_address: str | None = None  # where callers reach those ports, from outside a NAT or container

    def __post_init__(self) -> None:
        self.parsed_ice_servers()
        if (ports := self.udp_ports) is not None and not (ports and min(ports) > 0 and max(ports) < 65_536):
            raise SetupError("the UDP ports must run upward, from 1 to 65535 at most")
        try:
            if (
                self.advertised_address is not None
                and ipaddress.ip_address(self.advertised_address).is_unspecified
            ):
                raise ValueError
        except ValueError:
            raise SetupError(
                f"the advertised address must be one IP address, not {self.advertised_address!r}"
            ) from None

    def parsed_ice_servers(self) -> list[RTCIceServer]:
        return [_parse(server) for server in self.ice_servers]


def _parse(text: str) -> RTCIceServer:
    server = RTCIceServer(text)
    if secret := _CREDENTIALS.fullmatch(text):
        url = f"{secret['scheme']}:{secret['place']}"
        server = RTCIceServer(url, unquote(secret["user"]), unquote(secret["password"]))
    try:
        parsed = parse_stun_turn_uri(str(server.urls))
        if (parsed["scheme"] != "stun" and not secret) or "/" in parsed["host"] or parsed["port"] > 65_535:
            raise ValueError
    except ValueError:
        raise SetupError(
            "an ICE server must look like stun:HOST:3478 or turn:USER:PASSWORD@HOST:3478"
        ) from None  # the text may hold a password
    return server
