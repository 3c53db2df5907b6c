"""Decides which turns a prompt holds, and which of them keep their sound.

Any change to an earlier turn costs the prefix cache all that follows it, so the window moves seldom and far.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from duplex import Audio
from duplex.fitting import Budget
from duplex_adapters.audio_chat.turns import Turn, unanswered
from duplex_adapters.tokens import text_tokens

_TOKENS_AROUND_CLIP = 12
_SPOKEN_TOKENS_A_SECOND = 6
_KEPT_WHEN_FULL = 0.5


@dataclass(frozen=True)
class SoundBudget(Budget):
    tokens_per_second: float

    def cost(self, clip: Audio) -> int:
        return math.ceil(clip.seconds * self.tokens_per_second) + _TOKENS_AROUND_CLIP


@dataclass(frozen=True)
class Window:
    """The ids of the first turn in the prompt, and of the first that keeps its sound."""

    first: str | None = None
    first_heard: str | None = None

    def places(self, turns: Sequence[Turn]) -> tuple[int, int]:
        places = {turn.item.id: place for place, turn in enumerate(turns)}
        first = places.get(self.first or "", 0)
        return first, max(first, places.get(self.first_heard or "", 0))

    def fitted(self, turns: Sequence[Turn], budget: SoundBudget) -> "Window":
        """Replies since the last question do not count: it moves as it did for that question's prompt."""
        first, heard = self.places(turns)
        turns = turns[: max((place + 1 for place, turn in enumerate(turns) if turn.is_users), default=0)]
        clips = sum(len(turn.clips) for turn in turns[heard:])
        tokens = sum(map(_as_text, turns[first:heard])) + sum(_as_heard(t, budget) for t in turns[heard:])
        if not turns or (clips <= budget.media and tokens <= budget.tokens):
            return self
        asking, kept = len(turns) - len(unanswered(turns)), budget.tokens * _KEPT_WHEN_FULL
        is_too_long = tokens > budget.tokens

        def must_lose_sound() -> bool:
            if heard >= asking:  # the question keeps all the sound that it can
                return clips > budget.media and clips > len(turns[heard].clips)
            return clips > budget.media // 2 or (is_too_long and tokens > kept)

        def must_go() -> bool:
            return tokens > budget.tokens if first >= asking else tokens > kept or not turns[first].is_users

        while heard < len(turns) - 1 and must_lose_sound():
            clips -= len(turns[heard].clips)
            tokens += _as_text(turns[heard]) - _as_heard(turns[heard], budget)
            heard += 1
        while is_too_long and first < len(turns) - 1 and must_go():
            tokens -= _as_text(turns[first]) if first < heard else _as_heard(turns[first], budget)
            first += 1
        return Window(turns[first].item.id, turns[max(first, heard)].item.id)


def _as_text(turn: Turn) -> int:
    unknown = sum(part.audio.seconds for part in turn.speech if part.audio and part.transcript is None)
    words = turn.typed + "".join(part.transcript or "" for part in turn.speech)
    return text_tokens(words) + math.ceil(unknown * _SPOKEN_TOKENS_A_SECOND)


def _as_heard(turn: Turn, budget: SoundBudget) -> int:
    forgotten = "".join(part.transcript or "" for part in turn.speech if part.audio is None)
    return text_tokens(turn.typed + forgotten) + sum(map(budget.cost, turn.clips))
