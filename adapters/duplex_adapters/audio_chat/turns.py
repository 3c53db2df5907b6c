"""A conversation's items, as clips that a model can take whole."""

import functools
from collections.abc import Sequence

from duplex import Audio, Item, UserSpeech
from duplex.media import SPEECH_RATE
from duplex.media.audio import join
from duplex.media.pauses import split_at_pauses

SHORTEST_CLIP_S = 0.08  # less holds no word, and some processors fail on it


class Turn:
    def __init__(self, item: Item, clip_seconds: float) -> None:
        self.item = item
        self.sounds = item.sounds
        self.is_users = item.role != "assistant"
        self.speech = [part for part in item.content if isinstance(part, UserSpeech) and not _is_blip(part)]
        typed = "\n".join(part for part in item.content if isinstance(part, str))
        self.typed = item.result.text if item.result else typed if self.is_users else item.text
        self._clip_seconds = clip_seconds

    @functools.cached_property
    def clips(self) -> list[Audio]:
        """The sounds before the turn share its first clip, as far as they fit, and so cost no clip."""
        clips = [clip for part in self.speech if part.audio for clip in split(part.audio, self._clip_seconds)]
        if sounds := self.sounds:
            first = clips.pop(0).samples if clips else join([])
            samples = join([sounds.resampled(SPEECH_RATE).samples, first])
            clips.insert(0, Audio(samples[-int(self._clip_seconds * SPEECH_RATE) :], SPEECH_RATE))
        return clips


def turns_in(items: Sequence[Item], clip_seconds: float, with_noises: bool) -> list[Turn]:
    every = (Turn(item, clip_seconds) for item in items if item.role != "system")
    turns = [turn for turn in every if turn.speech or turn.typed]
    for before, turn in zip([None, *turns], turns, strict=False):
        # Text that follows a recording is about it, and a noise must not take its place.
        if not with_noises or (before and before.speech and not turn.speech):
            turn.sounds = None
    return turns


def unanswered(turns: Sequence[Turn]) -> Sequence[Turn]:
    return turns[next((index + 1 for index in reversed(range(len(turns))) if not turns[index].is_users), 0) :]


def split(audio: Audio, seconds: float) -> list[Audio]:
    """Counted from the end, where the question tends to be, so that the last clip is a long one."""
    longest, backward = int(seconds * SPEECH_RATE), audio.resampled(SPEECH_RATE).samples[::-1]
    parts = list(split_at_pauses(backward, longest * 2 // 3, longest))
    return [Audio(part[::-1].copy(), SPEECH_RATE) for part in reversed(parts)]


def _is_blip(speech: UserSpeech) -> bool:
    return speech.audio is not None and speech.audio.seconds < SHORTEST_CLIP_S
