"""A vision model that answers for a text model, when that one asks to look."""

import contextlib
import re
from collections.abc import AsyncGenerator

from duplex import Engine, Frame, Message, OutputChunk, Request, Sampling, SessionView, Tool, literal
from duplex.tools import CAMERA_TOOLS
from duplex_adapters.tokens import clip
from duplex_adapters.wording import with_language

LOOK = Tool("look", "Answers about what the camera or the picture shows.", read_only=True)

_INSTRUCTIONS = "You are a friendly voice assistant. Answer in one or two short, plain sentences."
_MOST_QUESTION_TOKENS, _LONGEST_QUESTION = 400, 300
_OPENING = re.compile(
    r"(?:(?:and|so|now|hey|okay|please),? )?(?:wh|how|is|are|am|do|can you (?:see|read)|look|read|describe)"
)
# Plain questions about the view. A small model often makes up their answers instead of asking to look.
_ABOUT_THE_VIEW = re.compile(
    r"""\b(?:
        (?:do|can|what)\ you\ (?:can\ )?see(?!\ (?:if|whether|to|about|what\ i\ mean|why|how)\b)
        | (?:what|who|where)(?:'s|\ is|\ are)\ (?:this|these|that\ (?:thing|person))(?:\ thing|\ person)?$
        | (?:am\ i|i'm|i\ am|is\ s?he|are\ they)\ (?:wearing|holding(?!\ on)|showing|pointing)
        | (?:in|on)\ (?:the|this|my|your)\ (?:picture|image|photo|video|camera|background|hand)
        | in\ front\ of\ (?:you|me|the\ camera) | behind\ me | do\ i\ look(?!\ (?:for|up|after)\b)
        | (?:look\ at|read|describe)\ (?:this|these|me$|the\ (?:room|scene|picture|image|view))
        | (?:colou?rs?|shape)\ (?:is|are)\ (?:this|these|that|my|(?:it|they)$)
        | how\ many\ (?:people|persons)\ are\ (?:there|here)$
    )\b""",
    re.VERBOSE,
)
_MAY_BE_ABOUT_THE_TALK = re.compile(
    r"\b(?:this|these|that|it|they|s?he|there|background|how many)\b|see (?:my|a)\b"
)


class Eyes:
    def __init__(self, engine: Engine, max_images: int) -> None:
        self.engine = engine
        self._max_images = max_images

    def pictures(self, session: SessionView, frame: Frame | None) -> list[Frame]:
        """Those that came with the question, or else the video's, or else the last that were sent."""
        earlier = next((item.frames for item in reversed(session.items) if item.frames), ())
        return list(_sent_with_turn(session) or ([frame] if frame else earlier))[-self._max_images :]

    def are_asked(self, session: SessionView, frame: Frame | None) -> bool:
        """Whether the turn goes straight to them: it brings a picture, or plainly asks about the view."""
        said = "".join(item.text for item in session.items[-1:] if item.role == "user")
        words = said[-_LONGEST_QUESTION:].lower().replace("’", "'").rstrip(" .?!")
        is_plain = _OPENING.match(words) and _ABOUT_THE_VIEW.search(words)
        has_job = any(tool not in CAMERA_TOOLS for tool in session.tools)  # "Do you see my booking?"
        is_for_seeing = shows_looking(session) or not has_job
        has_subject = self.pictures(session, frame) or not _MAY_BE_ABOUT_THE_TALK.search(words)
        return bool((is_plain and is_for_seeing and has_subject) or _sent_with_turn(session))

    def request(self, session: SessionView, frame: Frame | None, sampling: Sampling) -> Request:
        asked = (item.text for item in reversed(session.items) if item.role == "user" and item.text)
        question = literal(clip(next(asked, "What is this?"), _MOST_QUESTION_TOKENS))
        messages = [
            Message("system", with_language(_INSTRUCTIONS, session.language)),
            Message("user", [*self.pictures(session, frame), question]),
        ]
        return Request(messages, sampling, affinity=session.id)

    async def answer(
        self, session: SessionView, frame: Frame | None, sampling: Sampling
    ) -> AsyncGenerator[OutputChunk, None]:
        if not self.pictures(session, frame):
            yield OutputChunk("I can't see anything just now.")
            return
        async with contextlib.aclosing(self.engine(self.request(session, frame, sampling))) as deltas:
            async for delta in deltas:
                yield OutputChunk(delta.text, usage=delta.usage)


def shows_looking(session: SessionView) -> bool:
    return any(not isinstance(answer, str) and answer.name == LOOK.name for _, answer in session.examples)


def _sent_with_turn(session: SessionView) -> list[Frame]:
    frames: list[Frame] = []
    for item in reversed(session.items):
        if item.role != "user":
            break
        frames[:0] = item.frames
    return frames
