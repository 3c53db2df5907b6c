"""Chat messages in the order that Kimi-Audio was trained on."""

import itertools
from collections.abc import Sequence

from duplex import Audio, Message
from duplex_adapters.kimi_audio.prompt import KimiMessage


def to_kimi(messages: Sequence[Message]) -> list[KimiMessage]:
    """It has no system role, so instructions are the user's. Text goes before the audio that it is about."""
    converted = []
    for is_assistant, group in itertools.groupby(messages, lambda message: message.role == "assistant"):
        run = list(group)
        clips = [part for message in run for part in message.parts if isinstance(part, Audio)]
        text = "\n".join(filter(None, (message.text for message in run)))
        contents: list[str | Audio] = [text + "\n" * bool(clips), *clips] if text else [*clips]
        converted += [KimiMessage("assistant" if is_assistant else "user", content) for content in contents]
    return converted
