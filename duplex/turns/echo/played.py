"""What the agent played, laid on the microphone's timeline."""

from collections import deque

import numpy as np

from duplex.media import SPEECH_RATE, Audio
from duplex.media.audio import Samples

_KEPT = 4 * SPEECH_RATE


class Played:
    """Places count the microphone's samples. Nothing is converted until it is asked for."""

    def __init__(self) -> None:
        self._chunks: deque[tuple[float, float, Audio]] = deque()
        self._end = 0.0

    def add(self, audio: Audio, now: float) -> None:
        """A client plays it at once, or after what it still holds."""
        start = max(self._end, now)
        self._end = start + audio.seconds * SPEECH_RATE
        self._chunks.append((start, self._end, audio))
        while self._chunks[0][1] < now - _KEPT:
            self._chunks.popleft()

    def sounds_after(self, place: float) -> bool:
        return bool(self._chunks) and self._end > place

    def between(self, first: int, last: int) -> Samples:
        samples = np.zeros(last - first, np.float32)
        for start, end, audio in self._chunks:
            if start < last and end > first:
                places = np.arange(max(first, np.ceil(start)), min(last, np.ceil(end)), dtype=int)
                own = (places - start) * audio.rate / SPEECH_RATE
                samples[places - first] = np.interp(own, np.arange(len(audio.samples)), audio.samples)
        return samples
