"""A session that an agent runs."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from duplex import events
from duplex.adapter import DuplexAdapter
from duplex.agent.agent import Agent, Words
from duplex.agent.bridges import AgentBridges
from duplex.agent.call import TOOLS_VOICE, Call
from duplex.agent.silence import Silence
from duplex.agent.tools import AgentTools
from duplex.errors import InputError
from duplex.functions import run_anywhere
from duplex.logs import SESSION_ID, log_failure
from duplex.session.role import Role
from duplex.session.session import DuplexSession
from duplex.session.tasks import stray_cancellation_as_error
from duplex.tools import Toolset

logger = logging.getLogger(__name__)

_HOOK_S = 10.0
_CHECK_S = 0.2
_MOST_KEYS = 64


class AgentSession(DuplexSession):
    """`greeting` replaces the first agent's. With `yields`, that agent only stands in.

    With `is_rehearsal`, none of its own code runs.
    """

    def __init__(
        self,
        adapter: DuplexAdapter,
        agent: Agent,
        bridges: AgentBridges,
        *,
        caller: Mapping[str, Any],
        greeting: str | None,
        yields: bool,
        is_rehearsal: bool,
        **options: Any,
    ) -> None:
        super().__init__(adapter, **options)
        self._agent, self._agent_bridges, self._caller = agent, bridges, caller
        self._yields, self._is_rehearsal = yields, is_rehearsal
        self._greeting, self._began_open = greeting, agent.open_to_visitors
        self._visited: dict[Agent, list[Toolset]] = {}
        self._instructions = ""
        self._next: Agent | None = None
        self._changing = asyncio.Lock()
        self._keys: asyncio.Queue[str] = asyncio.Queue(_MOST_KEYS)
        self._own = contextlib.AsyncExitStack()

    async def __aenter__(self) -> Self:
        await super().__aenter__()
        try:
            self._call, self._silence = Call(self, self._caller, self._ask_for), Silence(self)
            self._own.push_async_callback(self._end)
            self.hold_remarks(True)  # a client is not connected yet
            await self._begin(self._agent)
            self.hold_remarks(False)
            self.spawn(self._keep_time())
            self.spawn(self._pass_on_keys())
        except BaseException:
            await self.aclose()
            raise
        return self

    async def aclose(self) -> None:
        async with self._own:
            await super().aclose()

    def _takes_key(self, key: str) -> bool:
        self._silence.note_key()
        if self._agent.key_hooks and not (self._keys.full() or self.is_hanging_up):
            self._keys.put_nowait(key)
        return bool(self._agent.key_hooks)

    async def _pass_on_keys(self) -> None:
        while key := await self._keys.get():
            await self._run_hooks(self._agent.key_hooks, key)
            await self._try_to_catch_up()

    def _greet(self, greeting: str) -> None:
        """A caller who is quicker gets an answer instead."""
        withdraw = self.say(greeting)

        def note(event: events.SessionEvent) -> None:
            if isinstance(event, events.ItemAdded) and event.item.role == "user":
                withdraw()

        self.log.listen(note)

    async def _begin(self, agent: Agent) -> None:
        """Raises SetupError, and then the call stays with the agent that it has."""
        is_first = not self._visited
        if (toolsets := self._visited.get(agent)) is None:
            toolsets = [AgentTools(agent.functions, self._call, self._catch_up)]
            for bridge in await self._agent_bridges.of(agent):
                toolsets.append(await self._own.enter_async_context(bridge.open(self.id)))
        self.take_role(Role(self._instructions, toolsets, agent.examples, self._yields))
        self._agent, self._visited[agent] = agent, toolsets
        await self._run_hooks(agent.start_hooks)
        self._instruct()
        words = self._greeting if is_first and self._greeting is not None else agent.greeting
        if greeting := "" if self._is_rehearsal or self._next else self._words(words, ""):
            (self._greet if is_first else self._call.say)(greeting)

    def _instruct(self) -> None:
        self._instructions = self._words(self._agent.instructions, self._instructions)
        self.take_role(
            Role(self._instructions, self._visited[self._agent], self._agent.examples, self._yields)
        )

    def _ask_for(self, agent: Agent) -> None:
        if not isinstance(agent, Agent):
            raise InputError(f"hand_over takes an Agent, not {type(agent).__name__}")
        if self._began_open and not agent.open_to_visitors:
            raise InputError("a call that began open to visitors can go only to another agent that is")
        self._next = agent

    async def _catch_up(self) -> None:
        async with self._changing:
            agent, self._next = self._next, None
            if self.is_open and agent:
                await self._begin(agent)
            elif self.is_open:
                self._instruct()

    async def _try_to_catch_up(self) -> None:
        if not self.has_running_tools:  # else that tool's end sees to it
            try:
                await self._catch_up()
            except Exception as error:
                log_failure(logger, "the call could not be handed over", error)

    async def _keep_time(self) -> None:
        TOOLS_VOICE.set(None)
        while True:
            for words in (each for each in self._call.scheduled if not each.seconds_left):
                words.cancel()
                self.say(words.text)
            if self._next:
                await self._try_to_catch_up()
            if not self._call.scheduled:
                self._silence.check(self._agent)
            await asyncio.sleep(_CHECK_S)

    async def _end(self) -> None:
        for agent in self._visited:
            await self._run_hooks(agent.end_hooks)

    async def _run_hooks(self, hooks: Sequence[Callable[..., Any]], *arguments: object) -> None:
        """Their errors may hold secrets, so only the log is told."""
        for hook in () if self._is_rehearsal else hooks:
            named = SESSION_ID.set(self.id)
            try:
                async with asyncio.timeout(_HOOK_S):
                    with stray_cancellation_as_error():
                        await run_anywhere(hook, self._call, *arguments)
            except Exception as error:
                log_failure(logger, "an agent's hook failed", error)
            finally:
                SESSION_ID.reset(named)

    def _words(self, words: Words, otherwise: str) -> str:
        if isinstance(words, str) or self._is_rehearsal:
            return words if isinstance(words, str) else ""
        try:
            if not isinstance(text := words(self._call), str):
                raise InputError(f"it returned {type(text).__name__}, and not a text")
        except Exception as error:
            log_failure(logger, "the function for an agent's instructions or greeting failed", error)
            return otherwise
        return text
