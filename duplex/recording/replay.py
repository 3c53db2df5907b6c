"""Plays the caller's side of a recording to a session, at the pace of today's agent."""

import asyncio
import contextlib
import itertools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from duplex import events
from duplex.chat import Tool, ToolCall
from duplex.conversation import Content, Item, ToolResult, UserSpeech
from duplex.errors import InputError
from duplex.media import SPEECH_RATE, Audio
from duplex.media.audio import Samples
from duplex.media.pcm import to_mono
from duplex.recording import format as stored
from duplex.recording.changes import signature
from duplex.recording.encoder import Encoder
from duplex.recording.reader import Recording
from duplex.recording.script import Cue, script_of
from duplex.recording.wav import CALLER, RATE
from duplex.runtime.lanes import MEDIA_LANE
from duplex.session.session import DuplexSession
from duplex.turns.rules import TurnDetection

_STEP_S = 0.02
_SILENCE = np.zeros(round(_STEP_S * RATE), np.float32)
_MOST_LAG_S = 0.2  # after a longer stall, catching up would shorten the caller's pauses
_GREETING_S = 2.0  # for the agent to speak first by itself, before it is asked to
_LONGEST_WAIT_S = 60.0  # for a reply to begin: no event tells that an agent chose silence
_MOST_ROUNDS = 16  # of the client's tools in one turn, for an agent that never stops calling them
_NO_RESULT = "No result: the recording holds none for this call"


async def replay(recording: Recording, session: DuplexSession) -> list[stored.Record]:
    """Reads the open `session`, whose tools really run, and returns the new call's records.

    Raises InputError if the agent cannot take what the caller sent, such as a picture.
    """
    return await _Caller(recording, session).call()


class _HungUpError(Exception):
    """The agent has ended the call, whatever the caller had left to say."""


class _Caller:
    def __init__(self, recording: Recording, session: DuplexSession) -> None:
        self._recording, self._session, self._usual = recording, session, session.config
        self._script = script_of(recording.records)
        self._encoder = Encoder(lambda name, frame: None)
        self._records: list[stored.Record] = []
        self._clock = asyncio.get_running_loop().time
        self._began = self._due = self._clock()
        self._position = 0.0  # in the recording
        self._cue, self._rounds = self._script.opening, 0
        self._awaited_until = 0.0  # for a reply that has not begun
        self._is_replying = self._is_speaking = self._has_replied = False
        self._tasks: set[str] = set()

    async def call(self) -> list[stored.Record]:
        with contextlib.suppress(_HungUpError):
            await self._follow_script()
        return self._records

    async def _follow_script(self) -> None:
        await self._open(self._script.opening)
        for cue, following in itertools.zip_longest(self._script.cues, self._script.cues[1:]):
            await self._play(cue.start)
            while self._session.is_hanging_up or self._must_wait(cue):
                await self._step(_SILENCE)
            await self._act(cue)
            if cue.answered_at is not None:
                await self._meet_reply(
                    min(cue.answered_at, following.start if following else cue.answered_at)
                )
        await self._play(self._recording.seconds)
        while self._is_busy or self._tasks or self._session.is_hanging_up:
            await self._step(_SILENCE)

    @property
    def _is_awaiting(self) -> bool:
        return self._clock() < self._awaited_until

    @property
    def _is_busy(self) -> bool:
        return self._is_awaiting or self._is_replying or self._is_speaking

    def _must_wait(self, cue: Cue) -> bool:
        return not cue.interrupts and (self._is_busy or (bool(self._tasks) and not cue.during_task))

    async def _open(self, opening: Cue) -> None:
        self._configure(opening.settings)
        if opening.answered_at is not None:
            self._awaited_until = self._clock() + opening.answered_at + _GREETING_S
            while self._is_awaiting:
                await self._step(_SILENCE)
            if not self._has_replied:
                self._ask()
            first = self._script.cues[0].start if self._script.cues else opening.answered_at
            await self._meet_reply(min(opening.answered_at, first))

    async def _act(self, cue: Cue) -> None:
        self._cue, self._rounds = cue, 0
        self._configure(cue.settings)
        if cue.added is None:
            if cue.is_answered:
                self._await_reply()
            await self._play(cue.end)
            return
        content = [await self._content(part, cue.added) for part in cue.added.item.content]
        self._session.add_item(Item(cue.added.item.role, tuple(content)))
        self._position = max(self._position, cue.end)
        self._read()
        if cue.is_answered:
            self._ask()

    async def _meet_reply(self, position: float) -> None:
        """Today's reply begins at `position`, so what the caller does over it comes as far into it."""
        await self._play(position, lambda: self._is_awaiting or self._is_speaking)
        while self._is_awaiting:
            await self._step(_SILENCE)
        self._position = max(self._position, position)

    async def _play(self, until: float, goes_on: Callable[[], bool] = lambda: True) -> None:
        while self._position + _STEP_S <= min(until, self._recording.seconds) and goes_on():
            self._position += _STEP_S
            await self._step(self._sound(self._position - _STEP_S, self._position))

    async def _step(self, sound: Samples) -> None:
        self._due = max(self._due + _STEP_S, self._clock() - _MOST_LAG_S)
        await asyncio.sleep(self._due - self._clock())
        if self._session.config.turn_detection:
            self._session.push_audio(sound, rate=RATE)
        self._read()

    def _read(self) -> None:
        for event in self._session.poll():
            self._follow(event)
            if record := self._encoder.encode(event, self._clock() - self._began):
                self._records.append(record)
            if isinstance(event, events.HungUp):
                raise _HungUpError
        if self._is_speaking and self._cue.is_answered:
            self._await_reply()

    def _follow(self, event: events.SessionEvent) -> None:
        match event:
            case events.SpeechStarted() | events.SpeechStopped():
                self._is_speaking = isinstance(event, events.SpeechStarted)
            case events.ItemAdded(from_microphone=True) if self._cue.is_answered:
                self._await_reply()
            case events.ReplyStarted():
                self._is_replying = self._has_replied = True
            case events.ItemAdded(from_reply=True):
                self._awaited_until = 0.0
            case events.ReplyEnded(status=status, calls=calls):
                self._is_replying = False
                if status in ("completed", "failed"):
                    self._awaited_until = 0.0
                for call in () if self._session.is_hanging_up else calls:
                    self._session.add_item(Item("tool", (ToolResult(call.id, self._result_of(call)),)))
                self._rounds += bool(calls)
                if calls and self._rounds < _MOST_ROUNDS:
                    self._ask()
            case events.TaskChanged(task_id, state="running"):
                self._tasks.add(task_id)
            case events.TaskChanged(task_id, state=state):
                self._tasks.discard(task_id)
                if state != "cancelled":
                    self._await_reply()

    def _ask(self) -> None:
        with contextlib.suppress(InputError):  # one is under way
            self._session.request_reply()
            self._await_reply()

    def _await_reply(self) -> None:
        self._awaited_until = self._clock() + min(self._usual.timeout, _LONGEST_WAIT_S)

    def _result_of(self, call: ToolCall) -> str:
        """Of the same call if there was one, and else of the next call of that tool."""
        of_tool = [result for result in self._script.results if result.call.name == call.name]
        if not of_tool:
            return _NO_RESULT
        found = next((each for each in of_tool if signature(each.call) == signature(call)), of_tool[0])
        self._script.results.remove(found)
        return found.text

    def _configure(self, settings: stored.Settings | None) -> None:
        if settings is None:
            return
        usual, rules = self._usual, None
        if settings.turn_detection:
            changes = settings.turn_detection.model_dump(exclude_none=True)
            rules = replace(usual.turn_detection or TurnDetection(), **changes)
        config = replace(
            usual,
            instructions=usual.instructions if settings.instructions is None else settings.instructions,
            language=settings.language or usual.language,
            turn_detection=rules,
            spoken=settings.spoken,
            tools=[Tool(tool.name, tool.description, tool.parameters) for tool in settings.tools],
            tool_choice=settings.tool_choice,
        )
        self._session.configure(config)

    async def _content(self, part: stored.Part, added: stored.ItemAdded) -> Content:
        match part:
            case stored.Image(file=file):
                return await MEDIA_LANE.run(lambda: self._recording.image(file))
            case stored.ToolCall():
                return ToolCall(part.name, part.arguments, id=part.call_id)
            case stored.ToolResult():
                return ToolResult(part.call_id, part.text)
            case stored.Speech() if added.sound:
                if part is not next(each for each in added.item.content if isinstance(each, stored.Speech)):
                    return ""  # the first has the sound of them all
                return UserSpeech(Audio(self._sound(*added.sound), RATE).resampled(SPEECH_RATE), part.text)
        return part.text or ""

    def _sound(self, start: float, end: float) -> Samples:
        return to_mono(self._recording.sound[round(start * RATE) : round(end * RATE), CALLER])
