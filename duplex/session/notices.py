"""What the session says for itself, where no model does: such as that it is still there, or is sorry."""

import asyncio
import contextlib
import weakref
from typing import NamedTuple

import numpy as np

from duplex.media import Audio
from duplex.media.audio import join
from duplex.speech import Synthesizer, Voice
from duplex.speech.base import primary_language


class Words(NamedTuple):
    apology: str
    holding: str
    go_ahead: str
    still_there: str
    goodbye: str


_WORDS = {
    "en": Words(
        "Sorry, something went wrong. Please try again.",
        "One moment.",
        "Shall I go ahead?",
        "Are you still there?",
        "I will hang up now. Goodbye.",
    ),
    "de": Words(
        "Entschuldigung, da ist etwas schiefgegangen. Bitte noch einmal.",
        "Einen Moment.",
        "Soll ich das tun?",
        "Sind Sie noch da?",
        "Ich lege jetzt auf. Auf Wiederhören.",
    ),
    "es": Words(
        "Lo siento, algo ha fallado. Inténtelo de nuevo.",
        "Un momento.",
        "¿Lo hago?",
        "¿Sigue ahí?",
        "Voy a colgar. Adiós.",
    ),
    "fr": Words(
        "Désolé, il y a eu un problème. Veuillez réessayer.",
        "Un instant.",
        "Je le fais ?",
        "Êtes-vous toujours là ?",
        "Je vais raccrocher. Au revoir.",
    ),
    "hi": Words(
        "माफ़ कीजिए, कुछ गड़बड़ हो गई। फिर से कोशिश कीजिए।",
        "एक मिनट।",
        "क्या यह कर दूँ?",
        "क्या आप सुन रहे हैं?",
        "अब कॉल बंद होगी। नमस्ते।",
    ),
    "it": Words(
        "Mi dispiace, qualcosa non ha funzionato. Riprovi.",
        "Un momento.",
        "Procedo?",
        "È ancora in linea?",
        "Ora riattacco. Arrivederci.",
    ),
    "ja": Words(
        "すみません、問題が起きました。もう一度お願いします。",
        "少々お待ちください。",
        "進めてよろしいですか？",
        "聞こえますか？",
        "これで失礼します。",
    ),
    "pt": Words(
        "Desculpe, algo deu errado. Tente de novo.",
        "Um momento.",
        "Posso continuar?",
        "Ainda está aí?",
        "Vou desligar. Até logo.",
    ),
    "zh": Words(
        "抱歉，出了点问题。请再试一次。", "请稍等。", "要继续吗？", "您还在吗？", "我先挂断了，再见。"
    ),
}
_PATIENCE_S = 2.0
_TONE_RATE, _TONE_S, _TONE_LEVEL = 16_000, 0.25, 0.2

_recorded: weakref.WeakKeyDictionary[Synthesizer, list[Audio]] = weakref.WeakKeyDictionary()


def usual_words(language: str | None) -> Words:
    return _WORDS.get(primary_language(language or "en"), _WORDS["en"])


class Notices:
    """`apology` replaces the usual words, and "" is none. With no working voice, it is two notes."""

    def __init__(self, synthesizer: Synthesizer | None, voice: Voice, apology: str | None) -> None:
        self._synthesizer, self._voice = synthesizer, voice
        self._language = primary_language(voice.language or (synthesizer and synthesizer.language) or "en")
        self._apology = usual_words(self._language).apology if apology is None else apology

    async def record(self) -> None:
        """Keeps the apology for when the voice itself has failed. Raises what the voice does."""
        if self._synthesizer:
            _recorded[self._synthesizer] = await self._speak(self._apology or _WORDS["en"].holding)

    async def apology(self) -> list[Audio]:
        if not self._apology:
            return []
        recorded = _recorded.get(self._synthesizer) if self._synthesizer else None
        return await self._try(self._apology) or recorded or [_falling_notes()]

    async def holding_phrase(self) -> list[Audio]:
        return await self._try(_WORDS[self._language].holding if self._language in _WORDS else "")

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
