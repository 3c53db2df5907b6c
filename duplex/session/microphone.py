"""The user's sound, and the turn that is being made of it."""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import replace

from duplex.conversation import Item, UserSpeech, new_id
from duplex.errors import InputError
from duplex.events import PartlyTranscribed, SpeechStarted, SpeechStopped
from duplex.media import Audio
from duplex.session.log import EventLog
from duplex.session.sounds import Sounds
from duplex.session.stopwatch import Stopwatch
from duplex.turns.floor import Floor
from duplex.turns.listener import Listener
from duplex.turns.rules import LONGEST_WAIT_S
from duplex.turns.signals import Recognize, VoiceStarted, VoiceStopped
from duplex.turns.vad import SileroDetector

_SHORTEST_COMMIT_S = 0.1
_RESAMPLER_LAG_S = 0.005
_YOUNGEST_ECHO_S, _OLDEST_ECHO_S = 0.06, 1.2
_ECHO_ONSET_S = 0.1


class Microphone:
    def __init__(self, log: EventLog, listens: bool) -> None:
        self._log = log
        self.sounds = Sounds()
        self._listener = Listener(SileroDetector(), self.sounds.push if listens else None)
        self._clock = asyncio.get_running_loop().time
        self._announced = False
        self._caption = ""  # the open turn's words so far
        self._turn_ends = self._checked = 0.0
        self._taken: float | None = None
        self.turn_id = new_id("item")
        self.turn: Item | None = None  # the open turn, as of its last pause
        self.spoken = 0.0
        self.failure: Exception | None = None  # of that turn's recognition
        self.stopwatch = Stopwatch()

    @property
    def now(self) -> float:
        return self._listener.now

    @property
    def voiced(self) -> bool:
        return self._listener.gate.voiced

    @property
    def clarity(self) -> float:
        return self._listener.gate.clarity

    @property
    def is_waiting(self) -> bool:
        return self._listener.is_waiting

    def push(self, audio: Audio) -> None:
        self._listener.push(audio, self._clock())

    def listen(
        self, floor: Floor, is_cheap: Callable[[], bool]
    ) -> Iterator[VoiceStarted | VoiceStopped | None]:
        if (turn_began := floor.turn_began) is not None:
            self._listener.pad_if_stalled(self._clock(), floor.sounds_over(self.now))
        self._listener.forget_before((self.now if turn_began is None else turn_began) - LONGEST_WAIT_S)
        gate = self._listener.gate
        for change in self._listener.step(floor.rules.threshold, is_urgent=turn_began is not None):
            yield change
            gate.guessing = gate.voiced and floor.may_guess(self.now)
            gate.least_quiet = (
                floor.rules.silence if floor.has_wasted_recognitions and not is_cheap() else 0.0
            )

    def note_played(self, audio: Audio) -> None:
        self._listener.note_played(audio, self._clock())

    def drop_if_echo(self, turn_began: float, has_stopped: bool) -> bool:
        """Forgets a young turn's sound if it is all the agent's own. The checks come ever more seldom."""
        age = self.now - turn_began
        if age > _OLDEST_ECHO_S or not (
            has_stopped or age >= max(_YOUNGEST_ECHO_S, 2 * (self._checked - turn_began))
        ):
            return False
        self._checked = self.now
        if is_echo := self._listener.is_all_echo(turn_began - _ECHO_ONSET_S):
            self.clear()
        return is_echo

    def announce(self, start: float) -> None:
        self._announced = True
        self._log.append(SpeechStarted(self.turn_id, self.as_sent(start)))
        self._show_caption()

    def caption(self, words: str) -> None:
        """They wait for the turn to be announced, which an aside never is."""
        if words and words != self._caption:
            self._caption = words
            self._show_caption()

    def new_sound(self, start: float) -> Audio:
        """What has not been taken yet of the open turn, which begins at `start`."""
        start, self._taken = start if self._taken is None else self._taken, self.now
        return self._listener.clip(start, self.now)

    def take_turn(self, pause: Recognize, pre_roll: float) -> Item:
        self.stopwatch = Stopwatch(ago=self.now - pause.ended)
        self.stopwatch.lap("detection")
        self.spoken, self.failure, self._turn_ends = pause.spoken, None, self.now
        self.turn = self.since(pause.began - pre_roll)
        return self.turn

    def since(self, start: float) -> Item:
        return self._item(start, self.now)

    def hear(self, turn: Item, failure: Exception | None) -> None:
        self.turn, self.failure = turn, failure
        self.stopwatch.lap("recognition")

    def close_turn(self, commit: bool) -> None:
        self._listener.gate.forget_clarity()
        if self._announced:
            if self._caption and not commit:
                self._log.append(PartlyTranscribed(self.turn_id, ""))
            self._log.append(SpeechStopped(self.turn_id, self.as_sent(self.now)))
        self._caption = ""
        if commit:
            self._listener.forget_before(self._turn_ends)
            self.sounds.forget_before(self._listener.end)
        self.turn_id, self.turn, self._announced, self._taken = new_id("item"), None, False, None

    def recording(self, start: float | None) -> Item:
        """All the sound since `start`, or since the last commit. Raises InputError if it is too short."""
        listener = self._listener
        start = max(listener.start, start or 0.0)
        if (seconds := listener.end - start) < _SHORTEST_COMMIT_S - _RESAMPLER_LAG_S:
            raise InputError(
                f"the input buffer holds {seconds * 1000:.0f} ms of audio, and a commit needs 100 ms",
                code="input_audio_buffer_commit_empty",
            )
        self._caption = ""  # not to be taken back: the recording has the turn's id, and gets a transcript
        return self._item(start, listener.end)

    def with_sounds(self, typed: Item) -> Item:
        sounds = self.sounds.recall(self._listener.end)
        self.sounds.forget_before(self._listener.end)
        return replace(typed, sounds=sounds) if sounds else typed

    def clear(self) -> None:
        self._listener.forget_before(self._listener.end)
        self.sounds.forget_before(self._listener.end)
        self.forget_voice()

    def forget_voice(self) -> None:
        """A voice that goes on will be reported as starting again."""
        self._listener.gate.voiced = False

    def _show_caption(self) -> None:
        if self._announced and self._caption:
            self._log.append(PartlyTranscribed(self.turn_id, self._caption))

    def _item(self, start: float, end: float) -> Item:
        speech = UserSpeech(self._listener.clip(start, end))
        return Item("user", (speech,), id=self.turn_id, sounds=self.sounds.recall(start))

    def as_sent(self, time: float) -> float:
        return max(0.0, time - self._listener.padded)
