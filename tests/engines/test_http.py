"""Chat, recognition and synthesis at a URL, against a server that misbehaves."""

import asyncio
import contextlib
import itertools
import socket

import numpy as np
import pytest

from duplex import Audio, ContextOverflowError, MediaLimitError, Message, ModelError, Request, SetupError
from duplex.engines import HttpEngine
from duplex.media.audio import join
from duplex.speech import HttpRecognizer, HttpSynthesizer, Voice
from tests.support.fakes import pitch, tone
from tests.support.model_server import DROP, STALL, says, sse

HELLO = Request([Message("user", "Hello")])
STREAM, JSON = "text/event-stream", "application/json"
TONE = Audio(tone(1, 22_050), 22_050)


async def answer(engine):
    return "".join([delta.text async for delta in engine(HELLO)])


async def speak(server, asked=None, own=None):
    async with HttpSynthesizer(server.url, voice=own) as tts:
        chunks = [audio async for audio in tts.synthesize("Hi.", Voice(asked))]
    return Audio(join(chunk.samples for chunk in chunks), chunks[0].rate)


async def test_requests_carry_the_key_and_the_listed_model_over_one_connection(model_server):
    url = model_server.url.removesuffix("/v1")
    async with HttpEngine(url, api_key="secret\n", extra_body={"top_k": 3}) as engine:
        assert [await answer(engine) for _ in range(3)] == ["Hello there."] * 3
        assert engine.profile.context_tokens == 4096
    last = model_server.requests[-1]
    assert last["headers"]["Authorization"] == "Bearer secret"
    assert (last["body"]["model"], last["body"]["top_k"]) == ("chat", 3)
    assert len({request["peer"] for request in model_server.requests}) == 1


@pytest.mark.parametrize(
    ("content_type", "steps"),
    [
        (STREAM, [bytes([byte]) for byte in says("é好", "stop")]),
        (STREAM, [b": ping\r\n\r\n", says(None), says("é好").replace(b"\n", b"\r\n"), b"data:[DONE]"]),
        (JSON, ['{"choices": [{"message": {"content": "é好"}, "finish_reason": "stop"}]}'.encode()]),
    ],
)
async def test_each_way_to_send_an_answer_is_read(model_server, content_type, steps):
    model_server.script["chat/completions"] = (200, content_type, steps)
    async with HttpEngine(model_server.url) as engine:
        assert await answer(engine) == "é好"


@pytest.mark.parametrize(
    ("status", "steps", "kind", "cause"),
    [
        (200, [says("So"), sse({"error": {"message": "no memory", "code": 500}})], ModelError, "no memory"),
        (200, [says("So"), b'error: {"message": "slot lost"}\n\n'], ModelError, "slot lost"),
        (200, [says("So"), DROP], ModelError, "broke"),
        (200, [says("So")], ModelError, "before the end"),
        (200, [says("So"), STALL], ModelError, "nothing for 1 s"),
        (200, [sse("<html>")], ModelError, "not a chat completion"),
        (200, [says(7)], ModelError, "not a chat completion"),
        (401, [b'{"error": "bad key"}'], ModelError, "401.*bad key"),
        (503, [b"queue\nfull"], ModelError, "503.*queue full"),
        (400, [b'{"error": {"message": "maximum context length is 8192"}}'], ContextOverflowError, "8192"),
        (400, [b'{"message": "exceeds the available context size"}'], ContextOverflowError, "context"),
        (400, [b'{"error": {"message": "At most 4 image(s) may be provided"}}'], MediaLimitError, "4 image"),
    ],
)
async def test_a_failure_names_its_cause_and_the_engine_goes_on(model_server, status, steps, kind, cause):
    async with HttpEngine(model_server.url, timeout=1 if STALL in steps else 60) as engine:
        usual = model_server.script["chat/completions"]
        model_server.script["chat/completions"] = (status, STREAM, steps)
        with pytest.raises(ModelError, match=cause) as raised:
            await answer(engine)
        assert raised.value.code == kind.code
        model_server.script["chat/completions"] = usual
        assert await answer(engine) == "Hello there."


@pytest.mark.parametrize("part", ["chat/completions", "audio/speech"])
async def test_closing_a_stream_hangs_up(model_server, part):
    status, content_type, steps = model_server.script[part]
    model_server.script[part] = (status, content_type, [steps[0], STALL])
    async with HttpEngine(model_server.url) as engine, HttpSynthesizer(model_server.url) as tts:
        stream = engine(HELLO) if part.startswith("chat") else tts.synthesize("Hi.", Voice())
        async with contextlib.aclosing(stream):
            await anext(stream)
            await asyncio.sleep(0.05)
        await asyncio.wait_for(model_server.hung_up.wait(), 30)


@pytest.mark.parametrize("model", [HttpEngine, HttpRecognizer, HttpSynthesizer])
async def test_a_server_that_is_not_there_is_named_without_its_password(model):
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        with pytest.raises(SetupError, match=r"cannot connect to http://127\.0\.0\.1"):
            async with model(f"http://me:secret@127.0.0.1:{unlistening.getsockname()[1]}"):
                pass


async def test_an_embedding_model_is_passed_over_and_a_guess_is_logged(model_server, caplog):
    listed = b'{"data": [{"id": "nomic-embed-text"}, {"id": "llama"}, {"id": "qwen"}]}'
    model_server.script["models"] = (200, JSON, [listed])
    async with HttpEngine(model_server.url) as engine:
        await answer(engine)
    assert model_server.requests[-1]["body"]["model"] == "llama" and "none was named" in caplog.text


async def test_a_server_that_lists_no_models_needs_a_name(model_server):
    del model_server.script["models"]
    with pytest.raises(SetupError, match="404"):
        await HttpEngine(model_server.url).__aenter__()
    async with HttpEngine(model_server.url, model="mine") as engine:
        assert await answer(engine) == "Hello there."


async def test_the_recognizer_sends_a_wav_file_and_the_language(model_server):
    async with HttpRecognizer(model_server.url) as stt:
        assert await stt.transcribe(TONE.resampled(16_000), "de") == "Good morning."
    body = model_server.requests[-1]["body"]
    assert (body["model"], body["language"]) == ("whisper-1", "de")
    assert pitch(Audio.read(body["file"])) == pytest.approx(440, abs=2)


@pytest.mark.parametrize("form", ["wav", "wav of unknown length", "wav with tags", "raw"])
async def test_a_voice_in_chunks_that_split_samples_sounds_the_same(model_server, form):
    wav = TONE.wav()
    data = {
        "wav": wav,
        "wav of unknown length": wav[:40] + b"\xff" * 4 + wav[44:],
        "wav with tags": wav + b"LIST\4\0\0\0INFO",
        "raw": TONE.pcm16(),
    }[form]
    chunks, sizes = [], itertools.cycle([0, 1, 1697, 4063])
    while (sent := sum(map(len, chunks))) < len(data):
        chunks.append(data[sent : sent + next(sizes)])
    model_server.script["audio/speech"] = (200, "audio/pcm" if form == "raw" else "audio/wav", chunks)
    audio = await speak(model_server)
    np.testing.assert_allclose(audio.samples, TONE.samples, atol=1 / 32768)
    assert audio.rate == (24_000 if form == "raw" else 22_050)


@pytest.mark.parametrize("body", [b"", b"<html>Sign in to go on</html>", TONE.wav()[:30]])
async def test_what_is_not_audio_or_a_transcript_is_an_error(model_server, body):
    model_server.script["audio/speech"] = model_server.script["audio/transcriptions"] = (200, JSON, [body])
    with pytest.raises(ModelError, match="not audio"):
        await speak(model_server)
    async with HttpRecognizer(model_server.url) as stt:
        with pytest.raises(ModelError, match="not a transcription"):
            await stt.transcribe(TONE, None)


@pytest.mark.parametrize(
    ("own", "asked", "sent"), [(None, "marin", "marin"), ("bella", "marin", "bella"), ("bella", "sky", "sky")]
)
async def test_an_openai_voice_name_does_not_replace_a_servers_own(model_server, own, asked, sent):
    await speak(model_server, asked, own)
    assert model_server.requests[-1]["body"]["voice"] == sent
