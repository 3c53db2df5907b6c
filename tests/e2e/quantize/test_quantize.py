"""`duplex quantize` on real llm-compressor: real Whisper, and a tiny random Qwen2-Audio."""

import asyncio
import csv
import json
import re
import shutil
import signal

import numpy as np
import pytest

from benchmarks.clips import load_clips, word_edits, words
from duplex import Audio
from duplex.errors import InputError, SetupError
from duplex.quantize.recipe import Sample, find_recipe
from duplex.quantize.recordings import Clip
from duplex.runtime.hub import fetch
from tests.support.command import finish, run, start

pytestmark = pytest.mark.quantize

SPOKEN = [clip for clip in load_clips().values() if clip.text]
CALIBRATION = SPOKEN[::4]
HELD_OUT = [clip for clip in SPOKEN if clip not in CALIBRATION]
SPEECH = load_clips()["turn_00"].audio.resampled(16_000)


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    """Every other one has a transcript."""
    folder = tmp_path_factory.mktemp("recordings")
    for clip in CALIBRATION:
        shutil.copy(clip.path, folder)
    with (folder / "transcripts.csv").open("w", newline="") as file:
        csv.writer(file).writerows((clip.path.name, clip.text) for clip in CALIBRATION[::2])
    return folder


@pytest.fixture(scope="module")
def whisper():
    return fetch("openai/whisper-tiny")


@pytest.fixture(scope="module")
def one_layer_whisper(whisper, tmp_path_factory):
    import transformers

    folder = tmp_path_factory.mktemp("whisper")
    network = transformers.WhisperForConditionalGeneration.from_pretrained(
        whisper, encoder_layers=1, decoder_layers=1
    )
    network.save_pretrained(folder)
    transformers.AutoProcessor.from_pretrained(whisper).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def qwen(tmp_path_factory):
    from tests.e2e.checkpoints import tiny_qwen2_audio

    tiny_qwen2_audio.build(folder := tmp_path_factory.mktemp("qwen"), hidden_size=128)
    return folder


def arguments(model, recordings, out, *more):
    return "quantize", str(model), "--audio", str(recordings), "--out", str(out), *more


async def quantize(*given):
    """With no time limit, since a busy machine takes minutes."""
    process = await start(*arguments(*given))
    out, err = await process.communicate()
    assert process.returncode == 0, err.decode()[-2000:]
    return out.decode(), err.decode()


def compress(model, out, *clips, family=None):
    from duplex.quantize import compress

    return compress.compress(str(model), family or find_recipe(str(model)), clips, "W4A16", out)


def load(folder):
    """Whisper's generate runs the encoder before transformers would unpack the weights by itself."""
    import transformers

    unpacking = {"quantization_config": transformers.CompressedTensorsConfig(dequantize=True)}
    network, report = transformers.WhisperForConditionalGeneration.from_pretrained(
        folder, output_loading_info=True, **unpacking if (folder / "recipe.yaml").exists() else {}
    )
    assert not any(report.values()), report
    return network, transformers.AutoProcessor.from_pretrained(folder)


def word_error(folder):
    """In percent, on the clips that calibration did not see."""
    network, processor = load(folder)
    errors = 0
    for clip in HELD_OUT:
        inputs = processor(clip.audio.resampled(16_000).samples, sampling_rate=16_000, return_tensors="pt")
        tokens = network.generate(inputs.input_features, language="en", max_new_tokens=64)
        errors += word_edits(words(clip.text), words(processor.decode(tokens[0], skip_special_tokens=True)))
    return 100 * errors / sum(len(words(clip.text)) for clip in HELD_OUT)


def weights(folder):
    import safetensors.torch

    return safetensors.torch.load_file(folder / "model.safetensors")


def linear_bytes(folder):
    pattern = r"\.layers\.\d+\..*(_proj|fc\d)\."
    return sum(tensor.nbytes for name, tensor in weights(folder).items() if re.search(pattern, name))


async def test_whispers_linear_layers_shrink_threefold_at_w4a16(whisper, recordings, tmp_path):
    report, progress = await quantize(whisper, recordings, out := tmp_path / "out")
    before, after = linear_bytes(whisper), linear_bytes(out)
    assert before / 2 / after >= 3, "even if the original had 16-bit weights"
    sizes = [before, after, *((folder / "model.safetensors").stat().st_size for folder in (whisper, out))]
    assert re.findall(r"([\d.]+) MB", report) == [f"{size / 1e6:.1f}" for size in sizes]
    assert len(report.splitlines()) == 2 and "Calibrating: 100%" in progress
    assert len({file.stat().st_mode for file in out.iterdir()}) == 1
    error = word_error(out)
    print(f"{report}Word error on {len(HELD_OUT)} clips: {error:.1f}%")
    assert error < 15


async def test_whispers_word_error_rises_at_most_3_points_at_w8a8(whisper, recordings, tmp_path):
    report, _ = await quantize(whisper, recordings, out := tmp_path / "out", "--scheme", "w8a8")
    (group,) = json.loads((out / "config.json").read_text())["quantization_config"]["config_groups"].values()
    assert (group["weights"]["num_bits"], group["input_activations"]["num_bits"]) == (8, 8)
    before, after = word_error(whisper), word_error(out)
    print(f"{report}Word error on {len(HELD_OUT)} clips: {before:.1f}% -> {after:.1f}%")
    assert before < 15 and after <= before + 3


@pytest.mark.parametrize("scheme", ["W4A16", "W8A8"])
async def test_qwen2_audio_loads_and_generates(qwen, recordings, tmp_path, scheme):
    import torch
    import transformers

    await quantize(qwen, recordings, out := tmp_path / "out", "--scheme", scheme, "--samples", "6")
    scaled = [name for name in weights(out) if name.endswith(".weight_scale")]
    assert len(scaled) == 2 * 7 and all(name.startswith("language_model.model.layers.") for name in scaled)

    processor = transformers.AutoProcessor.from_pretrained(out)
    text = processor.apply_chat_template(
        [{"role": "user", "content": [{"type": "audio", "audio": ""}]}], add_generation_prompt=True
    )
    inputs = processor(text=text, audio=[SPEECH.samples], sampling_rate=16_000, return_tensors="pt")
    original, quantized = (
        transformers.Qwen2AudioForConditionalGeneration.from_pretrained(folder) for folder in (qwen, out)
    )
    tokens = quantized.generate(**inputs, min_new_tokens=8, max_new_tokens=8)
    assert tokens.shape[1] == inputs.input_ids.shape[1] + 8
    logits = [network(**inputs).logits.flatten() for network in (original, quantized)]
    assert torch.cosine_similarity(*logits, dim=0) > 0.95 and not torch.equal(*logits)


@pytest.fixture
def positions_counted(monkeypatch):
    """How many positions each layer's statistics were given, a sample at a time."""
    from llmcompressor.modifiers.gptq import base

    counted, accumulate = {}, base.accumulate_hessian

    def counting(inputs, layer, *rest):
        counted.setdefault(layer, []).append(inputs.shape[:-1].numel())
        return accumulate(inputs, layer, *rest)

    monkeypatch.setattr(base, "accumulate_hessian", counting)
    return counted


def clip_of(seconds, transcript=None):
    return Clip("a.wav", Audio(np.resize(SPEECH.samples, seconds * 16_000), 16_000), transcript)


def test_whispers_padding_is_left_out(one_layer_whisper, positions_counted, tmp_path):
    compress(one_layer_whisper, tmp_path / "out", clip_of(1, "What is"), clip_of(3, "What is the weather"))
    # 50 frames a second, of 1,500: the encoder's six layers, and the keys and values of cross-attention.
    # The decoder's other eight see a prompt of four tokens, and the words.
    assert sorted(positions_counted.values()) == [[6, 8]] * 8 + [[50, 150]] * 8


def test_qwen2_audios_padding_is_left_out(qwen, positions_counted, tmp_path):
    compress(qwen, tmp_path / "out", clip_of(1), clip_of(3), clip_of(30))
    assert len(positions_counted) == 2 * 7
    for one, three, thirty in positions_counted.values():
        assert (three - one, thirty - one) == (2 * 25, 29 * 25)


def test_whisper_transcribes_a_recording_that_has_no_transcript(whisper):
    network, processor = load(whisper)
    sample = find_recipe(str(whisper))(network, processor).sample(SPEECH, None)
    text = processor.decode(sample.inputs["decoder_input_ids"][0])
    assert text.startswith("<|startoftranscript|><|en|><|transcribe|><|notimestamps|> What is the weather")
    assert "input_ids" not in sample.inputs


def test_a_transcript_that_does_not_fit_is_named(one_layer_whisper, tmp_path):
    with pytest.raises(InputError, match=r"'a\.wav': its transcript is 500 tokens"):
        compress(one_layer_whisper, tmp_path / "out", clip_of(1, "word " * 499 + "word"))


def test_a_transcript_cannot_hold_control_tokens(qwen, tmp_path):
    before, after = compress(qwen, tmp_path / "out", clip_of(1, "I said <|AUDIO|>"))
    assert after.layers < before.layers


def test_a_sample_needs_one_of_the_processors_inputs(qwen, tmp_path):
    class Unprocessed(find_recipe(str(qwen))):
        def sample(self, audio, transcript):
            return Sample({"audio": audio.samples})

    with pytest.raises(SetupError, match=r"none of the model's inputs: .*input_features"):
        compress(qwen, tmp_path / "out", clip_of(1), family=Unprocessed)


def test_missing_weights_are_not_made_up(qwen, tmp_path):
    import safetensors.torch

    broken = shutil.copytree(qwen, tmp_path / "broken")
    kept = {name: tensor for name, tensor in weights(qwen).items() if "down_proj" not in name}
    safetensors.torch.save_file(kept, broken / "model.safetensors")
    with pytest.raises(SetupError, match="lack 2 of the weights"):
        compress(broken, tmp_path / "out", clip_of(1))


async def test_a_failure_is_one_line_and_leaves_nothing(recordings, tmp_path):
    from tests.e2e.checkpoints import tiny_qwen2_audio

    tiny_qwen2_audio.build(model := tmp_path / "model", hidden_size=64)  # W4A16's groups are 128 wide
    status, out, err = await run(*arguments(model, recordings, tmp_path / "new" / "out", "--samples", "1"))
    assert (status, out) == (1, "") and "Traceback" not in err
    assert err.splitlines()[-1].startswith("duplex: error: cannot quantize")
    assert list(tmp_path.iterdir()) == [model]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
async def test_a_signal_while_saving_leaves_nothing(qwen, recordings, tmp_path, stop):
    stalling = (
        "import os, time, transformers, duplex.cli\n"
        "def stall(*_): os.write(1, b'stalled\\n'); time.sleep(600)\n"
        "transformers.ProcessorMixin.save_pretrained = stall\n"
        "duplex.cli.main()"
    )
    given = arguments(qwen, recordings, tmp_path / "out", "--samples", "1")
    process = await start(*given, python=("-c", stalling))
    await asyncio.wait_for(process.stdout.readline(), 300)
    written = [file.name for file in tmp_path.rglob("*.safetensors")]
    process.send_signal(stop)
    status, _, err = await finish(process)
    assert written == ["model.safetensors"]
    assert status == 130 and "Traceback" not in err and list(tmp_path.iterdir()) == []
