"""Fits a conversation into a prompt.

The window moves only in large steps, so most prompts extend the one before, as a prefix cache needs.
"""

import itertools
from collections.abc import Sequence

from duplex import Frame, Item, Message, Tool, literal
from duplex.chat import Example, Role
from duplex.fitting import Budget
from duplex_adapters.cascade.calls import pair_results, replayable
from duplex_adapters.tokens import clip, count_images, text_tokens
from duplex_adapters.wording import YOUR_TURN, since, system_text

NO_VIEW = "(The camera is off, so you have no present view. If you are asked what you see, say so.)"

_TOKENS_PER_IMAGE = 256
_FULL_AFTER_REPLY = 0.85  # moving the window after a reply lets an engine read it before the next turn
_KEPT_WHEN_FULL = 0.45
_RESULTS_IN_ROOM = 3
_AFTER_EXAMPLES = "(Those were only examples, with someone else. The real conversation begins now.)"
_UNSEEN_IMAGE = "[an image that you cannot see]"


def build_prompt(
    instructions: str, items: Sequence[Item], first_id: str | None, frame: Frame | str | None, budget: Budget
) -> tuple[list[Message], str | None]:
    """Also returns the id of the window's first item. Given as `first_id`, it saves reading older ones again.

    `frame`, or the words in its place, goes with the last user message, unless that has a picture of its own.

    Roles alternate, and begin and end with the user, since many chat templates refuse anything else.
    """
    system = clip(system_text(instructions, items), budget.tokens * 3 // 4)
    turns = [
        item
        for item in since(items, first_id)
        if item.role != "system" and (item.characters or item.frames or item.result)
    ]
    unanswered = itertools.takewhile(lambda item: item.role == "user" or not item.text, reversed(turns))
    if not budget.media or any(item.frames for item in unanswered):
        frame = None
    room = budget.tokens - text_tokens(system) - _TOKENS_PER_IMAGE * bool(frame)
    if start := _window_start(turns, room):
        turns, first_id = turns[start:], turns[start].id
    turns = pair_results(turns, items, room // _RESULTS_IN_ROOM)
    shown = _frames_to_show(turns, budget.media - isinstance(frame, Frame))

    messages = [Message("system", literal(system))] if system else []
    if turns and turns[0].role == "assistant":
        messages.append(Message("user", YOUR_TURN))
    for role, run in itertools.groupby(turns, lambda item: item.role):
        messages += _messages(role, list(run), shown, room)
    if not turns or turns[-1].role == "assistant":
        messages.append(Message("user", YOUR_TURN))
    if frame:
        last = max(index for index, message in enumerate(messages) if message.role == "user")
        messages[last] = Message("user", (frame, *messages[last].parts))
    return messages, first_id


def with_greeting_quoted(messages: list[Message]) -> list[Message]:
    """As a turn of its own, a greeting shows a small model that it answers in words, and it calls no tool."""
    start = int(messages[0].role == "system")
    match messages[start : start + 3]:
        case [opening, greeting, first] if opening.text == YOUR_TURN != first.text and not greeting.calls:
            quoted = Message("user", (f'(You greeted me: "{greeting.text}")\n', *first.parts))
            return [*messages[:start], quoted, *messages[start + 3 :]]
    return messages


def example_messages(examples: Sequence[Example], tools: Sequence[Tool]) -> list[Message]:
    """As turns, from which a small model learns far more than from its instructions."""
    names, messages = {tool.name for tool in tools}, list[Message]()
    for words, answer in examples:
        if isinstance(answer, str):
            messages += [Message("user", literal(words)), Message("assistant", literal(answer))]
        elif (call := replayable(answer)).name in names:
            called = [Message("assistant", None, calls=[call]), Message("tool", "", call_id=call.id)]
            messages += [Message("user", literal(words)), *called]
    return messages and [*messages, Message("user", _AFTER_EXAMPLES), Message("assistant", "Understood.")]


def measure(messages: Sequence[Message]) -> Budget:
    images = count_images(messages)
    texts = (message.text + "".join(call.arguments for call in message.calls) for message in messages)
    return Budget(sum(map(text_tokens, texts)) + images * _TOKENS_PER_IMAGE, images)


def _cost(item: Item, room: int) -> int:
    if item.result:
        return min(text_tokens(item.result.text), room // _RESULTS_IN_ROOM)
    return text_tokens(item.call.arguments if item.call else item.text) + _TOKENS_PER_IMAGE * len(item.frames)


def _window_start(turns: Sequence[Item], room: int) -> int:
    costs = [_cost(item, room) for item in turns]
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
    """A picture and the question about it are often two items, and calls and their results follow them."""
    return all(item.role == "user" or not item.text for item in turns[start : last + 1])


def _frames_to_show(turns: Sequence[Item], most: int) -> list[Frame]:
    shown: list[Frame] = []
    for role, run in itertools.groupby(turns, lambda item: item.role):
        new = [frame for item in run for frame in item.frames] if role == "user" and most > 0 else []
        shown += new
        if len(shown) > most:
            shown = shown[-min(most, max(len(new), most // 2)) :]
    return shown


def _messages(role: Role, run: Sequence[Item], shown: Sequence[Frame], room: int) -> list[Message]:
    if role == "tool":
        results = (item.result for item in run if item.result)
        return [Message(role, literal(result.text), call_id=literal(result.call_id)) for result in results]
    parts = [part for item in run for part in _parts(item, shown, room)]
    calls = [replayable(item.call) for item in run if item.call]
    return [Message(role, parts, calls=calls)]


def _parts(item: Item, shown: Sequence[Frame], room: int) -> list[str | Frame]:
    pictures: list[str | Frame] = [frame if frame in shown else _UNSEEN_IMAGE for frame in item.frames]
    room -= _TOKENS_PER_IMAGE * sum(isinstance(picture, Frame) for picture in pictures)
    return [*pictures, literal(clip(item.text, room))] if item.text else pictures
