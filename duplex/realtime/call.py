"""One Realtime call over any transport that carries text messages."""

import asyncio
import contextlib
import itertools
import json
import logging
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Self

from duplex.errors import DuplexError, InputError, describe
from duplex.media import Frame
from duplex.realtime import schema
from duplex.realtime.items import read_item, write_item
from duplex.realtime.parse import BadEventError, parse
from duplex.realtime.playback import Playback, Speaker
from duplex.realtime.settings import Json, Settings
from duplex.realtime.writer import EventWriter, error_event
from duplex.runtime.lanes import MEDIA_LANE
from duplex.session.session import DuplexSession
from duplex.turns.rules import TurnDetection

logger = logging.getLogger(__name__)

MOST_MESSAGE_BYTES = 21 << 20  # the protocol's 15 MiB of audio, as base64
_LONG_BYTES = 1 << 18  # more is not handled in one go on the loop, which paces every call


@dataclass(frozen=True)
class Caller:
    """What a client asks for as it connects."""

    model: str
    extensions: bool
    settings: schema.SessionSettings | None = None

    @classmethod
    def from_query(cls, query: Mapping[str, str], settings: schema.SessionSettings | None = None) -> Self:
        return cls(query.get("model", "duplex"), query.get("duplex") == "1", settings)


class RealtimeCall:
    """The transport calls `receive` with each message in turn, and keeps `relay_events` running.

    With a `speaker`, the reply's sound goes there, and not into events.
    """

    def __init__(
        self,
        session: DuplexSession,
        send: Callable[[str], Awaitable[None]],
        caller: Caller,
        speaker: Speaker | None = None,
    ) -> None:
        self._session = session
        self._send = send
        self._model = caller.model
        self._settings = Settings(
            session.config, session.can_speak, session.config.turn_detection or TurnDetection()
        )
        self._playback = Playback(speaker) if speaker else None
        self._writer = EventWriter(caller.extensions, self._playback)
        if caller.settings:
            self._update(caller.settings)
        self._unsent = deque([self._session_event("session.created")])
        self._sending = asyncio.Lock()
        self._event_numbers = itertools.count(1)

    async def relay_events(self) -> None:
        """Returns when the session has closed."""
        await self._flush()
        async for event in self._session:
            self._unsent += self._writer.write(event, self._settings)
            await self._flush()

    async def receive(self, message: str | bytes) -> None:
        """Never raises for what the client sent: that gets an `error` event, and the call goes on."""
        event_id = None
        try:
            event = (
                await MEDIA_LANE.run(lambda: parse(message)) if len(message) > _LONG_BYTES else parse(message)
            )
            event_id = event.event_id
            answers = await self._handle(event)
        except BadEventError as error:
            answers = [error_event(error, error.param, error.event_id)]
        except DuplexError as error:
            answers = [error_event(error, event_id=event_id)]
        except Exception as error:
            logger.exception("an event could not be handled")
            answers = [error_event(DuplexError(f"the server failed: {describe(error)}"), event_id=event_id)]
        if answers:
            await self._answer(answers)

    async def report(self, error: DuplexError) -> None:
        await self._answer([error_event(error)])

    async def _answer(self, answers: list[Json]) -> None:
        for earlier in self._session.poll():  # an answer must not overtake what came before it
            self._unsent += self._writer.write(earlier, self._settings)
        self._unsent += answers
        await self._flush()

    async def _handle(self, event: schema.ClientEvent) -> list[Json]:
        session, sound = self._session, self._settings.input_format
        match event:
            case schema.AppendAudio():
                for start in range(0, len(event.audio), _LONG_BYTES):
                    if start:
                        await asyncio.sleep(0)
                    pcm = event.audio[start : start + _LONG_BYTES]
                    session.push_audio(pcm, rate=sound.rate, encoding=sound.encoding)
            case schema.AppendVideo():
                session.push_frame(await MEDIA_LANE.run(lambda: Frame(event.image, event.time)))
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
                self._update(event.session)
                return [self._session_event("session.updated")]
            case schema.CreateItem():
                item = await read_item(event.item, sound)
                session.add_item(item, after=event.previous_item_id)
            case schema.RetrieveItem():
                item = session.item(event.item_id)
                whole = await MEDIA_LANE.run(lambda: write_item(item, sound))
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

    def _update(self, settings: schema.SessionSettings) -> None:
        self._settings = self._settings.merged(settings)
        self._session.configure(self._settings.config)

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
            "session": {"id": self._session.id, "model": self._model, **self._settings.as_json()},
        }

    async def _flush(self) -> None:
        async with self._sending:
            while self._unsent:
                event = self._unsent.popleft()
                event["event_id"] = f"event_{self._session.id[-8:]}_{next(self._event_numbers)}"
                try:
                    await self._send(json.dumps(event, separators=(",", ":")))
                except InputError as too_large:
                    if event["type"] != "error":
                        self._unsent.appendleft(error_event(too_large))
