"""Asterisk's AudioSocket: frames of a kind, a length and a payload."""

import math
import uuid
from collections.abc import Iterator
from dataclasses import replace

from duplex import events
from duplex.endings import Ending
from duplex.errors import DuplexError, InputError
from duplex.protocols.base import Command, Handshake, HangUp, Protocol, PushAudio
from duplex.session.session import DuplexSession

HEADER_BYTES = 3

_HANG_UP, _UUID, _KEY, _SOUND, _ERROR = 0x00, 0x01, 0x03, 0x10, 0xFF
_RATES = dict(enumerate((8000, 12_000, 16_000, 24_000, 32_000, 44_100, 48_000, 96_000, 192_000), _SOUND))
_RATE, _FRAME_S, _FRAME_BYTES = 8000, 0.02, 320
_LONGEST_BURST_S = 0.2
_MOST_UNSENT_BYTES = 2 * _RATE

Frame = tuple[int, bytes]


def payload_bytes(header: bytes) -> int:
    return int.from_bytes(header[1:])


class AudioSocket(Protocol[Frame]):
    """Asterisk plays each frame as it comes, and hangs up after 2 s with none. So one goes out each beat."""

    client_opens, beat_seconds = True, _FRAME_S

    @classmethod
    def introduce(cls, data: str | bytes, handshake: Handshake) -> Handshake:
        kind, payload = cls.parse(data)
        if kind != _UUID or len(payload) != 16:
            raise InputError("a call must begin with its UUID", code="invalid_event")
        return replace(handshake, caller={"uuid": str(uuid.UUID(bytes=payload))})

    def __init__(self, session: DuplexSession, handshake: Handshake) -> None:
        super().__init__(session, handshake)
        session.configure(replace(session.config, output_rate=_RATE))
        self._unsent = bytearray()
        self._due = -math.inf

    @property
    def unplayed(self) -> float:
        return len(self._unsent) / _FRAME_BYTES * _FRAME_S

    @staticmethod
    def parse(data: str | bytes) -> Frame:
        assert isinstance(data, bytes)
        return data[0], data[HEADER_BYTES:]

    def handle(self, message: Frame) -> Iterator[Command]:
        kind, payload = message
        if kind in _RATES:
            yield PushAudio(payload[: len(payload) // 2 * 2], _RATES[kind], "pcm16")
        elif kind == _KEY:
            self.session.press_key(payload.decode("latin-1"))
        elif kind in (_HANG_UP, _ERROR):
            yield HangUp()
        else:
            raise InputError(f"a frame of the kind {kind:#04x} is not expected", code="invalid_event")

    def write(self, event: events.SessionEvent) -> tuple[()]:
        if isinstance(event, events.ReplyAudio):
            del self._unsent[:-_MOST_UNSENT_BYTES]
            self._unsent += event.audio.resampled(_RATE).pcm16()
        elif isinstance(event, events.ReplyEnded) and event.status in ("interrupted", "cancelled"):
            self._unsent.clear()
        return ()

    def beat(self, now: float) -> Iterator[bytes]:
        if now - self._due > _LONGEST_BURST_S:
            self._due = now
        while self._due <= now + _FRAME_S / 2:
            sound, self._due = bytes(self._unsent[:_FRAME_BYTES]), self._due + _FRAME_S
            del self._unsent[:_FRAME_BYTES]
            yield _frame(_SOUND, sound.ljust(_FRAME_BYTES, b"\0"))

    def farewell(self, ending: Ending) -> Iterator[bytes]:
        yield _frame(_ERROR if ending is Ending.FAILED else _HANG_UP)

    @classmethod
    def write_refusal(cls, error: DuplexError) -> Iterator[bytes]:
        yield _frame(_ERROR)


def _frame(kind: int, payload: bytes = b"") -> bytes:
    return bytes([kind]) + len(payload).to_bytes(2) + payload
