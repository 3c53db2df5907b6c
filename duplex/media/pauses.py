"""Splits long 16 kHz sound where it is quietest."""

from collections.abc import Iterator

import numpy as np

from duplex.media.audio import SPEECH_RATE, Samples

TENTH = SPEECH_RATE // 10


def loudness(samples: Samples) -> Samples:
    """Of each tenth of a second."""
    levels: Samples = np.abs(samples[: len(samples) // TENTH * TENTH]).reshape(-1, TENTH).mean(axis=1)
    return levels


def split_at_pauses(samples: Samples, shortest: int, longest: int) -> Iterator[Samples]:
    """Parts of `shortest` to `longest` samples, and then the rest, which is never a sliver."""
    while len(samples) > longest:
        levels = loudness(samples[shortest : min(longest, len(samples) - 2 * TENTH)])
        cut = shortest + int(levels.argmin()) * TENTH + TENTH // 2
        yield samples[:cut]
        samples = samples[cut:]
    yield samples
