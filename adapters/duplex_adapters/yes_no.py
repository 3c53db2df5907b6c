"""Puts a yes-or-no question about frames or a sound to a model."""

import contextlib
import math
import re
from collections.abc import Mapping

from duplex import Audio, Frame, Generate, Message, ModelError, Request, Sampling, Usage, literal
from duplex.runtime.lanes import LOOK_PRIORITY

_SAMPLING = Sampling(max_tokens=3, top_logprobs=10)
_INSIST = " Answer yes or no."
_CERTAIN = 10.0


class YesNoQuestion:
    def __init__(self, generate: Generate, question: str, session_id: str) -> None:
        self._generate = generate
        self._question = literal(question)
        # These prompts share no prefix with the call's, and must not push that out of an engine's cache.
        self._affinity = f"{session_id}-watch"

    async def ask(self, *subjects: Frame | Audio) -> tuple[float, Usage]:
        """The log-odds of a yes."""
        while True:
            messages = [Message("user", [*subjects, self._question])]
            request = Request(messages, _SAMPLING, priority=LOOK_PRIORITY, affinity=self._affinity)
            async with contextlib.aclosing(self._generate(request)) as stream:
                deltas = [delta async for delta in stream]
            text = "".join(delta.text for delta in deltas)
            usage = next((delta.usage for delta in deltas if delta.usage), Usage())
            for delta in deltas:
                if (score := _log_odds(delta.scores or {})) is not None:
                    return score, usage
            if word := re.match(r"\W*(yes|no)\b", text, re.I):
                return _CERTAIN if word[1].lower() == "yes" else -_CERTAIN, usage
            if self._question.endswith(_INSIST):
                raise ModelError(f"watching needs a yes or a no, and the model answers: {text.strip()!r}")
            self._question += _INSIST


def _log_odds(scores: Mapping[str, float]) -> float | None:
    yes, no = (
        sum(math.exp(score) for token, score in scores.items() if token.strip(" \n*Ġ▁").lower() == word)
        for word in ("yes", "no")
    )
    return math.log((yes + 1e-4) / (no + 1e-4)) if yes + no > 0.3 else None
