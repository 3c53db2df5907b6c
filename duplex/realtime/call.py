"""One Realtime call over any transport that carries text messages."""

import asyncio
import contextlib
import json
import logging
import re
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from duplex.errors import DuplexError, InputError, describe
from duplex.events import ReplyAudio, ReplyEnded, ReplyStarted, ReplyText, SessionEvent
from duplex.logs import log_failure
from duplex.media import Frame
from duplex.realtime import schema
from duplex.realtime.items import read_item, write_item
from duplex.realtime.journal import Journal, is_worth_keeping, unheard_replies, without
from duplex.realtime.parse import BadEventError, parse
from duplex.realtime.playback import Playback, Speaker
from duplex.realtime.settings import Json, Settings
from duplex.realtime.throttle import Throttle
from duplex.realtime.writer import EventWriter, error_event
from duplex.session.session import DuplexSession
from duplex.turns.rules import TurnDetection

logger = logging.getLogger(__name__)

MOST_MESSAGE_BYTES = 21 << 20  # the protocol's 15 MiB of audio, as base64
_LONG_BYTES = 1 << 18  # more is not handled in one go on the loop, which paces every call
_EVENTS_IN_ONE_GO = 64

Send = Callable[[str], Awaitable[None]]


@dataclass(frozen=True)
class Caller:
    """What a client asks for as it connects."""

    model: str
    extensions: bool
    settings: tuple[schema.SessionSettings, ...] = ()
    resume_token: str | None = field(default=None, repr=False)
    last_event_id: str = ""

    @classmethod
    def from_query(cls, query: Mapping[str, str], resume_token: str | None) -> Self:
        model, extensions = query.get("model", "duplex"), query.get("duplex") == "1"
        return cls(model, extensions, (), resume_token, query.get("last_event_id", ""))

    def also_asking(self, settings: schema.SessionSettings) -> Self:
        return replace(self, settings=(*self.settings, settings))


class RealtimeCall:
    """The transport calls `receive` with each message in turn, and keeps `relay_events` running.

    With a `speaker`, the reply's sound goes there, and not into events. `observe` sees all other events.
    """

    def __init__(
        self,
        session: DuplexSession,
        send: Send,
        caller: Caller,
        speaker: Speaker | None = None,
        observe: Callable[[SessionEvent], None] = lambda _: None,
    ) -> None:
        self._session = session
        self._caller = caller
        self._observe = observe
        self._usual = session.config
        self._settings = Settings(
            session.config, session.can_speak, session.config.turn_detection or TurnDetection()
        )
        for settings in caller.settings:
            self._settings = self._settings.merged(settings)
        self._journal = Journal() if caller.extensions else None
        self.throttle = Throttle()
        self._clock = asyncio.get_running_loop().time
        self._sending, self._sending_since = asyncio.Lock(), 0.0
        self._sent = 0
        self._reply_id: str | None = None
        self._cut: set[str] = set()  # replies, by a drop
        self._connect(send, speaker)

    @property
    def blocked_for(self) -> float:
        """How long one event has been waiting for the client to make room for it."""
        return self._clock() - self._sending_since if self._sending.locked() else 0.0

    def offer_resume(self, token: str, seconds: float) -> None:
        """Goes with the connection's first event."""
        self._unsent[0]["resume"] = {"token": token, "seconds": seconds}

    def disconnect(self) -> None:
        """The client is gone, and may come back. Call it with `relay_events` stopped."""
        self._session.hold_remarks(True)
        self._session.clear_frame()
        self._take_ready()
        while self._reply_id:  # ending one may start another that was waiting
            self._session.cancel_reply(self._reply_id)
            self._cut.add(self._reply_id)
            self._take_ready()

    def reconnect(self, send: Send, caller: Caller, speaker: Speaker | None) -> None:
        """Follows `disconnect`. The client gets what it missed; a reply that it never heard is made anew."""
        assert self._journal
        session, number = self._session, re.search(r"_([0-9]{1,18})$", caller.last_event_id)
        lost = self._journal.take_after(int(number[1]) if number else self._sent)
        missed, before = [*lost, *filter(is_worth_keeping, self._unsent)], session.items
        retracted = set(filter(session.retract_reply, unheard_replies(missed, self._cut)))
        deleted = {item.id for item in before} - {item.id for item in session.items}
        self._cut.clear()
        self._connect(send, speaker)
        self._unsent += without(missed, retracted | deleted)
        session.hold_remarks(False)

    async def relay_events(self) -> None:
        """Returns when the session has closed."""
        await self._flush()
        async for event in self._session:
            self._take(event)
            await self._flush()

    async def receive(self, message: str | bytes) -> None:
        """Never raises for what the client sent: that gets an `error` event, and the call goes on."""
        self.has_heard_client = True
        await self.throttle.admit_message(len(message))
        event_id = None
        try:
            is_long = len(message) > _LONG_BYTES
            event = await self.throttle.run(lambda: parse(message)) if is_long else parse(message)
            event_id = event.event_id
            answers = await self._handle(event)
        except BadEventError as error:
            answers = [error_event(error, error.param, error.event_id)]
        except DuplexError as error:
            answers = [error_event(error, event_id=event_id)]
        except Exception as error:
            log_failure(logger, "an event could not be handled", error)
            answers = [error_event(DuplexError(f"the server failed: {describe(error)}"), event_id=event_id)]
        if answers:
            await self._answer(answers)

    async def report(self, error: DuplexError) -> None:
        await self._answer([error_event(error)])

    def _connect(self, send: Send, speaker: Speaker | None) -> None:
        self._send, self.has_heard_client = send, False
        self._playback = Playback(speaker) if speaker else None
        self._writer = EventWriter(self._caller.extensions, self._playback)
        usual = self._usual
        rate, lead = (speaker.rate, speaker.lead) if speaker else (usual.output_rate, usual.lead)
        self._configure(
            replace(self._settings, config=replace(self._settings.config, output_rate=rate, lead=lead))
        )
        self._unsent = deque([self._session_event("session.created")])

    def _take(self, event: SessionEvent) -> None:
        if not isinstance(event, ReplyAudio | ReplyText):
            self._observe(event)
            if isinstance(event, ReplyStarted | ReplyEnded):
                self._reply_id = event.reply_id if isinstance(event, ReplyStarted) else None
        self._unsent += self._writer.write(event, self._settings)

    def _take_ready(self) -> None:
        for event in self._session.poll():
            self._take(event)

    async def _answer(self, answers: list[Json]) -> None:
        self._take_ready()  # an answer must not overtake what came before it
        self._unsent += answers
        await self.throttle.charge_answer(await self._flush())

    async def _handle(self, event: schema.ClientEvent) -> list[Json]:
        session, sound = self._session, self._settings.input_format
        match event:
            case schema.AppendAudio():
                sample_bytes = 2 if sound.encoding == "pcm16" else 1
                self.throttle.admit_audio(len(event.audio) / sample_bytes / sound.rate)
                for start in range(0, len(event.audio), _LONG_BYTES):
                    if start:
                        await asyncio.sleep(0)
                    pcm = event.audio[start : start + _LONG_BYTES]
                    session.push_audio(pcm, rate=sound.rate, encoding=sound.encoding)
            case schema.AppendVideo() if self.throttle.admit_frame():
                session.push_frame(await self.throttle.run(lambda: Frame(event.image, event.time)))
            case schema.ClearVideo():
                session.clear_frame()
            case schema.SetWatch():
                session.set_watch(event.instruction)
            case schema.CancelTask():
                session.cancel_task(event.task_id)
            case schema.ClearOutput():
                return self._clear_output()
            case schema.CommitAudio():
                session.commit_audio()
            case schema.ClearAudio():
                session.clear_audio()
                return [{"type": "input_audio_buffer.cleared"}]
            case schema.UpdateSession():
                self._configure(self._settings.merged(event.session))
                return [self._session_event("session.updated")]
            case schema.CreateItem():
                item = await read_item(event.item, sound, self.throttle)
                session.add_item(item, after=event.previous_item_id)
            case schema.RetrieveItem():
                item = session.item(event.item_id)
                whole = await self.throttle.run_in_turn(lambda: write_item(item, sound))
                return [{"type": "conversation.item.retrieved", "item": whole}]
            case schema.DeleteItem():
                session.delete_item(event.item_id)
                return [{"type": "conversation.item.deleted", "item_id": event.item_id}]
            case schema.TruncateItem():
                session.truncate(event.item_id, event.audio_end_ms / 1000)
                cut = event.model_dump(include={"item_id", "content_index", "audio_end_ms"})
                return [{"type": "conversation.item.truncated", **cut}]
            case schema.CreateResponse():
                response = event.response or schema.ResponseSettings()
                session.request_reply(self._settings.reply_options(response))
            case schema.CancelResponse():
                session.cancel_reply(event.response_id)
        return []

    def _configure(self, settings: Settings) -> None:
        self._settings = settings
        self._session.configure(settings.config)

    def _clear_output(self) -> list[Json]:
        if self._playback is None:
            raise InputError(
                "only a WebRTC call has an output buffer: use response.cancel", code="invalid_event"
            )
        with contextlib.suppress(InputError):  # there may be none
            self._session.cancel_reply()
        return [] if self._playback.playing else [self._playback.clear()]  # a playing reply's end clears it

    def _session_event(self, kind: str) -> Json:
        return {
            "type": kind,
            "session": {"id": self._session.id, "model": self._caller.model, **self._settings.as_json()},
        }

    async def _flush(self) -> int:
        """Returns how many characters it sent."""
        size = 0
        async with self._sending:
            while self._unsent:
                if len(self._unsent) % _EVENTS_IN_ONE_GO == 0:
                    await asyncio.sleep(0)
                event = self._unsent.popleft()
                self._sent, self._sending_since = self._sent + 1, self._clock()
                event["event_id"] = f"event_{self._session.id[-8:]}_{self._sent}"
                message = json.dumps(event, separators=(",", ":"))
                size += len(message)
                if self._journal and is_worth_keeping(event):
                    self._journal.note(self._sent, message)
                try:
                    await self._send(message)
                except InputError as too_large:
                    if event["type"] != "error":
                        self._unsent.appendleft(error_event(too_large))
        return size
