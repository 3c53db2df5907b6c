"""Runs the server's tools for one call. A run that outlasts its reply becomes a task."""

import asyncio
import functools
import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from duplex.chat import Tool, ToolCall, arguments_of
from duplex.conversation import Item, ToolResult
from duplex.errors import BridgeError, InputError, SetupError
from duplex.events import TaskChanged, TaskState
from duplex.logs import log_failure
from duplex.session.config import SessionConfig
from duplex.session.history import History
from duplex.session.log import EventLog
from duplex.session.remarks import Remark, Remarks
from duplex.session.tasks import Tasks, stray_cancellation_as_error
from duplex.tools import DELEGATE, ToolContext, Toolset

logger = logging.getLogger(__name__)

_LONGEST_RESULT = 16_000
_LONGEST_TITLE = 500
_REPEATED = "the same call is already running, and its result will follow"


@dataclass(eq=False)
class Run:
    """One call of a tool. `item` stands for it in the history, and `result` will."""

    call: ToolCall
    title: str = ""
    is_question: bool = False
    is_task: bool = False
    is_repeat: bool = False
    work: asyncio.Task[None] | None = None
    state: TaskState = "running"
    text: str = ""

    @functools.cached_property
    def item(self) -> Item:
        return Item("assistant", (self.call,), bridged=True)

    @property
    def result(self) -> Item:
        is_done = self.state == "done"
        result = ToolResult(self.call.id, self.text if is_done else f"No result: {self.text}")
        return Item("tool", (result,), status="completed" if is_done else "incomplete", bridged=True)


class Toolbox:
    """Raises SetupError if two toolsets offer the same name. Plain questions go to one of them."""

    def __init__(
        self,
        toolsets: Sequence[Toolset],
        history: History,
        log: EventLog,
        tasks: Tasks,
        remarks: Remarks,
        config: Callable[[], SessionConfig],
        context: Callable[[], ToolContext],
    ) -> None:
        self._history, self._log, self._tasks, self._remarks = history, log, tasks, remarks
        self._config, self._context = config, context
        self._running: dict[str, Run] = {}
        self._routes: dict[str, tuple[Tool, Toolset]] = {}
        for toolset in toolsets:
            for tool in toolset.tools or filter(None, [toolset.delegate]):
                if tool.name in self._routes:
                    raise SetupError(f"two bridges have a tool called '{tool.name}'")
                self._routes[tool.name] = (tool, toolset)
        self.offered = [tool for tool, _ in self._routes.values()]
        for toolset in toolsets:
            if toolset.delegate:  # beside tools of its own it is not offered, but JoyVL's marker reaches it
                self._routes.setdefault(DELEGATE.name, (toolset.delegate, toolset))

    def add_fallback(self, toolset: Toolset) -> None:
        """Its tools run where no other has their name. Offering them is up to the caller."""
        self._routes = {tool.name: (tool, toolset) for tool in toolset.tools} | self._routes

    def find(self, name: str) -> Tool | None:
        return self._routes[name][0] if name in self._routes else None

    def start(self, call: ToolCall, after: str | None = None, beside: Collection[Run] = ()) -> Run:
        """Adds the call to the history. Its result is the caller's to add, unless it is made a task.

        A call that repeats a running one is not run, unless the model asked for it `beside` that one.
        """
        call = ToolCall(call.name, call.arguments, echo=call.echo)  # a model's own ids may repeat
        tool, toolset = self._routes.get(call.name, (None, None))
        is_question = tool is toolset.delegate if toolset else call.name == DELEGATE.name
        arguments = arguments_of(call)
        question = (arguments or {}).get("question") if is_question else None
        question = question.strip() if isinstance(question, str) else ""
        title = (question or f"{call.name} {call.arguments}")[:_LONGEST_TITLE]
        run = Run(call, title, is_question)
        earlier = (other.call for other in self._running.values() if other not in beside)
        run.is_repeat = any((other.name, arguments_of(other)) == (call.name, arguments) for other in earlier)
        self._history.add(run.item, after)
        if run.is_repeat:
            self._end(run, "failed", _REPEATED)
        elif not (tool and toolset):
            self._end(run, "failed", "no bridge takes questions" if is_question else "there is no such tool")
        elif len(self._running) >= self._config().max_tasks:
            self._end(run, "failed", f"{len(self._running)} tasks are running, which is the most at once")
        elif arguments is None:
            self._end(run, "failed", "the arguments are not a JSON object")
        elif is_question and not question:
            self._end(run, "failed", "the call holds no question")
        else:
            run.work = self._tasks.spawn(
                self._run(run, toolset, tool, {"question": question} if is_question else arguments)
            )
            self._running[call.id] = run
        if is_question and not run.is_repeat:  # its answer is a reply by itself
            self.make_task(run)
        return run

    def make_task(self, run: Run) -> None:
        """No reply waits for it any more, so its result is told at a gap in the talk."""
        if run.is_repeat:
            self._history.add(run.result)
        elif not run.is_task:
            run.is_task = True
            self._report(run)

    def cancel(self, task_id: str) -> None:
        if (run := self._running.get(task_id)) is None or run.work is None:
            raise InputError(f"no task with the id {task_id!r} is running", code="task_not_found")
        run.work.cancel()
        self._end(run, "cancelled", "it was cancelled")

    def cancel_all(self) -> None:
        for task_id in list(self._running):
            self.cancel(task_id)

    async def ended(self) -> None:
        while running := [run.work for run in self._running.values() if run.work]:
            await asyncio.wait(running)

    async def _run(self, run: Run, toolset: Toolset, tool: Tool, arguments: dict[str, Any]) -> None:
        seconds = self._config().task_timeout
        try:
            async with asyncio.timeout(seconds) as limit:
                with stray_cancellation_as_error():
                    answer = await toolset.run(tool, arguments, self._context())
            if not isinstance(answer, str):
                raise BridgeError(f"a bridge returns str, not {type(answer).__name__}")
            if run.is_question and not answer.strip():
                raise BridgeError("the answer was empty")
            outcome: tuple[TaskState, str] = ("done", answer.strip())
        except Exception as error:
            failure = BridgeError(f"it took over {seconds:g} s") if limit.expired() else error
            log_failure(logger, "a tool failed", failure)
            # Any other error's text may hold what the tool keeps secret, such as a database's address.
            outcome = ("failed", str(failure) if isinstance(failure, BridgeError) else "the tool failed")
        if run.state == "running":  # a tool may swallow its cancellation
            self._end(run, *outcome)

    def _end(self, run: Run, state: TaskState, text: str) -> None:
        self._running.pop(run.call.id, None)
        run.state = state
        run.text = text[:_LONGEST_RESULT].encode(errors="replace").decode()  # JSON can carry half of an emoji
        if run.is_task:
            self._report(run)

    def _report(self, run: Run) -> None:
        is_over = run.state != "running"
        self._log.append(TaskChanged(run.call.id, run.title, run.state, run.text if is_over else None))
        if run.state == "cancelled" or (is_over and self._remarks.full_of_results):
            self._history.add(run.result)
        elif is_over:
            words = run.text if run.state == "done" else self._config().task_apology
            self._remarks.add(Remark(words if run.is_question else "", run.result))
