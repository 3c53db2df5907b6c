"""The tool calls that one reply makes."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from duplex.chat import Tool, ToolCall, arguments_of
from duplex.conversation import Item
from duplex.session.toolbox import NOT_STARTED, Run, Toolbox

_QUICK_S = 1.0  # a reply waits this long for a tool


@dataclass(frozen=True)
class Round:
    """The calls that a model made in one go."""

    calls: list[Item]
    quick: list[Run]  # those that have ended
    lines: list[str]  # that the tools said, and then their questions
    is_slow: bool  # one is still running


class ReplyTools:
    """A call waits until `may_run` allows its tool. Then the server runs it, or keeps it for the client."""

    def __init__(
        self, toolbox: Toolbox, clients: Sequence[Tool], may_run: Callable[[Tool | None], bool]
    ) -> None:
        self._toolbox = toolbox
        self._clients = {tool.name: tool for tool in clients}
        self._may_run = may_run
        self._awaited: list[Run] = []
        self._all_started = asyncio.Event()
        self.waiting: list[ToolCall] = []
        self.for_client: list[ToolCall] = []
        self.runs: list[Run] = []
        self.confirmed: Sequence[ToolCall] = ()
        self.read_back: list[ToolCall] = []
        self.is_outdated = False  # the user has said more, so the next reply decides afresh what to call
        self._dropped: list[ToolCall] = []

    @property
    def has_handed_on(self) -> bool:
        """Whether a result is left to a task or to the client."""
        return bool(self.for_client) or any(run.is_task for run in self.runs)

    def take_due(self, is_speaking: bool) -> Iterator[ToolCall]:
        """The calls that the server may now run. One that changes things waits for the agent's words."""
        while self.waiting and self.is_outdated:
            self._dropped.append(self.waiting.pop(0))
        while self.waiting:
            name = self.waiting[0].name
            tool = self._clients.get(name) or self._toolbox.find(name)
            if self._must_drop(self.waiting[0], tool):
                self._dropped.append(self.waiting.pop(0))
                continue
            if tool and tool.asks_first and self.waiting[0] not in self.confirmed:
                tool = None  # it will only be read back
            is_unannounced = is_speaking and tool and not tool.read_only and name not in self._clients
            if is_unannounced or not self._may_run(tool):
                return
            if name in self._clients:
                self.for_client.append(self.waiting.pop(0))
            else:
                yield self.waiting.pop(0)
        self._all_started.set()

    def _must_drop(self, call: ToolCall, tool: Tool | None) -> bool:
        """What follows a question counts on its yes: a goodbye, say. Asked twice, it would also run twice."""
        asked = [run.call for run in self._awaited if run.read_back]
        if not (asked and tool) or tool.read_only or call.name in self._clients:
            return False
        is_repeat = any((each.name, arguments_of(each)) == (call.name, arguments_of(call)) for each in asked)
        return is_repeat or not tool.asks_first

    def start(self, call: ToolCall, after: str) -> Item:
        self.runs.append(run := self._toolbox.start(call, after, self._awaited, call in self.confirmed))
        self._awaited.append(run)
        return run.item

    async def settle(self, is_silent: bool) -> Round:
        """Waits for the calls since the last time, but not long. A silent reply waits for questions too."""
        while self.waiting:
            self._all_started.clear()
            await self._all_started.wait()
        if works := [run.work for run in self._awaited if run.work and (is_silent or not run.is_task)]:
            await asyncio.wait(works, timeout=_QUICK_S)
        calls = [run.item for run in self._awaited]
        quick = [run for run in self._awaited if run.state != "running" and not run.is_task]
        lines = [line for run in self._awaited for line in run.take_lines()]
        lines += [run.read_back for run in quick if run.read_back]
        self.read_back += [run.call for run in quick if run.read_back]
        self._awaited = [run for run in self._awaited if run not in quick]
        is_slow = any(run.state == "running" for run in self._awaited)
        self.leave()
        return Round(calls, quick, lines, is_slow)

    def unstarted(self) -> Iterator[Item]:
        """The server's calls that never ran, each with a result that says so."""
        for call in (*self._dropped, *self.waiting):
            if call.name not in self._clients:
                call = ToolCall(call.name, call.arguments, echo=call.echo)
                run = Run(call, state="cancelled", text=NOT_STARTED)
                yield from (run.item, run.result)

    def leave(self) -> None:
        """The runs whose results the reply has not taken become tasks."""
        while self._awaited:
            self._toolbox.make_task(self._awaited.pop(0))
