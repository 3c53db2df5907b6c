"""Has the adapter look at frames and listen to sounds, apart from the floor: neither cancels anything."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any

from duplex.adapter import DuplexAdapter, OutputChunk, SessionView
from duplex.chat import Tool
from duplex.errors import BridgeError, DuplexError, InputError, describe
from duplex.events import Alert, Looked, SoundAlert, WatchChanged
from duplex.media import Frame
from duplex.session.chunks import call_in, reading
from duplex.session.log import EventLog
from duplex.session.remarks import Remark, Remarks
from duplex.session.sounds import Sound, Sounds
from duplex.session.tasks import Hooks, Tasks
from duplex.session.toolbox import Toolbox
from duplex.session.video import Video
from duplex.tools import ToolContext, Toolset

WATCH = Tool(
    "watch",
    "Watch the camera, and tell the user when something is seen. It replaces any earlier instruction.",
    {
        "type": "object",
        "properties": {
            "instruction": {
                "type": "string",
                "description": "Such as 'Tell me when a car arrives'. Empty stops.",
            }
        },
        "required": ["instruction"],
    },
)

_LONGEST_INSTRUCTION = 2000
_THUMBNAIL_PIXELS = 320 * 240
_REST_AFTER_FAILURE_S = 0.5
_REPORT_AGAIN_S = 30.0  # a model that is down fails on every frame


class Watcher(Toolset):
    """Owns the video and the standing instruction, which it also lets the model set."""

    tools = (WATCH,)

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
        self._adapter, self._capability, self._view = adapter, adapter.capabilities(), view
        self._log, self._tasks, self._hooks = log, tasks, hooks
        self._sounds, self._remarks, self._toolbox = sounds, remarks, toolbox
        self.video = Video()
        self.instruction: str | None = None
        self.revision = 0
        self._unshown = self._unwatched = self._held = False
        self._looking: asyncio.Task[None] | None = None
        self._remark: Remark | None = None
        self._failure: Exception | None = None
        self._reported = -math.inf
        self._failed_sound: Sound | None = None  # it is tried once more
        self.dropped = 0
        self.timeout = math.inf

    @property
    def has_video_to_watch(self) -> bool:
        return self._capability.proactive and bool(self.video.frame or self.instruction)

    def set_instruction(self, instruction: str | None) -> None:
        instruction, capability = (instruction or "").strip() or None, self._capability
        if instruction and not ((capability.proactive and capability.video_in) or capability.listens):
            raise InputError("this model cannot watch video", code="unsupported_content")
        if len(instruction or "") > _LONGEST_INSTRUCTION:
            raise InputError(f"a standing instruction holds at most {_LONGEST_INSTRUCTION:,} characters")
        self._remarks.drop_alerts()
        self._sounds.check_from_now()
        self.instruction, self.revision = instruction, self.revision + 1
        self._log.append(WatchChanged(instruction))

    async def run(self, tool: Tool, arguments: Mapping[str, Any], context: ToolContext) -> str:
        if not isinstance(instruction := arguments.get("instruction"), str):
            raise BridgeError("the instruction must be text")
        try:
            self.set_instruction(instruction)
        except InputError as refusal:
            raise BridgeError(str(refusal)) from refusal
        self.look_again()
        return "Watching. The user will be told when it is seen." if self.instruction else "Stopped watching."

    def show(self, frame: Frame) -> None:
        if self.video.frame and (self._unshown or self._unwatched):
            self.dropped += 1
        self.video.show(frame)
        if not self._unshown:
            self._unshown = True
            self._hooks.call(self._tell_adapter)

    def look_again(self) -> None:
        self._unwatched = self._capability.proactive
        self._begin()

    def hold(self, held: bool) -> None:
        """While the user waits for an answer, a look that has found nothing yet gives up the model."""
        was_held, self._held = self._held, held
        if held and not was_held and self._looking and not self._looking.done() and self._remark is None:
            self._looking.cancel()
            self._unwatched = self._capability.proactive
        self._begin()

    async def caught_up(self) -> None:
        await self._hooks.caught_up()
        self._begin()
        while self._looking and not self._looking.done():
            await asyncio.wait([self._looking])
        if (failure := self._failure) is not None:
            raise failure if isinstance(failure, DuplexError) else DuplexError(describe(failure))

    async def _tell_adapter(self) -> None:
        self._unshown = False
        if frame := self.video.frame:
            await self._adapter.on_input(self._view(), frame)
            self.look_again()

    @property
    def _has_sound(self) -> bool:
        return bool(self.instruction and self._sounds.unchecked)

    @property
    def _has_work(self) -> bool:
        return (self._unwatched or self._has_sound) and not self._held

    def _begin(self) -> None:
        if self._has_work and (self._looking is None or self._looking.done()):
            self._looking = self._tasks.spawn(self._follow())

    async def _follow(self) -> None:
        while self._has_work:
            await self._hooks.caught_up()
            self._failure = None
            try:
                await (self._listen() if self._has_sound else self._look())
            except Exception as error:
                self._fail(error)
                await asyncio.sleep(_REST_AFTER_FAILURE_S)

    async def _look(self) -> None:
        self._unwatched, view = False, self._view()
        if (frame := view.frame) and (text := await self._read(self._adapter.watch(view), view, view.time)):
            self._log.append(Alert(view.time, text, frame, await frame.compact(_THUMBNAIL_PIXELS)))

    async def _listen(self) -> None:
        """Unlike frames, sounds wait their turn: glass breaks only once."""
        sound, view = self._sounds.unchecked.popleft(), self._view()
        try:
            text = await self._read(self._adapter.listen(view, sound.audio), view, sound.began)
        except asyncio.CancelledError:
            self._put_back(sound, view)
            raise
        except Exception:
            if sound is not self._failed_sound:
                self._failed_sound = sound
                self._put_back(sound, view)
            raise
        if text:
            self._log.append(SoundAlert(sound.began, text, sound.audio))

    def _put_back(self, sound: Sound, view: SessionView) -> None:
        if self.revision == view.watch_revision:
            self._sounds.unchecked.appendleft(sound)

    async def _read(self, finding: AsyncIterator[OutputChunk], view: SessionView, time: float) -> str:
        """Returns the alert's text, which may already be being spoken."""
        try:
            with contextlib.ExitStack() as stack:
                async with reading(finding, self.timeout) as chunks:
                    async for chunk in chunks:
                        if self.revision != view.watch_revision:
                            return ""
                        if self._remark:
                            self._remark.add(chunk.text)
                        elif chunk.text.strip():
                            self._remark = Remark(chunk.text.lstrip(), is_alert=True)
                            stack.callback(self._remark.finish)
                            self._remarks.add(self._remark)
                        if call := call_in(chunk):
                            self._toolbox.make_task(self._toolbox.start(call))
                        if chunk.usage:
                            self._log.append(Looked(time, chunk.usage))
            return self._remark.text.strip() if self._remark else ""
        finally:
            self._remark = None

    def _fail(self, error: Exception) -> None:
        self._failure, now = error, asyncio.get_running_loop().time()
        if now >= self._reported + _REPORT_AGAIN_S:
            self._reported = now
            self._log.fail("watching", error)
