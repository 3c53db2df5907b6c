"""A TCP connection as a carrier."""

import asyncio
import contextlib
from collections.abc import Callable

from duplex.endings import Ending
from duplex.transports.carrier import Carrier, Receiver

_CLOSE_PATIENCE_S = 1


class TcpCarrier(Carrier):
    """Each message has a header of `header_bytes`, from which `payload_bytes` tells how much follows."""

    transport = "tcp"

    def __init__(
        self,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        header_bytes: int,
        payload_bytes: Callable[[bytes], int],
    ) -> None:
        self._reader, self._writer = reader, writer
        self._header_bytes, self._payload_bytes = header_bytes, payload_bytes
        self._ending = Ending.HUNG_UP

    async def open(self, wants_video: bool) -> None:
        return

    def give_up(self) -> None:
        self._writer.transport.abort()

    async def send(self, message: str | bytes) -> None:
        if not self._writer.is_closing():
            self._writer.write(message.encode() if isinstance(message, str) else message)
            with contextlib.suppress(OSError):  # `read` sees the same disconnection
                await self._writer.drain()

    async def receive(self) -> bytes | None:
        try:
            header = await self._reader.readexactly(self._header_bytes)
            return header + await self._reader.readexactly(self._payload_bytes(header))
        except (EOFError, ConnectionResetError, BrokenPipeError):  # it closed with our sound unread
            return None
        except OSError:
            self._ending = Ending.LOST
            return None

    async def read(self, receiver: Receiver) -> Ending:
        while message := await self.receive():
            await receiver.receive(message)
        return self._ending

    async def close(self, ending: Ending) -> None:
        """Closing with input unread would reset the connection, and could lose our last message."""
        try:
            with contextlib.suppress(OSError, RuntimeError):
                self._writer.write_eof()
                async with asyncio.timeout(_CLOSE_PATIENCE_S):
                    while await self._reader.read(1 << 16):
                        pass
        finally:
            self.give_up()
