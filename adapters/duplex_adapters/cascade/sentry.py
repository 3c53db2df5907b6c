"""Follows one standing instruction with any vision model, and asks the model as seldom as it can."""

import contextlib
import math
import re
from collections.abc import Mapping

from duplex import Engine, Frame, Message, ModelError, OutputChunk, Request, Sampling, Usage, literal
from duplex.runtime.lanes import LOOK_PRIORITY
from duplex_adapters.cascade.belief import Belief, Sighting
from duplex_adapters.cascade.condition import read_condition

_HEARTBEAT_S = 10.0
# What is in view tends to keep moving, and a look can then only find that it has gone. That shows
# without one, if the picture without it is known from before.
_RECHECK_S, _BLIND_RECHECK_S = 3.0, 2.0

_SAMPLING = Sampling(max_tokens=3, top_logprobs=10)
_INSIST = " Answer yes or no."
_CERTAIN = 10.0


class Sentry:
    def __init__(self, engine: Engine, instruction: str, affinity: str) -> None:
        self._engine = engine
        self._affinity = affinity
        self._condition = read_condition(instruction)
        self._question = literal(self._condition.question)
        self._belief = Belief()
        self._asked_at = -math.inf

    async def look(self, frame: Frame, time: float) -> OutputChunk:
        """Has text if the condition has become true, and usage if the model was asked."""
        belief, condition, usage = self._belief, self._condition, None
        held, sighting = self._holds, await belief.compare(frame)
        if belief.in_doubt or time - self._asked_at >= _HEARTBEAT_S or self._is_worth_asking(sighting, time):
            score, usage = await self._ask(frame)
            self._asked_at = time
            belief.weigh(sighting, score)
        elif sighting.is_known:
            belief.recognize(sighting)
        alert = condition.alert_at_first if held is None else "" if held else condition.alert
        return OutputChunk(alert if self._holds else "", usage=usage)

    @property
    def _holds(self) -> bool | None:
        return None if self._belief.yes is None else self._belief.yes != self._condition.inverted

    def _is_worth_asking(self, sighting: Sighting, time: float) -> bool:
        if sighting.is_known or not self._belief.yes:
            return not sighting.is_known
        rest = _RECHECK_S if sighting.unlike(False) < 1 else _BLIND_RECHECK_S
        return sighting.unlike(False) < sighting.unlike(True) / 2 or time - self._asked_at >= rest

    async def _ask(self, frame: Frame) -> tuple[float, Usage]:
        """The log-odds of a yes."""
        while True:
            messages = [Message("user", [frame, self._question])]
            request = Request(messages, _SAMPLING, priority=LOOK_PRIORITY, affinity=self._affinity)
            async with contextlib.aclosing(self._engine(request)) as stream:
                deltas = [delta async for delta in stream]
            text = "".join(delta.text for delta in deltas)
            usage = next((delta.usage for delta in deltas if delta.usage), Usage())
            for delta in deltas:
                if (score := _log_odds(delta.scores or {})) is not None:
                    return score, usage
            if word := re.match(r"\W*(yes|no)\b", text, re.I):
                return _CERTAIN if word[1].lower() == "yes" else -_CERTAIN, usage
            if self._question.endswith(_INSIST):
                raise ModelError(f"the model answers {text.strip()!r}, where watching needs a yes or a no")
            self._question += _INSIST


def _log_odds(scores: Mapping[str, float]) -> float | None:
    yes, no = (
        sum(math.exp(score) for token, score in scores.items() if token.strip(" \n*Ġ▁").lower() == word)
        for word in ("yes", "no")
    )
    return math.log((yes + 1e-4) / (no + 1e-4)) if yes + no > 0.3 else None
