"""Runs the server's tools for one call. A run that outlasts its reply becomes a task."""

import asyncio
import functools
import logging
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from duplex.chat import Tool, ToolCall, arguments_of
from duplex.conversation import Item, ToolResult
from duplex.errors import BridgeError, InputError, SetupError
from duplex.events import TaskChanged, TaskState
from duplex.logs import log_failure
from duplex.session.config import SessionConfig
from duplex.session.history import History
from duplex.session.log import EventLog
from duplex.session.notices import usual_words
from duplex.session.remarks import Remark, Remarks
from duplex.session.tasks import Tasks, stray_cancellation_as_error
from duplex.tools import DELEGATE, ToolContext, Toolset

logger = logging.getLogger(__name__)

_LONGEST_RESULT = 16_000
_LONGEST_TITLE = 500
_REPEATED = "the same call is already running, and its result will follow"
NOT_STARTED = "it was not started"
ASKING = "it has not been done yet, as the user must first say yes. If they want a change, call it again"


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
    read_back: str = ""  # the question that the user must say yes to
    lines: list[str] | None = field(default_factory=list)  # that the tool said, until a reply has taken them
    has_spoken: bool = False
    needs_words: bool = True  # from the model, about its result

    def take_lines(self) -> list[str]:
        lines, self.lines = self.lines, None
        return lines or []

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
        language: Callable[[], str | None],
    ) -> None:
        self._history, self._log, self._tasks, self._remarks = history, log, tasks, remarks
        self._config, self._context, self._language = config, context, language
        self._running: dict[str, Run] = {}
        self._asked_for: dict[str, Tool] = {}  # by name, which another agent's tool may share
        self._bridges, self._fallbacks = toolsets, list[Toolset]()
        self.offer((), ())

    @property
    def is_busy(self) -> bool:
        return bool(self._running)

    def offer(self, toolsets: Sequence[Toolset], stand_ins: Sequence[Toolset]) -> None:
        """An agent's, beside the bridges. The tools of `stand_ins` run where no other has their name."""
        routes: dict[str, tuple[Tool, Toolset]] = {}
        for toolset in (toolsets := (*toolsets, *self._bridges)):
            for tool in toolset.tools or filter(None, [toolset.delegate]):
                if tool.name in routes:
                    raise SetupError(f"two toolsets have a tool called '{tool.name}'")
                routes[tool.name] = (tool, toolset)
        self.offered = [tool for tool, _ in routes.values()]
        self.stand_ins = [tool for toolset in stand_ins for tool in toolset.tools]
        for toolset in toolsets:
            if toolset.delegate:  # beside tools of its own it is not offered, but JoyVL's marker reaches it
                routes.setdefault(DELEGATE.name, (toolset.delegate, toolset))
        self._routes = {
            tool.name: (tool, each) for each in (*self._fallbacks, *stand_ins) for tool in each.tools
        }
        self._routes |= routes

    def add_fallback(self, toolset: Toolset) -> None:
        """Its tools run where no other has their name. Offering them is up to the caller."""
        self._fallbacks.append(toolset)
        self.offer((), ())

    def find(self, name: str) -> Tool | None:
        return self._routes[name][0] if name in self._routes else None

    def start(
        self,
        call: ToolCall,
        after: str | None = None,
        beside: Collection[Run] = (),
        is_confirmed: bool = False,
    ) -> Run:
        """Adds the call to the history. Its result is the caller's to add, unless it is made a task.

        A call that repeats a running one is not run, unless the model asked for it `beside` that one.
        Nor is one of a tool that asks first, unless it `is_confirmed`: its run gets the question to ask.
        """
        call = ToolCall(call.name, call.arguments, echo=call.echo)  # a model's own ids may repeat
        tool, toolset = self._routes.get(call.name, (None, None))
        is_question = tool is toolset.delegate if toolset else call.name == DELEGATE.name
        arguments = arguments_of(call)
        question = (arguments or {}).get("question") if is_question else None
        question = question.strip() if isinstance(question, str) else ""
        title = (question or _title(call.name, arguments))[:_LONGEST_TITLE]
        run = Run(call, title, is_question)
        earlier = (other.call for other in self._running.values() if other not in beside)
        run.is_repeat = any((other.name, arguments_of(other)) == (call.name, arguments) for other in earlier)
        self._history.add(run.item, after)
        if run.is_repeat:
            self._end(run, "failed", _REPEATED)
        elif not (tool and toolset) or (is_confirmed and self._asked_for.get(call.name) is not tool):
            self._end(run, "failed", "no bridge takes questions" if is_question else "there is no such tool")
        elif len(self._running) >= self._config().max_tasks:
            self._end(run, "failed", f"{len(self._running)} tasks are running, which is the most at once")
        elif arguments is None:
            self._end(run, "failed", "the arguments are not a JSON object")
        elif is_question and not question:
            self._end(run, "failed", "the call holds no question")
        elif tool.asks_first and not is_confirmed:
            self._ask_first(run, toolset, tool, arguments)
        else:
            run.work = self._tasks.spawn(
                self._run(run, toolset, tool, {"question": question} if is_question else arguments)
            )
            self._running[call.id] = run
        if is_question and not (run.is_repeat or run.read_back):  # its answer is a reply by itself
            self.make_task(run)
        return run

    def make_task(self, run: Run) -> None:
        """No reply waits for it any more, so its result is told at a gap in the talk."""
        for line in run.take_lines():
            self._remarks.say(line)
        if run.is_repeat or run.read_back:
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

    def _ask_first(self, run: Run, toolset: Toolset, tool: Tool, arguments: dict[str, Any]) -> None:
        try:
            question = toolset.read_back(tool, arguments)
        except Exception as error:
            self._end(run, *_failed(error))
        else:
            self._asked_for[tool.name] = tool
            listed = _in_words({tool.name: _with_defaults(tool, arguments)})
            usual = f"{listed}. {usual_words(self._language()).go_ahead}"
            run.read_back, run.needs_words = (question or usual).encode(errors="replace").decode(), False
            self._end(run, "cancelled", ASKING)

    def _say(self, run: Run, text: str) -> None:
        run.has_spoken = True
        if run.lines is None:
            self._remarks.say(text)
        else:
            run.lines.append(text.encode(errors="replace").decode())

    async def _run(self, run: Run, toolset: Toolset, tool: Tool, arguments: dict[str, Any]) -> None:
        seconds = self._config().task_timeout
        context = replace(self._context(), say=functools.partial(self._say, run))
        try:
            async with asyncio.timeout(seconds) as limit:
                with stray_cancellation_as_error():
                    answer = await toolset.run(tool, arguments, context)
            if not isinstance(answer, str):
                raise BridgeError(f"a bridge returns str, not {type(answer).__name__}")
            if run.is_question and not answer.strip():
                raise BridgeError("the answer was empty")
            run.needs_words = bool(answer.strip()) or not run.has_spoken
            outcome: tuple[TaskState, str] = ("done", answer.strip() or "done")
        except Exception as error:
            outcome = _failed(BridgeError(f"it took over {seconds:g} s") if limit.expired() else error)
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
        if run.state == "cancelled" or (is_over and (self._remarks.full_of_results or not run.needs_words)):
            self._history.add(run.result)
        elif is_over:
            words = run.text if run.state == "done" else self._config().task_apology
            self._remarks.add(Remark(words if run.is_question else "", run.result))


def _failed(error: Exception) -> tuple[TaskState, str]:
    log_failure(logger, "a tool failed", error)
    # Any other error's text may hold what the tool keeps secret, such as a database's address.
    return "failed", str(error) if isinstance(error, BridgeError) else "the tool failed"


def _with_defaults(tool: Tool, arguments: dict[str, Any]) -> dict[str, Any]:
    defaults = {
        name: schema["default"]
        for name, schema in (tool.parameters.get("properties") or {}).items()
        if isinstance(schema, dict) and schema.get("default") not in (None, "", []) and name not in arguments
    }
    return arguments | defaults


def _title(name: str, arguments: dict[str, Any] | None) -> str:
    action, details = _spaced(name).strip().capitalize(), _in_words(arguments or {})
    return (f"{action} ({details})" if details else action).encode(errors="replace").decode()


def _in_words(value: object) -> str:
    if isinstance(value, dict):
        parts = (": ".join(filter(None, [_spaced(name), _in_words(each)])) for name, each in value.items())
        return ", ".join(parts)
    return ", ".join(map(_in_words, value)) if isinstance(value, list) else str(value)


def _spaced(name: str) -> str:
    return re.sub(r"[_-]+|(?<=[a-z])(?=[A-Z])", " ", name).lower()
