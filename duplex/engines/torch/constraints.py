"""Keeps a tool call to its tool's schema while it is written. The words around it stay free."""

import functools
from collections.abc import Sequence
from typing import Any

import llguidance
import llguidance.hf
import torch

from duplex.chat import Request, Tool
from duplex.engines.tools import CLOSE_CALL, OPEN_CALL
from duplex.engines.torch.grammar import call_grammar
from duplex.engines.torch.grounding import grounded, names_a_harmless_tool, recent_talk, with_own_arguments

_TRIGGER = OPEN_CALL.removesuffix(">")  # that sign may share a token with what follows it
_AFTER_TRIGGER = ">\n"
_ENOUGH_WHEN_NAMED = 0.2  # a needless look costs less than a made-up answer
_UNMENTIONED = 10.0  # in log-odds: a model that is this sure may still choose what nobody said


class Vocabulary:
    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        self.trigger = self.ids(OPEN_CALL)
        # A model with no token of its own for calls may also begin one as bare JSON.
        starts = (OPEN_CALL, "{", '{"') if len(self.trigger) > 1 else ()
        self.openers = sorted({self.ids(start)[0] for start in starts})

    @functools.cached_property
    def for_grammars(self) -> llguidance.LLTokenizer:
        return llguidance.hf.from_tokenizer(self.tokenizer)

    def ids(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False))


class CallConstraint:
    """One for each answer. With `must_call`, that begins with a call."""

    def __init__(self, vocabulary: Vocabulary, request: Request, must_call: bool) -> None:
        self._vocabulary, self._request, self._must_call = vocabulary, request, must_call
        self._strict: llguidance.LLMatcher | None = None  # within a call
        self._grounded: llguidance.LLMatcher | None = None  # while the call keeps to what was mentioned
        self._text = ""  # the last of it, outside calls
        self._has_begun, self._opening = False, ""
        self._written: list[int] = []  # of the call
        self._narrowed: list[Tool] = []

    def opening(self, logits: torch.Tensor) -> list[int]:
        """The tokens that the answer begins with, if that is a call.

        Words have many ways to begin and a call has one, so the likeliest token can be a call's though
        words are likelier. A model that was trained with a token for calls is left to choose.
        """
        if not self._request.tools:
            return []
        needed = _ENOUGH_WHEN_NAMED if names_a_harmless_tool(self._request) else 0.5
        is_chosen = logits.float().softmax(-1)[self._vocabulary.openers].sum() > needed
        if not (self._must_call or is_chosen):
            return []
        self._has_begun = True
        return [*self._vocabulary.trigger, *self._begin_call(">")]

    def mask(self, logits: torch.Tensor) -> torch.Tensor:
        logits = logits.clone()
        if self._request.tools and not self._has_begun:
            logits[self._vocabulary.openers] = -torch.inf
        for matcher, penalty in ((self._strict, torch.inf), (self._grounded, _UNMENTIONED)):
            if matcher:
                bias = torch.frombuffer(bytearray(matcher.compute_logit_bias()), dtype=torch.uint8)
                is_allowed = torch.nn.functional.pad(bias, (0, len(logits) - len(bias))).bool()
                logits[~is_allowed.to(logits.device)] -= penalty
        return logits

    def take(self, token: int) -> list[int]:
        """`token`, and those that must follow it. One pass reads them all, which is quicker than one each."""
        self._has_begun = True
        if self._strict:
            return [token, *self._advance(self._strict, [token])]
        if self._request.tools:
            self._text = self._text[-len(_TRIGGER) :] + self._vocabulary.tokenizer.decode([token])
            if _TRIGGER in self._text:
                return [token, *self._begin_call(self._text.partition(_TRIGGER)[2])]
        return [token]

    def _begin_call(self, written: str) -> list[int]:
        self._text = ""
        if not _AFTER_TRIGGER.startswith(written):
            return []
        self._opening, self._written = _AFTER_TRIGGER[len(written) :], []
        talk = recent_talk(self._request.messages)
        self._narrowed = [grounded(tool, talk) for tool in self._request.tools]
        self._strict = self._matcher(self._request.tools)
        return self._advance(self._strict, [])

    def _advance(self, strict: llguidance.LLMatcher, tokens: list[int]) -> list[int]:
        strict.consume_tokens(tokens)
        strict.consume_tokens(forced := strict.compute_ff_tokens())
        self._written += [*tokens, *forced]
        if strict.is_stopped():
            self._strict = self._grounded = None
            return forced + ([] if strict.is_error() else self._vocabulary.ids(f"\n{CLOSE_CALL}"))
        if not (self._grounded and self._grounded.consume_tokens([*tokens, *forced])):
            self._grounded = self._ground_the_rest()
        return forced

    def _ground_the_rest(self) -> llguidance.LLMatcher | None:
        """One argument that nobody mentioned is no licence to make up the others."""
        text = self._vocabulary.tokenizer.decode(self._written)
        pairs = zip(self._narrowed, self._request.tools, strict=True)
        matcher = self._matcher([with_own_arguments(narrowed, own, text) for narrowed, own in pairs])
        return matcher if matcher.consume_tokens(self._written) else None

    def _matcher(self, tools: Sequence[Tool]) -> llguidance.LLMatcher:
        grammar = call_grammar(tools, self._opening)
        return llguidance.LLMatcher(self._vocabulary.for_grammars, grammar, log_level=0)
