"""A tiny Qwen2-Audio, quantized by `duplex quantize` in its own environment, on real vLLM."""

import subprocess
from pathlib import Path
from unittest import mock

import pytest

from benchmarks.clips import FOLDER, load_clips
from duplex import Message, Request, Sampling
from tests.e2e.vllm import booting

pytestmark = pytest.mark.vllm

DUPLEX = Path(__file__).parents[3] / ".venv-quantize" / "bin" / "duplex"
ARGUMENTS = {"max_model_len": 1024, "limit_mm_per_prompt": {"audio": 1}}


def has_4_bit_kernel():
    import torch
    from vllm.platforms import current_platform

    current_platform.import_kernels()
    return hasattr(torch.ops._C, "cpu_gemm_wna16")


def first_scores(folder, prompt, audio):
    """The log-probability of each token as the reply's first, in transformers."""
    import torch
    import transformers

    processor = transformers.AutoProcessor.from_pretrained(folder)
    heard = processor(text="<|AUDIO|>", audio=[audio.samples], sampling_rate=audio.rate, return_tensors="pt")
    logits = transformers.Qwen2AudioForConditionalGeneration.from_pretrained(folder)(
        torch.tensor([prompt]), heard.input_features, feature_attention_mask=heard.feature_attention_mask
    ).logits
    scores = logits[0, -1].log_softmax(0).tolist()
    return {processor.decode([token]): score for token, score in enumerate(scores)}


@pytest.mark.parametrize(("scheme", "dtype"), [("W4A16", "bfloat16"), ("W8A8", "float32")])
async def test_it_generates_as_the_original_does(tmp_path, scheme, dtype):
    from tests.e2e.checkpoints import tiny_qwen2_audio

    if scheme == "W4A16" and not has_4_bit_kernel():
        pytest.skip("vLLM's CPU build has its W4A16 kernel only for AVX-512")
    original, out = tmp_path / "original", tmp_path / "out"
    tiny_qwen2_audio.build(original, hidden_size=128)
    options = ["--audio", FOLDER, "--out", out, "--scheme", scheme, "--samples", "16"]
    subprocess.run([DUPLEX, "quantize", original, *options], check=True)

    audio = load_clips()["turn_00"].audio.resampled(16_000)
    request = Request([Message("user", [audio])], Sampling(max_tokens=8, top_logprobs=20))
    async with booting.booted(str(out), dtype=dtype, **ARGUMENTS) as (engine, llm):
        assert llm.model_config.quantization == "compressed-tensors"
        with mock.patch.object(llm, "generate", wraps=llm.generate) as generate:
            deltas = [delta async for delta in engine(request)]
    prompt = generate.call_args.args[0]["prompt_token_ids"]
    assert deltas[-1].usage.output_tokens == 8
    first = next(delta.scores for delta in deltas if delta.scores)
    letters = {token: score for token, score in first.items() if len(token) == 1 and token.isascii()}
    expected = first_scores(original, prompt, audio)
    # vLLM's 8-bit kernel is itself inexact on AVX2. Wrong weights move these scores by 0.3 to 0.9.
    assert letters and letters == pytest.approx({token: expected[token] for token in letters}, abs=0.15)
