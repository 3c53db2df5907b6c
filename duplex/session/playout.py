"""A reply's sound on its way out: paced to real time, and matched to its words."""

import asyncio
import bisect
import math
from collections.abc import Sequence

import numpy as np

from duplex.conversation import AgentSpeech
from duplex.media import Audio
from duplex.media.audio import Resampler, Samples
from duplex.speech.rewrites import Rewrite
from duplex.speech.timing import word_marks

# The producer waits past these, which bounds both memory and the work lost to an interruption.
_MOST_SECONDS_AHEAD = 4.0
_MOST_CHARACTERS_AHEAD = 2048
_LONGEST_CHUNK_S = 1.0
_USUAL_CHUNK_S = 0.04  # a message costs the same whatever its size
_EARLY_TICK = 0.8
_SAMPLE_BYTES = 4
_FADE_S = 0.008  # a sound that stops or starts at once is a click


class Playout:
    """The producer adds pieces (`begin`, `add`, `end`); the driver takes what is due."""

    def __init__(self, rate: int, lead: float) -> None:
        self._rate = rate
        self._lead = lead
        self._resampler = Resampler(rate)
        self._unsent = bytearray()
        self._sent = 0.0
        self._plays_until = 0.0
        self._text = ""
        self._told = 0
        self._marks: list[tuple[float, int]] = []
        self._open: tuple[float, int] | None = None  # where the unfinished piece starts, in sound and text
        self._rewrites: Sequence[Rewrite] = ()  # of that piece
        self._taken = asyncio.Event()
        self._gain = self.volume = 1.0  # at 0 the sound fades out, and then waits

    @property
    def seconds_ahead(self) -> float:
        return len(self._unsent) / _SAMPLE_BYTES / self._rate

    @property
    def heard(self) -> AgentSpeech:
        """All that was sent will be played, unless the client says otherwise by truncating."""
        marks = tuple((min(at, self._sent), end) for at, end in self._marks if end <= self._told)
        return AgentSpeech(self._text[: self._told], self._sent, marks)

    @property
    def unheard(self) -> str:
        return self._text[self._told :]

    def begin(self, text: str, rewrites: Sequence[Rewrite] = ()) -> None:
        """`rewrites` are the parts of `text` that its sound says in other words."""
        if self._open:
            self._drop_unvoiced_words(self._open[1])
        self._open, self._rewrites = (self._sent + self.seconds_ahead, len(self._text)), rewrites
        self._text += text
        self._mark_open_piece(None)

    def add(self, audio: Audio) -> None:
        self._unsent += self._resampler.push(audio).tobytes()

    def end(self) -> None:
        if self._open:
            self._mark_open_piece(self._sent + self.seconds_ahead - self._open[0])
            self._open = None

    def finish(self) -> None:
        """No more will come. The words of a piece that was left open are not heard past its sound."""
        self._unsent += self._resampler.flush().tobytes()

    async def wait_for_room(self) -> None:
        while self.seconds_ahead > _MOST_SECONDS_AHEAD or (
            self._open is None and self._marks and self._marks[-1][1] - self._told > _MOST_CHARACTERS_AHEAD
        ):
            self._taken.clear()
            await self._taken.wait()

    def take(self, now: float) -> tuple[str, Audio | None]:
        """The sound that brings the listener's buffer up to the lead, and the words that it reaches."""
        if not (self.volume or (self._unsent and self._gain and now < self._plays_until)):
            self._gain = 0.0  # nothing is sounding, so there is nothing to fade
            return "", None
        starts = max(now, self._plays_until)
        due = max(0, int(min(now + self._lead - starts, _LONGEST_CHUNK_S) * self._rate))
        if due < min(self._lead / 2, _USUAL_CHUNK_S) * self._rate * _EARLY_TICK and self._gain == self.volume:
            due = 0
        size = (due if self.volume else math.ceil(_FADE_S * self._gain * self._rate)) * _SAMPLE_BYTES
        audio = None
        if size and self._unsent:
            audio = Audio(self._at_volume(np.frombuffer(self._unsent[:size], np.float32)), self._rate)
            del self._unsent[:size]
            self._sent, self._plays_until = self._sent + audio.seconds, starts + audio.seconds
        reached = bisect.bisect_right(self._marks, self._sent + 1e-6, key=lambda mark: mark[0])
        told, self._told = self._told, max(self._told, self._marks[reached - 1][1] if reached else 0)
        self._taken.set()
        return self._text[told : self._told], audio

    def played_out(self, now: float) -> bool:
        due = any(end > self._told and at <= self._sent + 1e-6 for at, end in self._marks[-1:])
        return not self._unsent and not due and now >= self._plays_until

    def _at_volume(self, samples: Samples) -> Samples:
        if self._gain == self.volume == 1:
            return samples
        reach = np.arange(1, len(samples) + 1) / (_FADE_S * self._rate)
        gains = self._gain + np.clip(self.volume - self._gain, -reach, reach)
        self._gain = self.volume if abs(gains[-1] - self.volume) < 1e-6 else float(gains[-1])
        return np.asarray(samples * gains, np.float32)

    def _drop_unvoiced_words(self, offset: int) -> None:
        """The voice failed in the last piece, whose words must not be heard in the next one's sound."""
        kept = max(offset, self._told)
        while (
            self._marks and self._marks[-1][1] > kept and self._marks[-1][0] > self._sent + self.seconds_ahead
        ):
            self._marks.pop()
        self._text = self._text[: max(kept, self._marks[-1][1] if self._marks else 0)]

    def _mark_open_piece(self, seconds: float | None) -> None:
        assert self._open
        at, offset = self._open
        while self._marks and self._marks[-1][1] > offset:
            self._marks.pop()
        marks = word_marks(self._text[offset:], seconds, self._rewrites)
        self._marks += [(at + middle, offset + end) for middle, end in marks]
