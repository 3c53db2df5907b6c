"""No field of a client's makes the server fetch a URL or open a path."""

import asyncio
import contextlib
import json
import sys

import pytest
from websockets.asyncio.client import connect
from yarl import URL

from duplex import Models
from duplex.server.run import serving
from duplex.speech import DEFAULT_TTS
from tests.support.model_server import ModelServer
from tests.support.wire import message, text_message

_watchers = []


@pytest.fixture(scope="module")
def audit_hook():
    """A hook cannot be removed, so there is one, which is idle between tests."""

    def note(event, arguments):
        for touched in _watchers:
            if event in ("open", "os.listdir", "os.scandir"):
                touched.append(str(arguments[0]))

    sys.addaudithook(note)


@pytest.fixture
def opened(audit_hook):
    _watchers.append(paths := [])
    yield paths
    _watchers.remove(paths)


def events_naming(place):
    tools = [{"type": "function", "name": "f", "parameters": {"$ref": place, "$schema": place, "$id": place}}]
    voices = [{"audio": {"output": {"voice": voice}}} for voice in (place, {"id": place})]
    sessions = [
        {"model": place, "instructions": place, "prompt": {"id": place}, "chat_template": place},
        {"audio": {"input": {"transcription": {"model": place, "prompt": place}}}},
        {"audio": {"input": {"transcription": {"language": place}}}},
        {"tools": [{"type": "mcp", "server_label": "a", "server_url": place}]},
        {"tools": tools},
        *voices,
    ]
    parts = [
        {"type": "input_image", "image_url": place},
        {"type": "input_image", "image_url": {"url": place}},
        {"type": "input_image", "image_url": f"data:{place};base64,"},
        {"type": "input_audio", "audio": place},
        {"type": "input_audio", "audio": "AAAA" * 4000},
    ]
    return [
        *({"type": "session.update", "session": session} for session in sessions),
        *({"type": "conversation.item.create", "item": message("user", part)} for part in parts),
        {"type": "conversation.item.create", "item": text_message(place)},
        {"type": "duplex.video.append", "image": place},
        {"type": "input_audio_buffer.append", "audio": place},
        {"type": "response.create", "response": {"tools": tools, **voices[0]}},
    ]


async def reply_to(url, place):
    address = URL(url).with_scheme("ws").with_path("/v1/realtime").with_query(model=place)
    async with asyncio.timeout(120), connect(str(address), proxy=None) as socket:
        for event in events_naming(place):
            await socket.send(json.dumps(event))
        heard = []
        while not heard or heard[-1]["type"] != "response.done":
            heard.append(json.loads(await socket.recv()))
    return heard


@pytest.mark.parametrize("voice", ["at a URL", pytest.param("Piper", marks=pytest.mark.models)])
async def test_a_named_url_or_path_is_never_touched(
    voice, model_server, picture, tmp_path, opened, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for name in ("bait", "bait.onnx", "bait.onnx.json"):
        (tmp_path / name).write_bytes(picture.jpeg)
    assert any("bait" in path for path in opened), "the hook sees files being opened"
    opened.clear()
    tts = DEFAULT_TTS if voice == "Piper" else model_server.url
    async with contextlib.AsyncExitStack() as stack:
        bait = await stack.enter_async_context(ModelServer())
        models = Models(llm=model_server.url, stt=model_server.url, tts=tts)
        url = await stack.enter_async_context(serving(models, "127.0.0.1", 0))
        file = tmp_path / "bait"
        for place in (f"{bait.url}/models", file.as_uri(), str(file), "bait", "./bait.onnx"):
            heard = await reply_to(url, place)
            assert heard[-1]["response"]["status"] == "completed"
            assert any(event["type"] == "response.output_audio.delta" for event in heard)
    assert not bait.requests and not [path for path in opened if "bait" in path]
    # A model's server would fetch a media URL that was passed on to it.
    prompts = [
        request["body"]["messages"] for request in model_server.requests if "messages" in request["body"]
    ]
    assert all(isinstance(each["content"], str) for prompt in prompts for each in prompt)
