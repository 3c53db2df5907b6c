"""An agent's functions, as the toolset of one call."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from duplex.agent.call import TOOLS_VOICE, Call
from duplex.chat import Tool
from duplex.functions import DescribedFunction
from duplex.tools import ToolContext, Toolset


class AgentTools(Toolset):
    """`after_each` runs before the model gets a result, since a tool may have changed the agent."""

    def __init__(
        self,
        functions: Mapping[str, DescribedFunction],
        call: Call,
        after_each: Callable[[], Awaitable[None]],
    ) -> None:
        self.tools = [function.tool for function in functions.values()]
        self._functions, self._call, self._after_each = functions, call, after_each

    def read_back(self, tool: Tool, arguments: Mapping[str, Any]) -> str | None:
        return self._functions[tool.name].read_back(arguments)

    async def run(self, tool: Tool, arguments: Mapping[str, Any], context: ToolContext) -> str:
        TOOLS_VOICE.set((self._call, context.say))
        try:
            return await self._functions[tool.name].run(arguments, context, self._call)
        finally:
            await self._after_each()
