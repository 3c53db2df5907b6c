"""Follows one standing instruction about sounds."""

import asyncio
import math
import re

from duplex import Audio, Generate, OutputChunk, Watch
from duplex_adapters.audio_chat.awaited import clause_in, statement
from duplex_adapters.yes_no import YesNoQuestion

_SAME_EVENT_S, _REMIND_S = 10.0, 30.0  # a dog that barks on is one alert, for a while


class SoundMonitor:
    def __init__(self, generate: Generate, watch: Watch, session_id: str) -> None:
        self._watch, text = watch, " ".join(watch.instruction.split())
        clause, is_marked = clause_in(text)
        if thing := re.fullmatch(r"you (?:can )?hear (.+)", clause, re.I):
            question, self._alert = f"Can you hear {thing[1]} in this recording?", statement(clause)
        elif is_marked:
            question = f"Can you hear in this recording that {clause}?"
            self._alert = statement(f"you just heard it: {clause}")
        else:
            question = f'The user said: "{text}" Is this the sound that they are waiting for?'
            self._alert = f"Alert: {text}"
        self._question = YesNoQuestion(generate, question, session_id)
        self._heard_at = self._alerted_at = -math.inf

    async def listen(self, sound: Audio) -> OutputChunk:
        score, usage = await self._question.ask(sound)
        if score <= 0:
            return OutputChunk(usage=usage, watch=self._watch)
        now = asyncio.get_running_loop().time()
        is_news = now - self._heard_at > _SAME_EVENT_S or now - self._alerted_at > _REMIND_S
        self._heard_at, self._alerted_at = now, now if is_news else self._alerted_at
        return OutputChunk(self._alert if is_news else "", usage=usage, watch=self._watch)
