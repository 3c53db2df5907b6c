"""A small client for a Realtime server."""

import base64
import contextlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, ConnectionClosedOK, InvalidStatus, WebSocketException
from yarl import URL

from duplex.endings import Ending
from duplex.errors import DuplexError, SetupError, describe
from duplex.media import Audio, Frame
from duplex.media.audio import join
from duplex.media.pcm import PcmDecoder
from duplex.protocols.base import MOST_MESSAGE_BYTES

__all__ = ["RealtimeClient", "Reply"]

RATE = 24_000
_APPEND_BYTES = 2 * RATE
_OPEN_TIMEOUT_S = 60  # a server holds the handshake while its models load
_CLOSE_TIMEOUT_S = 2  # its answer can be stuck behind events that nobody will read
_SCHEMES = {"http": "ws", "https": "wss", "ws": "ws", "wss": "wss"}


@dataclass(frozen=True)
class Reply:
    text: str
    audio: Audio  # empty if the reply was only text
    status: str  # "completed", "cancelled" or "incomplete"
    heard: str | None  # the transcript of the user's speech, if one came meanwhile


class RealtimeClient:
    """One call to the server at `url`, with or without its scheme and /v1/realtime.

    `async with` connects, and hangs up at the end. A bad URL or key, or a server that is down or refuses,
    raises SetupError. A lost connection raises DuplexError from any method, and is not resumed.

    Sending does not wait for the server: what it refuses comes back as an error event. Read with `reply`,
    or with `async for` to get every event as a dict, in one task at a time.
    """

    def __init__(self, url: str, *, api_key: str | None = None) -> None:
        self._url = _realtime_url(url).update_query(errors=1)
        if (key := (api_key or "").strip()) and not (key.isascii() and key.isprintable()):
            raise SetupError("the key holds a character that is not printable ASCII")
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}
        self._socket: ClientConnection

    async def __aenter__(self) -> Self:
        """Raises SetupError: with the server's own message and code, if it gives them as it refuses."""
        try:
            self._socket = await connect(
                str(self._url),
                additional_headers=self._headers,
                close_timeout=_CLOSE_TIMEOUT_S,
                compression=None,
                max_size=MOST_MESSAGE_BYTES,
                open_timeout=_OPEN_TIMEOUT_S,
                proxy=None if self._url.host in ("localhost", "127.0.0.1", "::1") else True,
            )
        except (OSError, WebSocketException) as error:
            if isinstance(error, InvalidStatus) and (refusal := _refusal(error.response.body)):
                raise refusal from error
            address = self._url.with_user(None).with_query(None)
            reason = (
                "is the server running there?" if type(error) is ConnectionRefusedError else describe(error)
            )
            raise SetupError(f"cannot connect to {address}: {reason}") from error
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._socket.close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> dict[str, Any]:
        try:
            event: dict[str, Any] = json.loads(await self._socket.recv())
        except ConnectionClosedOK:
            raise StopAsyncIteration from None
        except ConnectionClosed as error:
            raise _lost(error) from error
        except ValueError as error:
            raise DuplexError("the server sent something that is not a Realtime event") from error
        return event

    async def send(self, event_type: str, **fields: object) -> None:
        """Any client event, such as `send("response.cancel")`."""
        try:
            await self._socket.send(json.dumps({"type": event_type, **fields}))
        except ConnectionClosed as error:
            raise _lost(error) from error

    async def update_session(self, **settings: object) -> None:
        """Takes the fields of `session.update`, such as `instructions`. The others stay as they are."""
        await self.send("session.update", session={"type": "realtime", **settings})

    async def send_audio(self, audio: Audio) -> None:
        """Adds microphone sound, at any rate. Cancelling may leave its first part sent."""
        pcm = audio.resampled(RATE).pcm16()
        for start in range(0, len(pcm), _APPEND_BYTES):
            await self.send("input_audio_buffer.append", audio=_base64(pcm[start : start + _APPEND_BYTES]))

    async def send_text(self, text: str) -> None:
        """Adds a user's message. It gets no reply until you `ask`."""
        await self._send_part({"type": "input_text", "text": text})

    async def send_image(self, image: Frame) -> None:
        """A picture that stays in the conversation."""
        await self._send_part({"type": "input_image", "image_url": image.data_url})

    async def send_frame(self, frame: Frame) -> None:
        """The newest frame of a video."""
        await self.send("duplex.video.append", image=_base64(frame.jpeg), time=frame.time)

    async def ask(self) -> Reply:
        """Requests a reply to what was sent, and waits for it as `reply` does."""
        await self.send("response.create")
        return await self.reply()

    async def reply(self) -> Reply:
        """Reads events to the end of the next reply. Raises DuplexError, with its code, at an error event.

        Cancelling loses what was read so far, and the server goes on: `send("response.cancel")` stops it.
        """
        text, heard, chunks, decoder = "", None, [], PcmDecoder()
        async for event in self:
            match event.get("type"):
                case "error":
                    raise DuplexError(event["error"]["message"], code=event["error"].get("code"))
                case "conversation.item.input_audio_transcription.completed":
                    heard = event["transcript"]
                case "response.output_audio.delta":
                    chunks.append(decoder.decode(base64.b64decode(event["delta"])))
                case "response.output_audio_transcript.delta" | "response.output_text.delta":
                    text += event["delta"]
                case "response.done" if event["response"]["status"] != "failed":  # its error came before it
                    return Reply(text, Audio(join(chunks), RATE), event["response"]["status"], heard)
        raise DuplexError("the server hung up before it replied", code="connection_closed")

    def check_goodbye(self) -> None:
        """Once the events have ended: raises DuplexError, unless that is because the agent hung up."""
        if self._socket.close_reason != Ending.AGENT_HUNG_UP.value:
            raise DuplexError("the server ended the call", code="connection_closed")

    async def _send_part(self, part: Mapping[str, str]) -> None:
        await self.send(
            "conversation.item.create", item={"type": "message", "role": "user", "content": [part]}
        )


def _realtime_url(text: str) -> URL:
    try:
        url = URL(text if "://" in text else f"ws://{text}")
        if not url.host:
            raise ValueError("it has no host")
        url = url.with_scheme(_SCHEMES[url.scheme])
    except (ValueError, KeyError) as error:
        raise SetupError("the server's URL must look like ws://127.0.0.1:8000") from error
    path = url.path.rstrip("/")
    if not path.endswith("/realtime"):
        path = path.removesuffix("/v1") + "/v1/realtime"
    return url.with_path(path, keep_query=True)


def _refusal(body: bytes | bytearray) -> SetupError | None:
    with contextlib.suppress(ValueError, RecursionError):
        match json.loads(body):
            case {"error": {"message": str(message), **others}} if message:
                return SetupError(message, code=code if isinstance(code := others.get("code"), str) else None)
    return None


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _lost(error: ConnectionClosed) -> DuplexError:
    reason = (error.rcvd and error.rcvd.reason) or "it stopped, or the network failed"
    return DuplexError(f"the connection to the server was lost: {reason}", code="connection_closed")
