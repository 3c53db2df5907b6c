"""What the parts of a session share, and the view of it that the adapter gets."""

import functools

from duplex.adapter import DuplexAdapter, SessionView
from duplex.bridge import ASK, DelegationBridge
from duplex.chat import Tool
from duplex.conversation import Conversation, Item
from duplex.errors import InputError
from duplex.events import ItemAdded, WatchChanged
from duplex.session.config import ReplyOptions, SessionConfig
from duplex.session.outbox import Outbox
from duplex.session.remarks import Remarks
from duplex.session.sounds import Sounds
from duplex.session.tasks import Hooks, Tasks
from duplex.session.transcripts import Transcripts
from duplex.session.video import Video
from duplex.speech import Recognizer

_LONGEST_WATCH_INSTRUCTION = 2000


class CallState:
    def __init__(
        self,
        session_id: str,
        adapter: DuplexAdapter,
        recognizer: Recognizer | None,
        bridge: DelegationBridge | None,
        config: SessionConfig,
        conversation: Conversation,
        outbox: Outbox,
    ) -> None:
        self._session_id = session_id
        self.adapter = adapter
        self.capability = adapter.capabilities()
        self.bridge = bridge
        self.config = config
        self.conversation = conversation
        self.outbox = outbox
        self.tasks = Tasks(outbox)
        self.hooks = Hooks(self.tasks, outbox)
        self.transcripts = Transcripts(recognizer, adapter, self.tasks)
        self.video = Video()
        self.sounds = Sounds()
        self.remarks = Remarks()
        self.watch_instruction: str | None = None
        self.watch_revision = 0

    def append(
        self, item: Item, after: str | None = None, *, from_microphone: bool = False, from_reply: bool = False
    ) -> None:
        self.conversation.add(item, after)
        self.outbox.put(ItemAdded(item, self.conversation.previous_id(item.id), from_microphone, from_reply))

        async def tell_adapter() -> None:
            await self.transcripts.ready()
            if item.id in self.conversation:
                await self.adapter.on_input(self.view(), self.conversation.get(item.id))

        self.hooks.call(tell_adapter)

    def set_watch(self, instruction: str | None) -> None:
        instruction = (instruction or "").strip() or None
        watches = self.capability.proactive and self.capability.video_in
        if instruction and not (watches or self.capability.listens):
            raise InputError("this model cannot watch video", code="unsupported_content")
        if len(instruction or "") > _LONGEST_WATCH_INSTRUCTION:
            raise InputError(
                f"a standing instruction holds at most {_LONGEST_WATCH_INSTRUCTION:,} characters"
            )
        self.remarks.drop_alerts()
        self.sounds.check_from_now()
        self.watch_instruction, self.watch_revision = instruction, self.watch_revision + 1
        self.outbox.put(WatchChanged(instruction))

    def clients_tools(self, options: ReplyOptions) -> tuple[Tool, ...]:
        return tuple(self.config.tools if options.tools is None else options.tools)

    def view(self, last: Item | None = None, options: ReplyOptions | None = None) -> SessionView:
        """`last` is an item that is not in the history yet."""
        config, options = self.config, options or ReplyOptions()
        tokens = options.max_output_tokens or config.max_output_tokens
        choice = options.tool_choice or config.tool_choice
        tools = self._offer(self.clients_tools(options), choice)
        recognizer = self.transcripts.recognizer
        return SessionView(
            id=self._session_id,
            items=self.conversation.items + ((last,) if last else ()),
            frame=self.video.frame,
            time=self.video.time,
            instructions=config.instructions if options.instructions is None else options.instructions,
            watch_instruction=self.watch_instruction,
            watch_revision=self.watch_revision,
            max_output_tokens=None if tokens == "inf" else tokens,
            tools=tools,
            must_call=bool(tools) and choice != "auto",
            can_delegate=self.bridge is not None and self.bridge.takes_questions,
            set_watch=self.set_watch,
            spawn=self.tasks.spawn,
            recognize=functools.partial(recognizer.transcribe, language=config.language)
            if recognizer
            else None,
        )

    def _offer(self, clients: tuple[Tool, ...], choice: str) -> tuple[Tool, ...]:
        """Of two tools with one name, the client's is offered."""
        bridges = (self.bridge.tools or (ASK,) * self.bridge.takes_questions) if self.bridge else ()
        tools = {tool.name: tool for tool in (*bridges, *clients)}.values()
        return tuple(tool for tool in tools if choice in ("auto", "required", tool.name))
