"""Reads prompts, with their pictures and sounds, with a network from transformers."""

import hashlib
import inspect
import itertools
import re
import weakref
from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers

from duplex.chat import Request
from duplex.engines.content import media_of
from duplex.engines.torch.clips import QWEN2_AUDIO, embed_clip
from duplex.engines.torch.model import Model, Reading
from duplex.engines.torch.prefixes import PrefixCache
from duplex.engines.torch.prompts import SMOL_VLM, Prompter
from duplex.engines.torch.weights import load_network
from duplex.media import Audio, Frame
from duplex.runtime.lanes import CPU_LANE, GPU_LANE

_CACHED_CONTEXTS = 2
_CACHED_CLIPS = 32


@dataclass
class _Span:
    """Tokens, and what the network reads for them. `keys` differ where the pictures or clips do."""

    ids: list[int]
    keys: list[int]
    embeddings: torch.Tensor


def can_reuse_prefixes(config: Any, *, takes_media: bool) -> bool:
    """Where all layers keep all tokens, and media are only embeddings.

    Other models get their whole prompt each turn, and one request at a time, as some keep state.
    """
    layers = transformers.DynamicCache(config=config).layers
    keeps_all = all(type(layer) is transformers.DynamicLayer for layer in layers)
    return keeps_all and (config.model_type in (*SMOL_VLM, QWEN2_AUDIO) or not takes_media)


class NetworkModel(Model):
    def __init__(
        self, name: str, prompter: Prompter, context: int, folder: Path, config: Any, device: torch.device
    ) -> None:
        super().__init__(name, prompter, context, CPU_LANE if device.type == "cpu" else GPU_LANE)
        self._device = device
        self._network = load_network(folder, config, device, self.lane.give_way)
        renamed = "cache" in inspect.signature(self._network.forward).parameters  # during transformers 5
        self._cache_keyword = "cache" if renamed else "past_key_values"
        self.reuses_prefixes = can_reuse_prefixes(config, takes_media=bool(self._prompter.placeholders))
        self._prefixes = PrefixCache(_CACHED_CONTEXTS * self._context)
        self._frames: weakref.WeakKeyDictionary[Frame, _Span] = weakref.WeakKeyDictionary()
        self._clips: OrderedDict[bytes, _Span] = OrderedDict()
        self._media_keys = itertools.count(-1, -1)

    def needs_encoding(self, frame: Frame) -> bool:
        return self.reuses_prefixes and self.profile.images != 0 and frame not in self._frames

    @torch.inference_mode()
    def encode(self, frame: Frame) -> None:
        if not self.needs_encoding(frame):
            return
        inputs = self._prompter.process(self._prompter.placeholders["image"], [frame]).to(self._device)
        features = self._network.get_image_features(inputs["pixel_values"], inputs["pixel_attention_mask"])
        span = self._text_span(inputs["input_ids"][0].tolist())
        is_picture = inputs["input_ids"][0] == self._network.config.image_token_id
        span.embeddings[is_picture] = features.pooler_output[0].to(span.embeddings.dtype)
        span.keys = [next(self._media_keys)] * len(span.ids)
        self._frames[frame] = span

    @torch.inference_mode()
    def read(self, request: Request) -> Reading:
        return self._read_new_part(request) if self.reuses_prefixes else self._read_whole(request)

    def extend(self, reading: Reading, tokens: list[int], affinity: str | None) -> None:
        reading.logits = self._forward(reading.cache, input_ids=torch.tensor([tokens], device=self._device))
        reading.ids += tokens
        if self.reuses_prefixes:
            reading.keys += tokens
            self._prefixes.store(affinity, reading.keys, reading.cache)

    def _read_new_part(self, request: Request) -> Reading:
        text = self._prompter.render(request.messages, request.tools)
        media = [
            self._frames[part] if isinstance(part, Frame) else self._clip_span(part)
            for part in media_of(request.messages)
        ]
        placeholder = "|".join(map(re.escape, self._prompter.placeholders.values()))
        pieces = [
            self._prompter.tokenize(piece) for piece in (re.split(placeholder, text) if media else [text])
        ]
        self._check_length(sum(map(len, pieces)) + sum(len(span.ids) for span in media))
        spans = [self._text_span(pieces[0])]
        for span, following in zip(media, pieces[1:], strict=True):
            spans += [span, self._text_span(following)]
        keys = [key for span in spans for key in span.keys]
        known, cache = self._prefixes.restore(keys[:-1])  # the last token is read again for its scores
        embeddings = torch.cat([span.embeddings for span in spans])
        logits = self._forward(cache, inputs_embeds=embeddings[None, known:], logits_to_keep=1)
        self._prefixes.store(request.affinity, keys, cache)
        return Reading([token for span in spans for token in span.ids], cache, logits, keys, known)

    def _read_whole(self, request: Request) -> Reading:
        inputs = self._prompter.process(
            self._prompter.render(request.messages, request.tools), media_of(request.messages)
        )
        ids = inputs["input_ids"][0].tolist()
        self._check_length(len(ids))
        cache = transformers.DynamicCache(config=self._network.config)
        return Reading(ids, cache, self._forward(cache, **inputs.to(self._device)))

    def _forward(self, cache: Any, **inputs: Any) -> torch.Tensor:
        logits: torch.Tensor = self._network(**inputs, **{self._cache_keyword: cache}, use_cache=True).logits
        return logits[0, -1]

    def _text_span(self, ids: list[int]) -> _Span:
        tokens = torch.tensor(ids, dtype=torch.long, device=self._device)
        return _Span(ids, ids, self._network.get_input_embeddings()(tokens))

    def _clip_span(self, clip: Audio) -> _Span:
        """Clips are known by their content, as an adapter may cut them afresh for each prompt."""
        digest = hashlib.blake2b(clip.samples.tobytes(), salt=clip.rate.to_bytes(4)).digest()
        if (span := self._clips.pop(digest, None)) is None:
            inputs = self._prompter.process(self._prompter.placeholders["audio"], [clip]).to(self._device)
            is_sound = inputs["input_ids"][0] == self._network.config.audio_token_id
            ids = inputs["input_ids"][0][is_sound].tolist()
            span = _Span(
                ids, [next(self._media_keys)] * len(ids), embed_clip(self._network, inputs)[is_sound]
            )
        self._clips[digest] = span
        if len(self._clips) > _CACHED_CLIPS:
            self._clips.popitem(last=False)
        return span
