"""Twilio's Media Streams: JSON messages that carry μ-law sound."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from duplex import events
from duplex.errors import InputError
from duplex.protocols.base import Command, Handshake, HangUp, Json, Protocol, PushAudio, as_base64
from duplex.protocols.parsing import Base64, Id, Wire, parse_json
from duplex.session.session import DuplexSession

_RATE = 8000
_MOST_MARKS = 512
_LEAST_S = 0.001
_Text = Annotated[str, Field(max_length=1000)]


class _Format(Wire):
    encoding: Literal["audio/x-mulaw"] = "audio/x-mulaw"
    rate: Literal[8000, "8000"] = Field(default=8000, alias="sampleRate")


class _Stream(Wire):
    id: Id = Field(alias="streamSid")
    call_sid: Id = Field(alias="callSid")
    parameters: dict[_Text, _Text] = Field({}, alias="customParameters", max_length=64)
    format: _Format = Field(_Format(), alias="mediaFormat")


class _Sound(Wire):
    payload: Base64
    track: str = "inbound"


class _Digit(Wire):
    digit: str


class _Name(Wire):
    name: str


class Start(Wire):
    event: Literal["start"]
    start: _Stream


class Media(Wire):
    event: Literal["media"]
    media: _Sound


class Dtmf(Wire):
    event: Literal["dtmf"]
    dtmf: _Digit


class Mark(Wire):
    event: Literal["mark"]
    mark: _Name


class Bare(Wire):
    event: Literal["connected", "stop"]


Event = Start | Media | Dtmf | Mark | Bare
_EVENT: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="event")])


class Twilio(Protocol[Event]):
    """A mark follows each word, and comes back once it has played. Only those words count as heard."""

    client_opens = can_transfer = True

    @classmethod
    def introduce(cls, data: str | bytes, handshake: Handshake) -> Handshake | None:
        match cls.parse(data):
            case Start(start=stream):
                caller = stream.parameters | {"call_sid": stream.call_sid}
                return replace(handshake, caller=caller, opening=stream.id)
            case Bare(event="connected"):
                return None
        raise InputError("a stream must begin with start", code="invalid_event")

    def __init__(self, session: DuplexSession, handshake: Handshake) -> None:
        super().__init__(session, handshake)
        session.configure(replace(session.config, output_rate=_RATE))
        self._stream = handshake.opening
        self._item_id, self._sent, self._count = "", 0.0, 0
        self._marks: dict[str, tuple[str, float]] = {}  # by name: the item, and the seconds of it before
        self._played = ("", 0.0)

    @property
    def unplayed(self) -> float:
        if not self._marks:
            return 0.0
        item_id, seconds = next(reversed(self._marks.values()))
        return max(seconds - self._played_of(item_id), _LEAST_S)

    @staticmethod
    def parse(data: str | bytes) -> Event:
        return parse_json(_EVENT, data, tag="event")

    def handle(self, message: Event) -> Iterator[Command]:
        match message:
            case Media(media=sound) if sound.track != "outbound":
                yield PushAudio(sound.payload, _RATE, "pcmu")
            case Mark(mark=mark) if mark.name in self._marks:  # those that `clear` sends back are not
                while mark.name in self._marks:
                    self._played = self._marks.pop(next(iter(self._marks)))
            case Dtmf(dtmf=press):
                self.session.press_key(press.digit)
            case Bare(event="stop"):
                self._keep_what_was_played()
                yield HangUp()

    def write(self, event: events.SessionEvent) -> Iterator[Json]:
        match event:
            case events.ReplyAudio(_, audio):
                self._sent = (self._sent if event.item_id == self._item_id else 0.0) + audio.seconds
                self._item_id = event.item_id
                yield self._message("media", payload=as_base64(audio.resampled(_RATE), "pcmu"))
            case events.ReplyText() | events.ReplyEnded(status="completed" | "failed") if self._item_id:
                self._count += 1
                self._marks[name := str(self._count)] = (self._item_id, self._sent)
                if len(self._marks) > _MOST_MARKS:
                    del self._marks[next(iter(self._marks))]
                yield self._message("mark", name=name)
            case events.SpeechStarted() | events.ReplyEnded() if self._item_id:
                self._keep_what_was_played()
                self._item_id = ""
                yield self._message("clear")

    def _keep_what_was_played(self) -> None:
        items = {item_id for item_id, _ in self._marks.values()}
        self._marks.clear()
        for item_id in items if self.session.is_open else ():
            with contextlib.suppress(InputError):  # a notice leaves no item
                self.session.truncate(item_id, self._played_of(item_id) + _LEAST_S)

    def _played_of(self, item_id: str) -> float:
        return self._played[1] if item_id == self._played[0] else 0.0

    def _message(self, event: str, **fields: str) -> Json:
        return {"event": event, "streamSid": self._stream} | ({event: fields} if fields else {})
