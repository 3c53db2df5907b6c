"""How WebRTC finds a path through the network."""

import base64
import hmac
import ipaddress
import re
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from urllib.parse import unquote

from aiortc import RTCIceServer
from aiortc.rtcicetransport import parse_stun_turn_uri

from duplex.errors import SetupError

CREDENTIAL_S = 3600

_CREDENTIALS = re.compile(r"(?P<scheme>turns?):(?P<user>[^:]+):(?P<password>.+)@(?P<place>[^@]+)")


@dataclass(frozen=True, kw_only=True)
class WebRtcConfig:
    """The defaults contact no one: media uses the address at which the caller reached the server.

    Each of `ice_servers` is stun:HOST[:PORT], or turn[s]:HOST[:PORT][?transport=tcp] with `turn_secret`.
    A TURN server that has only a lasting USER:PASSWORD@ before its host is used by this server alone.
    """

    ice_servers: Sequence[str] = field(default=(), repr=False)
    turn_secret: str | None = field(default=None, repr=False)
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
        return [_parse(server, self.turn_secret) for server in self.ice_servers]

    def ice_servers_for_clients(self) -> list[RTCIceServer]:
        """With no lasting password. Such a server still tells a client its address, which our relay needs."""
        servers = []
        for text, server in zip(self.ice_servers, self.parsed_ice_servers(), strict=True):
            if not _CREDENTIALS.fullmatch(text):
                servers.append(server)
            elif parse_stun_turn_uri(str(server.urls))["transport"] == "udp":
                servers.append(RTCIceServer("stun:" + str(server.urls).partition(":")[2].partition("?")[0]))
        return servers


def _with_expiring_credential(url: str, secret: str) -> RTCIceServer:
    """By the TURN REST API's scheme, which is coturn's use-auth-secret."""
    user = f"{int(time.time()) + CREDENTIAL_S}:{secrets.token_hex(8)}"
    return RTCIceServer(
        url, user, base64.b64encode(hmac.digest(secret.encode(), user.encode(), "sha1")).decode()
    )


def _parse(text: str, turn_secret: str | None) -> RTCIceServer:
    server = RTCIceServer(text)
    if turn_secret and text.startswith("turn") and "@" not in text:
        server = _with_expiring_credential(text, turn_secret)
    if secret := _CREDENTIALS.fullmatch(text):
        url = f"{secret['scheme']}:{secret['place']}"
        server = RTCIceServer(url, unquote(secret["user"]), unquote(secret["password"]))
    try:
        parsed = parse_stun_turn_uri(str(server.urls))
        if (
            (parsed["scheme"] != "stun" and not server.username)
            or "/" in parsed["host"]
            or parsed["port"] > 65_535
        ):
            raise ValueError
    except ValueError:
        raise SetupError(
            "an ICE server must look like stun:HOST:3478, turn:HOST:3478 with --turn-secret, "
            "or turn:USER:PASSWORD@HOST:3478"
        ) from None  # the text may hold a password
    return server
