"""A streaming recognizer at a ws:// URL, in each server's dialect."""

import asyncio
import contextlib
import json

import pytest

from duplex import Audio, ModelError, SetupError, events
from duplex.speech import Transcript
from duplex.speech.realtime import RealtimeRecognizer
from tests.support.call import Call
from tests.support.fakes import tone
from tests.support.hosting import eventually
from tests.support.transcription_server import TRANSCRIPTION, WORDS, OpenAi, Speaches, Vllm

KEY = "sk-secret-0123456789"


def spoken(word, seconds=0.21):
    return Audio(tone(seconds, 16_000, {text: hertz for hertz, text in WORDS.items()}[word]), 16_000)


@pytest.fixture(params=[Vllm, Speaches, OpenAi])
async def server(request):
    async with request.param(KEY) as server:
        yield server


@pytest.fixture
async def stt(server):
    async with RealtimeRecognizer(server.url, api_key=KEY) as stt:
        server.stretches.clear()
        yield stt


@pytest.fixture
def partials():
    return []


@pytest.fixture
async def turn(stt, partials):
    with contextlib.closing(stt.stream(None, partials.append)) as turn:
        yield turn


async def test_a_clip_is_transcribed_in_the_language_asked_for(server, stt):
    assert await stt.transcribe(spoken("two", 0.61), "de-AT") == "two two two"
    expected = {Vllm: server.model, Speaches: '"language": "de"', OpenAi: '"languages": ["de"]'}
    assert expected[type(server)] in json.dumps(server.settings[-1])
    assert (
        await stt.transcribe(spoken("two", 0.01), None) == await stt.transcribe(spoken("two", 0), None) == ""
    )
    await eventually(lambda: not server.open)


async def test_words_come_during_the_turn_and_no_sound_is_sent_twice(server, turn, partials):
    turn.push(spoken("one", 0.3))
    if not isinstance(server, Speaches):  # it recognizes only at a commit
        await eventually(lambda: partials == ["one"])
    assert await turn.flush() == await turn.flush() == Transcript("one")
    turn.push(spoken("two"))
    assert await turn.flush() == Transcript("one two")
    assert partials == ["one", "one two"] and server.stretches == pytest.approx([0.3, 0.21], abs=0.002)


async def test_the_turn_goes_on_after_a_cancelled_flush(server, turn):
    server.gate.clear()
    for word in ("one", "two"):
        turn.push(spoken(word))
        flushing = asyncio.create_task(turn.flush())
        await asyncio.sleep(0)
        await eventually(lambda: server.stretches)
        flushing.cancel()
    turn.push(spoken("three"))
    server.gate.set()
    assert await turn.flush() == Transcript("one two three")


async def test_closing_a_turn_or_the_recognizer_hangs_up(server, stt, turn):
    stt.stream(None, print)
    await eventually(lambda: server.open == 2)
    turn.close()
    await eventually(lambda: server.open == 1)
    await stt.aclose()
    await eventually(lambda: not server.open)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda socket: socket.close(message=f"bye {KEY}".encode()), r"broke: bye \*\*\*"),
        (lambda socket: socket.send_json({"type": "error", "error": f"no {KEY}"}), r"error: no \*\*\*"),
        (lambda s: s.send_json({"type": f"{TRANSCRIPTION}.failed", "error": {"message": "deaf"}}), "deaf"),
        (lambda socket: socket.send_str("<html>"), "not a transcription"),
        (lambda socket: socket.send_json([]), "not a transcription"),
        (lambda socket: socket.send_json({"type": "transcription.done"}), "not a transcription"),
        (lambda socket: socket.send_json({"type": "transcription.delta", "delta": "a" * 200_000}), "over"),
    ],
)
async def test_a_fault_fails_only_its_turn(server, stt, fault, cause):
    server.fault = fault
    with pytest.raises(ModelError, match=cause):
        await stt.transcribe(spoken("one"), None)
    server.fault = None
    assert await stt.transcribe(spoken("two"), None) == "two"


async def test_the_time_limit_is_for_an_answer_and_not_for_a_quiet_user():
    async with Vllm() as server, RealtimeRecognizer(server.url, timeout=1) as stt:
        quiet = stt.stream(None, lambda _: None)
        server.gate.clear()
        for _ in range(2):
            with pytest.raises(ModelError, match="sent nothing for 1 s"):
                await stt.transcribe(spoken("one"), None)
        server.gate.set()
        quiet.push(spoken("two"))
        assert await quiet.flush() == Transcript("two")


async def test_a_busy_server_is_tried_again(server, stt):
    server.refusals = [503]
    assert await stt.transcribe(spoken("one"), None) == "one"


@pytest.mark.parametrize("ending", ["", "/v1", "/v1/realtime/", "/v1/realtime?intent=transcription&model={}"])
async def test_the_url_may_be_written_in_any_usual_way(server, ending):
    url = server.url.removesuffix("/v1/realtime") + ending.format(server.model)
    async with RealtimeRecognizer(url, api_key=KEY) as stt:
        assert await stt.transcribe(spoken("one"), None) == "one"


@pytest.mark.parametrize(
    ("ending", "options", "cause"),
    [
        ("", {"api_key": "sk-wrong-0123456789"}, "401.*--stt-key"),
        ("", {"model": "other"}, "does not exist"),
        ("?model=other", {}, "does not exist"),
        ("/more?token=sk-0123456789", {}, "404"),
        ("/more?token=sk-0123456789", {"model": "other"}, "404 to a WebSocket"),
    ],
)
async def test_a_wrong_setting_fails_at_the_start_and_tells_no_secret(server, ending, options, cause):
    with pytest.raises(SetupError, match=cause) as refusal:
        async with RealtimeRecognizer(server.url + ending, **{"api_key": KEY} | options):
            pass
    assert "0123456789" not in str(refusal.value)


async def test_a_server_that_is_gone_or_has_no_realtime_fails_at_the_start(model_server):
    async with Vllm() as gone:
        pass
    for url, cause in [
        (gone.url, "cannot connect"),
        (model_server.url.replace("http", "ws"), "to a WebSocket"),
    ]:
        with pytest.raises(SetupError, match=cause):
            async with RealtimeRecognizer(url):
                pass
    with pytest.raises(SetupError, match="not a ws:// or wss:// URL"):
        RealtimeRecognizer(model_server.url)


async def test_a_call_shows_its_words_before_the_turn_ends():
    async with Vllm() as server, RealtimeRecognizer(server.url) as stt:
        server.words_in = lambda pcm: ["hello"] * (len(pcm) // 16_000)
        stt.said = []
        async with Call(stt=stt) as call:
            await call.say("turn_03")
            final = await call.until(events.Transcribed)
        await eventually(lambda: not server.open)
    assert call.of(events.PartlyTranscribed)[0].text == "hello" and final.text.startswith("hello hello")
