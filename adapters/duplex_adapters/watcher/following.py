"""The standing instructions that are being followed. What goes wrong with one leaves the others be."""

import asyncio
from collections.abc import AsyncIterator

from duplex import DuplexError, Engine, OutputChunk, SessionView, Watch
from duplex.runtime.lanes import LOOK_PRIORITY
from duplex_adapters.watcher.alarms import Alarm
from duplex_adapters.watcher.conditions import View
from duplex_adapters.watcher.monitors import Monitor, monitor_for
from duplex_adapters.watcher.people import Postures
from duplex_adapters.watcher.plan import Planner
from duplex_adapters.watcher.senses import Senses
from duplex_adapters.watcher.translation import translated

_QUICK_PLAN_S = 0.5


class Following:
    def __init__(self, reader: Engine, senses: Senses) -> None:
        self._reader, self._senses = reader, senses
        self._postures = Postures(senses) if senses.embedder else None
        self._planning: dict[Watch, asyncio.Task[None]] = {}
        self._monitors: dict[Watch, Monitor] = {}
        self._set_at: dict[Watch, View] = {}  # until its monitor has seen that
        self._language: str | None = None
        self._failed_plans: dict[Watch, DuplexError] = {}

    @property
    def needs_tracks(self) -> bool:
        return any(each.is_quick for each in self._monitors.values())

    def has_news(self, session: SessionView) -> bool:
        """Whether an instruction is new, or has just got its plan."""
        return bool(self._unplanned(session)) or any(each in self._monitors for each in self._set_at)

    async def update(self, session: SessionView, view: View) -> None:
        """A plan takes a small model seconds, in which a live video must still be watched."""
        self._language = session.language
        for watch in {*self._planning, *self._monitors, *self._set_at} - {*session.watches}:
            if task := self._planning.pop(watch, None):
                task.cancel()
            self._monitors.pop(watch, None)
            self._set_at.pop(watch, None)
            self._failed_plans.pop(watch, None)
        for watch in (new := self._unplanned(session)):
            self._set_at.setdefault(watch, view)
            self._planning[watch] = session.spawn(self._plan(watch))
        if self._planning and (session.waits_for_looks or new):
            await asyncio.wait(
                self._planning.values(), timeout=None if session.waits_for_looks else _QUICK_PLAN_S
            )

    async def check(self, view: View, *, only_quick: bool = False) -> AsyncIterator[OutputChunk]:
        """Yields the alerts, the errors, and the usage of each look by the vision model."""
        for watch, failure in list(self._failed_plans.items()):  # it stands while the plan is tried again
            yield OutputChunk(watch=watch, error=failure)
        for watch, monitor in sorted(self._monitors.items(), key=lambda each: not each[1].is_quick):
            if only_quick and not monitor.is_quick:
                return
            try:
                if (first := self._set_at.get(watch)) and first is not view and isinstance(monitor, Alarm):
                    await monitor.begin_at(first)
                self._set_at.pop(watch, None)
                if text := await monitor.check(view):
                    if not isinstance(monitor, Alarm):
                        text = await translated(self._reader, text, watch.instruction, self._language)
                    yield OutputChunk(text, watch=watch, frame=view.frame if only_quick else None)
            except DuplexError as error:
                yield OutputChunk(watch=watch, error=error)
            while self._senses.used:
                yield OutputChunk(usage=self._senses.used.pop(0), watch=watch)

    def _unplanned(self, session: SessionView) -> list[Watch]:
        return [each for each in session.watches if each not in self._monitors and each not in self._planning]

    async def _plan(self, watch: Watch) -> None:
        try:
            plan = await Planner(self._reader).plan(watch.instruction, LOOK_PRIORITY)
            monitor = monitor_for(plan, watch.instruction, self._senses, self._postures)
            if plan and isinstance(monitor, Alarm):
                monitor.text = await translated(self._reader, monitor.text, watch.instruction, self._language)
            self._monitors[watch] = monitor
            self._failed_plans.pop(watch, None)
        except DuplexError as error:
            self._failed_plans[watch] = error
        finally:
            self._planning.pop(watch, None)
