"""Puts an alert into the language of its instruction."""

import contextlib

from babel import Locale

from duplex import Engine, Message, Request, Sampling, literal
from duplex.runtime.lanes import LOOK_PRIORITY, MEDIA_LANE
from duplex.speech.language import language_of

_SAMPLING = Sampling(max_tokens=96)


class Translator:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    async def like(self, instruction: str, text: str) -> str:
        if (language := await MEDIA_LANE.run(lambda: language_of(instruction, "en"))) in (None, "en"):
            return text
        name = Locale("en").languages[language]
        rule = Message("system", f"Translate the message into {name}. Write only the translation.")
        request = Request([rule, Message("user", literal(text))], _SAMPLING, priority=LOOK_PRIORITY)
        async with contextlib.aclosing(self._engine(request)) as deltas:
            return "".join([delta.text async for delta in deltas]).strip() or text
