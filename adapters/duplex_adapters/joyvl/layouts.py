"""Lays a chunk of ticks out as a prompt."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from duplex import Frame, InputError, Message
from duplex_adapters.joyvl.output import plain, write_output
from duplex_adapters.tokens import text_tokens

T = TypeVar("T")

FRAME_PIXELS = 262_144
_PIXELS_PER_TOKEN = 32 * 32
_QUERY_HEADING = "[User Query (IMPORTANT — follow this instruction)]"


@dataclass(frozen=True)
class Tick:
    """What the model was shown and asked at one moment, and what came of it."""

    time: float
    frames: tuple[Frame, ...] = ()
    query: str | None = None
    said: str = ""
    delegated: str = ""

    @functools.cached_property
    def shown(self) -> Message:
        return Message("user", (*_query(self.query), _time_marker(self.time), *self.frames))

    @functools.cached_property
    def output(self) -> Message:
        return Message("assistant", write_output(self.said, self.delegated))


def sample_frames(frames: Sequence[T], num_frames: int) -> list[T]:
    """At most `num_frames`, evenly spread and in order. The newest is always among them."""
    if num_frames < 1:
        raise InputError(f"num_frames must be at least 1, not {num_frames}")
    count, last = min(num_frames, len(frames)), len(frames) - 1
    return [frames[last - round(back * last / max(count - 1, 1))] for back in reversed(range(count))]


def append_only(history: str, query: str | None, ticks: Sequence[Tick]) -> list[Message]:
    """A pair of messages for each tick, so that every prompt extends the last. The last tick is open.

    `history` and the standing `query` are as they were when the chunk began.
    """
    first, *rest = [message for tick in ticks for message in (tick.shown, tick.output)][:-1]
    prefix = (*filter(None, [history]), *_query(None if ticks[0].query else query))
    return [Message("user", (*prefix, *first.parts)), *rest]


def sampled(history: str, query: str | None, ticks: Sequence[Tick], num_frames: int) -> list[Message]:
    """One message, for a server that takes few images. Little of it can be cached."""
    shown = timed_frames(ticks, num_frames) or [_time_marker(ticks[-1].time)]
    return [Message("user", (*filter(None, [history]), *_query(ticks[-1].query or query), *shown))]


def timed_frames(ticks: Sequence[Tick], count: int) -> list[str | Frame]:
    chosen = sample_frames([(tick.time, frame) for tick in ticks for frame in tick.frames], count)
    return [part for time, frame in chosen for part in (_time_marker(time), frame)]


def _time_marker(time: float) -> str:
    return f"<{time:.1f} seconds>"


def count_tokens(messages: Sequence[Message]) -> int:
    sizes = [part.size for message in messages for part in message.parts if isinstance(part, Frame)]
    pictures = sum(width * height // _PIXELS_PER_TOKEN + 8 for width, height in sizes)
    return pictures + sum(text_tokens(message.text) for message in messages)


def _query(query: str | None) -> tuple[str, ...]:
    return (f"{_QUERY_HEADING}\n{plain(query)}",) if query else ()
