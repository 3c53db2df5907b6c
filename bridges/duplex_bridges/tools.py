"""What the bridges with tools have in common: a plain question must find its way to one of them."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from duplex import SetupError, Tool, ToolContext, Toolset
from duplex.tools import DELEGATE


class ToolBridge(Toolset):
    """Questions go to `question_tool`, or else to a lone tool, if all that it needs is one string."""

    def __init__(self, question_tool: str | None) -> None:
        self._question_tool = question_tool
        self._question_parameter = ""

    @abstractmethod
    async def call(self, name: str, arguments: Mapping[str, Any], context: ToolContext) -> str: ...

    async def run(self, tool: Tool, arguments: Mapping[str, Any], context: ToolContext) -> str:
        if tool is self.delegate and self._question_tool:
            question = {self._question_parameter: arguments["question"]}
            return await self.call(self._question_tool, question, context)
        return await self.call(tool.name, arguments, context)

    def offer(self, tools: Sequence[Tool]) -> None:
        named = [tool for tool in tools if self._question_tool in (None, tool.name)]
        parameter = _lone_string(named[0]) if len(named) == 1 else None
        if self._question_tool and not parameter:
            raise SetupError(f"question_tool '{self._question_tool}' is not a tool that takes one string")
        if parameter:
            self.delegate = replace(DELEGATE, read_only=named[0].read_only, asks_first=named[0].asks_first)
            self._question_tool, self._question_parameter = named[0].name, parameter
        # A lone tool that takes a "question" answers in words, which need no model to rephrase them.
        self.tools = () if len(tools) == 1 and parameter == "question" else tuple(tools)


def _lone_string(tool: Tool) -> str | None:
    required = tool.parameters.get("required") or []
    if len(required) != 1:
        return None
    is_string = tool.parameters.get("properties", {}).get(required[0], {}).get("type", "string") == "string"
    return required[0] if is_string else None
