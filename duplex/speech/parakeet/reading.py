"""One turn's sound, read as it grows, at a cost that does not depend on how long it already is.

A frame is settled once enough has followed it. What the encoder made of it is then kept as
context, and its tokens stand. The frames after it are encoded and decoded afresh at each pass.

Parakeet sometimes takes a clip to be over, and writes nothing for the speech that follows. So frames
are settled only when words have followed them, and loud sound with no words is read again by itself.
"""

from collections import deque
from dataclasses import replace

import numpy as np

from duplex.media.audio import NO_SAMPLES, Floats, Samples, join
from duplex.speech.base import Transcript
from duplex.speech.parakeet.decoding import Decoder
from duplex.speech.parakeet.features import HOP, log_mel
from duplex.speech.parakeet.network import Context, Network

_ROWS = 8  # of the spectrogram, in a frame
_FRAME = _ROWS * HOP

# In frames, of 80 ms.
_LOOKAHEAD = 16
_FIRST_SETTLED = 24
_LONGEST_PASS = 200
_LONGEST_WORDLESS = 100
_SHORTEST_FILLER, _MOST_UNEXPLAINED = 6, 10
_WORD_TAIL = 2
_OVERLAP = 2  # a frame is made from the sound of its neighbors too
# Without true silence before it, Parakeet returns nothing at all for one short clip of speech in six.
_SILENT_START = 2

_SHIFT = 7 * _FRAME // 2  # samples
_LOUD = 0.2  # of the loudest frame


class Reading:
    """A pass is `begin_pass`, the network's `encode`, and `end_pass`. Another thread may `push` meanwhile."""

    def __init__(self, network: Network, decoder: Decoder, language: str) -> None:
        self._network, self._decoder, self._language = network, decoder, language
        self._pushed: deque[Samples] = deque()
        self._begin_clip(NO_SAMPLES, after=Transcript(""))
        self.transcript = Transcript("")
        self.pushed = self.read = self._taken = 0  # samples; the transcript covers those that are read

    def _begin_clip(self, sound: Samples, after: Transcript) -> None:
        self._before, self._sound = after, np.pad(sound, (_SILENT_START * _FRAME, 0))
        self._is_shifted, self._retried_at = False, -1
        self._overlap = 0  # settled frames at the start of the sound
        self._moments = np.zeros((3, self._network.bands))  # of the settled rows
        self._context, self._settled = self._network.no_context, self._decoder.start

    @property
    def unsettled(self) -> int:
        """The samples that the next pass has before it."""
        return len(self._sound) + self.pushed - self._taken

    def push(self, samples: Samples) -> None:
        self._pushed.append(samples)
        self.pushed += len(samples)

    def begin_pass(self) -> tuple[Context, Floats]:
        news = [self._pushed.popleft() for _ in range(len(self._pushed))]
        self._sound, self._taken = join([self._sound, *news]), self._taken + sum(map(len, news))
        taken = self._sound[: (self._overlap + _LONGEST_PASS) * _FRAME]
        self._left_over = len(self._sound) - len(taken)
        rows = log_mel(taken, self._network.bands)
        self._rows = rows[self._overlap * _ROWS :]
        count, total, squares = self._moments + _moments(self._rows)
        mean = total / count
        spread = np.sqrt(np.maximum(squares - count * mean**2, 0) / (count - 1))
        frames = self._network.subsample(((rows - mean) / (spread + 1e-5)).astype(np.float32))
        return self._context, frames[self._overlap :]

    def end_pass(self, encoded: Floats, news: Context) -> None:
        best = self._decoder.decode(self._settled, encoded, self._language)
        self.transcript = _joined(self._before, self._decoder.transcript(best))
        sound = self._sound[self._overlap * _FRAME :]
        wordless_from = max(0, best.spoken_until + _WORD_TAIL)
        unexplained = _loud_frames(sound[: len(encoded) * _FRAME], wordless_from)
        if unexplained >= _SHORTEST_FILLER:  # such as an "uh" that it left out
            self.transcript = replace(self.transcript, sentence_end=0.0)
        if not (self._overlap or best.spoken_until):
            if unexplained >= _SHORTEST_FILLER and self._retried_at != self._taken:
                self._shift()
                return
            if len(encoded) > _LONGEST_WORDLESS:
                self._begin_clip(sound[(len(encoded) - _LOOKAHEAD) * _FRAME :], after=self.transcript)
        elif unexplained > _MOST_UNEXPLAINED or len(encoded) - wordless_from > _LONGEST_WORDLESS:
            self._begin_clip(sound[wordless_from * _FRAME :], after=self.transcript)
            return
        elif (count := min(wordless_from, len(encoded)) - _LOOKAHEAD) >= self._fewest_settled:
            self._settle(encoded[:count], news)
        self.read = self._taken - self._left_over

    @property
    def _fewest_settled(self) -> int:
        return _OVERLAP if self._overlap or self._left_over else _FIRST_SETTLED

    def _shift(self) -> None:
        """Speech that it has passed over is seldom passed over again after another length of silence."""
        self._sound = self._sound[_SHIFT:] if self._is_shifted else np.pad(self._sound, (_SHIFT, 0))
        self._is_shifted, self._retried_at = not self._is_shifted, self._taken

    def _settle(self, encoded: Floats, news: Context) -> None:
        count, settled = len(encoded), self._decoder.decode(self._settled, encoded, self._language)
        self._settled = settled.shifted(count)
        self._context = self._network.extended(self._context, news, count)
        self._moments += _moments(self._rows[: count * _ROWS])
        self._sound, self._overlap = self._sound[(self._overlap + count - _OVERLAP) * _FRAME :], _OVERLAP


def _loud_frames(sound: Samples, first: int) -> int:
    levels = np.abs(sound[: len(sound) // _FRAME * _FRAME]).reshape(-1, _FRAME).mean(axis=1)
    return int(np.sum(levels[first:] > _LOUD * levels.max()))


def _joined(first: Transcript, second: Transcript) -> Transcript:
    if not (first.text and second.text):
        return first if first.text else second
    confidence = max(first.confidence or 0.0, second.confidence or 0.0)
    return Transcript(f"{first.text} {second.text}", confidence, second.sentence_end)


def _moments(rows: Floats) -> Floats:
    """Their count, sum and sum of squares."""
    rows = rows.astype(float)
    return np.stack([np.full(rows.shape[1], len(rows)), rows.sum(axis=0), np.square(rows).sum(axis=0)])
