"""Speech servers that refuse what a client asks for."""

import pytest

from duplex import Audio, ModelError
from duplex.speech import HttpRecognizer, HttpSynthesizer, Voice
from tests.support.fakes import tone
from tests.support.model_server import json_answer

SOUND = Audio(tone(0.3, 24_000), 24_000)


def knowing(*names, status=400):
    def answer(body):
        if body["voice"] in names and body["speed"] >= 0.5:
            return 200, "audio/wav", [SOUND.wav()]
        return json_answer({"detail": "not supported"}, status)

    return answer


async def requests_for(server, tts, voice):
    server.requests.clear()
    assert sum([audio.seconds async for audio in tts.synthesize("Hi.", voice)]) == pytest.approx(0.3)
    return [(request["body"]["voice"], request["body"]["speed"]) for request in server.requests]


@pytest.mark.parametrize("status", [400, 404, 422])
@pytest.mark.parametrize(
    ("asked", "sent"),
    [
        (Voice("marin"), ("alloy", 1)),
        (Voice("cedar", 1.2), ("alloy", 1.2)),
        (Voice("ash", 0.25), ("ash", 0.5)),
        (Voice("nobody", 0.25), ("alloy", 0.5)),
    ],
)
async def test_a_refused_voice_or_speed_gives_way_to_the_nearest_and_is_not_sent_again(
    model_server, status, asked, sent
):
    model_server.script["audio/speech"] = knowing("alloy", "ash", status=status)
    async with HttpSynthesizer(model_server.url) as tts:
        assert (await requests_for(model_server, tts, asked))[-1] == sent
        assert await requests_for(model_server, tts, asked) == [sent]


async def test_a_voice_that_met_a_500_is_asked_for_again(model_server):
    model_server.script["audio/speech"] = knowing("alloy", status=500)
    async with HttpSynthesizer(model_server.url) as tts:
        assert (await requests_for(model_server, tts, Voice("ash")))[-1] == ("alloy", 1)
        model_server.script["audio/speech"] = knowing("alloy", "ash")
        assert await requests_for(model_server, tts, Voice("ash")) == [("ash", 1)]


async def test_a_server_that_refuses_its_own_voice_fails(model_server):
    model_server.script["audio/speech"] = knowing()
    async with HttpSynthesizer(model_server.url) as tts:
        with pytest.raises(ModelError, match="400"):
            await requests_for(model_server, tts, Voice("marin"))


async def test_listed_voices_follow_the_language(model_server):
    async with HttpSynthesizer(model_server.url, voice="af_heart,ef_dora") as tts:
        assert await requests_for(model_server, tts, Voice("marin", language="es")) == [("ef_dora", 1)]


@pytest.mark.parametrize(
    ("asked", "sent"), [("en-US", ["en"]), ("EN_gb", ["en"]), ("multi", ["multi", None])]
)
async def test_a_language_is_sent_as_its_code_and_left_out_if_refused(model_server, asked, sent):
    def answer(body):
        if body.get("language") in ("en", None):
            return json_answer({"text": "Hello."})
        return json_answer({"error": {"message": "Invalid language"}}, 400)

    model_server.script["audio/transcriptions"] = answer
    async with HttpRecognizer(model_server.url) as stt:
        assert await stt.transcribe(SOUND, asked) == "Hello."
    assert [request["body"].get("language") for request in model_server.requests[1:]] == sent
