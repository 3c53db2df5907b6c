"""What a call can do, whichever protocol it comes by."""

import asyncio
import json
import random
import runpy
from pathlib import Path

import pytest

from benchmarks.clips import load_clips
from benchmarks.telephones import AsteriskPhone, LivePhone, TwilioPhone, frame
from duplex import Agent, ModelError, Models, as_engine, tool_call
from tests.support.echoing import Narrator
from tests.support.fakes import STORY, FakeModel, FakeRecognizer, fake_models
from tests.support.fuzzing import SEEDS, damage_bytes, damage_value
from tests.support.phones import add_echo, calling, history, refusal_of, speak, until_quiet
from tests.support.virtual_time import in_virtual_time, now

PHONES = {
    "Twilio": TwilioPhone,
    "AudioSocket": AsteriskPhone,
    "Live": LivePhone,
    "Live in G.711": lambda: LivePhone(audio={"format": {"type": "audio/pcmu", "rate": 8000}}),
}
each_phone = pytest.mark.parametrize("make", PHONES.values(), ids=PHONES)
with_keys = pytest.mark.parametrize("make", [TwilioPhone, AsteriskPhone])


def storyteller():
    return FakeModel(lambda request: STORY if "story" in request.messages[-1].text else "Very well.")


async def start_story(phone, models):
    asked = await speak(phone, models, "opener_00")
    await asyncio.sleep(2.5)
    assert phone.sounds(asked)


@each_phone
@in_virtual_time
async def test_a_reply_goes_on_through_a_nod_and_stops_for_an_interruption(make):
    phone, models = make(), fake_models(storyteller())
    async with calling(phone, models) as session:
        await start_story(phone, models)
        nodded = await speak(phone, models, "back_02", "Mm-hm.")
        await asyncio.sleep(2)
        assert phone.sounds(nodded + 1) and [role for role, _ in history(session)] == ["user"]
        began = now() + load_clips()["barge_01"].voiced[0]
        ended = await speak(phone, models, "barge_01")
        assert not phone.sounds(began + 0.4)
        await until_quiet(phone, ended)
    _, (_, story), *rest = history(session)
    assert STORY.startswith(story) and 5 < len(story.split()) < 25
    assert rest == [("user", "Stop, I have another question."), ("assistant", "Very well.")]


@each_phone
@pytest.mark.parametrize(("delay", "level_db"), [(0.06, -20), (0.35, -12)])
@in_virtual_time
async def test_the_lines_echo_is_no_interruption_and_hides_none(make, delay, level_db):
    voice = Narrator(load_clips()["agent_00"])
    phone, models = make(), Models(llm=as_engine(storyteller()), stt=FakeRecognizer(), tts=voice)
    async with calling(phone, models) as session:
        add_echo(phone, delay, level_db)
        await start_story(phone, models)
        await asyncio.sleep(4)
        assert len(history(session)) == 1 and phone.sounds(now() - 1)
        await until_quiet(phone, await speak(phone, models, "barge_01"))
    assert [text for _, text in history(session)[2:]] == ["Stop, I have another question.", "Very well."]


@each_phone
@in_virtual_time
async def test_the_receptionist_books_a_table_and_hangs_up(make, tmp_path, monkeypatch):
    monkeypatch.setenv("BOOKINGS", str(tmp_path / "bookings.db"))
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "receptionist.py"))
    script = ["Warm.", tool_call("book", name="Silva", guests=2, time="7 pm"), tool_call("end_call")]
    phone = TwilioPhone(phone="+15550100") if make is TwilioPhone else make()
    models = fake_models(FakeModel(script), agent=example["agent"])
    async with calling(phone, models) as session:
        await until_quiet(phone, 0)
        for clip, words in (("turn_01", None), ("back_06", "Yes."), ("turn_08", "Thank you, goodbye.")):
            await until_quiet(phone, await speak(phone, models, clip, words))
            await asyncio.sleep(1)
        assert phone.ended.is_set()
    said = [text for role, text in history(session) if role == "assistant"]
    assert (said[0], said[-1]) == ("Rosa's, good evening. How can I help?", "Thank you for calling. Goodbye.")
    number = "+15550100" if make is TwilioPhone else None
    assert example["query"]("SELECT name, phone FROM bookings") == [("Silva", number)]


@each_phone
@in_virtual_time
async def test_the_caller_hears_an_apology_for_a_failure_and_can_hang_up(make):
    def fail(_):
        raise ModelError("the model is away")

    phone, model = make(), FakeModel()
    async with calling(phone, models := fake_models(model)) as session:
        for model.answer in (fail, "Here it is."):
            await until_quiet(phone, await speak(phone, models, "turn_03"))
        await phone.hang_up()
        await asyncio.sleep(0.2)
        assert phone.ended.is_set() and not session.is_open
    assert history(session)[-1] == ("assistant", "Here it is.")


@with_keys
@in_virtual_time
async def test_keys_stop_a_reply_and_make_a_turn(make):
    phone, models = make(), fake_models(storyteller())
    async with calling(phone, models) as session:
        await start_story(phone, models)
        for keys in ("4207#", "*9"):
            pressed = now()
            for key in keys:
                await phone.press(key)
                await asyncio.sleep(0.8)
            assert not [at for at in phone.sounds(pressed + 0.1) if at < now() - 0.8]
            await until_quiet(phone, pressed + 0.1)
    assert [text for _, text in history(session)[2:]] == [
        *("(Pressed on the keypad: 4207)", "Very well."),
        *("(Pressed on the keypad: *9)", "Very well."),
    ]


@with_keys
@pytest.mark.parametrize("has_hook", [False, True])
@in_virtual_time
async def test_a_key_before_speech_or_before_its_answer_loses_neither(make, has_hook):
    phone, agent = make(), Agent()
    if has_hook:
        agent.on_key(lambda call, key: None)
    async with calling(phone, models := fake_models(FakeModel(first_delay=2), agent=agent)) as session:
        await phone.press("1")
        asked = await speak(phone, models, "turn_03")
        await asyncio.sleep(1)
        if has_hook:
            await phone.press("5")
        await until_quiet(phone, asked)
    keys = ["(Pressed on the keypad: 1)"] * (not has_hook)
    assert [text for _, text in history(session)] == [
        *keys,
        "How far away is the moon?",
        "Here is the answer.",
    ]


@with_keys
@in_virtual_time
async def test_an_agent_knows_who_calls(make):
    agent, callers = Agent(), []
    agent.on_start(lambda call: callers.append((call.caller, call.can_transfer)))
    phone = make(phone="+15550100", campaign="<spring>") if make is TwilioPhone else make()
    async with calling(phone, fake_models(agent=agent)):
        pass
    if make is TwilioPhone:
        assert callers == [({"phone": "+15550100", "campaign": "<spring>", "call_sid": phone.call_sid}, True)]
    else:
        assert callers == [({"uuid": str(phone.uuid)}, False)]


@each_phone
@in_virtual_time
async def test_a_client_that_never_starts_or_starts_wrongly_gets_no_call(make):
    silent, hasty = make(), make()
    silent.opening, silent.carrying, hasty.opening = list, lambda _: [], list
    assert (await refusal_of(silent, fake_models())).code == "never_started"
    assert (await refusal_of(hasty, fake_models())).code == "invalid_event"


def valid_messages(phone):
    messages = [*phone.opening(), *phone.carrying(bytes(160))]
    if isinstance(phone, AsteriskPhone):
        return [*messages, frame(0x03, b"5"), frame(0x12, bytes(640))]
    if isinstance(phone, TwilioPhone):
        return [*messages, phone.message("dtmf", digit="5"), phone.message("mark", name="1")]
    appends = ("commentary", "thinking", "instructions")
    events = [
        *({"type": f"session.{each}.append", "content": "Hi.", "delegation_id": None} for each in appends),
        *({"type": f"session.input_audio.{each}", "event_id": "e"} for each in ("mute", "unmute")),
        {"type": "session.update", "session": {"delegation": DELEGATION}},
        {
            "type": "response.item.create",
            "item": {"type": "function_call_output", "call_id": "c", "output": ""},
        },
        {"type": "response.create"},
    ]
    return [*messages, *map(json.dumps, events)]


def damaged(message, donor, chance):
    if isinstance(message, bytes):  # the carrier always gives a whole frame
        data = damage_bytes(message, chance).ljust(3, b"\1")
        return frame(data[0], data[3:])
    if chance.random() < 0.3:
        data = damage_bytes(message.encode(), chance)
        return chance.choice([data, data.decode(errors="replace")])
    return json.dumps(damage_value(json.loads(message), json.loads(donor), chance))


TOOL = {
    "type": "function",
    "name": "f",
    "parameters": {"type": "object", "properties": {"n": {"maximum": 9}}},
}
DELEGATION = {"type": "responses", "responses": {"model": "m", "instructions": "Do.", "tools": [TOOL]}}
FUZZED = {
    "Twilio": lambda: TwilioPhone(phone="+15550100"),
    "AudioSocket": AsteriskPhone,
    "Live": lambda: LivePhone(
        instructions="Be brief.",
        audio={"format": {"type": "audio/pcm", "rate": 16_000}, "output": {"voice": {"id": "ash"}}},
        input=[{"role": "user", "content": [{"type": "input_text", "text": "Hi."}]}],
        delegation=DELEGATION | {"acknowledgement_delay_ms": 400},
        speech_eagerness="high",
    ),
}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", FUZZED)
@in_virtual_time
async def test_damaged_messages_fail_nothing_and_the_call_goes_on(name, seed, caplog):
    chance, phone, models = random.Random(f"{name} {seed}"), FUZZED[name](), fake_models()
    async with calling(phone, models) as session:
        for _ in range(300):
            message = damaged(*chance.choices(valid_messages(phone), k=2), chance)
            if message[0:1] not in (b"\0", b"\xff") or name != "AudioSocket":  # which hang up
                await phone.send(message)
            await asyncio.sleep(chance.choice([0, 0, 0.02]))
        if name == "Live":
            await phone.tell("session.input_audio.unmute")
            session.clear_audio()  # half of a sample may be waiting for its other half
        while session.idle_seconds < 1:
            await asyncio.sleep(1)
        await until_quiet(phone, await speak(phone, models, "turn_03"))
    assert history(session)[-2:] == [
        ("user", "How far away is the moon?"),
        ("assistant", "Here is the answer."),
    ]
    assert all(event["error"]["type"] == "invalid_request_error" for event in phone.of("error"))
    assert len(caplog.records) <= 3 and all(record.levelname == "WARNING" for record in caplog.records)
    assert phone.of("error") or caplog.records


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", FUZZED)
@in_virtual_time
async def test_a_damaged_opening_is_taken_or_refused_as_bad_input(name, seed, caplog):
    chance, codes = random.Random(f"{name} {seed}"), set()
    for _ in range(25):
        phone = FUZZED[name]()
        start = phone.opening()[-1]
        phone.opening = [damaged(start, start, chance)].copy
        codes.add(getattr(await refusal_of(phone, fake_models()), "code", None))
    assert "internal_error" not in codes and codes - {None}
    assert not [record for record in caplog.records if record.levelname == "ERROR"]
