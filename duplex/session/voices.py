"""Chooses the voice of a reply."""

from collections.abc import Sequence
from dataclasses import replace

from duplex.conversation import Item
from duplex.speech import Voice


def voice_for(voice: Voice, language: str | None, items: Sequence[Item]) -> Voice:
    """`language` is the one that the call is set to, if any."""
    return replace(voice, language=voice.language or language)
