"""Has the engine read the next prompt before the user speaks, and picks the frame that a turn sees."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from duplex import Frame, SessionView, UserSpeech

_STALE_FRAME_S = 15.0
_REST_S = 0.25  # between frames, so that a camera does not take the whole machine


@dataclass(frozen=True)
class _Sighting:
    frame: Frame
    arrived: float


class Lookahead:
    """`prepare` is None for an engine that cannot work ahead."""

    def __init__(self, prepare: Callable[[SessionView, Frame | None], Awaitable[None]] | None) -> None:
        self._prepare = prepare
        self._newest: _Sighting | None = None
        self._under_way: _Sighting | None = None
        self._ready: _Sighting | None = None
        self._session: SessionView
        self._history_changes = 0
        self._encoding: asyncio.Task[None] | None = None
        self._rereading: asyncio.Task[None] | None = None

    def saw(self, session: SessionView, frame: Frame) -> None:
        self._session, self._newest = session, _Sighting(frame, asyncio.get_running_loop().time())
        if self._is_behind and (self._encoding is None or self._encoding.done()):
            self._encoding = session.spawn(self._follow_video())

    def forget_frames(self) -> None:
        self._newest = self._under_way = self._ready = None

    def history_changed(self, session: SessionView) -> None:
        """Reads it with the frame that is ready, beside the work on a newer one."""
        self._session, self._history_changes = session, self._history_changes + 1
        if self._rereading:
            self._rereading.cancel()
        if self._prepare:
            self._rereading = session.spawn(self._read(self._ready if session.frame else None))

    def frame_for(self, session: SessionView) -> Frame | None:
        """A spoken turn takes a recent frame that is encoded, or else under way, over the newest."""
        if self._newest is None or session.frame is None:
            return None
        spoken = any(isinstance(part, UserSpeech) for item in session.items[-1:] for part in item.content)
        for earlier in (self._ready, self._under_way) if spoken else ():
            if earlier and self._newest.arrived - earlier.arrived < _STALE_FRAME_S:
                return earlier.frame
        return self._newest.frame

    @property
    def _is_behind(self) -> bool:
        """With a standing instruction, the machine is the watcher's."""
        return bool(self._prepare) and self._newest is not self._ready and not self._session.watches

    async def _follow_video(self) -> None:
        while self._is_behind:
            self._under_way, read = self._newest, None
            while read != self._history_changes:
                read = self._history_changes
                await self._read(self._under_way)
            self._ready = self._under_way
            await asyncio.sleep(_REST_S)

    async def _read(self, sighting: _Sighting | None) -> None:
        assert self._prepare
        await self._prepare(self._session, sighting.frame if sighting else None)
