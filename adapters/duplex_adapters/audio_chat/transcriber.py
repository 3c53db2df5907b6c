"""Gets the words of a clip whose sound must leave the prompt."""

import contextlib
import logging
import weakref

from duplex import Audio, Generate, Message, Request, Sampling, SessionView
from duplex.logs import log_failure
from duplex_adapters.audio_chat.turns import SHORTEST_CLIP_S, split

logger = logging.getLogger(__name__)

_INSTRUCTION = "Write down the words in this recording exactly as they are spoken, and nothing else."
_MOST_TOKENS_A_SECOND = 12


class Transcriber:
    def __init__(self, generate: Generate, clip_seconds: float) -> None:
        self._generate = generate
        self._clip_seconds = clip_seconds
        self._known: weakref.WeakKeyDictionary[Audio, str] = weakref.WeakKeyDictionary()

    async def now(self, session: SessionView, audio: Audio) -> str:
        """For a reply that is waiting. A recognizer is quicker than the model."""
        if session.recognize and audio not in self._known:
            try:
                self._known[audio] = (await session.recognize(audio)).strip()
            except Exception as error:
                log_failure(logger, "the chat model transcribes a clip, as the recognizer failed", error)
        return await self.by_model(audio, priority=0)

    async def by_model(self, audio: Audio, priority: int) -> str:
        if audio not in self._known and audio.seconds >= SHORTEST_CLIP_S:
            texts = [await self._ask(clip, priority) for clip in split(audio, self._clip_seconds)]
            self._known[audio] = " ".join(filter(None, texts))
        return self._known.get(audio, "")

    async def _ask(self, clip: Audio, priority: int) -> str:
        sampling = Sampling(max_tokens=16 + int(clip.seconds * _MOST_TOKENS_A_SECOND))
        request = Request([Message("user", [clip, _INSTRUCTION])], sampling, priority=priority)
        async with contextlib.aclosing(self._generate(request)) as deltas:
            return "".join([delta.text async for delta in deltas]).strip()
