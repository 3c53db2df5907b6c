"""A checkpoint with Qwen2-Audio's architecture and processor, and a few random weights."""

import safetensors.torch
import torch
import transformers
from tokenizers.pre_tokenizers import ByteLevel

_SPECIAL = "<|im_start|> <|im_end|> <|AUDIO|> <|audio_bos|> <|audio_eos|>".split()


def build(folder, hidden_size=64):
    """Returns the tokenizer, which has a token for each byte."""
    vocab = {symbol: index for index, symbol in enumerate(sorted(ByteLevel.alphabet()))}
    tokenizer = transformers.Qwen2Tokenizer(vocab=vocab, merges=[], eos_token="<|im_end|>")
    tokenizer.add_tokens(_SPECIAL, special_tokens=True)
    features = transformers.WhisperFeatureExtractor(feature_size=128)
    transformers.Qwen2AudioProcessor(feature_extractor=features, tokenizer=tokenizer).save_pretrained(folder)

    config = transformers.Qwen2AudioConfig(
        audio_config={
            "num_mel_bins": 128,
            "d_model": 64,
            "encoder_ffn_dim": 128,
            "encoder_layers": 2,
            "encoder_attention_heads": 2,
        },
        text_config={
            "model_type": "qwen2",
            "vocab_size": len(tokenizer),
            "hidden_size": hidden_size,
            "intermediate_size": 2 * hidden_size,
            "num_hidden_layers": 2,
            "num_attention_heads": 2,
            "num_key_value_heads": 2,
            "max_position_embeddings": 8192,
            "eos_token_id": tokenizer.eos_token_id,
        },
        audio_token_index=tokenizer.convert_tokens_to_ids("<|AUDIO|>"),
    )
    torch.manual_seed(0)
    transformers.Qwen2AudioForConditionalGeneration(config).save_pretrained(folder)

    # transformers 5.19 saves these under a longer name than the released checkpoint's, which vLLM expects.
    file = folder / "model.safetensors"
    weights = safetensors.torch.load_file(file)
    renamed = {
        name.replace("language_model.model.model.", "language_model.model."): weight.clone()
        for name, weight in weights.items()
    }
    safetensors.torch.save_file(renamed, file, {"format": "pt"})
    return tokenizer
