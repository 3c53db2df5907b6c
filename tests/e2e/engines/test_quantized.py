"""The exported graph against transformers, on tiny random checkpoints of each family."""

import numpy as np
import pytest

pytestmark = pytest.mark.models

IDS = [int(each) for each in np.random.default_rng(0).integers(0, 200, 300)]


def build(folder, kind, bits):
    import torch
    import transformers

    from duplex.engines.torch.quantized.decoder import Decoder
    from duplex.engines.torch.quantized.export import export

    torch.manual_seed(0)
    sizes = {"hidden_size": 128, "intermediate_size": 192, "num_hidden_layers": 4, "vocab_size": 200}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 512}
    config = transformers.AutoConfig.for_model(kind, **sizes, **heads, pad_token_id=0, initializer_range=0.08)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for name, weight in model.named_parameters():
        if "norm" in name or "bias" in name:  # or leaving one out would go unnoticed
            weight.data += 0.3 * torch.randn_like(weight)
    model.save_pretrained(folder / "source")
    export(folder / "source", folder / "target", bits=bits)
    return Decoder(folder / "target", config, 1000), model(torch.tensor([IDS])).logits[0].detach().numpy()


def scores(decoder, call, ids, at_once=32):
    slot = decoder.slot_for(call, ids)
    known = len(slot.ids)
    while (logits := decoder.read(slot, ids, at_once)) is None:
        pass
    return logits, known


@pytest.mark.parametrize(
    ("kind", "bits", "least"),
    [*((kind, 8, 0.99) for kind in ("llama", "qwen2", "qwen3", "smollm3")), ("llama", 4, 0.85)],
)
def test_it_scores_as_transformers_does(tmp_path, kind, bits, least):
    decoder, theirs = build(tmp_path, kind, bits)
    for length in (1, 40, 41, 300, 20):  # it goes on, outgrows its room, and goes back
        assert np.corrcoef(scores(decoder, "a", IDS[:length])[0], theirs[length - 1])[0, 1] > least


def test_calls_share_what_they_begin_with_and_nothing_else(tmp_path):
    decoder, theirs = build(tmp_path, "llama", 8)
    scores(decoder, "a", IDS[:100])
    for call in "bcdefg":  # more than it keeps
        assert scores(decoder, call, [*IDS[:60], *[ord(call)] * 40])[1] == 60
    for call in "ag":
        assert np.corrcoef(scores(decoder, call, IDS[:101])[0], theirs[100])[0, 1] > 0.99
