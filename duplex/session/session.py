"""A call, with no server: push sound, pictures and text in, and read events out."""

import contextlib
import contextvars
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from duplex.adapter import DuplexAdapter
from duplex.bridge import DelegationBridge, bridge_for
from duplex.conversation import Conversation, Item, new_id
from duplex.errors import DuplexError, InputError
from duplex.events import SessionEvent
from duplex.logs import SESSION_ID
from duplex.media import Audio, Frame
from duplex.media.audio import check_rate
from duplex.media.frame import Picture
from duplex.media.pcm import Encoding, PcmDecoder, to_mono
from duplex.runtime.lanes import MEDIA_LANE
from duplex.session.config import ReplyOptions, SessionConfig
from duplex.session.driver import Driver
from duplex.session.outbox import Outbox
from duplex.session.state import CallState
from duplex.speech import DEFAULT_STT, DEFAULT_TTS, Recognizer, Synthesizer, recognizer_for, synthesizer_for
from duplex.turns import vad


class DuplexSession:
    """Use it with `async with`, and read it with `async for`.

    `stt` and `tts` are each a hub id, a folder, a URL, an object that is already started, or None.
    `bridge` is likewise a spec such as chat:URL, a started object, or None.
    The methods return at once and belong on the event loop's thread.
    One that raises InputError has changed nothing.
    """

    def __init__(
        self,
        adapter: DuplexAdapter,
        *,
        stt: Recognizer | str | None = DEFAULT_STT,
        tts: Synthesizer | str | None = DEFAULT_TTS,
        bridge: DelegationBridge | str | None = None,
        config: SessionConfig | None = None,
    ) -> None:
        self.id = new_id("sess")
        self._adapter, self._stt, self._tts = adapter, stt, tts
        self._bridge = adapter.bridge or bridge
        self._config = config or SessionConfig()
        self._conversation = Conversation()
        self._outbox = Outbox()
        self._decoder = PcmDecoder()
        self._open: Driver | None = None
        self._cleanup = contextlib.AsyncExitStack()

    async def __aenter__(self) -> Self:
        async with contextlib.AsyncExitStack() as stack:
            stack.callback(self._outbox.close)
            stt, tts = self._stt, None if self._adapter.capabilities().audio_out else self._tts
            if isinstance(stt, str):
                stt = await stack.enter_async_context(recognizer_for(stt))
            if isinstance(tts, str):
                tts = await stack.enter_async_context(synthesizer_for(tts))
            if isinstance(bridge := self._bridge, str):
                bridge = await stack.enter_async_context(bridge_for(bridge))
            if not vad.load_model.cache_info().currsize:
                await MEDIA_LANE.run(vad.load_model)
            self._open = contextvars.copy_context().run(self._drive, stt, tts, bridge)
            stack.push_async_callback(self._open.aclose)
            self._cleanup = stack.pop_all()
        return self

    def _drive(
        self, stt: Recognizer | None, tts: Synthesizer | None, bridge: DelegationBridge | None
    ) -> Driver:
        SESSION_ID.set(self.id)  # the tick and the tasks keep this context
        state = CallState(self.id, self._adapter, stt, bridge, self._config, self._conversation, self._outbox)
        return Driver(state, tts)

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Hangs up. A reply under way ends, and iteration stops after the last event."""
        self._open = None
        await self._cleanup.aclose()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> SessionEvent:
        if (event := await self._outbox.get()) is None:
            raise StopAsyncIteration
        return event

    def poll(self) -> list[SessionEvent]:
        """Takes the events that are ready, without waiting."""
        return self._outbox.drain()

    @property
    def items(self) -> tuple[Item, ...]:
        return self._conversation.items

    def item(self, item_id: str) -> Item:
        return self._conversation.get(item_id)

    @property
    def config(self) -> SessionConfig:
        return self._config

    @property
    def can_speak(self) -> bool:
        return self._driver.can_speak

    @property
    def can_see(self) -> bool:
        return self._driver.state.capability.video_in

    @property
    def watch_instruction(self) -> str | None:
        return self._driver.state.watch_instruction

    @property
    def frames_dropped(self) -> int:
        """How many frames were replaced by a newer one before the adapter had got to them."""
        return self._driver.watcher.dropped

    def configure(self, config: SessionConfig) -> None:
        """A reply that is already playing keeps its settings."""
        self._driver.configure(config)
        self._config = config

    def push_audio(
        self, pcm: bytes | NDArray[Any], *, rate: int, channels: int = 1, encoding: Encoding = "pcm16"
    ) -> None:
        """Microphone sound, in chunks of any size: bytes in `encoding`, or an int16 or float array."""
        check_rate(rate)
        if isinstance(pcm, np.ndarray):
            samples = to_mono(pcm, channels)
        elif isinstance(pcm, bytes | bytearray | memoryview):
            samples = self._decoder.decode(bytes(pcm), encoding, channels)
        else:
            raise InputError(f"audio must be bytes or an array, not {type(pcm).__name__}")
        self._driver.push_audio(Audio(samples, rate))

    def push_frame(self, frame: Frame | Picture) -> None:
        """The newest frame of a video. It is not kept in the history, and never stops a reply."""
        frame = frame if isinstance(frame, Frame) else Frame(frame)
        if self.can_see:
            self._driver.watcher.show(frame)

    def clear_frame(self) -> None:
        """The video has stopped, so its last frame no longer shows what is there."""
        self._driver.state.video.stop()

    def set_watch(self, instruction: str | None) -> None:
        """Sets, replaces or clears the standing instruction, such as "tell me when someone comes in"."""
        self._driver.state.set_watch(instruction)
        self._driver.watcher.look_again()

    async def watched(self) -> None:
        """Waits for the look at the newest frame, so none is skipped. Raises DuplexError if it failed."""
        await self._driver.watcher.caught_up()

    async def tasks_ended(self) -> None:
        """Waits until none of the bridge's tasks is running."""
        await self._driver.delegations.ended()

    def cancel_task(self, task_id: str) -> None:
        self._driver.delegations.cancel(task_id)

    def push_text(self, text: str) -> None:
        """A typed turn. It stops a reply as speech would, and is answered."""
        self.add_item(Item("user", (text,)))
        self._driver.prompt_reply()

    def add_item(self, item: Item, *, after: str | None = None) -> None:
        """Adds to the history without asking for a reply. `after` is an item's id, or "root"."""
        self._driver.add_item(item, after)

    def delete_item(self, item_id: str) -> None:
        self._driver.delete_item(item_id)

    def truncate(self, item_id: str, seconds: float) -> None:
        """Reports that only the first `seconds` of a reply were played."""
        self._driver.truncate(item_id, seconds)

    def retract_reply(self, reply_id: str) -> bool:
        """Reports that none of an ended reply reached the user. It leaves the history, and is made again.

        False, and nothing changes, if it called a tool, or is an answer that another has followed.
        """
        return self._driver.retract_reply(reply_id)

    def commit_audio(self) -> Item:
        """Makes a turn of the sound so far, without asking for a reply."""
        return self._driver.commit_audio()

    def clear_audio(self) -> None:
        self._driver.clear_audio()
        self._decoder = PcmDecoder()

    def request_reply(self, options: ReplyOptions | None = None) -> None:
        """Starts a reply: now, or if the user is speaking, when they have finished."""
        self._driver.request_reply(options or ReplyOptions())

    def cancel_reply(self, reply_id: str | None = None) -> None:
        self._driver.cancel_reply(reply_id)

    def interrupt(self) -> None:
        """The user has taken the floor: any reply stops, and its sound that you have not read is dropped."""
        self._driver.interrupt()

    def hold_remarks(self, held: bool) -> None:
        """While they are held, alerts and the results of tasks wait, and nothing is said unasked."""
        self._driver.state.remarks.held = held

    @property
    def _driver(self) -> Driver:
        if self._open is None:
            raise DuplexError("the session is not open: use it inside `async with`", code="session_closed")
        return self._open
