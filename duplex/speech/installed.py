"""Chooses among the voices that a synthesizer has."""

import re
from collections.abc import Mapping

from duplex.speech.base import Synthesizer, Voice, primary_language

# A Kokoro voice's name begins with one of these letters, and then f or m.
_KOKORO_LANGUAGES = dict(zip("abefhijpz", "en en es fr hi it ja pt zh".split(), strict=True))


def names_in(voice: str | None) -> list[str]:
    """`voice` is as --voice takes it: one name, or several with commas."""
    return list(dict.fromkeys(name.strip() for name in (voice or "").split(",") if name.strip()))


def language_in_name(name: str) -> str | None:
    """For the names of Piper's and Kokoro's voices, such as de_DE-thorsten-medium and ef_dora."""
    if re.match(r"[a-z]{2}_[A-Z]{2}-", name):
        return name[:2]
    return _KOKORO_LANGUAGES.get(name[0]) if re.match(r"[a-z][fm]_[a-z]", name) else None


def only_language(voices: Mapping[str, str | None]) -> str | None:
    languages = set(voices.values())
    return languages.pop() if len(languages) == 1 else None


def choose_voice(voices: Mapping[str, str | None], voice: Voice) -> str:
    """The one that was asked for, or else the first; unless only another speaks the language of the words."""
    name = voice.name if voice.name and voice.name in voices else next(iter(voices))
    language = voice.language and primary_language(voice.language)
    if not language or voices[name] == language or (name == voice.name and voices[name] is None):
        return name
    return next((other for other, spoken in voices.items() if spoken == language), name)


def assumed_language(synthesizer: Synthesizer, voice: Voice) -> str:
    """What a reply is taken to be in while its words tell too little."""
    voices = synthesizer.voices
    of_voice = voices[choose_voice(voices, voice)] if voices else synthesizer.language
    return primary_language(voice.language or of_voice or "en")
