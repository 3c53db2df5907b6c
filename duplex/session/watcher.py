"""Has the adapter look at frames and listen to sounds, apart from the floor: neither cancels anything."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator

from duplex.adapter import OutputChunk, SessionView
from duplex.errors import DuplexError, describe
from duplex.events import Alert, Looked, SoundAlert
from duplex.media import Frame
from duplex.session.chunks import call_in, reading
from duplex.session.delegations import Delegations
from duplex.session.remarks import Remark
from duplex.session.sounds import Sound
from duplex.session.state import CallState

_THUMBNAIL_PIXELS = 320 * 240
_REST_AFTER_FAILURE_S = 0.5
_REPORT_AGAIN_S = 30.0  # a model that is down fails on every frame


class Watcher:
    def __init__(self, state: CallState, delegations: Delegations) -> None:
        self._state = state
        self._delegations = delegations
        self._unshown = self._unwatched = self._held = False
        self._looking: asyncio.Task[None] | None = None
        self._remark: Remark | None = None
        self._failure: Exception | None = None
        self._reported = -math.inf
        self._failed_sound: Sound | None = None  # it is tried once more
        self.dropped = 0

    def show(self, frame: Frame) -> None:
        if self._state.video.frame and (self._unshown or self._unwatched):
            self.dropped += 1
        self._state.video.show(frame)
        if not self._unshown:
            self._unshown = True
            self._state.hooks.call(self._tell_adapter)

    def look_again(self) -> None:
        self._unwatched = self._state.capability.proactive
        self._begin()

    def hold(self, held: bool) -> None:
        """While the user waits for an answer, a look that has found nothing yet gives up the model."""
        was_held, self._held = self._held, held
        if held and not was_held and self._looking and not self._looking.done() and self._remark is None:
            self._looking.cancel()
            self._unwatched = self._state.capability.proactive
        self._begin()

    async def caught_up(self) -> None:
        await self._state.hooks.caught_up()
        self._begin()
        while self._looking and not self._looking.done():
            await asyncio.wait([self._looking])
        if (failure := self._failure) is not None:
            raise failure if isinstance(failure, DuplexError) else DuplexError(describe(failure))

    async def _tell_adapter(self) -> None:
        self._unshown = False
        if frame := self._state.video.frame:
            await self._state.adapter.on_input(self._state.view(), frame)
            self.look_again()

    @property
    def _has_sound(self) -> bool:
        return bool(self._state.watch_instruction and self._state.sounds.unchecked)

    @property
    def _has_work(self) -> bool:
        return (self._unwatched or self._has_sound) and not self._held

    def _begin(self) -> None:
        if self._has_work and (self._looking is None or self._looking.done()):
            self._looking = self._state.tasks.spawn(self._follow())

    async def _follow(self) -> None:
        while self._has_work:
            await self._state.hooks.caught_up()
            self._failure = None
            try:
                await (self._listen() if self._has_sound else self._look())
            except Exception as error:
                self._fail(error)
                await asyncio.sleep(_REST_AFTER_FAILURE_S)

    async def _look(self) -> None:
        self._unwatched, view = False, self._state.view()
        if (frame := view.frame) and (
            text := await self._read(self._state.adapter.watch(view), view, view.time)
        ):
            self._state.outbox.put(Alert(view.time, text, frame, await frame.compact(_THUMBNAIL_PIXELS)))

    async def _listen(self) -> None:
        """Unlike frames, sounds wait their turn: glass breaks only once."""
        sound, view = self._state.sounds.unchecked.popleft(), self._state.view()
        try:
            text = await self._read(self._state.adapter.listen(view, sound.audio), view, sound.began)
        except asyncio.CancelledError:
            self._put_back(sound, view)
            raise
        except Exception:
            if sound is not self._failed_sound:
                self._failed_sound = sound
                self._put_back(sound, view)
            raise
        if text:
            self._state.outbox.put(SoundAlert(sound.began, text, sound.audio))

    def _put_back(self, sound: Sound, view: SessionView) -> None:
        if self._state.watch_revision == view.watch_revision:
            self._state.sounds.unchecked.appendleft(sound)

    async def _read(self, finding: AsyncIterator[OutputChunk], view: SessionView, time: float) -> str:
        """Returns the alert's text, which may already be being spoken."""
        state = self._state
        try:
            with contextlib.ExitStack() as stack:
                async with reading(finding) as chunks:
                    async for chunk in chunks:
                        if state.watch_revision != view.watch_revision:
                            return ""
                        if self._remark:
                            self._remark.add(chunk.text)
                        elif chunk.text.strip():
                            self._remark = Remark(chunk.text.lstrip())
                            stack.callback(self._remark.finish)
                            state.remarks.add(self._remark)
                        if call := call_in(chunk):
                            self._delegations.start(call)
                        if chunk.usage:
                            state.outbox.put(Looked(time, chunk.usage))
            return self._remark.text.strip() if self._remark else ""
        finally:
            self._remark = None

    def _fail(self, error: Exception) -> None:
        self._failure, now = error, asyncio.get_running_loop().time()
        if now >= self._reported + _REPORT_AGAIN_S:
            self._reported = now
            self._state.outbox.fail("watching", error)
