"""A call's UDP sockets. aiortc has no loopback, port range or public address, so they are opened here."""

import asyncio
import contextlib
import errno
import functools
import ipaddress
import logging
import random
import socket
from collections.abc import Iterable

from aioice import Candidate, ice
from aioice.candidate import candidate_foundation, candidate_priority
from aiortc import RTCPeerConnection

from duplex.errors import DuplexError
from duplex.transports.webrtc.config import WebRtcConfig
from duplex.transports.webrtc.offer import Offer

logger = logging.getLogger(__name__)

_ICE_SERVER_PATIENCE_S = 2
_RECEIVE_BUFFER_BYTES = 1 << 20  # a key frame comes as one burst


def own_addresses() -> list[str]:
    """This machine's addresses, but for loopback."""
    return ice.get_host_addresses(use_ipv4=True, use_ipv6=True)


class Sockets:
    """Make it after the offer is applied, and before the answer is."""

    def __init__(self, peer: RTCPeerConnection, config: WebRtcConfig, offer: Offer, reached_at: str) -> None:
        self._config = config
        self._addresses = _choose_addresses(config, offer, reached_at)
        # Through a NAT or a container's published port, packets come in at an address that cannot be known.
        # An address of our own is bound as it is, or answers could leave from another.
        advertised = config.advertised_address
        self._binds_anywhere = advertised not in (None, reached_at) and advertised not in own_addresses()
        transports = [each.receiver.transport for each in peer.getTransceivers() if not each.stopped]
        transports += [peer.sctp.transport] if peer.sctp else []
        self._connections = {transport.transport._connection for transport in transports}
        for connection in self._connections:
            gather = functools.partial(self._gather, connection)
            connection.get_component_candidates = gather  # type: ignore[method-assign]

    @property
    def packets_received(self) -> int:
        """Including ICE's own checks, which go on while a caller is silent."""
        pairs = (pair for connection in self._connections for pair in connection.get_statistics())
        return sum(pair.packets_received + pair.requests_received + pair.responses_received for pair in pairs)

    async def _gather(self, connection: ice.Connection, component: int, **_: object) -> list[Candidate]:
        hosts = [await self._open(connection, component, address) for address in self._addresses]
        reflexive, relayed = await asyncio.gather(
            _ask_stun_server(connection, hosts),
            ice.Connection.get_component_candidates(connection, component, [], _ICE_SERVER_PATIENCE_S),
        )
        if connection.turn_server and not relayed:
            logger.warning("The TURN server gave no relay: check its address, user and password")
        return [*(host.local_candidate for host in hosts), *reflexive, *relayed]

    async def _open(self, connection: ice.Connection, component: int, address: str) -> ice.StunProtocol:
        anywhere = "::" if ":" in address else "0.0.0.0"
        udp = _bind(anywhere if self._binds_anywhere else address, self._config.udp_ports)
        _, protocol = await asyncio.get_running_loop().create_datagram_endpoint(
            lambda: ice.StunProtocol(connection), sock=udp
        )
        protocol.local_candidate = Candidate(
            foundation=candidate_foundation("host", "udp", address),
            component=component,
            transport="udp",
            priority=candidate_priority(component, "host"),
            host=address,
            port=udp.getsockname()[1],
            type="host",
        )
        connection._protocols.append(protocol)
        return protocol


def _choose_addresses(config: WebRtcConfig, offer: Offer, reached_at: str) -> list[str]:
    if config.advertised_address:
        return [config.advertised_address]
    try:
        reached = ipaddress.ip_address(reached_at)
    except ValueError:  # a Unix socket
        reached = ipaddress.ip_address("127.0.0.1")
    reached = getattr(reached, "ipv4_mapped", None) or reached
    addresses = [str(reached)]
    if config.ice_servers:
        addresses += own_addresses()
    elif reached.is_loopback:
        # Some browsers will not send to loopback. One on this machine shows addresses that are ours too.
        addresses += ["127.0.0.1", *(address for address in own_addresses() if address in offer.addresses)]
    return list(dict.fromkeys(addresses))


def _bind(address: str, ports: range | None) -> socket.socket:
    udp = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_DGRAM)
    with contextlib.suppress(OSError):
        udp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BUFFER_BYTES)
    reason = "all are in use"
    for port in random.sample(ports, len(ports)) if ports else [0]:
        try:
            udp.bind((address, port))
            return udp
        except OSError as error:
            reason = reason if error.errno == errno.EADDRINUSE else str(error.strerror)
    udp.close()
    raise DuplexError(f"the server has no UDP port for another call: {reason}", code="no_udp_port")


async def _ask_stun_server(connection: ice.Connection, hosts: Iterable[ice.StunProtocol]) -> list[Candidate]:
    if (server := connection.stun_server) is None:
        return []
    queries = (
        asyncio.wait_for(ice.server_reflexive_candidate(host, server), _ICE_SERVER_PATIENCE_S)
        for host in hosts
        if _can_reach(host.local_candidate.host, server[0])
    )
    answers = await asyncio.gather(*queries, return_exceptions=True)
    if not (found := [answer[0] for answer in answers if not isinstance(answer, BaseException)]):
        logger.warning("The STUN server did not answer")
    return found


def _can_reach(address: str, server: str) -> bool:
    """aioice asks STUN over IPv4 only."""
    return ":" not in address and address.startswith("127.") == server.startswith(("127.", "localhost"))
