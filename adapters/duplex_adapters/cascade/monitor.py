"""Follows one standing instruction with any vision model, and asks the model as seldom as it can."""

import math

from duplex import Engine, Frame, OutputChunk
from duplex_adapters.cascade.belief import Belief, Sighting
from duplex_adapters.cascade.condition import read_condition
from duplex_adapters.yes_no import YesNoQuestion

_HEARTBEAT_S = 10.0
# What is in view tends to keep moving, and a look can then only find that it has gone. That shows
# without one, if the picture without it is known from before.
_RECHECK_S, _BLIND_RECHECK_S = 3.0, 2.0


class VideoMonitor:
    def __init__(self, engine: Engine, instruction: str, session_id: str) -> None:
        self._condition = read_condition(instruction)
        self._question = YesNoQuestion(engine, self._condition.question, session_id)
        self._belief = Belief()
        self._asked_at = -math.inf

    async def look(self, frame: Frame, time: float) -> OutputChunk:
        """Has text if the condition has become true, and usage if the model was asked."""
        belief, condition, usage = self._belief, self._condition, None
        held, sighting = self._holds, await belief.compare(frame)
        if belief.in_doubt or time - self._asked_at >= _HEARTBEAT_S or self._is_worth_asking(sighting, time):
            score, usage = await self._question.ask(frame)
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
