"""What the agent says for itself when its model does not: that it is still there, or that it is sorry."""

import asyncio
import contextlib
import weakref

import numpy as np

from duplex.media import Audio
from duplex.media.audio import join
from duplex.speech import Synthesizer, Voice
from duplex.speech.base import primary_language

_APOLOGIES = {
    "en": "Sorry, something went wrong. Please try again.",
    "de": "Entschuldigung, da ist etwas schiefgegangen. Bitte noch einmal.",
    "es": "Lo siento, algo ha fallado. Inténtelo de nuevo.",
    "fr": "Désolé, il y a eu un problème. Veuillez réessayer.",
    "hi": "माफ़ कीजिए, कुछ गड़बड़ हो गई। फिर से कोशिश कीजिए।",
    "it": "Mi dispiace, qualcosa non ha funzionato. Riprovi.",
    "ja": "すみません、問題が起きました。もう一度お願いします。",
    "pt": "Desculpe, algo deu errado. Tente de novo.",
    "zh": "抱歉，出了点问题。请再试一次。",
}
_HOLDING_PHRASES = {
    "en": "One moment.",
    "de": "Einen Moment.",
    "es": "Un momento.",
    "fr": "Un instant.",
    "hi": "एक मिनट।",
    "it": "Un momento.",
    "ja": "少々お待ちください。",
    "pt": "Um momento.",
    "zh": "请稍等。",
}
_PATIENCE_S = 2.0
_TONE_RATE, _TONE_S, _TONE_LEVEL = 16_000, 0.25, 0.2

_recorded: weakref.WeakKeyDictionary[Synthesizer, list[Audio]] = weakref.WeakKeyDictionary()


class Notices:
    """`apology` replaces the usual words, and "" is none. With no working voice, it is two notes."""

    def __init__(self, synthesizer: Synthesizer | None, voice: Voice, apology: str | None) -> None:
        self._synthesizer, self._voice = synthesizer, voice
        self._language = primary_language(voice.language or (synthesizer and synthesizer.language) or "en")
        self._apology = _APOLOGIES.get(self._language, _APOLOGIES["en"]) if apology is None else apology

    async def record(self) -> None:
        """Keeps the apology for when the voice itself has failed. Raises what the voice does."""
        if self._synthesizer:
            _recorded[self._synthesizer] = await self._speak(self._apology or _HOLDING_PHRASES["en"])

    async def apology(self) -> list[Audio]:
        if not self._apology:
            return []
        recorded = _recorded.get(self._synthesizer) if self._synthesizer else None
        return await self._try(self._apology) or recorded or [_falling_notes()]

    async def holding_phrase(self) -> list[Audio]:
        return await self._try(_HOLDING_PHRASES.get(self._language, ""))

    async def _try(self, text: str) -> list[Audio]:
        with contextlib.suppress(Exception):  # the reply reports a voice that fails
            return await asyncio.wait_for(self._speak(text), _PATIENCE_S)
        return []

    async def _speak(self, text: str) -> list[Audio]:
        if not (self._synthesizer and text):
            return []
        async with contextlib.aclosing(self._synthesizer.synthesize(text, self._voice)) as sounds:
            return [audio async for audio in sounds if audio.seconds]


def _falling_notes() -> Audio:
    time = np.arange(int(_TONE_S * _TONE_RATE)) / _TONE_RATE
    notes = (np.sin(2 * np.pi * hertz * time) * np.hanning(len(time)) * _TONE_LEVEL for hertz in (660, 440))
    return Audio(join(note.astype(np.float32) for note in notes), _TONE_RATE)
