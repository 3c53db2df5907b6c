"""Picks each next token."""

from collections.abc import Sequence

import torch
import transformers

from duplex.chat import Sampling


def sample(logits: torch.Tensor, earlier: Sequence[int], prompt_tokens: int, sampling: Sampling) -> int:
    scores = logits.float()[None].clone()
    for token, bias in sampling.logit_bias.items():
        scores[0, token] += bias
    if sampling.repetition_penalty != 1:
        penalize = transformers.RepetitionPenaltyLogitsProcessor(float(sampling.repetition_penalty))
        scores = penalize(torch.tensor([earlier], device=scores.device), scores)
    if sampling.presence_penalty:
        scores[0, list(set(earlier[prompt_tokens:]))] -= sampling.presence_penalty
    if sampling.temperature == 0:
        return int(scores.argmax())
    if sampling.top_k:
        scores = transformers.TopKLogitsWarper(sampling.top_k)(None, scores)
    scores = transformers.TopPLogitsWarper(sampling.top_p)(None, scores / sampling.temperature)
    return int(torch.multinomial(scores.softmax(-1), 1))
