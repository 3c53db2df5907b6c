"""The stand-in's two replies. Each word is voiced as its own pitch, so a caller can tell what it heard."""

import itertools

import numpy as np

from benchmarks.clips import words
from duplex.client import RATE
from duplex.media.audio import Samples, join

WORD_S = 0.3
STORY = (
    "Alpha bravo. Charlie delta echo foxtrot golf hotel india juliet. Kilo lima mike november "
    "oscar papa quebec romeo. Sierra tango uniform victor whiskey yankee zulu."
)
ANSWER = "Red orange. Yellow green blue indigo violet purple brown silver."
STORY_WORDS = words(STORY)
FIRST_WORDS = (STORY_WORDS[0], words(ANSWER)[0])

_WORDS = words(f"{STORY} {ANSWER}")
_PITCHES = 400 + 40 * np.arange(len(_WORDS))
_TIMES = np.arange(round(WORD_S * RATE)) / RATE
_TONES = {
    word: (0.18 * np.sin(2 * np.pi * pitch * _TIMES)).astype(np.float32)
    for word, pitch in zip(_WORDS, _PITCHES, strict=True)
}
_SPAN = RATE // 20


def voice(text: str) -> Samples:
    """Other words, such as those that a server warms up with, sound like the last one."""
    return join(_TONES.get(word, _TONES[_WORDS[-1]]) for word in words(text))


def read(sound: Samples) -> list[str]:
    """The words that last for 100 ms or more."""
    spans = sound[: len(sound) // _SPAN * _SPAN].reshape(-1, _SPAN)
    pitches = np.abs(np.fft.rfft(spans, 4 * _SPAN)).argmax(axis=1) * RATE / (4 * _SPAN)
    nearest = (_WORDS[np.abs(_PITCHES - pitch).argmin()] for pitch in pitches)
    held = (word for word, run in itertools.groupby(nearest) if len(list(run)) >= 2)
    return [word for word, _ in itertools.groupby(held)]
