"""The `openai` package's ways into a server that has a key."""

import pytest
from openai import AsyncOpenAI, AuthenticationError
from websockets import InvalidStatus

from benchmarks.callers import RtcCaller
from tests.e2e.clients.server import KEY
from tests.support.hosting import eventually
from tests.support.wire import text_message

pytestmark = pytest.mark.clients


async def holder_of_secret(server):
    async with AsyncOpenAI(base_url=server.url, api_key=KEY) as backend:
        secret = await backend.realtime.client_secrets.create(
            expires_after={"anchor": "created_at", "seconds": 600},
            session={"type": "realtime", "model": "gpt-realtime", "instructions": "Be brief."},
        )
    assert type(secret).model_validate(secret.to_dict()).session.instructions == "Be brief."
    return AsyncOpenAI(base_url=server.url, api_key=secret.value)


async def test_a_client_secret_opens_a_socket_with_its_settings(server):
    async with await holder_of_secret(server) as visitor, visitor.realtime.connect(model="any") as call:
        assert (await call.recv()).session.instructions == "Be brief."


async def test_a_client_secret_starts_and_ends_a_webrtc_call(server):
    caller = RtcCaller()
    async with await holder_of_secret(server) as visitor:
        created = await visitor.realtime.calls.create(sdp=await caller.offer())
        await caller.accept(created.text)
        await caller.until("session.created")
        caller.send("conversation.item.create", item=text_message("Hi."))
        caller.send("response.create")
        await caller.until("output_audio_buffer.stopped")
        await visitor.realtime.calls.hangup(created.response.headers["Location"].rpartition("/")[2])
        await eventually(lambda: caller.peer.connectionState == "closed")
    await caller.peer.close()
    assert server.model.last_prompt == [("system", "Be brief."), ("user", "Hi.")] and caller.sounds()


async def test_a_wrong_key_is_refused_as_the_package_expects(server, complaints):
    async with AsyncOpenAI(base_url=server.url, api_key="wrong") as stranger:
        with pytest.raises(AuthenticationError) as refusal:
            await stranger.realtime.client_secrets.create()
        assert refusal.value.code == "invalid_api_key"
        with pytest.raises(InvalidStatus, match="401"):
            await stranger.realtime.connect(model="any").enter()
    complaints.clear()
