"""The `openai` package's Live client, unmodified."""

import asyncio
import base64

import pytest
from openai import AsyncOpenAI, BadRequestError, NotFoundError
from websockets.exceptions import InvalidStatus

from benchmarks.callers import RtcCaller
from benchmarks.clips import load_clips
from duplex import tool_call
from duplex.server.run import serving
from tests.support.fakes import STORY, FakeModel, FakeRecognizer, fake_models
from tests.support.hosting import eventually
from tests.support.network import refusal_in
from tests.support.phones import check_live


@pytest.fixture
def model():
    return FakeModel()


@pytest.fixture
async def client(model):
    models = fake_models(model, FakeRecognizer("Is it sunny?"))
    async with (
        serving(models, "127.0.0.1", 0, api_keys=["key"]) as address,
        AsyncOpenAI(base_url=f"{address}/v1", api_key="key") as client,
        asyncio.timeout(60),
    ):
        yield client


async def test_a_call_by_websocket_with_a_delegation(client, model):
    model.answer = lambda ask: "Yes, it is." if "Sunny." in ask.messages[-1].text else tool_call("delegate")
    events, said = [], ""
    async with client.live.connect() as call:
        await call.session.start(session={"model": "gpt-live-1", "delegation": {"type": "client"}})
        async for event in call:
            events.append(event.to_dict())
            if event.type == "session.started":
                sound = load_clips()["turn_00"].audio.pcm16() + bytes(96_000)
                await call.session.input_audio.append(audio=base64.b64encode(sound).decode())
            elif event.type == "session.delegation.created":
                await call.session.commentary.append(content="Sunny.", delegation_id=event.delegation.id)
            elif event.type == "session.output_transcript.delta" and (said := said + event.delta).endswith(
                "it is."
            ):
                await call.session.close()
    check_live(events)
    assert events[-1]["reason"] == "close_requested" and model.last_prompt[-1][1].endswith("Sunny.")


async def test_a_call_by_webrtc_is_interrupted_muted_and_hung_up(client, model):
    model.answer, caller = lambda ask: "Very well." if len(ask.messages) > 2 else STORY, RtcCaller()

    def said():
        return "".join(event["delta"] for event in caller.of("session.output_transcript.delta"))

    offer = {"type": "webrtc", "sdp": await caller.offer()}
    created = await client.live.create(
        session={"model": "gpt-live-1", "instructions": "Be brief."}, transport=offer
    )
    await caller.accept(created.transport.sdp, "session.started")
    await caller.say(load_clips()["turn_03"])
    await eventually(caller.sounds)
    await caller.say(load_clips()["barge_01"])
    await eventually(lambda: said().endswith("Very well."))
    caller.send("session.input_audio.mute")
    await caller.until("session.input_audio.muted")
    await caller.say(load_clips()["turn_03"])
    await asyncio.sleep(1)
    await client.live.sessions.hangup(created.session.id)
    await caller.until("session.closed")
    await caller.peer.close()
    check_live(caller.events)
    assert caller.events[0]["session"]["id"] == created.session.id and STORY not in said()
    assert len(caller.of("session.input_transcript.delta")) == 2 and not caller.of(
        "session.output_audio.delta"
    )
    with pytest.raises(NotFoundError):
        await client.live.sessions.hangup(created.session.id)


async def test_what_is_not_supported_is_refused_by_name(client):
    with pytest.raises(BadRequestError, match="'refer' is not supported"):
        await client.live.sessions.refer("sess_1", target_uri="tel:+15550100")
    with pytest.raises(BadRequestError, match=r"session\.store"):
        await client.live.create(
            session={"model": "a", "store": True}, transport={"type": "webrtc", "sdp": ""}
        )
    with pytest.raises(InvalidStatus) as caught:
        await client.live.sideband.connect(session_id="sess_1").enter()
    assert refusal_in(caught) == (400, "unsupported_operation")
    async with client.live.connect() as call:
        await call.session.start(session={"model": "a", "store": True})
        assert (await call.recv()).error.param == "session.store"
