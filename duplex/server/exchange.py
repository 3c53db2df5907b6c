"""Joins a call's carrier, protocol and session: all its receiving and sending, within its limits."""

import asyncio
import contextlib
import logging
import math
import re
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from duplex import events
from duplex.endings import Ending
from duplex.errors import DuplexError, InputError, describe
from duplex.logs import log_failure
from duplex.media import Audio, Frame
from duplex.protocols.base import (
    Command,
    Compute,
    HangUp,
    Message,
    Protocol,
    PushAudio,
    PushFrame,
    ResumeOffer,
)
from duplex.server.resume import Resumption
from duplex.server.throttle import Throttle
from duplex.transports.carrier import Carrier

logger = logging.getLogger(__name__)

_LONG_BYTES = 1 << 18  # more is not handled in one go on the loop, which paces every call
_MESSAGES_IN_ONE_GO = 64
_PLAYING_OUT_S, _PLAYING_CHECK_S = 3.0, 0.02
_MOST_LOGGED_ERRORS = 3

Place = tuple[int, int]  # an event's number in the log, and which of its messages


class Exchange:
    """All that it sends comes from the session's log, so nothing overtakes, and a client can go back."""

    def __init__(self, protocol: Protocol[Any]) -> None:
        self.throttle = Throttle()
        self._protocol, self._session, self._log = protocol, protocol.session, protocol.session.log
        self._session.follow_playback(lambda: protocol.unplayed)
        self._usual = self._session.config
        self._resumption = Resumption(self._session)
        self._clock = asyncio.get_running_loop().time
        self._sending, self._sending_since = asyncio.Lock(), 0.0
        self._sent, self._place = 0, (0, 0)
        self._shows_track = False
        self._began, self._errors_logged = self._clock(), 0
        self._ending: asyncio.Future[Ending] = asyncio.get_running_loop().create_future()

    @property
    def blocked_for(self) -> float:
        """How long one message has been waiting for the client to make room for it."""
        return self._clock() - self._sending_since if self._sending.locked() else 0.0

    def connect(self, carrier: Carrier, offer: ResumeOffer | None) -> None:
        self._carrier, self.has_heard_client = carrier, False
        self._log.keeps_read = offer is not None
        speaker, usual = carrier.speaker, self._usual
        rate, lead = (speaker.rate, speaker.lead) if speaker else (usual.output_rate, usual.lead)
        self._session.configure(replace(self._session.config, output_rate=rate, lead=lead))
        greeting = self._protocol.greet(speaker is not None, offer)
        self._unsent: deque[tuple[Place, Message]] = deque((self._place, message) for message in greeting)

    def disconnect(self) -> None:
        """The client is gone, and may come back. Call it with `relay` stopped."""
        self._resumption.suspend()

    def reconnect(self, carrier: Carrier, offer: ResumeOffer | None, last_id: str) -> None:
        """Follows `disconnect`. With no sense in `last_id`, the client had all that was sent."""
        if named := re.search(r"_([0-9]{1,18})_([0-9]{1,9})$", last_id):
            self._place = min(self._place, (int(named[1]), int(named[2])))
        self.connect(carrier, offer)
        self._resumption.resume(self._place[0])

    async def ended(self) -> Ending:
        """Keeps the protocol's beat until the client hangs up by message, or the agent does and is heard."""
        beat, given_up = self._protocol.beat_seconds, math.inf
        if beat is None:
            await asyncio.wait([self._ending])
        while self._clock() < given_up:
            if self._ending.done():
                if self._ending.result() is Ending.HUNG_UP or not self._protocol.unplayed:
                    break
                given_up = min(given_up, self._clock() + _PLAYING_OUT_S)
            step = beat or _PLAYING_CHECK_S
            # All calls wake together.
            await asyncio.sleep(step - (self._clock() + step / 2) % step + step / 2)
            await self._flush(lambda: self._protocol.beat(self._clock() - self._began))
        return self._ending.result()

    async def relay(self) -> None:
        """Sends until the session has closed. Raises DuplexError if the log overflowed."""
        await self._flush()
        while await self._log.wait():
            await self._flush()

    async def finish(self, ending: Ending) -> None:
        """Sends all that is left, once the session has closed."""
        await self.relay()
        await self._flush(lambda: self._protocol.farewell(ending))

    async def receive(self, data: str | bytes | DuplexError) -> None:
        """Never raises for what the client sent: the client is told, and the call goes on."""
        if isinstance(data, DuplexError):
            self.report(data)
        else:
            self.has_heard_client = True
            await self.throttle.admit_message(len(data))
            if not await self._handle(data):
                return
        await self.throttle.charge_answer(await self._flush())

    def hear(self, audio: Audio) -> None:
        # A push-to-talk client may send nothing between turns, and that time is part of none.
        if self._session.config.turn_detection is None:
            audio = Audio(audio.samples[-audio.rate // 2 :], audio.rate)
        with contextlib.suppress(InputError):  # a track cannot be refused, so what comes too fast is dropped
            self.throttle.admit_audio(audio.seconds)
            try:
                self._session.hear(audio)
            except InputError as error:  # nor can it wait for a commit
                self._session.clear_audio()
                self.report(InputError("the input buffer was full, and was cleared", code=error.code))

    def see(self, frame: Frame | None) -> None:
        """A track that has gone quiet takes back only its own frame, and not one that came in a message."""
        if frame:
            self._session.push_frame(frame)
        elif self._shows_track:
            self._session.clear_frame(has_camera=False)
        self._shows_track = frame is not None

    def report(self, error: DuplexError, cause: object = None) -> None:
        for message in self._protocol.write_error(error, cause):
            self._log.append(events.Answered(message))

    def _end(self, ending: Ending) -> None:
        if not self._ending.done():
            self._ending.set_result(ending)

    async def _handle(self, data: str | bytes) -> bool:
        """Returns whether the client is answered."""
        parse, message, is_answered = self._protocol.parse, None, False
        try:
            message = await self.throttle.run(lambda: parse(data)) if len(data) > _LONG_BYTES else parse(data)
            for command in self._protocol.handle(message):
                await self._carry_out(command)
                is_answered |= isinstance(command, dict | bytes)
            return is_answered
        except DuplexError as error:
            self.report(error, message)
            if not any(self._protocol.write_error(error)) and self._errors_logged < _MOST_LOGGED_ERRORS:
                self._errors_logged += 1
                log_failure(logger, "a message was ignored", error)
        except Exception as error:
            log_failure(logger, "an event could not be handled", error)
            self.report(DuplexError(f"the server failed: {describe(error)}"), message)
        return True

    async def _carry_out(self, command: Command) -> None:
        match command:
            case PushAudio(pcm, rate, encoding):
                self.throttle.admit_audio(len(pcm) / (2 if encoding == "pcm16" else 1) / rate)
                for start in range(0, len(pcm), _LONG_BYTES):
                    if start:
                        await asyncio.sleep(0)
                    self._session.push_audio(pcm[start : start + _LONG_BYTES], rate=rate, encoding=encoding)
            case PushFrame(image, time):
                if self.throttle.admit_frame():
                    self._session.push_frame(await self.throttle.run(lambda: Frame(image, time)))
                    self._shows_track = False
            case Compute(work, then):
                then(await self.throttle.run_in_turn(work))
            case HangUp():
                self._end(Ending.HUNG_UP)
            case answer:
                self._log.append(events.Answered(answer))

    async def _flush(self, then: Callable[[], Iterable[Message]] | None = None) -> int:
        """`then` gives messages to follow the log's. Returns the size of what it sent."""
        size = 0
        async with self._sending:
            while self._unsent or self._write_next() or then:
                if then and not self._unsent:
                    self._unsent += [(self._place, message) for message in then()]
                    then = None
                    continue
                self._place, message = self._unsent.popleft()
                try:
                    size += await self._send(message)
                except InputError as too_large:
                    with contextlib.suppress(InputError):
                        for error in self._protocol.write_error(too_large):
                            await self._send(error)
                if self._sent % _MESSAGES_IN_ONE_GO == 0:
                    await asyncio.sleep(0)
        return size

    def _write_next(self) -> bool:
        while not self._unsent and (entry := self._log.read()):
            number, event = entry[0], self._resumption.amended(entry)
            if isinstance(event, events.HungUp):
                self._end(Ending.AGENT_HUNG_UP)
            if speaker := self._carrier.speaker:
                if isinstance(event, events.ReplyAudio):
                    speaker.play(event.audio)
                elif isinstance(event, events.ReplyEnded) and event.status in ("interrupted", "cancelled"):
                    speaker.clear()
            if isinstance(event, events.Answered):
                messages: Iterable[Message] = [event.message]
            else:
                messages = self._protocol.write(event) if event else ()
            placed = (((number, part), message) for part, message in enumerate(messages))
            self._unsent += (each for each in placed if each[0] > self._place)
        return bool(self._unsent)

    async def _send(self, message: Message) -> int:
        self._sent, self._sending_since = self._sent + 1, self._clock()
        message_id = f"event_{self._session.id[-8:]}_{self._sent}_{self._place[0]}_{self._place[1]}"
        await self._carrier.send(data := self._protocol.encode(message, message_id))
        return len(data)
