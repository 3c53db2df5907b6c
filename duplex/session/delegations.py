"""The bridge's tasks: their ids, time limit, cap and cancellation, and the way back for their results."""

import asyncio
import contextlib
import logging
from dataclasses import dataclass, replace

from duplex.bridge import ASK, Delegation, DelegationBridge
from duplex.chat import ToolCall, arguments_of
from duplex.conversation import Item, ToolResult
from duplex.errors import BridgeError, InputError, describe
from duplex.events import TaskChanged, TaskState
from duplex.logs import log_failure
from duplex.media import Frame
from duplex.session.remarks import Remark
from duplex.session.state import CallState
from duplex.session.tasks import stray_cancellation_as_error

logger = logging.getLogger(__name__)

_LONGEST_RESULT = 16_000
_LONGEST_TITLE = 500
_MOST_PICTURES = 4


@dataclass
class _Task:
    call: ToolCall
    is_question: bool
    work: asyncio.Task[None] | None = None

    @property
    def title(self) -> str:
        with contextlib.suppress(BridgeError):
            if self.is_question:
                return _question(self.call)[:_LONGEST_TITLE]
        return f"{self.call.name} {self.call.arguments}"[:_LONGEST_TITLE]


class Delegations:
    def __init__(self, state: CallState) -> None:
        self._state = state
        self._running: dict[str, _Task] = {}

    def start(self, call: ToolCall, after: str | None = None) -> Item | None:
        """Returns its item in the history, or None if the same call is already under way."""
        if any(replace(task.call, id=call.id) == call for task in self._running.values()):
            return None
        call = ToolCall(call.name, call.arguments)  # a model's own ids may repeat
        state = self._state
        is_tool = state.bridge is not None and any(tool.name == call.name for tool in state.bridge.tools)
        task = _Task(call, is_question=call.name == ASK.name and not is_tool)
        state.append(item := Item("assistant", (call,), bridged=True), after)
        try:
            bridge, delegation = self._admit(task, is_tool)
        except BridgeError as refusal:
            self._end(task, "failed", str(refusal))
        else:
            task.work = state.tasks.spawn(self._run(task, bridge, delegation))
            self._running[call.id] = task
            state.outbox.put(TaskChanged(call.id, task.title, "running", None))
        return item

    def cancel(self, task_id: str) -> None:
        if (task := self._running.get(task_id)) is None or task.work is None:
            raise InputError(f"no task with the id {task_id!r} is running", code="task_not_found")
        task.work.cancel()
        self._end(task, "cancelled", "it was cancelled")

    def cancel_all(self) -> None:
        for task_id in list(self._running):
            self.cancel(task_id)

    async def ended(self) -> None:
        while running := [task.work for task in self._running.values() if task.work]:
            await asyncio.wait(running)

    def _admit(self, task: _Task, is_tool: bool) -> tuple[DelegationBridge, Delegation]:
        bridge, call = self._state.bridge, task.call
        if bridge is None or not (is_tool or (task.is_question and bridge.takes_questions)):
            raise BridgeError("no bridge takes questions" if task.is_question else "there is no such tool")
        if len(self._running) >= self._state.config.max_tasks:
            raise BridgeError(f"{len(self._running)} tasks are running, which is the most at once")
        if task.is_question:
            return bridge, Delegation(_question(call), self._frames())
        return bridge, Delegation(frames=self._frames(), tool=call.name, arguments=_arguments(call))

    def _frames(self) -> tuple[Frame, ...]:
        pictures = [frame for item in self._state.conversation.items for frame in item.frames]
        return self._state.video.recent or tuple(pictures[-_MOST_PICTURES:])

    async def _run(self, task: _Task, bridge: DelegationBridge, delegation: Delegation) -> None:
        seconds = self._state.config.task_timeout
        try:
            async with asyncio.timeout(seconds) as limit:
                with stray_cancellation_as_error():
                    answer = await bridge(delegation)
            if not isinstance(answer, str):
                raise BridgeError(f"a bridge returns str, not {type(answer).__name__}")
            if task.is_question and not answer.strip():
                raise BridgeError("the answer was empty")
            outcome: tuple[TaskState, str] = ("done", answer.strip()[:_LONGEST_RESULT])
        except Exception as error:
            failure = BridgeError(f"it took over {seconds:g} s") if limit.expired() else error
            log_failure(logger, "a task failed", failure)
            outcome = ("failed", describe(failure))
        if task.call.id in self._running:  # a bridge may swallow its cancellation
            self._end(task, *outcome)

    def _end(self, task: _Task, how: TaskState, text: str) -> None:
        state, call_id = self._state, task.call.id
        text = text.encode(errors="replace").decode()  # JSON can carry half of an emoji
        self._running.pop(call_id, None)
        state.outbox.put(TaskChanged(call_id, task.title, how, text))
        result = ToolResult(call_id, text if how == "done" else f"No result: {text}")
        item = Item("tool", (result,), status="completed" if how == "done" else "incomplete", bridged=True)
        if how == "cancelled" or state.remarks.full_of_results:
            state.append(item)
        elif task.is_question and not state.capability.audio_out:
            state.remarks.add(Remark(text if how == "done" else state.config.task_apology, item))
        else:
            state.remarks.add(Remark(result=item))


def _arguments(call: ToolCall) -> dict[str, object]:
    if (arguments := arguments_of(call)) is None:
        raise BridgeError("the arguments are not a JSON object")
    return arguments


def _question(call: ToolCall) -> str:
    if not (isinstance(question := _arguments(call).get("question"), str) and question.strip()):
        raise BridgeError("the call holds no question")
    return question.strip()
