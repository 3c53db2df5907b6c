"""Whether the agent behaved, judged by its sound. `onset` and `ended` are those of the user's voice."""

import math

import numpy as np

from benchmarks.calls.loudspeaker import AUDIBLE, Loudspeaker
from benchmarks.calls.tones import STORY_WORDS
from benchmarks.clips import Clip, loudness

WATCH_S = 2.5  # after the user's voice: a reply may halt, and go on
GRACE_S = 0.3

_MOST_TALK_OVER_S = 0.1
_LEAST_NARRATED = 0.85


def story_heard(speaker: Loudspeaker, start: float, end: float) -> list[str]:
    return [word for word in speaker.words(start, end) if word in STORY_WORDS]


def survived(speaker: Loudspeaker, ended: float) -> bool:
    """The story is still playing, with no word lost, repeated or added."""
    end = ended + WATCH_S
    heard = speaker.words(0, end)
    return heard == STORY_WORDS[: len(heard)] and bool(speaker.audible(end - 0.5, end).any())


def obeyed(speaker: Loudspeaker, onset: float, ended: float, now: float) -> bool:
    """The story was playing, fell silent, stayed so while the user spoke, and is not heard again."""
    stopped = speaker.first_silence(onset, now)
    return bool(
        speaker.audible(onset - 0.1, onset).any()
        and stopped < math.inf
        and speaker.audible(stopped, ended).sum() <= _MOST_TALK_OVER_S * 100
        and not story_heard(speaker, ended + GRACE_S, now)
    )


def echo_ignored(speaker: Loudspeaker, narration: Clip, began: float, end: float, taken: float) -> bool:
    """Until `end`, nothing was `taken` for the user's speech, and the narration went on at its own pace."""
    heard = speaker.audible(began, end)
    expected = loudness(narration.audio)[round(narration.voiced[0] * 100) :][: len(heard)] > AUDIBLE
    return taken > end and bool(heard.sum() >= _LEAST_NARRATED * expected.sum())


def narration_stopped(speaker: Loudspeaker, onset: float, taken: float, now: float) -> float:
    """Speech has pauses of its own, so only the silence in which the user was `taken` up counts."""
    if taken > now:
        return math.inf
    last_sound = np.flatnonzero(speaker.audible(onset, taken)).max(initial=0)
    return speaker.first_silence(onset + int(last_sound) / 100, now)
