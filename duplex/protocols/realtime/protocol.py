"""The Realtime protocol's side of one call."""

import contextlib
import functools
from collections.abc import Generator, Iterator, Mapping
from dataclasses import asdict, replace

from duplex.conversation import Content, Item
from duplex.errors import DuplexError, InputError
from duplex.events import Failure, HungUp, RecordingChanged, SessionEvent
from duplex.protocols.base import (
    Command,
    Compute,
    Handshake,
    Json,
    Protocol,
    PushAudio,
    PushFrame,
    ResumeOffer,
)
from duplex.protocols.realtime import schema
from duplex.protocols.realtime.items import check_input, read_item, read_media, write_item
from duplex.protocols.realtime.parse import parse, parse_settings
from duplex.protocols.realtime.settings import Settings
from duplex.protocols.realtime.visitors import HiddenTools, S, check_item, refused, without_agents_part
from duplex.protocols.realtime.writer import EventWriter, error_event
from duplex.session.session import DuplexSession


class Realtime(Protocol[schema.ClientEvent]):
    subprotocol, channel, id_field = "realtime", "oai-events", "event_id"

    @classmethod
    def screen(cls, headers: Mapping[str, str]) -> None:
        offered = headers.get("sec-websocket-protocol", "")
        if "realtime=v1" in headers.get("openai-beta", "").lower() or "openai-beta.realtime-v1" in offered:
            raise beta_refusal()

    def __init__(self, session: DuplexSession, handshake: Handshake) -> None:
        super().__init__(session, handshake)
        self._model = handshake.query.get("model", "duplex")
        self.can_resume = handshake.query.get("duplex") == "1"
        self._wants_failures = self.can_resume or handshake.query.get("errors") == "1"
        self._writer = EventWriter(extensions=self.can_resume)
        self._settings = Settings.usual(session.config, session.can_speak)
        self._is_visitor, self._hidden = handshake.is_visitor, HiddenTools()
        if handshake.hosts_settings:
            self._update(parse_settings(handshake.hosts_settings))
        for text in handshake.settings:
            self._update(self._allowed(parse_settings(text)))

    def greet(self, has_speaker: bool, resume: ResumeOffer | None) -> Iterator[Json]:
        self._writer.has_speaker, self._writer.is_playing = has_speaker, False
        greeting = self._session_event("session.created") | ({"resume": asdict(resume)} if resume else {})
        senses = {"can_see": self.session.can_see, "can_hear": self.session.can_hear}
        yield greeting | (senses if self.can_resume else {})

    def parse(self, data: str | bytes) -> schema.ClientEvent:
        return parse(data)

    def handle(self, message: schema.ClientEvent) -> Iterator[Command]:
        session, sound = self.session, self._settings.input_format
        match message:
            case schema.AppendAudio():
                yield PushAudio(message.audio, sound.rate, sound.encoding)
            case schema.AppendVideo():
                yield PushFrame(message.image, message.time)
            case schema.ClearVideo():
                session.clear_frame()
            case schema.SetWatch():
                session.set_watch(message.instruction)
            case schema.AddWatch():
                session.add_watch(message.instruction, message.name)
            case schema.CancelWatch():
                session.cancel_watch(message.name)
            case schema.CancelTask():
                session.cancel_task(message.task_id)
            case schema.SendText():
                session.push_text(message.text, item_id=message.item_id)
            case schema.Ping() if self.can_resume:
                yield {"type": "duplex.pong", "ping_id": message.event_id}
            case schema.ClearOutput():
                yield from self._clear_output()
            case schema.CommitAudio():
                session.commit_audio()
            case schema.ClearAudio():
                session.clear_audio()
                yield {"type": "input_audio_buffer.cleared"}
            case schema.UpdateSession():
                self._update(self._allowed(message.session))
                yield self._session_event("session.updated")
            case schema.CreateItem():
                if self._is_visitor:
                    check_item(message.item)
                session.add_item((yield from self._read(message.item)), after=message.previous_item_id)
            case schema.RetrieveItem():
                answer: Json = {"type": "conversation.item.retrieved"}
                writing = functools.partial(write_item, session.item(message.item_id), sound)
                yield Compute(writing, lambda item: answer.update(item=item))
                yield answer
            case schema.DeleteItem():
                session.delete_item(message.item_id)
            case schema.TruncateItem() if self._is_gone(message.item_id):
                pass
            case schema.TruncateItem():
                session.truncate(message.item_id, message.audio_end_ms / 1000)
                cut = message.model_dump(include={"item_id", "content_index", "audio_end_ms"})
                yield {"type": "conversation.item.truncated", **cut}
            case schema.CreateResponse():
                yield from self._respond(self._allowed(message.response or schema.ResponseSettings()))
            case schema.CancelResponse():
                session.cancel_reply(message.response_id)

    def write(self, event: SessionEvent) -> Iterator[Json]:
        if isinstance(event, HungUp) and self.can_resume:  # or the client would take it for a drop
            yield {"type": "duplex.call.ended"}
        elif isinstance(event, Failure):
            if self._wants_failures:  # others read it in the failed response: Pipecat stops at an error
                yield error_event(event.error)
        elif shown := self._hidden.filter(event) if self._is_visitor else event:
            yield from self._writer.write(shown, self._settings)
        if isinstance(event, RecordingChanged) and not event.is_on:  # an error would end a Pipecat call
            yield self._session_event("session.updated")

    @classmethod
    def write_error(cls, error: DuplexError, cause: schema.ClientEvent | None = None) -> Iterator[Json]:
        yield error_event(error, cause)

    def _read(self, item: schema.AnyItem) -> Generator[Command, None, Item]:
        media: list[Content] = []
        for part in item.content if isinstance(item, schema.MessageItem) else ():
            if not isinstance(part, schema.TextPart):  # a job each, so that other calls get their turn
                yield Compute(functools.partial(read_media, part, self._settings.input_format), media.append)
        return read_item(item, iter(media))

    def _respond(self, response: schema.ResponseSettings) -> Iterator[Command]:
        if self._is_visitor and (response.input is not None or response.conversation == "none"):
            raise refused("ask for a response outside the conversation")
        items = []
        for each in response.input or ():
            if isinstance(each, schema.ItemReference):
                items.append(self.session.item(each.id))
            else:
                items.append((yield from self._read(each)))
                check_input(items)
        self.session.request_reply(
            self._settings.reply_options(response, None if response.input is None else items)
        )

    def _is_gone(self, item_id: str) -> bool:
        """Pipecat cuts the last reply that it played, even an apology or another call's. An error ends it."""
        items = self.session.items
        if any(item.id == item_id for item in items):
            return False
        return item_id in self._writer.reply_items or not any(item.role == "assistant" for item in items)

    def _allowed(self, settings: S) -> S:
        return without_agents_part(settings) if self._is_visitor else settings

    def _update(self, settings: schema.SessionSettings) -> None:
        self._settings = replace(self._settings, config=self.session.config).merged(settings)
        self.session.configure(self._settings.config)

    def _clear_output(self) -> Iterator[Json]:
        if not self._writer.has_speaker:
            raise InputError(
                "only a WebRTC call has an output buffer: use response.cancel", code="invalid_event"
            )
        with contextlib.suppress(InputError):  # there may be none
            self.session.cancel_reply()
        if not self._writer.is_playing:  # else the reply's end says so
            yield self._writer.buffer_event("cleared")

    def _session_event(self, kind: str) -> Json:
        session = {"id": self.session.id, "model": self._model, **self._settings.as_json()}
        session |= {"instructions": None} if self._is_visitor else {}
        return {"type": kind, "session": session | ({"recording": True} if self.session.is_recorded else {})}


def beta_refusal() -> InputError:
    return InputError(
        "this server speaks Realtime's GA version: use a client for that, with no OpenAI-Beta header",
        code="beta_not_supported",
    )
