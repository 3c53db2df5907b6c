"""A call, with no server: push sound, pictures and text in, and read events out."""

import asyncio
import contextlib
import contextvars
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from duplex.adapter import DuplexAdapter, Recollection, Watch, as_one
from duplex.bridge import Bridges, bridge_for, listed
from duplex.conversation import Item, ToolResult, new_id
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
from duplex.session.history import History
from duplex.session.keypad import KEYS
from duplex.session.log import EventLog
from duplex.session.role import Role
from duplex.speech import DEFAULT_STT, DEFAULT_TTS, Recognizer, Synthesizer, recognizer_for, synthesizer_for
from duplex.speech.language import load_identifier
from duplex.tools import Toolset
from duplex.turns import vad

# Entered before a call's first event, and left after its last.
Observer = Callable[["DuplexSession"], contextlib.AbstractAsyncContextManager[Any]]


class DuplexSession:
    """Use it with `async with`, and read it with `async for`.

    `stt` and `tts` are each a hub id, a folder, a URL, an object that is already started, or None.
    `bridge` is likewise a spec such as chat:URL or a started toolset, or a list of them.
    Entering it raises SetupError if one of those cannot be started.
    `new_adapter` makes another adapter like the first, for each reply outside the conversation.

    The plain methods return at once and belong on the event loop's thread. One that raises
    InputError has changed nothing. Outside `async with` they raise DuplexError.
    """

    def __init__(
        self,
        adapter: DuplexAdapter,
        *,
        stt: Recognizer | str | None = DEFAULT_STT,
        tts: Synthesizer | str | None = DEFAULT_TTS,
        bridge: Bridges = None,
        config: SessionConfig | None = None,
        observers: Sequence[Observer] = (),
        new_adapter: Callable[[], DuplexAdapter] | None = None,
    ) -> None:
        self.id = new_id("sess")
        self.is_recorded = False
        self.is_muted = False  # the microphone's sound is then taken as silence
        self.can_transfer = False  # whether its reader acts on `HungUp.transfer_to`
        self._new_adapter = new_adapter
        self._observers = observers
        self._audio_listeners: list[Callable[[Audio], None]] = []
        self._adapter, self._stt, self._tts = adapter, stt, tts
        self._bridges = listed(adapter.bridge or bridge)
        self._config = config or SessionConfig()
        self.log = EventLog()
        self._history = History(self.log)
        self._decoder = PcmDecoder()
        self._open: Driver | None = None
        self._cleanup = contextlib.AsyncExitStack()

    async def __aenter__(self) -> Self:
        async with contextlib.AsyncExitStack() as stack:
            stack.callback(self.log.close)
            stt, tts = self._stt, None if self._adapter.capabilities().audio_out else self._tts
            if isinstance(stt, str):
                stt = await stack.enter_async_context(recognizer_for(stt))
            if isinstance(tts, str):
                tts = await stack.enter_async_context(synthesizer_for(tts))
            toolsets = []
            for each in self._bridges:
                bridge = await stack.enter_async_context(bridge_for(each)) if isinstance(each, str) else each
                toolsets.append(await stack.enter_async_context(bridge.open(self.id)))
            if not vad.load_model.cache_info().currsize:
                await MEDIA_LANE.run(vad.load_model)
            if tts and not load_identifier.cache_info().currsize:
                await MEDIA_LANE.run(load_identifier)
            for observer in self._observers:
                await stack.enter_async_context(observer(self))
            self._open = contextvars.copy_context().run(self._drive, stt, tts, toolsets)
            stack.push_async_callback(self._open.aclose)
            self._cleanup = stack.pop_all()
        return self

    def _drive(self, stt: Recognizer | None, tts: Synthesizer | None, toolsets: list[Toolset]) -> Driver:
        SESSION_ID.set(self.id)  # the tick and the tasks keep this context
        return Driver(
            self.id,
            self._adapter,
            self._new_adapter,
            stt,
            tts,
            toolsets,
            self._config,
            self._history,
            self.log,
        )

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Hangs up. A reply under way ends, and iteration stops after the last event."""
        self._open = None
        await self._cleanup.aclose()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> SessionEvent:
        """Cancelling it loses no event. Raises DuplexError if so many were left unread that some are lost."""
        if not (await self.log.wait() and (entry := self.log.read())):
            raise StopAsyncIteration
        return entry[1]

    def poll(self) -> list[SessionEvent]:
        """Takes the events that are ready, without waiting."""
        return [event for _, event in iter(self.log.read, None)]

    @property
    def items(self) -> tuple[Item, ...]:
        """A snapshot of the conversation. A reply's item is empty until the reply ends."""
        return self._history.items

    def item(self, item_id: str) -> Item:
        """Raises InputError if the conversation has none with that id."""
        return self._history.get(item_id)

    @property
    def config(self) -> SessionConfig:
        return self._config

    @property
    def can_speak(self) -> bool:
        return self._driver.can_speak

    @property
    def can_hear(self) -> bool:
        return self._driver.can_hear

    @property
    def can_see(self) -> bool:
        return self._driver.capability.video_in

    @property
    def watch_instruction(self) -> str | None:
        """All the standing instructions, a line each."""
        return as_one(self.watches)

    @property
    def watches(self) -> tuple[Watch, ...]:
        return self._driver.watcher.watches.all

    @property
    def can_recall(self) -> bool:
        return self._driver.capability.recalls

    @property
    def frames_dropped(self) -> int:
        """How many frames were replaced by a newer one before the adapter had got to them."""
        return self._driver.watcher.dropped

    @property
    def is_open(self) -> bool:
        return self._open is not None

    @property
    def is_hanging_up(self) -> bool:
        return self._driver.is_ending

    @property
    def language(self) -> str | None:
        """The one that the call is set to, or else that its latest words are in."""
        return self._driver.language

    @property
    def idle_seconds(self) -> float:
        """How long nobody has spoken, with no tool running, nothing to say and nothing to watch for."""
        return self._driver.idle_seconds

    @property
    def has_tools(self) -> bool:
        """Whether the model is offered any."""
        return self._driver.has_tools

    @property
    def has_running_tools(self) -> bool:
        return self._driver.toolbox.is_busy

    def take_role(self, role: Role) -> None:
        """An agent's instructions and tools. Raises SetupError if a bridge has a tool of the same name."""
        self._driver.take_role(role)

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        """Runs `work` until the session closes. If it fails, that is a Failure event."""
        self._driver.tasks.spawn(work)

    async def prepared(self) -> None:
        """Waits until the model has read the instructions and the tools, if it can do that ahead."""
        await asyncio.wait([self._driver.prepare()])

    def say(self, text: str) -> Callable[[], None]:
        """Says `text` as it is, at the next gap in the talk. Returns a function that withdraws it.

        Raises InputError if 128 things are waiting to be said.
        """
        remark = self._driver.remarks.say(text)
        return lambda: setattr(remark, "is_said", True)

    def inform(self, text: str, *, aloud: bool, call_id: str = "") -> None:
        """Tells the model what did not come from the user, and stops no reply. `call_id` is what it answers.

        With `aloud`, the model passes it on in its own words, at the next gap in the talk.
        """
        self._driver.inform(ToolResult(call_id or new_id("call"), text), aloud)

    def hang_up(self, transfer_to: str | None = None) -> None:
        """Stops listening. HungUp follows, once the tools have ended and all the words have played."""
        self._driver.hang_up(transfer_to)

    def press_key(self, key: str) -> None:
        """A telephone's key, which stops a reply. Keys up to a "#", or a pause of 2 s, make one turn.

        Raises InputError unless it is one of 0 to 9, *, #, and A to D.
        """
        if key not in KEYS:
            raise InputError("a key is one of 0 to 9, *, #, and A to D")
        self._driver.press_key(None if self._takes_key(key) else key)

    def _takes_key(self, key: str) -> bool:
        """Whether it is dealt with here, and kept from the model."""
        return False

    def configure(self, config: SessionConfig) -> None:
        """Replaces the settings. A reply that is already playing keeps its own."""
        self._driver.configure(config)
        self._config = config

    def push_audio(
        self, pcm: bytes | NDArray[Any], *, rate: int, channels: int = 1, encoding: Encoding = "pcm16"
    ) -> None:
        """Microphone sound, in chunks of any size: bytes in `encoding`, or an int16 or float array.

        Raises InputError for a rate or layout that it cannot take, or past 360 s of uncommitted sound.
        """
        check_rate(rate)
        if isinstance(pcm, np.ndarray):
            samples = to_mono(pcm, channels)
        elif isinstance(pcm, bytes | bytearray | memoryview):
            samples = self._decoder.decode(bytes(pcm), encoding, channels)
        else:
            raise InputError(f"audio must be bytes or an array, not {type(pcm).__name__}")
        self.hear(Audio(samples, rate))

    def hear(self, audio: Audio) -> None:
        """As `push_audio`, for sound that a decoder has made, and so needs no checking."""
        audio = Audio(np.zeros_like(audio.samples), audio.rate) if self.is_muted else audio
        self._driver.push_audio(audio)
        for listener in self._audio_listeners:
            listener(audio)

    def listen_to_audio(self, listener: Callable[[Audio], None]) -> None:
        """`listener` gets the microphone's sound as it is pushed. It must not call the session."""
        self._audio_listeners.append(listener)

    def push_frame(self, frame: Frame | Picture) -> None:
        """The newest frame of a video. It is not kept in the history, and never stops a reply.

        Raises InputError if it is not a picture. An adapter that cannot see ignores it.
        """
        frame = frame if isinstance(frame, Frame) else Frame(frame)
        if self.can_see:
            self._driver.watcher.show(frame)

    def clear_frame(self, *, has_camera: bool = True) -> None:
        """The video is off, so no frame shows what is there. 15 s with no frame have that effect too.

        If the call `has_camera`, the model is offered the tools for watching, though no frame has come yet.
        """
        self._driver.watcher.video.has_camera |= self.can_see and has_camera
        self._driver.watcher.stop_video()

    def add_watch(self, instruction: str, name: str | None = None) -> str:
        """Adds a standing instruction, such as "tell me when someone comes in", and returns its name.

        It replaces any of that name. Raises InputError if the adapter can neither watch nor listen,
        past 2,000 characters, or if there are 8 already.
        """
        return self._driver.watcher.watches.add(instruction, name)

    def cancel_watch(self, name: str) -> None:
        """Its alerts that are still to be spoken go with it. Raises InputError for an unknown name."""
        self._driver.watcher.watches.cancel(name)

    def set_watch(self, instruction: str | None) -> None:
        """As `add_watch`, but in place of all the others. None cancels them all."""
        self._driver.watcher.watches.set(instruction)

    async def recall(self, question: str) -> Recollection:
        """Answers about the video's past, outside the conversation.

        Raises InputError unless it `can_recall`, and ModelError if a model fails.
        """
        return await self._driver.watcher.recall(question)

    async def watched(self) -> None:
        """Waits for the look at the newest frame, so none is skipped. Raises DuplexError if it failed."""
        await self._driver.watcher.caught_up()

    async def tasks_ended(self) -> None:
        """Waits until no tool is running. Cancelling this stops none."""
        await self._driver.toolbox.ended()

    def cancel_task(self, task_id: str) -> None:
        """Stops a task, of which nothing is then said. Raises InputError if it is not running."""
        self._driver.toolbox.cancel(task_id)

    def push_text(self, text: str, *, item_id: str | None = None) -> None:
        """A typed turn. As speech would, it stops a reply, and is answered unless it was a bare "stop".

        Raises InputError if `item_id` is taken.
        """
        self._driver.add_typed(Item("user", (text,), id=item_id or new_id("item")))

    def add_item(self, item: Item, *, after: str | None = None) -> None:
        """Adds to the history without asking for a reply. `after` is an item's id, or "root".

        A user's words stop a reply. Raises InputError for an id that is taken or unknown, a picture
        that the model cannot see, or the result of a call that was not made.
        """
        self._driver.add_item(item, after)

    def delete_item(self, item_id: str) -> None:
        """Removes an item, and stops its reply if that is playing. Raises InputError for an unknown id."""
        self._driver.delete_item(item_id)

    def truncate(self, item_id: str, seconds: float) -> None:
        """Reports that only the first `seconds` of a reply were played: its item keeps only those words.

        It stops the reply if that is playing. Raises InputError unless it is a spoken reply of that length.
        """
        self._driver.truncate(item_id, seconds)

    def follow_playback(self, unplayed: Callable[[], float]) -> None:
        """`unplayed` gives the seconds of sent sound that are still to play. A reply lasts until then."""
        self._driver.unplayed = unplayed

    def retract_reply(self, reply_id: str) -> bool:
        """Reports that none of an ended reply reached the user. It leaves the history, and is made again.

        False, and nothing changes, if it began a task or called a tool of yours, or if it is an answer
        that another has followed.
        """
        return self._driver.retract_reply(reply_id)

    def commit_audio(self) -> Item:
        """Makes a turn of the sound so far, without asking for a reply. Raises InputError under 100 ms."""
        return self._driver.commit_audio()

    def clear_audio(self) -> None:
        """Drops the sound that is not yet part of the history."""
        self._driver.clear_audio()
        self._decoder = PcmDecoder()

    def request_reply(self, options: ReplyOptions | None = None) -> None:
        """Starts a reply: now, or if the user is speaking, when they have finished.

        Raises InputError if an answer is already under way. It waits behind an alert or a task's result.
        One that is neither kept nor spoken runs beside the talk, from AsideStarted to AsideEnded.
        """
        self._driver.request_reply(options or ReplyOptions())

    def cancel_reply(self, reply_id: str | None = None) -> None:
        """Stops the reply that is under way, whose item keeps what was heard.

        With no id it also withdraws a request that is waiting. Raises InputError if there is neither.
        """
        self._driver.cancel_reply(reply_id)

    def interrupt(self) -> None:
        """The user has taken the floor: any reply stops, and its sound that you have not read is dropped."""
        self._driver.interrupt()

    def hold_remarks(self, held: bool) -> None:
        """While they are held, alerts and the results of tasks wait, and nothing is said unasked."""
        self._driver.hold(held)

    @property
    def _driver(self) -> Driver:
        if self._open is None:
            raise DuplexError("the session is not open: use it inside `async with`", code="session_closed")
        return self._open
