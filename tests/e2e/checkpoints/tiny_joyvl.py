"""A checkpoint with JoyVL's architecture, processor and control tokens, and a few random weights."""

import json

import torch
import transformers

from duplex.runtime.hub import fetch
from tests.e2e.checkpoints import VISION_MODEL

_SPECIAL = "<|im_start|> <|im_end|> <|vision_start|> <|vision_end|> <|image_pad|> <|video_pad|>".split()
_CHATML = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n"
    "{% if message.content is string %}{{ message.content }}{% else %}{% for part in message.content %}"
    "{% if part.type == 'text' %}{{ part.text }}"
    "{% else %}<|vision_start|><|image_pad|><|vision_end|>{% endif %}"
    "{% endfor %}{% endif %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def build(folder):
    """Returns the tokenizer. Its vocabulary is a real one, so that text is its usual share of a prompt."""
    pieces = json.loads((fetch(VISION_MODEL) / "tokenizer.json").read_text())["model"]
    merges = [tuple(pair.split() if isinstance(pair, str) else pair) for pair in pieces["merges"]]
    tokenizer = transformers.Qwen2Tokenizer(vocab=pieces["vocab"], merges=merges, eos_token="<|im_end|>")
    tokenizer.add_tokens([*_SPECIAL, "</silence>", "</response>"], special_tokens=True)
    tokenizer.add_tokens(["</delegation>"])
    patches = {"patch_size": 16, "temporal_patch_size": 2, "merge_size": 2}
    size = {"shortest_edge": 65_536, "longest_edge": 262_144}
    transformers.Qwen3VLProcessor(
        image_processor=transformers.Qwen2VLImageProcessor(**patches, size=size),
        video_processor=transformers.Qwen3VLVideoProcessor(**patches),
        tokenizer=tokenizer,
        chat_template=_CHATML,
    ).save_pretrained(folder)

    id_of = tokenizer.convert_tokens_to_ids
    rope = {"rope_type": "default", "rope_theta": 5e6, "mrope_section": [8, 4, 4], "mrope_interleaved": True}
    config = transformers.Qwen3VLConfig(
        text_config={
            "vocab_size": len(tokenizer),
            "hidden_size": 64,
            "intermediate_size": 128,
            "head_dim": 32,
            "num_hidden_layers": 2,
            "num_attention_heads": 2,
            "num_key_value_heads": 2,
            "rope_parameters": rope,
            "eos_token_id": id_of("<|im_end|>"),
            "max_position_embeddings": 131_072,
        },
        vision_config={
            "depth": 2,
            "hidden_size": 64,
            "intermediate_size": 128,
            "num_heads": 2,
            "out_hidden_size": 64,
            "patch_size": 16,
            "deepstack_visual_indexes": [0],
        },
        image_token_id=id_of("<|image_pad|>"),
        video_token_id=id_of("<|video_pad|>"),
        vision_start_token_id=id_of("<|vision_start|>"),
        vision_end_token_id=id_of("<|vision_end|>"),
        tie_word_embeddings=False,
    )
    torch.manual_seed(0)
    network = transformers.Qwen3VLForConditionalGeneration(config)
    network.lm_head.weight.data *= 0.01  # all tokens about equally likely, so that a bias decides
    network.save_pretrained(folder)
    return tokenizer
