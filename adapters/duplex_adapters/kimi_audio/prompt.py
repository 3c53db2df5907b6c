"""Builds Kimi-Audio's prompt. Pure: the tokenizers are the caller's."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from duplex import Audio, InputError, TokenPrompt

Output = Literal["text", "both"]  # "both" is text with speech

_END_OF_SEQUENCE = 151644
_MESSAGE_END = 151645
_MEDIA_BEGIN = 151661
_MEDIA_END = 151663
_BLANK = 151666
_TEXT_END = 151667
_ROLE_STARTS = {"user": 151670, "assistant": 151671}
_SELECTORS = {"text": 151675, "both": 151676}
_CODE_OFFSET = 152064
STOP_TOKENS = (_END_OF_SEQUENCE, _MESSAGE_END, _TEXT_END)


@dataclass(frozen=True)
class KimiMessage:
    role: Literal["user", "assistant"]
    content: str | Audio


@dataclass(frozen=True)
class KimiPrompt:
    """Two streams of one length. The `continuous` positions also get the Whisper features of `clips`."""

    audio: tuple[int, ...]
    text: tuple[int, ...]
    continuous: tuple[bool, ...]
    clips: tuple[Audio, ...]
    output: Output


def build_prompt(
    messages: Sequence[KimiMessage],
    tokenize_text: Callable[[str], Sequence[int]],
    tokenize_audio: Callable[[Audio], Sequence[int]],
    *,
    output: Output = "text",
    end_text: bool = True,
) -> KimiPrompt:
    """`tokenize_audio` gives codes before their offset. Raises InputError.

    `end_text` ends the assistant's text with a token, as releases after May 2025 do.
    """
    if output not in _SELECTORS:
        raise InputError(f"the output is 'text' or 'both', not {output!r}")

    def positions() -> Iterator[tuple[int, int, bool]]:
        for role, run in itertools.groupby(messages, lambda message: message.role):
            if role not in _ROLE_STARTS:
                raise InputError(f"Kimi-Audio has only the roles user and assistant, not {role!r}")
            yield _ROLE_STARTS[role], _BLANK, False
            contents = [message.content for message in run]
            for content in contents:
                if isinstance(content, str):
                    end = [_TEXT_END] * (end_text and role == "assistant")
                    yield from ((_BLANK, token, False) for token in (*tokenize_text(content), *end))
                else:
                    yield _MEDIA_BEGIN, _BLANK, False
                    yield from ((code + _CODE_OFFSET, _BLANK, True) for code in tokenize_audio(content))
                    yield _MEDIA_END, _BLANK, False
            if isinstance(contents[-1], Audio):
                yield _SELECTORS[output], _BLANK, False
            yield _MESSAGE_END, _BLANK, False
        yield _ROLE_STARTS["assistant"], _BLANK, False

    audio, text, continuous = zip(*positions(), strict=True)
    clips = tuple(message.content for message in messages if isinstance(message.content, Audio))
    return KimiPrompt(audio, text, continuous, clips, output)


def flatten(prompt: KimiPrompt) -> TokenPrompt:
    """The one stream that vLLM's port takes: a clip is a single blank, and there is no selector."""
    if prompt.output != "text":
        raise InputError("vLLM's Kimi-Audio cannot speak: it gives text only")
    if len(prompt.clips) > 1:
        raise InputError(f"vLLM's Kimi-Audio takes one clip in a prompt, not {len(prompt.clips)}")
    ids: list[int] = []
    for audio, text, continuous in zip(prompt.audio, prompt.text, prompt.continuous, strict=True):
        if audio == _MEDIA_BEGIN:
            ids += [_MEDIA_BEGIN, _BLANK]
        elif not continuous and audio != _SELECTORS["text"]:
            ids.append(text if audio == _BLANK else audio)
    return TokenPrompt(ids, prompt.clips)
