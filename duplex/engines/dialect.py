"""All that differs between models in how they must be asked, for every engine.

A quirk is known from the start, or learned from a refusal. It is kept once it has brought an answer.
"""

import base64
import contextlib
import hashlib
import logging
import re
from collections.abc import AsyncGenerator, Callable, Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

from duplex.chat import Delta, Message, Request, Usage
from duplex.engines.refusals import RefusalError
from duplex.engines.thoughts import ThoughtFilter, has_special_marks, opens_thought
from duplex.engines.tools import tools_into_text
from duplex.engines.written_calls import with_written_calls
from duplex.runtime.lanes import BACKGROUND_PRIORITY

logger = logging.getLogger(__name__)

# Any other quirk is the name of a field that must be left out.
TOOLS_AS_TEXT = "tools described in the prompt"
TEMPLATE_OFFERS_TOOLS = "tools described by the chat template"
IGNORES_TOOL_CHOICE = "a required call described in the prompt"
FLAT_SCHEMAS = "schemas with no $ref or oneOf"
SHORT_CALL_IDS = "call ids of nine characters"
NO_SYSTEM_ROLE = "instructions in the first user message"
ANSWERED_RESULTS = "an assistant message after each result"
COMPLETION_TOKENS = "max_completion_tokens for max_tokens"
SPECIAL_MARKS = "special tokens kept, as they mark thoughts"
THINKS = "thoughts left out of the token limit"
RANK = "X-data-parallel-rank"

Quirks = frozenset[str]
Send = Callable[[Request, Quirks], AsyncGenerator[Delta, None]]

_ROLE_ORDER = (
    r"roles? must alternate|(unexpected|unknown|unsupported|invalid)( message)? role|after role|tool role"
    r"|roles are supported|single tool.calls|(message|role) order|function (call|response) turn"
)
_NO_SYSTEM = r"system\W{1,2}(role|message|prompt)|(role|support)\W{1,3}system|developer instruction"
# What a server says, and the quirk that may cure it. The first that changes the request is tried.
_CURES = {
    COMPLETION_TOKENS: r"max_completion_tokens",
    SHORT_CALL_IDS: r"tool.call.id",
    NO_SYSTEM_ROLE: _NO_SYSTEM,
    ANSWERED_RESULTS: _ROLE_ORDER,
    TOOLS_AS_TEXT: rf"tool[-_ ]call[-_ ]parser|tools?\b.* requires --|not support.* tools?\b|{_ROLE_ORDER}",
    "reasoning_effort": r"reasoning.effort|think value|support thinking",
    RANK: r"data_parallel_rank \d+ is out of range",
}
_DISPENSABLE = (
    "priority logprobs stream_options chat_template_kwargs temperature top_p top_k presence_penalty"
    " repetition_penalty skip_special_tokens tool_choice"
).split()
_NOTED = "(Noted.)"


class Dialect:
    """`begins_in_thought` is whether the template opens a thought. Unless `is_sure`, answers correct it."""

    def __init__(
        self, name: str, quirks: Iterable[str] = (), *, begins_in_thought: bool = False, is_sure: bool = False
    ) -> None:
        self._name = name
        self.quirks = frozenset(quirks) | ({THINKS} if begins_in_thought else set())
        self._begins_in_thought, self._is_sure = begins_in_thought, is_sure

    async def ask(self, send: Send, request: Request) -> AsyncGenerator[Delta, None]:
        """The answer with no thoughts, and with calls that were written as text made into calls."""
        quirks = self.quirks
        while True:
            answer, has_begun = self._answer(send, request, quirks), False
            if request.tools:
                answer = with_written_calls(answer, request.tools, _wants_text(request, quirks))
            try:
                async with contextlib.aclosing(answer):
                    async for delta in answer:
                        has_begun = True
                        self._learn(quirks)
                        yield delta
                return
            except _StillThinkingError:
                quirks |= {THINKS}
            except RefusalError as refusal:
                if has_begun or not (cure := _cure(refusal, request, quirks)):
                    raise
                quirks |= {cure}

    async def warm(self, send: Send, request: Request) -> None:
        """Has a model with a prefix cache read a prompt, by asking it for one token."""
        sampling = replace(request.sampling, max_tokens=1)
        request = replace(request, sampling=sampling, priority=BACKGROUND_PRIORITY)
        async with contextlib.aclosing(send(reworded(request, self.quirks), self.quirks)) as deltas:
            async for _ in deltas:
                pass

    async def _answer(self, send: Send, request: Request, quirks: Quirks) -> AsyncGenerator[Delta, None]:
        most = request.sampling.max_tokens if THINKS in quirks else None
        if most:
            request = replace(request, sampling=replace(request.sampling, max_tokens=None))
        thoughts, usage, steps = ThoughtFilter(self._begins_in_thought), None, 0
        async with contextlib.aclosing(send(reworded(request, quirks), quirks)) as deltas:
            async for delta in deltas:
                usage, text = delta.usage or usage, thoughts.feed(delta.text)
                if text and steps == most:
                    usage = Usage(output_tokens=steps, hit_max_tokens=True)
                    break
                steps += bool(text)
                scores = delta.scores if thoughts.is_answering else None
                if text or scores or delta.call:
                    yield Delta(text, call=delta.call, scores=scores)
        is_cut_off = bool(usage and usage.hit_max_tokens)
        text = thoughts.finish(is_cut_off)
        if not self._is_sure or (
            self._begins_in_thought and thoughts.has_thought
        ):  # a server may take it out
            self._begins_in_thought = thoughts.begins_inside
        self._is_sure |= bool(steps) and not (is_cut_off or thoughts.has_thought)  # a plain, whole answer
        if thoughts.has_thought and THINKS not in quirks:
            self._learn(quirks | {THINKS})
            if is_cut_off and not (steps or text):
                raise _StillThinkingError
        if text:
            yield Delta(text)
        if usage:
            yield Delta(usage=usage)

    def _learn(self, quirks: Quirks) -> None:
        for quirk in quirks - self.quirks:
            is_field = quirk in (*_DISPENSABLE, "reasoning_effort", RANK)
            logger.info("%s is asked with %s from now on", self._name, f"no {quirk}" if is_field else quirk)
        self.quirks |= quirks


class _StillThinkingError(Exception):
    """Thoughts used up the tokens that were meant for the answer."""


def in_process(name: str, prompt: str, tokenizer: Any, offers_tools: bool = False) -> Dialect:
    """For an engine that holds the model. `prompt` is what its template makes of any question."""
    quirks = [TOOLS_AS_TEXT] + [SPECIAL_MARKS] * has_special_marks(tokenizer)
    quirks += [TEMPLATE_OFFERS_TOOLS] * offers_tools
    return Dialect(name, quirks, begins_in_thought=opens_thought(prompt), is_sure=True)


def reworded(request: Request, quirks: Collection[str]) -> Request:
    if _wants_text(request, quirks):
        kept = request.tools if TEMPLATE_OFFERS_TOOLS in quirks and not request.must_call else ()
        request = replace(tools_into_text(replace(request, tools=()) if kept else request), tools=kept)
    messages = list(request.messages)
    roles = [message.role for message in messages[:2]]
    if NO_SYSTEM_ROLE in quirks and roles[:1] == ["system"]:
        joined = 2 if roles == ["system", "user"] else 1
        messages[:joined] = [Message("user", [part for each in messages[:joined] for part in each.parts])]
    for index in reversed(range(1, len(messages)) if ANSWERED_RESULTS in quirks else ()):
        if (messages[index - 1].role, messages[index].role) == ("tool", "user"):
            messages.insert(index, Message("assistant", _NOTED))
    if SHORT_CALL_IDS in quirks:
        messages = list(map(_with_short_ids, messages))
    sampling = replace(request.sampling, skip_special_tokens=False) if SPECIAL_MARKS in quirks else None
    return replace(request, messages=messages, sampling=sampling or request.sampling)


def _wants_text(request: Request, quirks: Collection[str]) -> bool:
    return TOOLS_AS_TEXT in quirks or (request.must_call and IGNORES_TOOL_CHOICE in quirks)


def _with_short_ids(message: Message) -> Message:
    def short(call_id: str) -> str:
        return base64.b32encode(hashlib.sha256(call_id.encode(errors="replace")).digest()).decode()[:9]

    calls = [
        replace(
            call, id=short(call.id), echo={server: _without_long_id(e) for server, e in call.echo.items()}
        )
        for call in message.calls
    ]
    return Message(
        message.role, message.parts, calls=calls, call_id=message.call_id and short(message.call_id)
    )


def _without_long_id(echo: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: value for name, value in echo.items() if name != "id" or re.fullmatch(r"[A-Za-z0-9]{9}", value)
    }


def _cure(refusal: RefusalError, request: Request, quirks: Quirks) -> str | None:
    complaint, before = str(refusal).partition(": ")[2], reworded(request, quirks)
    for quirk, pattern in (_CURES | {field: rf"(\b|top_){field}\b" for field in _DISPENSABLE}).items():
        if quirk not in quirks and re.search(pattern, complaint, re.I):
            was_sent = ("max_tokens" if quirk == COMPLETION_TOKENS else quirk) in refusal.fields
            if was_sent or reworded(request, quirks | {quirk}) != before:
                return quirk
    return None
