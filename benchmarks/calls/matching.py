"""Between a known clip's sound and its words, which are taken to be spread by their length."""

import functools

import numpy as np
from numpy.typing import NDArray

from benchmarks.clips import Clip, words
from duplex import Audio
from duplex.client import RATE
from duplex.media.audio import NO_SAMPLES, Samples

_MATCH_RATE = 4_000
_SHORTEST_S = 0.15
_FAINTEST = 0.002
_LEAST_CORRELATION = 0.7


def transcribe(audio: Audio, known: set[Clip]) -> str:
    """The words of the `known` clips that `audio` covers. Like Whisper, it ends even half a sentence."""
    samples = audio.resampled(_MATCH_RATE).samples
    text = " ".join(word for _, said in sorted(_find(clip, samples) for clip in known) for word in said)
    return text if not text or text[-1] in ".?!" else text.rstrip(",") + "."


def excerpt(clip: Clip, text: str) -> Samples:
    """The part of `clip` that says `text`, if any. Neighboring excerpts join without a seam."""
    whole, part = words(clip.text), words(text)
    borders = np.rint(_borders(clip, whole) * RATE).astype(int)
    for start in range(len(whole)):
        if whole[start : start + len(part)] == part:
            return samples_at(clip, RATE)[borders[start] : borders[start + len(part)]]
    return NO_SAMPLES


@functools.cache
def samples_at(clip: Clip, rate: int) -> Samples:
    return clip.audio.resampled(rate).samples


def _borders(clip: Clip, said: list[str]) -> NDArray[np.float64]:
    """When each word starts, and the last one ends."""
    letters = np.cumsum([0, *(len(word) + 1 for word in said)])
    return np.asarray(np.interp(letters, (0, letters[-1]), clip.voiced))


def _find(clip: Clip, samples: Samples) -> tuple[int, list[str]]:
    """Where `clip` starts in `samples`, and those of its words that they cover."""
    template = samples_at(clip, _MATCH_RATE)
    size = 1 << (len(samples) + len(template)).bit_length()
    correlation = np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(template[::-1], size))
    start = int(np.abs(correlation).argmax()) - len(template) + 1
    first, last = max(0, -start), min(len(template), len(samples) - start)
    ours, theirs = template[first:last], samples[start + first : start + last]
    if (
        last - first < _SHORTEST_S * _MATCH_RATE
        or Audio(theirs, _MATCH_RATE).level < _FAINTEST
        or abs(ours @ theirs) < _LEAST_CORRELATION * np.linalg.norm(ours) * np.linalg.norm(theirs)
    ):
        return start, []
    said = clip.text.split()
    borders = _borders(clip, said) * _MATCH_RATE
    middles = (borders[:-1] + borders[1:]) / 2
    return start, [word for word, middle in zip(said, middles, strict=True) if first <= middle < last]
