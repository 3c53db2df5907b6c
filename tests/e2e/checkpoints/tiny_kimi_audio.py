"""A checkpoint in Kimi-Audio's layout, with its control tokens' ids, and a few random weights."""

import base64
import json

import safetensors.torch
import torch
import transformers

SPECIAL = {
    151643: "[BOS]",
    151644: "[EOS]",
    151645: "<|im_msg_end|>",
    151661: "<|im_media_begin|>",
    151663: "<|im_media_end|>",
    151666: "<|im_kimia_text_blank|>",
    151667: "<|im_kimia_text_eos|>",
    151670: "<|im_kimia_user_msg_start|>",
    151671: "<|im_kimia_assistant_msg_start|>",
}
_WIDTH = 64


def build(folder):
    """Text is a token for each byte. Only those are likely, as the tokenizer cannot decode the unused ids."""
    ranks = (f"{base64.b64encode(bytes([byte])).decode()} {byte}\n" for byte in range(256))
    (folder / "tiktoken.model").write_text("".join(ranks))
    special = {token: {"content": text, "special": True} for token, text in SPECIAL.items()}
    (folder / "tokenizer_config.json").write_text(json.dumps({"added_tokens_decoder": special}))

    torch.manual_seed(0)
    config = transformers.Qwen2Config(
        vocab_size=152_064,
        hidden_size=_WIDTH,
        intermediate_size=2 * _WIDTH,
        num_hidden_layers=2,
        num_attention_heads=2,
        num_key_value_heads=2,
        max_position_embeddings=8192,
        kimia_adaptor_input_dim=4 * _WIDTH,
    )
    weights = transformers.Qwen2ForCausalLM(config).state_dict()
    weights["lm_head.weight"][128:] = 0
    layers = {
        0: torch.nn.Linear(4 * _WIDTH, _WIDTH),
        3: torch.nn.Linear(_WIDTH, _WIDTH),
        4: torch.nn.LayerNorm(_WIDTH),
    }
    for index, layer in layers.items():
        weights |= layer.state_dict(prefix=f"model.vq_adaptor.layers.{index}.")
    safetensors.torch.save_file(weights, folder / "model.safetensors")
    config.architectures = ["MoonshotKimiaForCausalLM"]
    config.save_pretrained(folder)

    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 2 * _WIDTH}
    whisper = transformers.WhisperConfig(
        num_mel_bins=128,
        d_model=_WIDTH,
        **{f"{half}_{name}": size for half in ("encoder", "decoder") for name, size in sizes.items()},
    )
    transformers.WhisperForConditionalGeneration(whisper).save_pretrained(folder / "whisper-large-v3")
    transformers.WhisperFeatureExtractor(feature_size=128).save_pretrained(folder / "whisper-large-v3")
