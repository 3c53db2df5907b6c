"""Follows one standing instruction with any vision model, and asks the model as seldom as it can."""

import contextlib
import math
import re
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass

from duplex import Engine, Frame, Message, ModelError, OutputChunk, Request, Sampling, Usage, literal
from duplex_adapters.cascade.change import Sketch, changed_share, sketch
from duplex_adapters.cascade.condition import read_condition

_SAME_PICTURE = 0.003  # the share of a picture that may change with no new look
_HEARTBEAT_S = 10.0
# While the condition holds, a look can only find that it is over. Its end shows without one,
# once the picture is known from before.
_RECHECK_S, _BLIND_RECHECK_S = 3.0, 2.0
_VIEWS_KEPT = 3  # of each answer
# A yes must be clearer than a no, so that an unsure model neither alerts nor flickers.
_YES_ABOVE, _NO_BELOW = 0.6, 0.5

_PRIORITY = 5
_SAMPLING = Sampling(max_tokens=3, top_logprobs=10)
_INSIST = " Answer yes or no."


@dataclass(frozen=True)
class _View:
    sketch: Sketch
    holds: bool


class Sentry:
    """Each frame is compared with those that the model has judged, so a slow change adds up."""

    def __init__(self, engine: Engine, instruction: str, affinity: str) -> None:
        self.instruction = instruction
        self._engine = engine
        self._affinity = affinity
        self._condition = read_condition(instruction)
        self._question = literal(self._condition.question)
        self._views: dict[bool, deque[_View]] = {holds: deque(maxlen=_VIEWS_KEPT) for holds in (False, True)}
        self._holds: bool | None = None
        self._asked_at = -math.inf

    async def look(self, frame: Frame, time: float) -> OutputChunk:
        """Has text if the condition has become true, and usage if the model was asked."""
        seen, held, usage = await sketch(frame), self._holds, None
        holds = None if time - self._asked_at >= _HEARTBEAT_S else self._without_asking(seen, time)
        if holds is None:
            yes, usage = await self._ask(frame)
            self._asked_at, holds = time, self._decide(yes)
            self._remember(_View(seen, holds))
        self._holds = holds
        alert = self._condition.alert_at_first if held is None else "" if held else self._condition.alert
        return OutputChunk(alert if holds else "", usage=usage)

    def _without_asking(self, seen: Sketch, time: float) -> bool | None:
        nearest = {
            holds: min((changed_share(seen, view.sketch) for view in views), default=1.0)
            for holds, views in self._views.items()
        }
        if min(nearest.values()) <= _SAME_PICTURE:
            return nearest[True] < nearest[False]
        looks_over = nearest[False] < nearest[True] / 2
        rest = _RECHECK_S if self._views[False] else _BLIND_RECHECK_S
        return True if self._holds and time - self._asked_at < rest and not looks_over else None

    def _decide(self, yes: float) -> bool:
        if _NO_BELOW <= yes <= _YES_ABOVE:
            return bool(self._holds)
        return (yes > _YES_ABOVE) != self._condition.inverted

    def _remember(self, new: _View) -> None:
        """The newer judgment of a picture stands, which lets a heartbeat see what is too small to measure."""
        for views in self._views.values():
            others = [view for view in views if changed_share(new.sketch, view.sketch) > _SAME_PICTURE]
            views.clear()
            views += others
        self._views[new.holds].append(new)

    async def _ask(self, frame: Frame) -> tuple[float, Usage]:
        """How likely the answer is to be yes."""
        while True:
            messages = [Message("user", [frame, self._question])]
            request = Request(messages, _SAMPLING, priority=_PRIORITY, affinity=self._affinity)
            async with contextlib.aclosing(self._engine(request)) as stream:
                deltas = [delta async for delta in stream]
            text = "".join(delta.text for delta in deltas)
            usage = next((delta.usage for delta in deltas if delta.usage), Usage())
            for delta in deltas:
                if (yes := _chance_of_yes(delta.scores or {})) is not None:
                    return yes, usage
            if word := re.match(r"\W*(yes|no)\b", text, re.I):
                return float(word[1].lower() == "yes"), usage
            if self._question.endswith(_INSIST):
                raise ModelError(f"the model answers {text.strip()!r}, where watching needs a yes or a no")
            self._question += _INSIST


def _chance_of_yes(scores: Mapping[str, float]) -> float | None:
    yes, no = (
        sum(math.exp(score) for token, score in scores.items() if token.strip(" \n*Ġ▁").lower() == word)
        for word in ("yes", "no")
    )
    return yes / (yes + no) if yes + no > 0.3 else None
