"""Where each voice goes in the sound file, and that file's clock.

The clock is the call's own, except that it jumps ahead for sound that comes faster than real time.
"""

import itertools
from collections import deque
from collections.abc import Iterable

import numpy as np

from duplex.media import Audio
from duplex.media.audio import Resampler, Samples, join
from duplex.recording.wav import RATE

LOOKAHEAD_S = 0.25  # how soon packets that the network held up must follow each other

_JITTER_S = 0.1
_LONGEST_LIVE_CHUNK_S = 0.4
_LATE_TICK_S = 0.03
_MOST_STRETCHES = 4096

Arrival = tuple[float, float]  # the call's time, and seconds of sound


class Track:
    def __init__(self) -> None:
        self.end = 0.0
        self._resampler = Resampler(RATE)
        self._cursor = 0
        self._pieces: list[tuple[int, list[Samples]]] = []
        self._is_joined = False  # the last piece ends at the cursor

    def add(self, audio: Audio, start: float) -> None:
        if start != self.end:
            self.finish()
            self._move_to(start)
        self._put(self._resampler.push(audio))
        self.end += audio.seconds

    def cut(self, time: float) -> None:
        """Silences what lies after `time`."""
        if time < self.end:
            self.finish()
            end = self._cursor
            self._move_to(time)
            self._pieces.append((self._cursor, [np.zeros(max(0, end - self._cursor), np.float32)]))

    def finish(self) -> None:
        self._put(self._resampler.flush())

    def take(self) -> list[tuple[int, Samples]]:
        """Samples and their positions, to be written in this order."""
        pieces, self._pieces, self._is_joined = self._pieces, [], False
        return [(position, join(chunks)) for position, chunks in pieces]

    def _move_to(self, time: float) -> None:
        self.end, self._cursor, self._is_joined = time, round(time * RATE), False

    def _put(self, samples: Samples) -> None:
        if not self._is_joined:
            self._pieces.append((self._cursor, []))
        self._pieces[-1][1].append(samples)
        self._cursor, self._is_joined = self._cursor + len(samples), True


class Mixer:
    def __init__(self) -> None:
        self.caller, self.agent = Track(), Track()
        self.heard = 0.0  # seconds of the microphone's sound, which is what the session's own times count
        self._time = self._jumped = self._last_exchange = 0.0
        self._placed_until = -1.0  # sound that comes by this time goes straight after the last
        self._stretches: deque[tuple[float, float]] = deque([(0.0, 0.0)], _MOST_STRETCHES)

    @property
    def now(self) -> float:
        return self._time + self._jumped

    def advance(self, time: float) -> None:
        """`time` is seconds since the call began."""
        self._time = time

    def note_exchange(self) -> None:
        """Something was said or typed, so a burst of sound that comes later must not be put before it."""
        self._last_exchange = self.now

    def hear(self, audio: Audio, coming: Iterable[Arrival]) -> None:
        """`coming` is the microphone's later sound, as far as it is known."""
        start = self.caller.end
        if self._time > self._placed_until:
            start = self._start_for(audio.seconds, coming)
        heard, began = self._stretches[-1]
        if abs(began + self.heard - heard - start) > 1 / RATE:
            self._stretches.append((self.heard, start))
        self.heard += audio.seconds
        self._add_caller(audio, start)

    def hear_clip(self, audio: Audio) -> None:
        """Speech that came whole in an item, and not by the microphone."""
        self._add_caller(audio, max(self.caller.end, self.now))

    def play(self, audio: Audio) -> None:
        self.agent.add(audio, self.agent.end if self.now < self.agent.end + _LATE_TICK_S else self.now)
        self.note_exchange()

    def time_of(self, heard: float) -> float:
        """Where that second of the microphone's sound is in the file."""
        earlier = (each for each in reversed(self._stretches) if each[0] <= heard)
        first, began = next(earlier, self._stretches[0])
        return max(0.0, min(began + heard - first, self.now))

    def _start_for(self, seconds: float, coming: Iterable[Arrival]) -> float:
        """Sound ends when it arrives. But if it is late and then catches up, it was only held up."""
        end = self.caller.end
        if abs(self.now - seconds - end) <= _JITTER_S:
            return end
        soon = itertools.takewhile(lambda arrival: arrival[0] <= self._time + LOOKAHEAD_S, coming)
        gaps, reached = [], end
        for time, length in ((self._time, seconds), *soon):
            reached, self._placed_until = reached + length, time
            gaps.append(time + self._jumped - reached)
        if abs(gap := min(gaps)) <= _JITTER_S:
            return end
        latest = self.now - seconds if seconds < _LONGEST_LIVE_CHUNK_S else self.now
        return max(end, end + gap, min(self._last_exchange, latest))

    def _add_caller(self, audio: Audio, start: float) -> None:
        self.caller.add(audio, start)
        self._jumped += max(0.0, self.caller.end - self.now)
