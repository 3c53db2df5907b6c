"""Keeps a tool call to its tool's schema while it is written. The words around it stay free."""

import functools
from typing import Any

import llguidance
import llguidance.hf
import torch

from duplex.chat import Request
from duplex.engines.tools import CLOSE_CALL, OPEN_CALL
from duplex.engines.torch.grammar import call_grammar
from duplex.engines.torch.grounding import grounded, recent_talk

_TRIGGER = OPEN_CALL.removesuffix(">")  # that sign may share a token with what follows it
_AFTER_TRIGGER = ">\n"
_UNMENTIONED = 6.0  # in log-odds: a model that is this sure may still choose what nobody said


class Vocabulary:
    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        self.trigger = self.ids(OPEN_CALL)

    @functools.cached_property
    def for_grammars(self) -> llguidance.LLTokenizer:
        return llguidance.hf.from_tokenizer(self.tokenizer)

    def ids(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False))


class CallConstraint:
    """One for each answer. With `must_call`, that begins with a call."""

    def __init__(self, vocabulary: Vocabulary, request: Request, must_call: bool) -> None:
        self._vocabulary, self._request, self._must_call = vocabulary, request, must_call
        self._matchers: list[
            llguidance.LLMatcher
        ] = []  # the schemas', and the grounded schemas' while it holds
        self._text = ""  # the last of it, outside calls
        self._has_begun = False

    def opening(self, logits: torch.Tensor) -> list[int]:
        """The tokens that the answer begins with, if that is a call.

        Words have many ways to begin and a call has one, so the likeliest token can be a call's though
        words are likelier. A model that was trained with a token for calls is left to choose.
        """
        trigger = self._vocabulary.trigger
        is_chosen = len(trigger) > 1 and logits.float().softmax(-1)[trigger[0]] > 0.5
        if not (self._request.tools and (self._must_call or is_chosen)):
            return []
        self._has_begun = True
        return [*trigger, *self._begin_call(">")]

    def mask(self, logits: torch.Tensor) -> torch.Tensor:
        logits, trigger = logits.clone(), self._vocabulary.trigger
        if self._request.tools and not self._has_begun and len(trigger) > 1:
            logits[trigger[0]] = -torch.inf
        for matcher, penalty in zip(self._matchers, (torch.inf, _UNMENTIONED), strict=False):
            bias = torch.frombuffer(bytearray(matcher.compute_logit_bias()), dtype=torch.uint8)[: len(logits)]
            is_allowed = torch.nn.functional.pad(bias, (0, len(logits) - len(bias))).bool()
            logits[~is_allowed.to(logits.device)] -= penalty
        return logits

    def take(self, token: int) -> list[int]:
        """`token`, and those that must follow it. They are read in one pass, which is quicker than one each."""
        self._has_begun = True
        if self._matchers:
            return [token, *self._advance([token])]
        if self._request.tools:
            self._text = self._text[-len(_TRIGGER) :] + self._vocabulary.tokenizer.decode([token])
            if _TRIGGER in self._text:
                return [token, *self._begin_call(self._text.partition(_TRIGGER)[2])]
        return [token]

    def _begin_call(self, written: str) -> list[int]:
        self._text = ""
        if not _AFTER_TRIGGER.startswith(written):
            return []
        tools, talk = self._request.tools, recent_talk(self._request.messages)
        self._matchers = [
            llguidance.LLMatcher(
                self._vocabulary.for_grammars, call_grammar(each, _AFTER_TRIGGER[len(written) :]), log_level=0
            )
            for each in (tools, [grounded(tool, talk) for tool in tools])
        ]
        return self._advance([])

    def _advance(self, tokens: list[int]) -> list[int]:
        strict, *softer = self._matchers
        strict.consume_tokens(tokens)
        strict.consume_tokens(forced := strict.compute_ff_tokens())
        self._matchers = [strict, *(each for each in softer if each.consume_tokens([*tokens, *forced]))]
        if strict.is_stopped():
            self._matchers = []
            forced += [] if strict.is_error() else self._vocabulary.ids(f"\n{CLOSE_CALL}")
        return forced
