"""Chooses the voice of a reply."""

from collections.abc import Sequence
from dataclasses import replace

from duplex.conversation import Item
from duplex.speech import Voice
from duplex.speech.language import language_of

_RECENT_ITEMS = 6


def voice_for(voice: Voice, language: str | None, items: Sequence[Item]) -> Voice:
    """`voice`, with the language that the reply is expected in. The reply's own words may overrule that.

    `language` is the one that the call is set to, if any. Otherwise the caller's latest words tell it.
    """
    if known := voice.language or language:
        return replace(voice, language=known)
    said = [item.text for item in items[-_RECENT_ITEMS:] if item.role in ("user", "assistant")]
    found = language_of("".join(said[-1:]), language_of(" ".join(said), None))
    return replace(voice, language=found)
