"""What stood out in the microphone's recent sound: wherever its level changed, speech or not."""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from duplex.media import SPEECH_RATE, Audio
from duplex.media.audio import NO_SAMPLES, Samples, join

_BLOCK = 320
_BLOCK_S = _BLOCK / SPEECH_RATE
_INAUDIBLE_DB = -55.0
_CHANGE_DB = 10.0
_ADAPTING_S = 1.0  # a steady sound becomes the background
_BEFORE_S, _AFTER_S, _LONGEST_S = 0.3, 0.4, 3.0
_REMEMBERED_S = 30.0
_MOST_RECALLED_S = 10.0
_MOST_UNCHECKED = 8


@dataclass(frozen=True)
class Sound:
    began: float
    audio: Audio
    louder: bool  # than the background; else it is a sound that stopped


class Sounds:
    """Its times are seconds of the sound that it was given."""

    def __init__(self) -> None:
        self._rest = NO_SAMPLES
        self._now = 0.0
        self._background: float | None = None
        self._blocks: deque[Samples] = deque()
        self._changed: float | None = None  # when the level last stood out, while a sound is open
        self._louder = False
        self._ended: deque[Sound] = deque()
        self._recalled_until = 0.0
        self.unchecked: deque[Sound] = deque(maxlen=_MOST_UNCHECKED)  # against the standing instruction

    def push(self, samples: Samples) -> None:
        samples = join([self._rest, samples])
        whole = len(samples) - len(samples) % _BLOCK
        self._rest = samples[whole:]
        for block in samples[:whole].reshape(-1, _BLOCK):
            self._judge(block)

    def check_from_now(self) -> None:
        """Or the words of an instruction would be taken for the sound that they name."""
        if self._changed is not None:
            self._end_sound()
        self.unchecked.clear()
        self._background = None

    def recall(self, until: float) -> Audio | None:
        """The newest loud sounds before `until`, one after another."""
        since, clips = max(self._recalled_until, until - _REMEMBERED_S), []
        for sound in (*self._ended, *([] if self._changed is None else [self._open_sound()])):
            first, last = (max(0, round((time - sound.began) * SPEECH_RATE)) for time in (since, until))
            clip = sound.audio.samples[first:last]
            if sound.louder and len(clip) > _BEFORE_S * SPEECH_RATE:
                clips.append(clip)
        return Audio(join(clips)[-round(_MOST_RECALLED_S * SPEECH_RATE) :], SPEECH_RATE) if clips else None

    def forget_before(self, time: float) -> None:
        self._recalled_until = time

    def _judge(self, block: Samples) -> None:
        self._now += _BLOCK_S
        self._blocks.append(block.copy())  # a view would keep all of a long chunk alive
        level = max(10 * math.log10(float(np.dot(block, block)) / _BLOCK + 1e-12), _INAUDIBLE_DB)
        background = level if self._background is None else self._background
        self._background = background + (level - background) * _BLOCK_S / _ADAPTING_S
        if abs(level - background) >= _CHANGE_DB:
            self._changed, self._louder = self._now, self._louder or level > background
        if self._changed is None:
            while len(self._blocks) * _BLOCK_S > _BEFORE_S:
                self._blocks.popleft()
        elif self._now - self._changed >= _AFTER_S or len(self._blocks) * _BLOCK_S >= _LONGEST_S:
            self._end_sound()

    def _open_sound(self) -> Sound:
        began = self._now - len(self._blocks) * _BLOCK_S
        return Sound(began, Audio(join(self._blocks), SPEECH_RATE), self._louder)

    def _end_sound(self) -> None:
        self._ended.append(sound := self._open_sound())
        self.unchecked.append(sound)
        while self._ended[0].began < self._now - _REMEMBERED_S - _LONGEST_S:
            self._ended.popleft()
        self._blocks.clear()
        self._changed, self._louder = None, False
