"""Decides when a standing instruction has something to say."""

import difflib
import math
from dataclasses import dataclass, field

from duplex_adapters.watcher.conditions import Condition, View, recent
from duplex_adapters.watcher.senses import WHAT_HAPPENS, Senses

_COMMENT_S = 5.0
_SAME_COMMENT = 0.8


@dataclass
class Alarm:
    """Alerts once its condition has held for `seconds`. If not `is_armed`, that must begin in view."""

    condition: Condition
    text: str
    is_armed: bool = True
    seconds: float = 0.0
    _since: float | None = field(default=None, init=False)
    _held_at: float = field(default=0.0, init=False)

    @property
    def is_quick(self) -> bool:
        return self.condition.is_quick

    async def begin_at(self, view: View) -> None:
        """Shows it how things were when it was set, so that it misses no change since."""
        if self.condition.is_event or not self.is_armed:
            await self.check(view)

    async def check(self, view: View) -> str:
        """The alert's words, if it is time for one."""
        if (holds := await self.condition.holds(view)) is None:
            return ""
        if self.condition.is_event:
            return self.text if holds else ""
        if not holds:
            if self._since is None or view.time - self._held_at >= min(self.seconds, self.condition.lapse):
                self._since, self.is_armed = None, True
            return ""
        self._held_at = view.time
        self._since = max(view.time - self.condition.lag if self._since is None else self._since, view.since)
        if not (self.is_armed and view.time - self._since >= self.seconds):
            return ""
        self.is_armed = False
        return self.text


class Commentary:
    is_quick = False

    def __init__(self, senses: Senses) -> None:
        self._senses, self._said, self._asked_at = senses, "", -math.inf

    async def check(self, view: View) -> str:
        if view.time - self._asked_at < _COMMENT_S or (self._said and view.changed_at <= self._asked_at):
            return ""
        text = await self._senses.describe(WHAT_HAPPENS, recent(view, self._senses.most_frames))
        self._asked_at = view.time
        if difflib.SequenceMatcher(a=text.split(), b=self._said.split()).ratio() >= _SAME_COMMENT:
            return ""
        self._said = text
        return text
