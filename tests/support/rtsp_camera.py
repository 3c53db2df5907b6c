"""An RTSP camera on loopback: H.264 over the TCP connection, behind a password."""

import asyncio
import base64
import contextlib
import itertools
import re
import struct
from fractions import Fraction

import av

PASSWORD = "s3cret"
_RATE = 10
_SDP = (
    "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=camera\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\n"
    "a=rtpmap:96 H264/90000\r\na=fmtp:96 packetization-mode=1\r\na=control:video\r\n"
)


class RtspCamera:
    """It shows `picture`. While `stalled`, it keeps its connections and sends nothing."""

    def __init__(self, picture):
        self.picture = picture
        self.stalled = False
        self._tasks = set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.url = f"rtsp://admin:{PASSWORD}@127.0.0.1:{self._server.sockets[0].getsockname()[1]}/live"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _serve(self, reader, writer):
        self._tasks.add(asyncio.current_task())
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError, asyncio.CancelledError):
            method = None
            while method != "PLAY":
                request = (await reader.readuntil(b"\r\n\r\n")).decode()
                allowed = base64.b64encode(f"admin:{PASSWORD}".encode()).decode() in request
                method = request.split()[0] if allowed else None
                body = _SDP if method == "DESCRIBE" else ""
                lines = [
                    "RTSP/1.0 200 OK" if allowed else "RTSP/1.0 401 Unauthorized",
                    re.search(r"CSeq: \d+", request)[0],
                    'WWW-Authenticate: Basic realm="camera"',
                    "Session: 1\r\nTransport: RTP/AVP/TCP;unicast;interleaved=0-1",
                    f"Content-Type: application/sdp\r\nContent-Length: {len(body)}\r\n\r\n{body}",
                ]
                writer.write("\r\n".join(lines).encode())
            await self._stream(writer)

    async def _stream(self, writer):
        encoder, numbers = av.CodecContext.create("libx264", "w"), itertools.count()
        encoder.height, encoder.width, _ = self.picture.shape
        encoder.pix_fmt, encoder.time_base, encoder.gop_size = "yuv420p", Fraction(1, _RATE), 1
        encoder.options = {"tune": "zerolatency"}
        for count in itertools.count():
            await asyncio.sleep(1 / _RATE)
            for packet in [] if self.stalled else encoder.encode(av.VideoFrame.from_ndarray(self.picture)):
                units = re.split(rb"\x00?\x00\x00\x01", bytes(packet))[1:]
                for unit in units:
                    kind = 96 | 128 * (unit is units[-1])
                    rtp = struct.pack("!BBHII", 128, kind, next(numbers), count * 90_000 // _RATE, 1) + unit
                    writer.write(struct.pack("!cBH", b"$", 0, len(rtp)) + rtp)
            await writer.drain()
