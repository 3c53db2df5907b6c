"""Runs a loaded network a step at a time. Everything here blocks, and belongs on the model's lane."""

import hashlib
import inspect
import itertools
import re
import weakref
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
import transformers
from tokenizers.decoders import DecodeStream

from duplex.chat import UNLIMITED, Delta, Profile, Request, Usage
from duplex.engines.content import media_of
from duplex.engines.dialect import in_process
from duplex.engines.torch.clips import QWEN2_AUDIO, embed_clip
from duplex.engines.torch.prefixes import PrefixCache
from duplex.engines.torch.prompts import SMOL_VLM, Prompter
from duplex.engines.torch.sampler import sample
from duplex.engines.torch.weights import load_network
from duplex.errors import ContextOverflowError, SetupError
from duplex.media import Audio, Frame
from duplex.runtime.hub import fetch
from duplex.runtime.lanes import CPU_LANE, GPU_LANE, model_threads

_CPU_CONTEXT_TOKENS = 2048
_CACHED_CONTEXTS = 2
_CACHED_CLIPS = 32


@dataclass
class _Span:
    """Tokens, and what the network reads for them. `keys` differ where the pictures or clips do."""

    ids: list[int]
    keys: list[int]
    embeddings: torch.Tensor


@dataclass
class _Reading:
    """A prompt that has been read, and the scores for its next token."""

    ids: list[int]
    cache: Any
    logits: torch.Tensor
    keys: list[int] = field(default_factory=list)
    cached_tokens: int = 0


def can_reuse_prefixes(config: Any, *, takes_media: bool) -> bool:
    """Where all layers keep all tokens, and media are only embeddings.

    Other models get their whole prompt each turn, and one request at a time, as some keep state.
    """
    layers = transformers.DynamicCache(config=config).layers
    keeps_all = all(type(layer) is transformers.DynamicLayer for layer in layers)
    return keeps_all and (config.model_type in (*SMOL_VLM, QWEN2_AUDIO) or not takes_media)


class Model:
    def __init__(
        self, name: str, chat_template: str | None, device: str | None, max_len: int | None, thinking: bool
    ) -> None:
        self._device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        if self._device.type not in ("cpu", "cuda"):
            raise SetupError(f"the torch engine runs on cpu or cuda, not {device}")
        if self._device.type == "cuda" and not torch.cuda.is_available():
            raise SetupError("the device is cuda, but torch finds no GPU")
        on_cpu = self._device.type == "cpu"
        self.lane = CPU_LANE if on_cpu else GPU_LANE
        torch.set_num_threads(model_threads())

        folder = fetch(name)
        config = transformers.AutoConfig.from_pretrained(folder)
        self._network = load_network(folder, config, self._device, self.lane.give_way)
        self._prompter = Prompter(folder, config, chat_template, thinking)
        self.dialect = in_process(
            name, self._prompter.sample, self._prompter.tokenizer, self._prompter.offers_tools
        )
        renamed = "cache" in inspect.signature(self._network.forward).parameters  # during transformers 5
        self._cache_keyword = "cache" if renamed else "past_key_values"

        own_context = getattr(config.get_text_config(), "max_position_embeddings", _CPU_CONTEXT_TOKENS)
        self._context = int(max_len or (min(own_context, _CPU_CONTEXT_TOKENS) if on_cpu else own_context))
        images, clips = (
            UNLIMITED if kind in self._prompter.placeholders else 0 for kind in ("image", "audio")
        )
        self.profile = Profile(
            context_tokens=self._context,
            images=images,
            clips=clips,
            tools=False,
            thinks=self._prompter.thinks,
        )
        stops = self._network.generation_config.eos_token_id
        self._stops = {
            *(stops if isinstance(stops, list) else [stops]),
            self._prompter.tokenizer.eos_token_id,
        }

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
    def generate(self, request: Request) -> Iterator[Delta]:
        """Each step does one pass through the network."""
        reading = self.read_new_part(request) if self.reuses_prefixes else self._read_whole(request)
        sampling, tokenizer, prompt_tokens = request.sampling, self._prompter.tokenizer, len(reading.ids)
        room = min(sampling.max_tokens or self._context, self._context - prompt_tokens)
        decoder = DecodeStream(skip_special_tokens=sampling.skip_special_tokens)
        for count in itertools.count(1):
            token = sample(reading.logits, reading.ids, prompt_tokens, sampling)
            stopped = token in self._stops or token in sampling.stop_tokens
            text = None if stopped else decoder.step(tokenizer.backend_tokenizer, token)
            yield Delta(text or "", scores=self._scores(reading.logits, sampling.top_logprobs))
            if stopped or count >= room:
                break
            reading.logits = self._forward(
                reading.cache, input_ids=torch.tensor([[token]], device=self._device)
            )
            reading.ids.append(token)
            if self.reuses_prefixes:
                reading.keys.append(token)
                self._prefixes.store(request.affinity, reading.keys, reading.cache)
        yield Delta(
            usage=Usage(
                prompt_tokens=prompt_tokens,
                cached_tokens=reading.cached_tokens,
                output_tokens=count,
                hit_max_tokens=not stopped,
            )
        )

    @torch.inference_mode()
    def read_new_part(self, request: Request) -> _Reading:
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
        return _Reading([token for span in spans for token in span.ids], cache, logits, keys, known)

    def _read_whole(self, request: Request) -> _Reading:
        inputs = self._prompter.process(
            self._prompter.render(request.messages, request.tools), media_of(request.messages)
        )
        ids = inputs["input_ids"][0].tolist()
        self._check_length(len(ids))
        cache = transformers.DynamicCache(config=self._network.config)
        return _Reading(ids, cache, self._forward(cache, **inputs.to(self._device)))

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
