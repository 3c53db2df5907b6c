"""Takes Asterisk's connections. They bring no credential, so their address is all that admits them."""

import asyncio
import ipaddress
import logging

from duplex.endings import Ending
from duplex.errors import DuplexError, InputError
from duplex.protocols.audiosocket import HEADER_BYTES, AudioSocket, payload_bytes
from duplex.protocols.base import Handshake
from duplex.server.call import Caller
from duplex.server.sockets import listen
from duplex.server.switchboard import Switchboard
from duplex.server.telephones import TelephoneConfig
from duplex.transports.tcp import TcpCarrier

logger = logging.getLogger(__name__)


class AudioSocketServer:
    def __init__(self, switchboard: Switchboard, config: TelephoneConfig, patience: float) -> None:
        self._switchboard, self._patience = switchboard, patience
        self.port, self._allowed = config.audiosocket_port, config.networks
        self._servers: list[asyncio.Server] | None = None
        self._arriving: set[asyncio.Task[None]] = set()

    async def start(self) -> None:
        """Listens, if it has a port and does not yet. Raises SetupError."""
        if self.port is None or self._servers is not None:
            return
        self._servers = []
        for host in self._hosts():
            listener = listen(host, self.port, self._patience, "--audiosocket-port")
            self.port = listener.getsockname()[1]
            self._servers.append(await asyncio.start_server(self._accept, sock=listener))
            logger.info("AudioSocket on %s, port %d", host, self.port)

    async def aclose(self) -> None:
        for server in self._servers or ():
            server.close()
        for task in self._arriving:
            task.cancel()
        await asyncio.gather(*self._arriving, return_exceptions=True)

    def _hosts(self) -> list[str]:
        hosts = []
        for version, loopback, anywhere in ((4, "127.0.0.1", "0.0.0.0"), (6, "::1", "::")):
            if networks := [each for each in self._allowed if each.version == version]:
                hosts.append(loopback if all(each.is_loopback for each in networks) else anywhere)
        return hosts or ["127.0.0.1"]

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        carrier = TcpCarrier(reader, writer, HEADER_BYTES, payload_bytes)
        peer = writer.get_extra_info("peername")
        if peer and (not self._allowed or any(ipaddress.ip_address(peer[0]) in n for n in self._allowed)):
            self._arriving.add(task := asyncio.create_task(self._answer(carrier)))
            task.add_done_callback(self._arriving.discard)
        else:
            refusal = InputError("its address is not in --audiosocket-allow", code="address_not_allowed")
            self._switchboard.note_refusal(refusal, "An AudioSocket connection")
            carrier.give_up()

    async def _answer(self, carrier: TcpCarrier) -> None:
        try:
            await self._switchboard.connect(carrier, Caller(AudioSocket, Handshake()))
        except DuplexError as error:
            self._switchboard.note_refusal(error, "An AudioSocket connection")
            for message in AudioSocket.write_refusal(error):
                await carrier.send(message)
            await carrier.close(Ending.FAILED)
        except asyncio.CancelledError:
            carrier.give_up()
            raise
