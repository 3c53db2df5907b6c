"""Fits a conversation into a prompt.

The window is worked out afresh from the history each time, and moves only in large steps.
So each prompt extends the one before, which is what a prefix cache needs, with no state to keep.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from duplex import Frame, Item, Message, literal

# Estimates that err high. A model's refusal corrects them: see CascadeAdapter.respond.
_BYTES_PER_TOKEN = 3
_TOKENS_PER_MESSAGE = 6
_TOKENS_PER_IMAGE = 256

_FULL_AFTER_REPLY = 0.85  # moving the window after a reply lets an engine read it before the next turn
_KEPT_WHEN_FULL = 0.45
_UNSEEN_IMAGE = "[an image that you cannot see]"
_YOUR_TURN = "(It is your turn to speak.)"


@dataclass(frozen=True)
class Budget:
    tokens: int
    images: int


def build_prompt(
    instructions: str, items: Sequence[Item], frame: Frame | None, budget: Budget
) -> list[Message]:
    """`frame` goes with the last user message, unless that has a picture of its own.

    Roles alternate, and begin and end with the user, since many chat templates refuse anything else.
    """
    notes = [instructions, *(item.text for item in items if item.role == "system")]
    system = _clip("\n\n".join(filter(None, notes)), budget.tokens * 3 // 4)
    turns = [item for item in items if item.role != "system" and (item.text or item.frames)]
    unanswered = itertools.takewhile(lambda item: item.role == "user", reversed(turns))
    if not budget.images or any(item.frames for item in unanswered):
        frame = None
    room = budget.tokens - _text_tokens(system) - _TOKENS_PER_IMAGE * bool(frame)
    turns = turns[_window_start(turns, room) :]
    shown = _frames_to_show(turns, budget.images - bool(frame))

    messages = [Message("system", literal(system))] if system else []
    if turns and turns[0].role == "assistant":
        messages.append(Message("user", _YOUR_TURN))
    for role, run in itertools.groupby(turns, lambda item: item.role):
        messages.append(Message(role, [part for item in run for part in _parts(item, shown, room)]))
    last = messages.pop().parts if turns and turns[-1].role == "user" else (_YOUR_TURN,)
    return [*messages, Message("user", (frame, *last) if frame else last)]


def measure(messages: Sequence[Message]) -> Budget:
    images = sum(isinstance(part, Frame) for message in messages for part in message.parts)
    return Budget(
        sum(_text_tokens(message.text) for message in messages) + images * _TOKENS_PER_IMAGE, images
    )


def _window_start(turns: Sequence[Item], room: int) -> int:
    costs = [_text_tokens(item.text) + _TOKENS_PER_IMAGE * len(item.frames) for item in turns]
    start = total = 0
    for index, item in enumerate(turns):
        total += costs[index]
        if total > room * (_FULL_AFTER_REPLY if item.role == "assistant" else 1):
            while start < index and (total > room * _KEPT_WHEN_FULL or turns[start].role != "user"):
                if _is_part_of_last_turn(turns, start, index) and total <= room:
                    break
                total, start = total - costs[start], start + 1
    return start


def _is_part_of_last_turn(turns: Sequence[Item], start: int, last: int) -> bool:
    """A picture and the question about it are often two items."""
    return all(item.role == "user" for item in turns[start : last + 1])


def _frames_to_show(turns: Sequence[Item], most: int) -> list[Frame]:
    shown: list[Frame] = []
    for role, run in itertools.groupby(turns, lambda item: item.role):
        new = [frame for item in run for frame in item.frames] if role == "user" and most > 0 else []
        shown += new
        if len(shown) > most:
            shown = shown[-min(most, max(len(new), most // 2)) :]
    return shown


def _parts(item: Item, shown: Sequence[Frame], room: int) -> list[str | Frame]:
    pictures: list[str | Frame] = [frame if frame in shown else _UNSEEN_IMAGE for frame in item.frames]
    room -= _TOKENS_PER_IMAGE * sum(isinstance(picture, Frame) for picture in pictures)
    return [*pictures, literal(_clip(item.text, room))] if item.text else pictures


def _text_tokens(text: str) -> int:
    return len(text.encode()) // _BYTES_PER_TOKEN + _TOKENS_PER_MESSAGE


def _clip(text: str, tokens: int) -> str:
    """Too long a text loses its middle: a request tends to be at its start or its end."""
    data, half = text.encode(), max(tokens - _TOKENS_PER_MESSAGE, 32) * _BYTES_PER_TOKEN // 2
    if len(data) <= 2 * half:
        return text
    return (data[: half - 4] + b" [...] " + data[-half + 4 :]).decode(errors="ignore")
