"""A vision model that answers for a text model, when that one asks to look."""

import contextlib
from collections.abc import AsyncGenerator, Sequence

from duplex import (
    Engine,
    Frame,
    Item,
    Message,
    OutputChunk,
    Request,
    Sampling,
    SessionView,
    Tool,
    ToolCall,
    ToolResult,
    literal,
)
from duplex_adapters.tokens import clip

LOOK = Tool("look", "Answers about what the camera or the picture shows.", read_only=True)

_INSTRUCTIONS = "You are a friendly voice assistant. Answer in one or two short, plain sentences."
_MOST_QUESTION_TOKENS = 400
_MOST_LOOKS = 256


class Eyes:
    def __init__(self, engine: Engine, max_images: int) -> None:
        self.engine = engine
        self._max_images = max_images
        self._looks: dict[str, tuple[Item, Item]] = {}  # by the id of the item that each follows
        self._looking_after: str | None = None

    def with_looks(self, items: Sequence[Item]) -> Sequence[Item]:
        """Without its calls, a model would take the eyes' answers for its own, and make up the next."""
        return (
            [each for item in items for each in (item, *self._looks.get(item.id, ()))]
            if self._looks
            else items
        )

    def end_reply(self, was_heard: bool) -> None:
        item_id, self._looking_after = self._looking_after, None
        if item_id and was_heard:
            call = ToolCall(LOOK.name, "{}")
            self._looks[item_id] = Item("assistant", (call,)), Item("tool", (ToolResult(call.id, "done"),))
            if len(self._looks) > _MOST_LOOKS:
                del self._looks[next(iter(self._looks))]

    def pictures(self, session: SessionView, frame: Frame | None) -> list[Frame]:
        """Those that came with the question, or else the video's, or else the last that were sent."""
        earlier = next((item.frames for item in reversed(session.items) if item.frames), ())
        return list(sent_with_turn(session) or ([frame] if frame else earlier))[-self._max_images :]

    def request(self, session: SessionView, frame: Frame | None, sampling: Sampling) -> Request:
        asked = (item.text for item in reversed(session.items) if item.role == "user" and item.text)
        question = literal(clip(next(asked, "What is this?"), _MOST_QUESTION_TOKENS))
        messages = [
            Message("system", _INSTRUCTIONS),
            Message("user", [*self.pictures(session, frame), question]),
        ]
        return Request(messages, sampling, affinity=session.id)

    async def answer(
        self, session: SessionView, frame: Frame | None, sampling: Sampling
    ) -> AsyncGenerator[OutputChunk, None]:
        self._looking_after = next((item.id for item in session.items[-1:]), None)
        if not self.pictures(session, frame):
            yield OutputChunk("I can't see anything just now.")
            return
        async with contextlib.aclosing(self.engine(self.request(session, frame, sampling))) as deltas:
            async for delta in deltas:
                yield OutputChunk(delta.text, usage=delta.usage)


def sent_with_turn(session: SessionView) -> list[Frame]:
    frames: list[Frame] = []
    for item in reversed(session.items):
        if item.role != "user":
            break
        frames[:0] = item.frames
    return frames
