"""What an agent adds to a call: instructions and tools, which are no part of the client's settings."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass

from duplex.chat import Example
from duplex.tools import Toolset


@dataclass(frozen=True)
class Role:
    """One that `yields` only stands in until the client or the server's owner describes a job."""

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
