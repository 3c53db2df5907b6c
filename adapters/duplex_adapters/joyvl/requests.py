"""Has the model tell whether a turn sets or ends a standing instruction, as it calls no tools."""

import asyncio
import contextlib

from duplex import Engine, Message, ModelError, Request, Sampling, SessionView, literal
from duplex.runtime.lanes import LOOK_PRIORITY

_RULES = (
    "Label the message that a user sent to a camera assistant, with one word. WATCH: it asks to be told"
    " later, when something is seen, or for a running commentary. STOP: it asks to stop watching."
    " OTHER: anything else."
)
_SAMPLING = Sampling(max_tokens=6)
_LONGEST = 300


class Requests:
    """It is asked once the turn has been answered, so no answer waits for it."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._in_order = asyncio.Lock()
        self._taken: str | None = None

    def consider(self, session: SessionView, text: str) -> None:
        if 0 < len(text := text.strip()) <= _LONGEST:
            session.spawn(self._obey(session, text))

    def took(self, instruction: str) -> bool:
        """Whether that came in a turn, and so has reached the model already."""
        taken, self._taken = self._taken, None
        return taken == instruction

    async def _obey(self, session: SessionView, text: str) -> None:
        request = Request(
            [Message("system", _RULES), Message("user", literal(text))], _SAMPLING, priority=LOOK_PRIORITY
        )
        async with self._in_order:
            with contextlib.suppress(ModelError):  # the turn is still the model's query
                async with contextlib.aclosing(self._engine(request)) as deltas:
                    label = "".join([delta.text async for delta in deltas])
                if "WATCH" in label:
                    self._taken = text
                    session.add_watch(text)
                elif "STOP" in label:
                    session.set_watch(None)
