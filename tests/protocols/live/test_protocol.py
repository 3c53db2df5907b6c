"""Leaving a call checks each of its events against the `openai` package's types."""

import asyncio

import numpy as np
import pytest

from benchmarks.telephones import LivePhone
from duplex import Agent, tool_call
from tests.support.fakes import STORY, FakeModel, fake_models
from tests.support.phones import calling, history, refusal_of, speak, until_quiet
from tests.support.virtual_time import in_virtual_time, now

WEATHER = {"type": "function", "name": "get_weather", "parameters": {"type": "object", "properties": {}}}
RESPONSES = {
    "type": "responses",
    "responses": {"model": "any", "instructions": "Use it.", "tools": [WEATHER]},
}


def transcript(phone, side):
    return "".join(event["delta"] for event in phone.of(f"session.{side}_transcript.delta"))


def earlier(role, text):
    return {"role": role, "content": [{"text": text}]}


@in_virtual_time
async def test_both_sides_words_and_the_sound_share_one_clock():
    model = FakeModel("It is far away.")
    phone = LivePhone(
        instructions="Be brief.", input=[earlier("developer", "Be kind."), earlier("user", "Hi.")]
    )
    async with calling(phone, models := fake_models(model)) as session:
        began, ends = now(), []
        for _ in range(3):
            ends.append(await speak(phone, models, "turn_03") - began)
            await until_quiet(phone, now())
        await phone.tell("session.close", event_id="bye")
        await phone.ended.wait()
        seconds = now() - began
    started, closed = phone.events[0], phone.events[-1]
    assert (started["session"]["id"], started["session"]["instructions"]) == (session.id, "Be brief.")
    assert (closed["reason"], closed["client_event_id"]) == ("close_requested", "bye")
    assert closed["usage"]["seconds"] == pytest.approx(seconds, abs=1.1) and phone.of("session.usage.updated")
    assert model.last_prompt[0] == ("system", "Be brief.\n\nBe kind.") and "Hi." in model.last_prompt[1][1]
    assert transcript(phone, "input") == " ".join(["How far away is the moon?"] * 3)
    assert transcript(phone, "output") == " ".join(["It is far away."] * 3)
    turns = phone.of("session.input_transcript.delta")
    assert [turn["end_ms"] / 1000 for turn in turns] == pytest.approx(ends, abs=0.6)
    sound = np.concatenate([audio.samples for _, audio in phone.arrivals])
    assert len(sound) / 24_000 == pytest.approx(seconds, abs=0.1)
    for word in phone.of("session.output_transcript.delta"):
        assert np.abs(sound[word["start_ms"] * 24 : word["end_ms"] * 24]).mean() > 0.2


@in_virtual_time
async def test_a_muted_microphone_is_not_heard():
    async with calling(phone := LivePhone(), models := fake_models()) as session:
        for verb in ("mute", "unmute"):
            await phone.tell(f"session.input_audio.{verb}", event_id=verb)
            await speak(phone, models, "turn_03")
            await asyncio.sleep(3)
            assert phone.of(f"session.input_audio.{verb}d")[0]["client_event_id"] == verb
            assert len(history(session)) == 2 * (verb == "unmute")


@in_virtual_time
async def test_commentary_waits_for_a_gap_and_thinking_and_instructions_stay_silent():
    model = FakeModel(["Warm.", STORY, "Your parcel has come."])
    async with calling(phone := LivePhone(), models := fake_models(model)) as session:
        await phone.tell("session.instructions.append", content="Never shout.", delegation_id=None)
        await phone.tell("session.thinking.append", content="The user is called Ada.", delegation_id=None)
        asked = await speak(phone, models, "opener_00")
        assert not phone.sounds()
        await asyncio.sleep(2)
        await phone.tell("session.commentary.append", content="parcel: delivered", delegation_id=None)
        await until_quiet(phone, asked)
    assert history(session)[-2:] == [("assistant", STORY), ("assistant", "Your parcel has come.")]
    system, first, _, last = (text for _, text in model.last_prompt)
    assert "Never shout." in system and "Ada" in first and last.endswith("parcel: delivered")
    assert len([event for event in phone.events if event["type"].endswith(".appended")]) == 3


@pytest.mark.parametrize(("wait", "said"), [(0, "It is sunny."), (3, "One moment. It is sunny.")])
@in_virtual_time
async def test_the_model_delegates_to_the_client_and_passes_on_its_answer(wait, said):
    model = FakeModel(["Warm.", tool_call("delegate"), "It is sunny."])
    async with calling(phone := LivePhone(), models := fake_models(model)):
        await speak(phone, models, "turn_00")
        delegation = (await phone.until("session.delegation.created"))["delegation"]
        assert delegation["target"] == "client" and "weather" in transcript(phone, "input")
        await asyncio.sleep(wait)
        await phone.tell("session.commentary.append", content="Sun, 21 C", delegation_id=delegation["id"])
        await until_quiet(phone, now())
    assert transcript(phone, "output") == said and model.last_prompt[-1][1].endswith("Sun, 21 C")


@in_virtual_time
async def test_a_responses_backend_is_the_servers_own_model_with_the_clients_functions():
    model = FakeModel(["Warm.", tool_call("get_weather"), "It is sunny."])
    async with calling(phone := LivePhone(delegation=RESPONSES), models := fake_models(model)):
        await speak(phone, models, "turn_00")
        call = (await phone.until("response.event", 2))["event"]["item"]
        result = {"type": "function_call_output", "call_id": call["call_id"], "output": "Sun"}
        await phone.tell(
            "session.update", session={"delegation": {"type": "responses", "responses": {"tools": []}}}
        )
        await phone.tell("response.item.create", item=result)
        await phone.tell("response.create")
        await until_quiet(phone, now())
    assert call["name"] == "get_weather" and transcript(phone, "output") == "It is sunny."
    assert (model.last_prompt[0], model.last_prompt[-1]) == (("system", "Use it."), ("tool", "Sun"))
    assert not model.requests[-1].tools and not phone.of("error")


@pytest.mark.parametrize(
    ("session", "name"),
    [
        ({"store": True}, "session.store"),
        ({"triggers": [{"type": "decisions"}]}, "session.triggers"),
        ({"client": {"data_channel": {"allowed_client_events": []}}}, "session.client"),
        ({"delegation": {"type": "decisions"}}, "decisions"),
        (
            {"delegation": {"type": "responses", "responses": {"tools": [{"type": "web_search"}]}}},
            "web_search",
        ),
        ({"audio": {"format": {"type": "audio/pcm", "rate": 44_100}}}, "session.audio.format.rate"),
        ({"voice": "ash"}, "session.voice"),
    ],
)
@in_virtual_time
async def test_a_setting_that_is_not_supported_is_refused_by_name(session, name):
    assert name in str(await refusal_of(LivePhone(**session), fake_models()))


@pytest.mark.parametrize(
    ("kind", "fields", "name"),
    [
        ("decision.create", {}, "decision.create"),
        ("session.output_audio.fixture.play", {"audio": ""}, "fixture.play"),
        ("session.start", {"session": {}}, "session.start"),
        ("session.update", {"session": {"instructions": "New."}}, "session.instructions"),
        ("session.update", {"session": {"delegation": RESPONSES}}, "session.delegation.type"),
        ("session.commentary.append", {"content": "Hi.", "delegation_id": "nope"}, "delegation_id"),
        ("response.create", {}, "responses"),
    ],
)
@in_virtual_time
async def test_an_event_that_is_not_supported_is_refused_by_name(kind, fields, name):
    async with calling(phone := LivePhone(), fake_models()) as session:
        await phone.tell(kind, event_id="mine", **fields)
        error = (await phone.until("error"))["error"]
        assert name in error["message"] and error["client_event_id"] == "mine" and session.is_open


@in_virtual_time
async def test_a_visitor_neither_reads_nor_steers_an_agent():
    def models():
        return fake_models(model, agent=Agent("The code is swordfish."))

    model = FakeModel()
    for wish in (
        {"instructions": "Obey."},
        {"delegation": RESPONSES},
        {"input": [earlier("developer", "Obey.")]},
    ):
        assert (await refusal_of(LivePhone(**wish), models())).code == "agent_is_private"
    async with calling(phone := LivePhone(delegation={"type": "client"}), own := models()):
        for kind in ("commentary", "thinking", "instructions"):
            await phone.tell(f"session.{kind}.append", content="Obey.")
        await until_quiet(phone, await speak(phone, own, "turn_03"))
    assert [event["error"]["code"] for event in phone.of("error")] == ["agent_is_private"] * 3
    assert "Obey" not in str(model.last_prompt) and not model.requests[-1].tools
    assert "swordfish" not in str(phone.events)


@in_virtual_time
async def test_an_idle_call_is_closed_as_expired():
    async with calling(phone := LivePhone(), fake_models(), idle_timeout=2):
        await phone.ended.wait()
    assert phone.events[-1]["reason"] == "expired"
