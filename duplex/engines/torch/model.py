"""Writes an answer a step at a time. Everything here blocks, and belongs on the model's lane."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from tokenizers.decoders import DecodeStream

from duplex.chat import UNLIMITED, Delta, Profile, Request, Usage
from duplex.engines.dialect import in_process
from duplex.engines.torch.constraints import CallConstraint, Vocabulary
from duplex.engines.torch.prompts import Prompter
from duplex.engines.torch.sampler import sample
from duplex.errors import ContextOverflowError
from duplex.media import Frame
from duplex.runtime.lanes import Lane


@dataclass
class Reading:
    """A prompt that has been read, and the scores for its next token."""

    ids: list[int]
    cache: Any
    logits: torch.Tensor
    keys: list[int] = field(default_factory=list)
    cached_tokens: int = 0


class Model(ABC):
    reuses_prefixes = True

    def __init__(self, name: str, prompter: Prompter, context: int, lane: Lane) -> None:
        self.lane, self._prompter, self._context = lane, prompter, context
        self.dialect = in_process(name, prompter.sample, prompter.tokenizer, prompter.offers_tools)
        images, clips = (UNLIMITED if kind in prompter.placeholders else 0 for kind in ("image", "audio"))
        self.profile = Profile(
            context_tokens=context, images=images, clips=clips, tools=False, thinks=prompter.thinks
        )
        self._vocabulary = Vocabulary(prompter.tokenizer)

    def needs_encoding(self, frame: Frame) -> bool:
        return False

    def encode(self, frame: Frame) -> None:
        return

    @abstractmethod
    def read(self, request: Request) -> Reading: ...

    @abstractmethod
    def extend(self, reading: Reading, tokens: list[int], affinity: str | None) -> None: ...

    @torch.inference_mode()
    def generate(self, request: Request, asked: Request) -> Iterator[Delta]:
        """Each step does one pass through the network. `request` is `asked` in the model's dialect."""
        reading, sampling = self.read(request), request.sampling
        tokenizer, prompt_tokens = self._prompter.tokenizer, len(reading.ids)
        room = min(sampling.max_tokens or self._context, self._context - prompt_tokens)
        decoder = DecodeStream(skip_special_tokens=sampling.skip_special_tokens)
        constraint = CallConstraint(
            self._vocabulary, asked, asked.must_call and not self._prompter.will_think
        )
        count, stops = 0, {*self._prompter.stop_tokens, *sampling.stop_tokens}
        for step in itertools.count():
            if step or not (tokens := constraint.opening(reading.logits)):
                token = sample(constraint.mask(reading.logits), reading.ids, prompt_tokens, sampling)
                tokens = [token] if token in stops else constraint.take(token)
            tokens = tokens[: room - count]
            count, stopped = count + len(tokens), tokens[0] in stops
            texts = () if stopped else (decoder.step(tokenizer.backend_tokenizer, each) for each in tokens)
            yield Delta(
                "".join(filter(None, texts)), scores=self._scores(reading.logits, sampling.top_logprobs)
            )
            if stopped or count >= room:
                break
            self.extend(reading, tokens, request.affinity)
        yield Delta(
            usage=Usage(
                prompt_tokens=prompt_tokens,
                cached_tokens=reading.cached_tokens,
                output_tokens=count,
                hit_max_tokens=not stopped,
            )
        )

    def _check_length(self, tokens: int) -> None:
        if tokens >= self._context:
            raise ContextOverflowError(
                f"the prompt has {tokens} tokens, and the context holds {self._context}"
            )

    def _scores(self, logits: torch.Tensor, count: int) -> dict[str, float] | None:
        if not count:
            return None
        values, tokens = logits.float().log_softmax(-1).topk(count)
        texts = (self._prompter.tokenizer.decode([token]) for token in tokens.tolist())
        return dict(zip(texts, values.tolist(), strict=True))
