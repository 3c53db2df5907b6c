"""Has the adapter look at frames and listen to sounds, apart from the floor: neither cancels anything."""

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import replace

from duplex.adapter import DuplexAdapter, OutputChunk, Recollection, SessionView, Watch
from duplex.errors import DuplexError, InputError, describe
from duplex.events import Alert, Looked, Recalled, SoundAlert
from duplex.media import Frame
from duplex.session.chunks import call_in, reading
from duplex.session.log import EventLog
from duplex.session.reel import Reel
from duplex.session.remarks import Remark, Remarks
from duplex.session.sounds import Sound, Sounds
from duplex.session.tasks import Hooks, Tasks
from duplex.session.toolbox import Toolbox
from duplex.session.video import Video
from duplex.session.watches import Watches

_LONGEST_QUESTION = 2000
_THUMBNAIL_PIXELS = 320 * 240
_REST_AFTER_FAILURE_S = 0.5
_REPORT_AGAIN_S = 30.0  # a model that is down fails on every frame


# It takes an alert's text, its instruction's name, and its frame if that is not the newest.
_Raise = Callable[[str, str | None, Frame | None], Awaitable[None]]
_Unchecked = dict[Watch, DuplexError]


class Watcher:
    """Owns the video and the standing instructions."""

    def __init__(
        self,
        adapter: DuplexAdapter,
        view: Callable[[], SessionView],
        log: EventLog,
        tasks: Tasks,
        hooks: Hooks,
        sounds: Sounds,
        remarks: Remarks,
        toolbox: Toolbox,
    ) -> None:
        self._adapter, self.capability, self._view = adapter, adapter.capabilities(), view
        self._log, self._tasks, self._hooks = log, tasks, hooks
        self._sounds, self._remarks, self._toolbox = sounds, remarks, toolbox
        self.video = Video()
        self.watches = Watches(self.capability, log, self._follow_new_watches)
        self.reel = Reel(log, tasks)
        self._unshown = self._unwatched = self._held = False
        self._looking: asyncio.Task[None] | None = None
        self._remark: Remark | None = None
        self._failure: Exception | None = None
        self._unchecked: set[Watch] = set()  # those that the failure is of, if the adapter has named them
        self._reported = -math.inf
        self._failed_sound: Sound | None = None  # it is tried once more
        self.dropped = self._waiters = 0
        self.is_awaited = False
        self.timeout = math.inf
        self._report_state()

    def show(self, frame: Frame) -> None:
        if self.video.frame and (self._unshown or self._unwatched):
            self.dropped += 1
        self.video.show(frame)
        self._report_state()
        if not self._unshown:
            self._unshown = True
            self._hooks.call(self._tell_adapter)

    def stop_video(self) -> None:
        self.video.stop()
        self.reel.stop()
        self._failure = None
        self._report_state()

    def expire_video(self) -> None:
        if self.video.is_stale and not self._waiters:
            self.stop_video()

    async def recall(self, question: str) -> Recollection:
        if not self.capability.recalls:
            raise InputError("this model cannot be asked about the video's past", code="unsupported_content")
        if not 0 < len(question := question.strip()) <= _LONGEST_QUESTION:
            raise InputError(f"a question needs words, and at most {_LONGEST_QUESTION:,} characters")
        answer = await self._adapter.recall(self._view(), question)
        thumbnail = answer.frame and await answer.frame.compact(_THUMBNAIL_PIXELS)
        self._log.append(Recalled(replace(answer, frame=thumbnail)))
        return answer

    def _follow_new_watches(self) -> None:
        self._remarks.drop_alerts(but_for=self.watches.all)
        self._sounds.check_from_now()
        self._look_again()

    def _report_state(self) -> None:
        failing = frozenset(each.name for each in self.watches.all if each in self._unchecked)
        if not (self.video.frame or self.capability.listens):
            self.watches.report("waiting_for_video")
        elif self._failure and self._unchecked and len(failing) < len(self.watches.all):
            self.watches.report("on", failing)
        else:
            self.watches.report("failing" if self._failure else "on")

    def _look_again(self) -> None:
        self._unwatched = self.capability.proactive
        self._begin()

    def hold(self, held: bool) -> None:
        """While the user waits for an answer, a look that has found nothing yet gives up the model."""
        was_held, self._held = self._held, held
        if held and not was_held and self._looking and not self._looking.done() and self._remark is None:
            self._looking.cancel()
            self._unwatched = self.capability.proactive
        self._begin()

    async def caught_up(self) -> None:
        """The video stands still meanwhile, so its frame gets no older."""
        clock = asyncio.get_running_loop().time
        self.is_awaited, self._waiters, began = True, self._waiters + 1, clock()
        try:
            await self._hooks.caught_up()
            self._begin()
            while self._looking and not self._looking.done():
                await asyncio.wait([self._looking])
            await self.reel.encoded()
        finally:
            self._waiters -= 1
            self.video.fresh_until += clock() - began
        if (failure := self._failure) is not None:
            raise failure if isinstance(failure, DuplexError) else DuplexError(describe(failure))

    async def _tell_adapter(self) -> None:
        self._unshown = False
        if frame := self.video.frame:
            if self.watches.all or self.reel.is_owed:
                await self.reel.add(frame, self.video.time)
            await self._adapter.on_input(self._view(), frame)
            self._look_again()

    @property
    def _has_sound(self) -> bool:
        return bool(self.watches.all and self._sounds.unchecked)

    @property
    def _has_work(self) -> bool:
        return (self._unwatched or self._has_sound) and not self._held

    def _begin(self) -> None:
        if self._has_work and (self._looking is None or self._looking.done()):
            self._looking = self._tasks.spawn(self._follow())

    async def _follow(self) -> None:
        while self._has_work:
            await self._hooks.caught_up()
            try:
                unchecked = await (self._listen() if self._has_sound else self._look())
                failure: Exception | None = next(iter(unchecked.values()), None)
            except Exception as error:
                unchecked, failure = {}, error
            self._failure, self._unchecked = failure, set(unchecked)
            self._report_state()
            if failure:
                self._report(failure)
                await asyncio.sleep(_REST_AFTER_FAILURE_S)

    async def _look(self) -> _Unchecked:
        async def raise_alert(text: str, name: str | None, earlier: Frame | None) -> None:
            shown, time = (earlier, earlier.time or 0) if earlier else (frame, view.time)
            assert shown
            self._log.append(alert := Alert(time, text, shown, await shown.compact(_THUMBNAIL_PIXELS), name))
            self.reel.clip(alert)
            if not self.video.frame:
                self.reel.stop()

        self._unwatched, view = False, self._view()
        if not (frame := view.frame):
            return {}
        return await self._read(self._adapter.watch(view), view, view.time, raise_alert)

    async def _listen(self) -> _Unchecked:
        """Unlike frames, sounds wait their turn: glass breaks only once."""

        async def raise_alert(text: str, name: str | None, _: Frame | None) -> None:
            self._log.append(SoundAlert(sound.began, text, sound.audio, name))

        sound, view = self._sounds.unchecked.popleft(), self._view()
        try:
            return await self._read(self._adapter.listen(view, sound.audio), view, sound.began, raise_alert)
        except asyncio.CancelledError:
            self._put_back(sound, view)
            raise
        except Exception:
            if sound is not self._failed_sound:
                self._failed_sound = sound
                self._put_back(sound, view)
            raise

    def _put_back(self, sound: Sound, view: SessionView) -> None:
        if self.watches.revision == view.watch_revision:
            self._sounds.unchecked.appendleft(sound)

    async def _read(
        self, finding: AsyncIterator[OutputChunk], view: SessionView, time: float, raise_alert: _Raise
    ) -> _Unchecked:
        """Text that names no instruction is one alert, which may be spoken before it has all come."""
        only = view.watches[0] if len(view.watches) == 1 else None
        unchecked: _Unchecked = {}
        try:
            async with reading(finding, self.timeout) as chunks:
                async for chunk in chunks:
                    if chunk.watch and chunk.error:
                        unchecked[chunk.watch] = chunk.error
                    elif chunk.watch:
                        if chunk.watch in self.watches.all and (text := chunk.text.strip()):
                            self._start_remark(text, chunk.watch).finish()
                            # Or `hold` could cancel it between the remark and the event.
                            await asyncio.shield(raise_alert(text, chunk.watch.name, chunk.frame))
                    elif self.watches.revision != view.watch_revision:
                        return unchecked
                    elif self._remark:
                        self._remark.add(chunk.text)
                    elif chunk.text.strip():
                        self._remark = self._start_remark(chunk.text.lstrip(), only)
                    if call := call_in(chunk):
                        self._toolbox.make_task(self._toolbox.start(call))
                    if chunk.usage:
                        self._log.append(Looked(time, chunk.usage))
            if self._remark:
                await raise_alert(self._remark.text.strip(), only.name if only else None, None)
            return unchecked
        finally:
            if self._remark:
                self._remark.finish()
            self._remark = None

    def _start_remark(self, text: str, watch: Watch | None) -> Remark:
        remark = Remark(text, is_alert=True)
        remark.watch = watch
        self._remarks.add(remark)
        return remark

    def _report(self, error: Exception) -> None:
        if (now := asyncio.get_running_loop().time()) >= self._reported + _REPORT_AGAIN_S:
            self._reported = now
            self._log.fail("watching", error)
