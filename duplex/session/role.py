"""Which instructions and tools a model gets, out of the agent's, the bridges' and the client's."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass

from duplex.adapter import DuplexCapability
from duplex.chat import Example, Tool
from duplex.session.config import ReplyOptions, SessionConfig
from duplex.session.toolbox import Toolbox
from duplex.tools import Toolset


@dataclass(frozen=True)
class Role:
    """What an agent adds to a call, which is no part of the client's settings.

    One that `yields` only stands in until the client or the server's owner describes a job.
    """

    instructions: str
    toolsets: Sequence[Toolset]
    examples: Sequence[Example] = ()
    yields: bool = False

    def instructions_with(self, others: str | None) -> str | None:
        if self.yields and not self.instructions:
            return others
        own = "" if self.yields and others else self.instructions
        today = datetime.date.today()  # not the time, or no prompt would begin like the one before
        return "\n\n".join(filter(None, [own, others, f"Today is {today:%A} {today.day} {today:%B %Y}."]))


@dataclass(frozen=True)
class Brief:
    instructions: str | None
    tools: tuple[Tool, ...]
    examples: Sequence[Example]
    must_call: bool


class Briefing:
    """`first_instructions` are the server's own, before any client has changed them."""

    def __init__(
        self,
        toolbox: Toolbox,
        first_instructions: str | None,
        watch_tools: Sequence[Tool],
        capability: DuplexCapability,
    ) -> None:
        self._watch_tools, self._calls_tools = watch_tools, capability.calls_tools
        self.role: Role | None = None
        self._toolbox, self._first_instructions = toolbox, first_instructions

    def brief(self, config: SessionConfig, options: ReplyOptions, has_camera: bool) -> Brief:
        role, choice = self.role, options.tool_choice or config.tool_choice
        instructions = config.instructions if options.instructions is None else options.instructions
        clients = config.tools if options.tools is None else options.tools
        tools = [*self._toolbox.offered, *clients]
        # What a client brings changes the prompt, and reading a stand-in's long part again would delay it.
        is_clients = (instructions and instructions != self._first_instructions) or clients
        has_yielded = bool(role and role.yields and (is_clients or (instructions and tools)))
        examples = role.examples if role and not (has_yielded or options.is_aside) else ()
        if choice == "auto":
            tools[:0] = () if has_yielded else self._toolbox.stand_ins
            # Those that have examples are there from the start, so that a camera changes no prompt.
            shown = {answer.name for _, answer in examples if not isinstance(answer, str)}
            may_watch = has_camera and (self._calls_tools or bool(tools))
            tools[:0] = [tool for tool in self._watch_tools if may_watch or tool.name in shown]
        if options.is_aside:
            tools = list(clients)
            role = None if options.instructions else role
        by_name = {tool.name: tool for tool in tools if choice in ("auto", "required", tool.name)}
        return Brief(
            role.instructions_with(instructions) if role else instructions,
            tuple(by_name.values()),
            examples,
            must_call=bool(by_name) and choice != "auto",
        )
