"""Writes a window of turns as chat messages."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Sequence

from duplex import Audio, Message, UserSpeech, literal
from duplex_adapters.audio_chat.turns import Turn
from duplex_adapters.audio_chat.window import SoundBudget, Window
from duplex_adapters.tokens import clip
from duplex_adapters.wording import YOUR_TURN

Transcribe = Callable[[Audio], Awaitable[str]]

_WORDLESS = "(a sound with no words)"
_UNKNOWN = "(something that is not remembered)"
_MOST_SOUND = 0.6  # of the budget, for a turn that cannot have all that it needs


async def build_prompt(
    system: str, turns: Sequence[Turn], window: Window, budget: SoundBudget, transcribe: Transcribe
) -> list[Message]:
    """Roles alternate, and begin and end with the user. `transcribe` gives any words that are missing."""
    first, heard = window.places(turns)
    parts = [await _as_text(turn, transcribe) for turn in turns[first:heard]]
    surplus = _surplus([each for turn in turns[heard:] for each in turn.clips], budget)
    written = dict(zip(surplus, await asyncio.gather(*map(transcribe, surplus)), strict=True))
    for turn in turns[heard:]:
        forgotten = [await _words(part, transcribe) for part in turn.speech if part.audio is None]
        sounds = [written.get(each, each) for each in turn.clips]
        parts.append([*forgotten, *sounds, turn.typed])

    messages = [Message("system", literal(system))] if system else []
    if first < len(turns) and not turns[first].is_users:
        messages.append(Message("user", YOUR_TURN))
    sound_tokens = sum(budget.cost(part) for turn in parts for part in turn if isinstance(part, Audio))
    for is_users, run in itertools.groupby(zip(turns[first:], parts, strict=True), lambda p: p[0].is_users):
        content = _content([part for _, turn in run for part in turn if part], budget.tokens - sound_tokens)
        messages.append(Message("user" if is_users else "assistant", content))
    if not turns or not turns[-1].is_users:
        messages.append(Message("user", YOUR_TURN))
    return messages


def _content(parts: Sequence[str | Audio], room: int) -> list[str | Audio]:
    content: list[str | Audio] = []
    for is_text, run in itertools.groupby(parts, lambda part: isinstance(part, str)):
        alike = list(run)
        content += [literal(clip("\n".join(map(str, alike)), room))] if is_text else alike
    return content


def _surplus(clips: Sequence[Audio], budget: SoundBudget) -> Sequence[Audio]:
    """The start of a turn that is too long for one prompt."""
    if len(clips) <= budget.media and sum(map(budget.cost, clips)) <= budget.tokens:
        return []
    totals = itertools.accumulate(map(budget.cost, reversed(clips)))
    fitting = sum(total <= budget.tokens * _MOST_SOUND for total in totals)
    return clips[: -max(1, min(fitting, budget.media))]


async def _as_text(turn: Turn, transcribe: Transcribe) -> list[str | Audio]:
    return [*[await _words(part, transcribe) for part in turn.speech], turn.typed]


async def _words(speech: UserSpeech, transcribe: Transcribe) -> str:
    if speech.transcript is None:
        return (await transcribe(speech.audio) or _WORDLESS) if speech.audio else _UNKNOWN
    return speech.transcript or _WORDLESS
