"""Sizes a prompt, with no tokenizer. The estimates err high, and a model's refusal corrects them."""

from collections.abc import Sequence

from duplex import Frame, Message

_BYTES_PER_TOKEN = 3
_TOKENS_PER_MESSAGE = 6


def count_images(messages: Sequence[Message]) -> int:
    return sum(isinstance(part, Frame) for message in messages for part in message.parts)


def text_tokens(text: str) -> int:
    return len(_utf8(text)) // _BYTES_PER_TOKEN + _TOKENS_PER_MESSAGE


def clip(text: str, tokens: int) -> str:
    """Too long a text loses its middle: a request tends to be at its start or its end."""
    data, half = _utf8(text), max(tokens - _TOKENS_PER_MESSAGE, 32) * _BYTES_PER_TOKEN // 2
    if len(data) <= 2 * half:
        return text
    return (data[: half - 4] + b" [...] " + data[-half + 4 :]).decode(errors="ignore")


def _utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")  # half of an emoji is for `literal` to repair
