"""What the bridges with tools have in common: a plain question must find its way to one of them."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from duplex import Delegation, DelegationBridge, Frame, SetupError, Tool


class ToolBridge(DelegationBridge):
    """Questions go to `question_tool`, or else to a lone tool, if all that it needs is one string."""

    def __init__(self, question_tool: str | None) -> None:
        self.takes_questions = False
        self._question_tool = question_tool
        self._question_parameter = ""

    @abstractmethod
    async def run(self, tool: str, arguments: Mapping[str, Any], frames: tuple[Frame, ...]) -> str: ...

    async def __call__(self, delegation: Delegation) -> str:
        if delegation.tool is not None:
            return await self.run(delegation.tool, delegation.arguments, delegation.frames)
        assert self._question_tool
        return await self.run(
            self._question_tool, {self._question_parameter: delegation.question}, delegation.frames
        )

    def offer(self, tools: Sequence[Tool]) -> None:
        named = [tool for tool in tools if self._question_tool in (None, tool.name)]
        parameter = _lone_string(named[0]) if len(named) == 1 else None
        if self._question_tool and not parameter:
            raise SetupError(f"question_tool '{self._question_tool}' is not a tool that takes one string")
        if parameter:
            self.takes_questions = True
            self._question_tool, self._question_parameter = named[0].name, parameter
        # A lone tool that takes a "question" answers in words, which need no model to rephrase them.
        self.tools = () if len(tools) == 1 and parameter == "question" else tuple(tools)


def _lone_string(tool: Tool) -> str | None:
    required = tool.parameters.get("required") or []
    if len(required) != 1:
        return None
    is_string = tool.parameters.get("properties", {}).get(required[0], {}).get("type", "string") == "string"
    return required[0] if is_string else None
