"""The real Kokoro, with voices from its maker's npm package."""

import subprocess
import tarfile

import numpy as np
import pytest

from duplex import Audio, SetupError
from duplex.media.audio import join
from duplex.runtime.hub import cache_folder, fetch
from duplex.speech import DEFAULT_STT, KokoroSynthesizer, ParakeetRecognizer, Voice, synthesizer_for
from duplex.speech.kokoro import KOKORO
from duplex.turns.phrases import words_in

VERSION = "1.2.1"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Laid out as on the hub."""
    package, folder = cache_folder() / f"kokoro-js-{VERSION}.tgz", tmp_path_factory.mktemp("model")
    if not package.exists():
        package.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(["npm", "pack", "--silent", f"kokoro-js@{VERSION}"], cwd=package.parent, check=True)
    (folder / "voices").mkdir()
    with tarfile.open(package) as archive:
        for name in ("af_bella", "af_heart", "bm_george", "ef_dora"):
            voice = archive.extractfile(f"package/voices/{name}.bin")
            (folder / "voices" / f"{name}.bin").write_bytes(voice.read())
    model = fetch(KOKORO, ("config.json", "tokenizer.json", "onnx/model.onnx"))
    for name in ("config.json", "tokenizer.json", "onnx"):
        (folder / name).symlink_to(model / name)
    return str(folder)


async def say(tts, text, voice):
    return Audio(join([audio.samples async for audio in tts.synthesize(text, voice)]), 24_000)


@pytest.mark.models
@pytest.mark.sound
async def test_it_is_understood_in_english_and_in_the_language_of_another_voice(folder):
    async with (
        synthesizer_for(folder, voice="af_heart,ef_dora") as tts,
        ParakeetRecognizer(DEFAULT_STT) as stt,
    ):
        for language, text in {"en": "Please call Maria Garcia.", "es": "Su pedido llega mañana."}.items():
            audio = await say(tts, text, Voice(language=language))
            assert words_in(await stt.transcribe(audio.resampled(16_000), language)) == words_in(text)
            assert np.abs(audio.samples[:2400]).max() > 0.005, "it begins within 0.1 s"


@pytest.mark.models
@pytest.mark.sound
async def test_a_call_chooses_any_english_voice_and_an_unknown_name_gets_the_first(folder):
    async with synthesizer_for(folder) as tts:
        assert (list(tts.voices), tts.language) == (["af_heart", "af_bella", "bm_george"], "en")
        own, unknown, george = [
            await say(tts, "Hello.", Voice(name)) for name in (None, "marin", "bm_george")
        ]
    assert own.seconds == pytest.approx(unknown.seconds, abs=0.01)
    assert np.corrcoef(own.samples[:8000], unknown.samples[:8000])[0, 1] > 0.9
    assert np.corrcoef(own.samples[:8000], george.samples[:8000])[0, 1] < 0.5


@pytest.mark.parametrize(
    ("voice", "complaint"),
    [
        (None, "no voices/af_heart.bin"),
        ("af_nobody", "no voices/af_nobody.bin"),
        ("{}/gone.bin", "cannot read"),
        ("{}/voices", "not a Kokoro voice's name"),
        ("{}/voices/short.bin", "is not a Kokoro voice"),
        ("jf_alpha", "Japanese"),
        ("good", "no onnx/model.onnx"),
    ],
)
async def test_a_wrong_voice_or_folder_is_explained(tmp_path, voice, complaint):
    (tmp_path / "voices").mkdir()
    for name, size in {"short": 10, "jf_alpha": 1024, "good": 1024}.items():
        (tmp_path / "voices" / f"{name}.bin").write_bytes(bytes(size))
    with pytest.raises(SetupError, match=complaint):
        await KokoroSynthesizer(str(tmp_path), voice=voice and voice.format(tmp_path)).start()
