"""Busy servers, endless answers, and errors that echo a secret, for each model at a URL."""

import asyncio
import base64
import contextlib
import itertools
import json

import pytest

from duplex import Audio, ContextOverflowError, Message, ModelError, Request
from duplex.engines import HttpEngine
from duplex.runtime.endpoint import Endpoint
from duplex.speech import HttpRecognizer, HttpSynthesizer, Voice
from tests.support.fakes import tone
from tests.support.hosting import eventually
from tests.support.model_server import STALL, chat_answer, json_answer, says, sse

CHAT, STT, TTS = PATHS = ("chat/completions", "audio/transcriptions", "audio/speech")
STREAM, JSON = "text/event-stream", "application/json"
TONE = Audio(tone(0.1, 16_000), 16_000)
KEY, SPEECH = "sk-a/b+c0123456789", "my private words"


@contextlib.asynccontextmanager
async def asker(url, path, **options):
    async def ask():
        if path == CHAT:
            return "".join([delta.text async for delta in model(Request([Message("user", SPEECH)]))])
        if path == STT:
            return await model.transcribe(TONE, None)
        return [audio async for audio in model.synthesize(SPEECH, Voice())]

    async with {CHAT: HttpEngine, STT: HttpRecognizer, TTS: HttpSynthesizer}[path](url, **options) as model:
        yield ask


async def failure(url, path, **options):
    async with asker(url, path, **options) as ask:
        with pytest.raises(ModelError) as raised:
            await ask()
    return raised.value


def refuse(server, path, times, status=503, **headers):
    """Returns the moments at which it is asked."""
    usual, moments = server.script[path], []

    def answer(_):
        moments.append(asyncio.get_running_loop().time())
        return (*json_answer({"error": "busy"}, status), headers) if len(moments) <= times else usual

    server.script[path] = answer
    return moments


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("path", PATHS)
async def test_a_brief_refusal_is_not_noticed(model_server, path, status):
    refuse(model_server, path, 2, status)
    async with asker(model_server.url, path) as ask:
        assert await ask()
    first, second, third = (request["body"] for request in model_server.requests[1:])
    assert first == second == third


@pytest.mark.parametrize(
    ("status", "retry_after", "requests"),
    [
        (503, None, 3),
        (429, "0", 3),
        (503, "nan", 3),
        (429, "1", 2),
        (503, "2", 1),
        (503, "Fri, 01 Jan 2100 00:00:00 GMT", 1),
        (500, None, 1),
    ],
)
async def test_a_lasting_refusal_is_retried_only_for_a_second(model_server, status, retry_after, requests):
    moments = refuse(model_server, CHAT, 99, status, **{"Retry-After": retry_after} if retry_after else {})
    assert f"answered {status}" in str(await failure(model_server.url, CHAT))
    assert len(moments) == requests
    if retry_after == "1":
        assert moments[1] - moments[0] > 0.9


async def test_a_request_that_may_have_effects_is_never_made_twice(model_server):
    moments = refuse(model_server, CHAT, 1)
    async with contextlib.aclosing(
        Endpoint(f"{model_server.url}/{CHAT}", None, 60, is_whole=True)
    ) as endpoint:
        with pytest.raises(ModelError, match="503"):
            async with endpoint.request("POST", body={}):
                pass
    assert len(moments) == 1


@pytest.mark.parametrize("path", PATHS)
async def test_refusals_whose_bodies_never_end_leave_no_connection(model_server, path):
    model_server.script[path] = (503, "text/plain", [b"busy " * 2000, STALL])
    async with asker(model_server.url, path) as ask:
        with pytest.raises(ModelError, match="503"):
            await ask()
        await eventually(lambda: model_server.connections == 0)


async def test_keep_alive_comments_do_not_hide_a_hang(model_server):
    model_server.script[CHAT] = (200, STREAM, itertools.repeat(b": ping\n\n"))
    assert "nothing for 1 s" in str(await asyncio.wait_for(failure(model_server.url, CHAT, timeout=1), 60))


async def test_a_line_may_be_longer_than_the_read_buffer(model_server):
    model_server.script[CHAT] = chat_answer(text := "word " * 1_000_000)
    async with asker(model_server.url, CHAT) as ask:
        assert await ask() == text


@pytest.mark.parametrize(
    ("path", "content_type", "beginning", "piece", "cause"),
    [
        (CHAT, STREAM, b"data: ", b"a", "over 64 MiB"),
        (CHAT, STREAM, b"", says("on " * 10_000), "over 64 MiB"),
        (CHAT, JSON, b"", b" ", "over 64 MiB"),
        (STT, JSON, b"", b" ", "over 64 MiB"),
        (TTS, "audio/mpeg", b"", b"\0", "over 64 MiB"),
        (TTS, "audio/wav", TONE.wav(), b"\0", "over 64 MiB"),
        (TTS, "audio/wav", b"RIFF\0\0\0\0WAVE", b"\0", "not audio"),
        (TTS, "audio/wav", b"RIFF\0\0\0\0WAVELIST\xff\xff\xff\xff", b"\0", "not audio"),
    ],
    ids=["line", "tokens", "chat json", "transcript", "mp3", "wav tail", "wav chunks", "wav chunk"],
)
async def test_an_endless_answer_is_hung_up_on(model_server, path, content_type, beginning, piece, cause):
    steps = itertools.chain([beginning], itertools.repeat(piece * ((1 << 20) // len(piece))))
    model_server.script[path] = (200, content_type, steps)
    async with asker(model_server.url, path) as ask:
        with pytest.raises(ModelError, match=cause):
            await ask()
        await eventually(lambda: model_server.connections == 0)


@pytest.mark.parametrize("status", [200, 500])
@pytest.mark.parametrize("path", [CHAT, STT])
async def test_json_that_is_nested_too_deeply_is_the_servers_failure(model_server, path, status):
    model_server.script[path] = (status, JSON, [b"[" * 8000])
    assert str(await failure(model_server.url, path)).startswith(model_server.url)


def echoes(text):
    body = json.dumps({"error": {"message": text}}).replace("/", "\\/").encode()
    yield from ((path, (401, JSON, [body])) for path in PATHS)
    yield STT, (500, "text/plain", [bytes([byte]) for byte in text.encode()])
    yield CHAT, (200, STREAM, [says("So"), sse(body.decode())])
    yield CHAT, (200, STREAM, [b"error: " + body + b"\n\n"])


@pytest.mark.parametrize("place", ["key", "password", "query"])
async def test_an_echo_of_a_secret_is_masked_and_one_of_speech_comes_after_the_colon(model_server, place):
    login = base64.b64encode(b"me:hunter2").decode()
    url, key, forms = {
        "key": (model_server.url, KEY, [KEY, "sk-a%2Fb%2Bc0123456789"]),
        "password": (model_server.url.replace("//", "//me:hunter2@"), None, ["hunter2", login]),
        "query": (f"{model_server.url}?key=0123456789", None, ["0123456789", "0123456789"]),
    }[place]
    for path, model_server.script[path] in echoes(f"{SPEECH}: {' or '.join(forms)} is wrong"):
        logged, _, rest = str(await failure(url, path, api_key=key)).partition(": ")
        assert rest == f"{SPEECH}: *** or *** is wrong"
        assert logged.startswith(model_server.url) and ("answered" in logged or "failed" in logged)


async def test_a_key_is_masked_before_the_message_is_cut_short(model_server):
    model_server.script[CHAT] = json_answer({"error": "." * 390 + KEY}, 401)
    assert str(await failure(model_server.url, CHAT, api_key=KEY)).endswith(".***")


async def test_a_dummy_key_does_not_garble_a_refusal(model_server):
    model_server.script[CHAT] = json_answer({"error": "x is over the maximum context length"}, 400)
    error = await failure(model_server.url, CHAT, api_key="x")
    assert type(error) is ContextOverflowError and "*** is over the maximum" in str(error)
