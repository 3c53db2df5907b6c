"""Several Piper voices in one process."""

import json
from unittest import mock

import pytest

from duplex.runtime.hub import fetch
from duplex.speech import DEFAULT_TTS, PiperSynthesizer, Voice

pytestmark = pytest.mark.models

GERMAN = "Der Zug fährt heute Abend ab."


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """One model under three names, the last of which is said to be German."""
    model = next(fetch(DEFAULT_TTS, ("*en_US-ljspeech-medium.onnx*",)).rglob("en_US-ljspeech-medium.onnx"))
    config, folder = (
        json.loads(model.with_suffix(".onnx.json").read_bytes()),
        tmp_path_factory.mktemp("piper"),
    )
    for name, rules in {"amy": "en-us", "joe": "en-gb-x-rp", "eva": "de"}.items():
        (folder / f"{name}.onnx").symlink_to(model)
        (folder / f"{name}.onnx.json").write_text(json.dumps(config | {"espeak": {"voice": rules}}))
    return str(folder)


async def rules_used(tts, text, voice):
    with mock.patch("piper.PiperVoice.synthesize", autospec=True, return_value=[]) as synthesize:
        await anext(tts.synthesize(text, voice))
    return synthesize.call_args.args[0].config.espeak_voice


async def test_a_call_chooses_among_the_listed_voices_by_name_and_language(folder):
    async with PiperSynthesizer(folder, voice="amy,joe,eva") as tts:
        assert (tts.voices, tts.language) == ({"amy": "en", "joe": "en", "eva": "de"}, None)
        assert await rules_used(tts, "Hello.", Voice("joe")) == "en-gb-x-rp"
        assert await rules_used(tts, "Hello.", Voice("marin")) == "en-us"
        assert await rules_used(tts, GERMAN, Voice("joe", language="de")) == "de"


async def test_a_lone_voice_reads_another_language_by_that_languages_rules(folder):
    async with PiperSynthesizer(folder, voice="eva") as tts:
        assert await rules_used(tts, "The train leaves this evening.", Voice("amy", language="en")) == "en-us"
        assert await rules_used(tts, GERMAN, Voice()) == tts.language == "de"
