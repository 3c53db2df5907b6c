"""What the client says when a server refuses its handshake."""

import contextlib
import json

import pytest
from websockets.asyncio.server import serve

from duplex import SetupError
from duplex.client import RealtimeClient
from tests.support.command import run


@contextlib.asynccontextmanager
async def refusing(status, body):
    keys = []

    def refuse(connection, request):
        keys.append(request.headers.get("Authorization"))
        return connection.respond(status, body)

    async with serve(None, "127.0.0.1", 0, process_request=refuse) as server:
        yield f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}", keys


async def refusal(status, body):
    async with refusing(status, body) as (url, _):
        with pytest.raises(SetupError) as raised:
            await RealtimeClient(url).__aenter__()
    return str(raised.value), raised.value.code


@pytest.mark.parametrize("status", [401, 403, 404, 503])
async def test_a_refusal_has_the_servers_message_and_code(status):
    body = json.dumps({"error": {"code": "some_code", "message": "Not today."}})
    assert await refusal(status, body) == ("Not today.", "some_code")


@pytest.mark.parametrize(
    "body", ["", "<html>", "[]", '{"error": "no"}', '{"error": {"message": 1}}', "[" * 9999]
)
async def test_any_other_refusal_has_its_status(body):
    message, code = await refusal(502, body)
    assert "cannot connect" in message and "502" in message and code == "setup_error"


async def test_talk_sends_its_key_and_prints_a_refusal_as_plain_text():
    async with refusing(401, json.dumps({"error": {"message": "Wrong\x1b key."}})) as (url, keys):
        by_flag = await run("talk", "--text", "Hi", "--url", url, "--api-key", "one")
        by_variable = await run("talk", "--text", "Hi", "--url", url, DUPLEX_API_KEY="two three\n")
    assert keys == ["Bearer one", "Bearer two"]
    assert by_flag == by_variable == (1, "", "duplex: error: Wrong key.\n")
