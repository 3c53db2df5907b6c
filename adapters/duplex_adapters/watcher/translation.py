"""Puts an alert into the language of its instruction."""

import contextlib

from babel import Locale

from duplex import Engine, Message, ModelError, Request, Sampling, literal
from duplex.runtime.lanes import LOOK_PRIORITY, MEDIA_LANE
from duplex.speech.language import language_of

_SAMPLING = Sampling(max_tokens=96)


async def translated(engine: Engine, text: str, instruction: str, expected: str | None) -> str:
    """If the model fails, an alert in English is better than none."""
    language = await MEDIA_LANE.run(lambda: language_of(instruction, expected))
    if language == "en" or not (name := Locale("en").languages.get(language)):
        return text
    rule = Message("system", f"Translate the message into {name}. Write only the translation.")
    request = Request([rule, Message("user", literal(text))], _SAMPLING, priority=LOOK_PRIORITY)
    with contextlib.suppress(ModelError):
        async with contextlib.aclosing(engine(request)) as deltas:
            return "".join([delta.text async for delta in deltas]).strip() or text
    return text
