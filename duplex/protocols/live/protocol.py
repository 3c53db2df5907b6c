"""The Live protocol's side of one call."""

from collections.abc import Iterator
from dataclasses import replace

from duplex import events
from duplex.chat import Role
from duplex.conversation import Item
from duplex.endings import Ending
from duplex.errors import DuplexError, InputError
from duplex.protocols.base import Command, Handshake, HangUp, Json, Protocol, PushAudio, ResumeOffer
from duplex.protocols.live import schema
from duplex.protocols.live.delegation import DELEGATE, Delegations
from duplex.protocols.live.timeline import Timeline, span
from duplex.protocols.parsing import error_json
from duplex.protocols.realtime import schema as realtime
from duplex.protocols.realtime.parse import check_schemas, parse_settings
from duplex.protocols.realtime.settings import Settings
from duplex.protocols.realtime.visitors import refused, without_agents_part
from duplex.session.session import DuplexSession

_USAGE_EVERY_S = 10
_NEVER = 2**31 - 1
_REASONS = {Ending.HUNG_UP: "close_requested", Ending.AGENT_HUNG_UP: "remote_hangup", Ending.IDLE: "expired"}


class Live(Protocol[schema.ClientEvent]):
    """Its settings are put as Realtime's, so a client secret and a visitor mean the same in both."""

    channel, id_field = "oai-events", "event_id"
    client_opens, beat_seconds = True, 0.04

    @classmethod
    def introduce(cls, data: str | bytes, handshake: Handshake) -> Handshake:
        if not isinstance(start := cls.parse(data), schema.Start):
            raise InputError(f"send session.start before {start.type}", code="invalid_event")
        return replace(handshake, opening=start)

    def __init__(self, session: DuplexSession, handshake: Handshake) -> None:
        super().__init__(session, handshake)
        self._start: schema.Start = handshake.opening
        self._is_visitor, self._usage_due = handshake.is_visitor, _USAGE_EVERY_S
        self._close_id: str | None = None
        wish = self._start.session
        settings = Settings.usual(session.config, session.can_speak)
        settings = settings.merged(parse_settings(handshake.hosts_settings or "{}"))
        self._settings = settings.merged(_as_realtime(wish))
        self._timeline = Timeline(self._settings.output_format)
        self._delegations = Delegations(session, wish.delegation or schema.Delegation(type="client"))
        self._configure(self._delegations.config, delegates=wish.delegation is not None)
        if not (wish.delegation or session.has_tools):
            self._configure(self._delegations.config, delegates=True)
        for message in wish.input or ():
            if self._is_visitor and message.role != "user":
                raise refused("add items other than the user's own")
            role: Role = "system" if message.role == "developer" else message.role
            session.add_item(Item(role, (message.content[0].text,)))

    def greet(self, has_speaker: bool, resume: ResumeOffer | None) -> Iterator[Json]:
        self._timeline.has_speaker = has_speaker
        yield _answer("session.started", self._start.event_id, session=self._as_json())

    @staticmethod
    def parse(data: str | bytes) -> schema.ClientEvent:
        return schema.parse(data)

    def handle(self, message: schema.ClientEvent) -> Iterator[Command]:
        now, sound = self._timeline.now, self._settings.input_format
        match message:
            case schema.AppendAudio() if not self._timeline.has_speaker:
                yield PushAudio(message.audio, sound.rate, sound.encoding)
            case schema.Bare(type="session.input_audio.mute" | "session.input_audio.unmute"):
                self.session.is_muted = message.type == "session.input_audio.mute"
                yield _answer(f"{message.type}d", message.event_id)
            case schema.Bare(type="session.close"):
                self._close_id = message.event_id
                yield HangUp()
            case schema.Start() | schema.AppendAudio():
                raise InputError(f"{message.type} has no place in this call", code="invalid_event")
            case schema.Update():
                if message.session.delegation:
                    self._configure(self._delegations.update(message.session.delegation), self._delegates)
                yield _answer("session.updated", message.event_id, session=self._as_json())
            case _ if self._is_visitor:
                raise refused(f"send {message.type}")
            case schema.Append():
                self._delegations.append(message)
                yield _answer(f"{message.type}ed", message.event_id, **span(now, now))
            case _:
                self._delegations.answer(message.item if isinstance(message, schema.CreateItem) else None)

    def write(self, event: events.SessionEvent) -> Iterator[Json]:
        yield from self._timeline.write(event)
        match event:
            case events.ReplyEnded(item=item, calls=calls) if calls:
                yield from self._delegations.write(calls, self._timeline.now, bool(item and item.text))
            case events.Failure(error):
                yield from self.write_error(error)

    def beat(self, now: float) -> Iterator[Json]:
        yield from self._timeline.advance(now)
        self._delegations.beat(now)
        if now >= self._usage_due:
            self._usage_due += _USAGE_EVERY_S
            yield {"type": "session.usage.updated", "usage": {"seconds": int(now)}}

    def farewell(self, ending: Ending) -> Iterator[Json]:
        reason, usage = _REASONS.get(ending, "connection_lost"), {"seconds": int(self._timeline.now)}
        yield _answer("session.closed", self._close_id, reason=reason, session=self._as_json(), usage=usage)

    @classmethod
    def write_error(cls, error: DuplexError, cause: schema.ClientEvent | None = None) -> Iterator[Json]:
        details = error_json(error, cause)
        yield {"type": "error", "error": {"client_event_id": details.pop("event_id"), **details}}

    def _configure(self, delegation: schema.Delegation, delegates: bool) -> None:
        backend = (delegation.type == "responses" and delegation.responses) or schema.Backend()
        parts = (self._start.session.instructions, backend.instructions)
        instructions = "\n\n".join(part for part in parts if part and part.strip()) or None
        update = realtime.SessionSettings(
            instructions=instructions, tools=backend.tools or [], tool_choice=backend.tool_choice
        )
        check_schemas(update, "session.delegation.responses.tools", None)
        if self._is_visitor:
            update = without_agents_part(update).model_copy(update={"tools": []})
        elif delegation.type == "client" and delegates:
            update = update.model_copy(update={"tools": [DELEGATE]})
        config, now = self._settings.merged(update).config, self.session.config
        rate = now.output_rate if self._timeline.has_speaker else self._settings.output_format.rate
        self.session.configure(replace(config, output_rate=rate, lead=now.lead))
        self._delegations.config, self._delegates = delegation, delegates

    def _as_json(self) -> Json:
        wish, sound = self._start.session, self._settings.output_format
        audio: Json = {"output": {"voice": self._settings.config.voice.name}}
        audio |= {} if self._timeline.has_speaker else {"format": sound.as_json() | {"rate": sound.rate}}
        own = {"id": self.session.id, "status": "active", "expires_at": _NEVER, "audio": audio}
        given = wish.model_dump(include={"model", "instructions", "speech_eagerness"}, exclude_none=True)
        return own | given | {"delegation": self._delegations.as_json()}


def _as_realtime(wish: schema.Session) -> realtime.SessionSettings:
    audio = wish.audio or schema.Audio()
    sound = realtime.Format(**audio.format.model_dump()) if audio.format else realtime.Format()
    turns = realtime.Vad(type="semantic_vad", eagerness=wish.speech_eagerness)
    heard = realtime.AudioInput(
        format=sound, turn_detection=turns if wish.speech_eagerness else realtime.Vad()
    )
    said = realtime.AudioOutput(format=sound, voice=audio.output.voice if audio.output else None)
    return realtime.SessionSettings(audio=realtime.AudioSettings(input=heard, output=said))


def _answer(kind: str, event_id: str | None, **fields: object) -> Json:
    return {"type": kind, **fields} | ({"client_event_id": event_id} if event_id else {})
