"""A client that drops, and comes back."""

import asyncio
import random
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from websockets.exceptions import InvalidStatus

from benchmarks.callers import RtcCaller
from duplex import Audio, Delegation, DelegationBridge, Delta, Item, ToolCall, UserSpeech
from duplex.server import CallLimits
from duplex.server.run import serving
from tests.support.fakes import STORY, FakeModel, FakeVoice, fake_models
from tests.support.hosting import eventually
from tests.support.network import Line, Relay, fetch, refusal_in, until_metric
from tests.support.virtual_time import in_virtual_time
from tests.support.wire import Wire, text_message

RESULT = "It will rain."


class SlowBridge(DelegationBridge):
    def __init__(self):
        self.asked, self.done, self.cancelled = asyncio.Event(), asyncio.Event(), False

    async def __call__(self, delegation: Delegation):
        self.asked.set()
        try:
            await self.done.wait()
        except asyncio.CancelledError:
            self.cancelled = True
            raise
        return RESULT


async def assistant(request):
    """It delegates the weather, passes on a result, and else repeats the first thing that it was told."""
    last = request.messages[-1]
    if RESULT in last.text:
        yield Delta(RESULT)
    elif "weather" in last.text:
        yield Delta(call=ToolCall(request.tools[0].name, '{"question": "Will it rain?"}'))
    else:
        yield Delta(next((message.text for message in request.messages if message.role == "user"), "Hi."))


def server(model=assistant, bridge=None, keys=(), **limits):
    models = fake_models(model, bridge=bridge)
    return serving(models, "127.0.0.1", 0, api_keys=keys, limits=CallLimits(**limits))


async def offer_back(address, call, offer):
    token, last_event_id = call.way_back.values()
    return await fetch(
        "POST", f"{address}/v1/realtime/calls?last_event_id={last_event_id}", token, data=offer
    )


async def start_task(call, bridge):
    await call.ask("I am Ada.")
    await call.send("conversation.item.create", item=text_message("The weather?"))
    await call.send("response.create")
    await bridge.asked.wait()
    await call.until("response.done", 2)


@pytest.mark.parametrize("drop", ["noticed", "unnoticed", "noticed after the result"])
async def test_the_name_is_known_and_the_result_comes_once(drop):
    bridge = SlowBridge()
    async with (
        server(bridge=bridge) as address,
        Relay(address) as relay,
        Line(relay.address, duplex=1) as before,
    ):
        await start_task(before, bridge)
        relay.cut() if drop == "noticed" else relay.mute()
        bridge.done.set()
        if drop != "noticed":  # it is spoken to nobody
            await until_metric(address, "duplex_replies_total completed", 3)
        if drop != "unnoticed":
            relay.cut()
        await asyncio.sleep(5 if drop == "noticed" else 0)

        for wrong in (before.way_back["key"] + "x", "garbage", None):
            with pytest.raises(InvalidStatus) as caught:
                await Line(address, **before.way_back | {"key": wrong}).__aenter__()
            assert refusal_in(caught) == (404, "call_not_found")
        async with Line(address, **before.way_back) as after:
            await after.until("response.done")
            assert await after.ask("Who am I?") == "I am Ada."
    assert after.events[0]["session"]["id"] == before.events[0]["session"]["id"]
    assert after.said == [RESULT, "I am Ada."] and RESULT not in before.said and not after.error_codes
    assert [event["state"] for event in after.of("duplex.task.updated")] == ["done"]
    first_sound = after.of("response.output_audio.delta")[0]
    assert first_sound["response_id"] == after.of("response.created")[0]["response"]["id"]


async def test_a_call_moves_between_transports_with_its_settings_and_needs_no_key():
    async with server(keys=["key"]) as address, Line(address, "key", duplex=1) as first:
        await first.send("session.update", session={"instructions": "Be brief."})
        await first.ask("I am Ada.")

        second, never_connects = RtcCaller(), RtcCaller()
        assert (await offer_back(address, first, "not an offer"))[0] == 400
        assert (await offer_back(address, first, await never_connects.offer()))[0] == 201
        await never_connects.peer.close()
        assert await first.ask("Still there?")
        await second.accept((await offer_back(address, first, await second.offer()))[1])
        await first.reading
        second.send("response.create")
        await second.until("output_audio_buffer.stopped")
        assert second.sounds() and second.events[0]["session"]["instructions"] == "Be brief."

        async with Line(address, second.events[0]["resume"]["token"]) as third:
            await second.peer.close()
            assert await third.ask("Who am I?") == "I am Ada." and third.of("response.output_audio.delta")
    assert first.socket.close_reason == "replaced"


async def test_a_token_is_spent_once_the_client_is_heard_again():
    async with server() as address, Line(address, duplex=1) as first:
        way_back = first.way_back
        async with Line(address, **way_back), Line(address, **way_back) as third:
            await third.ask()
            with pytest.raises(InvalidStatus, match="404"):
                await Line(address, **way_back).__aenter__()
            assert await third.ask()


@pytest.mark.parametrize("how", ["too late", "hung up", "server stops"])
async def test_a_call_that_cannot_be_resumed_frees_its_task(how):
    bridge = SlowBridge()
    async with server(bridge=bridge, resume_timeout=0.2 if how == "too late" else 3600) as address:
        async with Line(address, duplex=1) as call:
            await start_task(call, bridge)
            if how != "hung up":
                call.socket.transport.abort()
        if how != "server stops":
            await eventually(lambda: bridge.cancelled)
            with pytest.raises(InvalidStatus, match="404"):
                await Line(address, **call.way_back).__aenter__()
    assert bridge.cancelled


@pytest.mark.parametrize(("query", "seconds"), [({}, 3600), ({"duplex": 1}, 0)])
async def test_a_call_with_no_way_back_is_not_kept(query, seconds):
    async with server(resume_timeout=seconds) as address:
        async with Line(address, **query) as call:
            call.socket.transport.abort()
        await until_metric(address, "duplex_calls_ended_total lost", 1)
    assert "resume" not in call.events[0]


@pytest.mark.parametrize("seed", range(40))
@in_virtual_time
async def test_wherever_it_drops_each_question_is_answered_and_the_events_stay_whole(seed):
    """Leaving the Wire checks that each response which the client saw begin, it saw end once."""
    chance = random.Random(seed)
    model = FakeModel(lambda request: f"{request.messages[-1].text} {STORY[: chance.randrange(80)]}")
    async with Wire(model, extensions=True) as wire:
        for number in range(6):
            await wire.ask(f"Question {number}.")
            for _ in range(chance.randrange(3)):
                await asyncio.sleep(chance.choice([0, 0.1, 0.21, 0.3, 1, 3, chance.random()]))
                await wire.drop(unnoticed=chance.choice([0, 0.1, 1, 9]), away=chance.choice([0, 1, 20]))
            await asyncio.sleep(15)
        history = wire.session.items
    assert [item.role for item in history] == ["user", "assistant"] * 6 and not wire.errors
    assert all(item.text for item in history)
    deleted = {event["item_id"] for event in wire.of("conversation.item.deleted")}
    added = [event for event in wire.of("conversation.item.added") if event["item"]["id"] not in deleted]
    assert [event["item"]["id"] for event in added] == [item.id for item in history]
    assert [event["previous_item_id"] for event in added] == [None, *(item.id for item in history[:-1])]
    deltas = "".join(event["delta"] for event in wire.of("response.output_audio_transcript.delta"))
    assert deltas == "".join(item.text for item in history[1::2])


@pytest.mark.parametrize("unnoticed", [0, 0.5, 10])
@pytest.mark.parametrize(("last_seen", "is_made_again"), [("audio", True), ("audio_transcript", False)])
@in_virtual_time
async def test_a_reply_is_made_again_unless_a_word_of_it_came(last_seen, is_made_again, unnoticed):
    async with Wire(FakeModel(lambda _: f"Incomprehensibly, {STORY[:60]}"), extensions=True) as wire:
        await wire.ask()
        await wire.until(f"response.output_{last_seen}.delta")
        await wire.drop(unnoticed=unnoticed)
        await asyncio.sleep(10)
        _, answer = wire.session.items
    first, *again = (event["item"]["id"] for event in wire.of("response.output_item.added"))
    deleted = [event["item_id"] for event in wire.of("conversation.item.deleted")]
    assert (again, deleted) == (([answer.id], [first]) if is_made_again else ([], []))
    assert answer.text == "".join(e["delta"] for e in wire.of("response.output_audio_transcript.delta"))


@in_virtual_time
async def test_a_function_call_that_was_missed_is_sent_again_and_not_made_twice():
    async def calling(request):
        await asyncio.sleep(1)
        yield Delta(call=ToolCall("open_door"))

    async with Wire(calling, extensions=True) as wire:
        await wire.update(tools=[{"name": "open_door"}])
        await wire.ask()
        await wire.drop(unnoticed=5, away=5)
        await asyncio.sleep(5)
    assert len(wire.of("response.function_call_arguments.done")) == 1


@pytest.mark.parametrize("last_event_id", ["", "nonsense", "event_x_" + "9" * 5000, "event_x_99999", "_٣"])
@in_virtual_time
async def test_a_senseless_last_event_id_replays_nothing(last_event_id):
    async with Wire(extensions=True) as wire:
        await wire.ask()
        await wire.until("response.done")
        count = len(wire.events)
        await wire.drop(last_event_id=last_event_id)
        await asyncio.sleep(5)
    assert [event["type"] for event in wire.events[count:]] == ["session.created"]


async def test_over_webrtc_nothing_is_said_or_sent_again_until_the_peer_is_up():
    bridge, peer = SlowBridge(), RtcCaller()
    async with server(bridge=bridge) as address, Line(address, duplex=1) as call:
        await start_task(call, bridge)
        way_back, count = call.way_back, len(call.events)
        for _ in range(300):
            await call.send("input_audio_buffer.clear")
        await call.until("input_audio_buffer.cleared", 300)
        call.socket.transport.abort()
        del call.events[count:]
        assert call.way_back == way_back
        _, answer = await offer_back(address, call, await peer.offer())
        bridge.done.set()
        await asyncio.sleep(2)
        await peer.accept(answer)
        await peer.until("output_audio_buffer.stopped")
        await peer.peer.close()
    assert "resume" in peer.events[0] and len(peer.of("input_audio_buffer.cleared")) == 300
    assert len(peer.sounds()) * 0.02 == pytest.approx(FakeVoice.seconds(RESULT), abs=0.1)


async def test_attempts_to_resume_are_few_and_only_the_last_keeps_a_port():
    peer = RtcCaller()
    async with server(max_calls=1) as address, Line(address, duplex=1) as call:
        offer, own = await peer.offer(), len(psutil.Process().net_connections("udp"))
        answers = await asyncio.gather(*(offer_back(address, call, offer) for _ in range(40)))
        await eventually(lambda: len(psutil.Process().net_connections("udp")) <= own + 1)
        assert await call.ask()
    await peer.peer.close()
    assert {status for status, _ in answers} == {201, 429} and not psutil.Process().net_connections("udp")


@in_virtual_time
async def test_an_answer_and_a_result_that_were_both_missed_both_come():
    async with Wire(assistant, extensions=True, bridge=(bridge := SlowBridge())) as wire:
        await wire.ask("I am Ada.")
        await wire.until("response.done")
        await wire.ask("The weather?")
        await bridge.asked.wait()
        await wire.ask("Who am I?")
        bridge.done.set()
        await wire.drop(unnoticed=10)
        await asyncio.sleep(10)
        history = [item.text for item in wire.session.items if item.text]
    said = [event["transcript"] for event in wire.of("response.output_audio_transcript.done")]
    assert said == ["I am Ada.", "I am Ada.", RESULT] and history[-3:] == ["Who am I?", "I am Ada.", RESULT]


@pytest.mark.parametrize("saw_it_begin", [False, True])
@pytest.mark.parametrize("unnoticed", [0.05, 10])
@pytest.mark.parametrize("modality", ["audio", "text"])
@in_virtual_time
async def test_a_requested_reply_comes_whole_and_as_it_was_asked_for(modality, unnoticed, saw_it_begin):
    asked = {"output_modalities": [modality], "instructions": "Greet.", "metadata": {"why": "hello"}}
    async with Wire(extensions=True) as wire:
        await wire.send("response.create", response=asked)
        if saw_it_begin:
            await wire.until("response.created")
        await wire.drop(unnoticed=unnoticed)
        await asyncio.sleep(10)
        assert [item.text for item in wire.session.items] == ["Here is the answer."]
    (done,) = (event["response"] for event in wire.of("response.done") if event["response"]["output"])
    assert (done["status"], done["metadata"]) == ("completed", asked["metadata"])
    assert wire.model.last_prompt[0] == ("system", "Greet.") and bool(wire.sound) == (modality == "audio")


@in_virtual_time
async def test_a_missed_reply_that_began_a_task_does_not_begin_it_again():
    async def delegating(request):
        yield Delta("One moment.", call=ToolCall(request.tools[0].name, '{"question": "Will it rain?"}'))

    async with Wire(delegating, extensions=True, bridge=(bridge := SlowBridge())) as wire:
        bridge.done.set()
        await wire.ask()
        await wire.drop(unnoticed=10)
        await asyncio.sleep(10)
    assert [event["state"] for event in wire.of("duplex.task.updated")] == ["running", "done"]
    assert [e["transcript"] for e in wire.of("response.output_audio_transcript.done")] == [
        "One moment.",
        RESULT,
    ]


@in_virtual_time
async def test_of_two_missed_answers_the_first_comes_as_text_and_the_last_is_made_again():
    async def ask_twice():
        for number in "12":
            await wire.ask(metadata={"number": number})
            await asyncio.sleep(5)

    async with Wire(extensions=True) as wire:
        await asyncio.gather(wire.drop(unnoticed=12), ask_twice())
        await asyncio.sleep(10)
    responses = [event["response"] for event in wire.of("response.done")]
    assert [(each["metadata"]["number"], each["status"]) for each in responses] == [
        (n, "completed") for n in "12"
    ]
    assert {event["response_id"] for event in wire.of("response.output_audio.delta")} == {responses[1]["id"]}


@in_virtual_time
async def test_nothing_unasked_comes_between_a_missed_function_call_and_its_output():
    async def booking(request):
        yield Delta(call=ToolCall("book")) if "Book" in request.messages[-1].text else Delta("Done.")

    async def ask_twice():
        for text in ("Hello.", "Book it."):
            await wire.ask(text, tools=[{"name": "book"}])
            await asyncio.sleep(3)

    async with Wire(booking, extensions=True) as wire:
        await asyncio.gather(wire.drop(unnoticed=8), ask_twice())
        await asyncio.sleep(5)
    assert [event["response"]["output"][0]["type"] for event in wire.of("response.done")] == [
        "message",
        "function_call",
    ]


@in_virtual_time
async def test_a_request_that_waits_behind_a_remark_outlasts_the_drop():
    async with Wire(assistant, extensions=True, bridge=(bridge := SlowBridge())) as wire:
        bridge.done.set()
        await wire.ask("The weather?")
        await wire.until("response.output_audio.delta")
        await wire.send("response.create", response={"metadata": {"mine": "yes"}})
        await wire.drop(away=3)
        await asyncio.sleep(10)
    last = wire.of("response.done")[-1]["response"]
    assert (last["metadata"], last["status"]) == ({"mine": "yes"}, "completed")


@in_virtual_time
async def test_a_reply_ends_for_the_client_however_much_has_passed_since_it_began():
    async with Wire(STORY, extensions=True) as wire:
        await wire.ask()
        await wire.until("response.output_audio_transcript.delta")
        for _ in range(5):
            wire.session.add_item(note := Item("system", ("x" * 990_000,)))
            wire.session.delete_item(note.id)
        await asyncio.sleep(0.5)
        await wire.drop(unnoticed=0.5)
        done = await wire.until("response.done")
    deltas = "".join(event["delta"] for event in wire.of("response.output_audio_transcript.delta"))
    assert done["response"]["output"][0]["content"][0]["transcript"] == deltas


@in_virtual_time
async def test_items_with_much_media_are_not_lost_in_a_drop(picture):
    recording = UserSpeech(Audio(np.zeros(300 * 16_000, np.float32), 16_000), "A long talk.")

    async def add():
        wire.session.add_item(Item("user", (recording, *[picture] * 30)))

    async with Wire(extensions=True) as wire:
        await asyncio.gather(wire.drop(unnoticed=1), add())
        content = (await wire.until("conversation.item.done"))["item"]["content"]
    assert [part["type"] for part in content] == ["input_audio", *["input_image"] * 30]


@pytest.mark.parametrize("unnoticed", [0.5, 30])
@in_virtual_time
async def test_words_that_never_came_leave_the_history_and_are_told_as_unheard(unnoticed):
    async with Wire(STORY, extensions=True) as wire:
        await wire.ask()
        await wire.until("response.output_audio_transcript.delta", 11)
        came = "".join(event["delta"] for event in wire.of("response.output_audio_transcript.delta"))
        await wire.drop(unnoticed=unnoticed)
        done = (await wire.until("response.done"))["response"]
        assert wire.session.items[-1].text == done["output"][0]["content"][0]["transcript"] == came
    assert "".join(event["delta"] for event in wire.of("response.output_audio_transcript.delta")) == came
    (unheard,) = wire.of("duplex.response.unheard")
    assert done["status"] == "cancelled" and unheard["text"] and STORY.startswith(came + unheard["text"])


@pytest.mark.parametrize("unnoticed", [0.5, 30])
@in_virtual_time
async def test_a_client_with_a_speaker_is_told_that_its_sound_stopped(unnoticed):
    speaker = SimpleNamespace(rate=24_000, lead=0.08, play=lambda audio: None, clear=lambda: None)
    async with Wire(STORY, extensions=True, speaker=speaker) as wire:
        await wire.ask()
        await wire.until("response.output_audio_transcript.delta")
        await wire.drop(unnoticed=unnoticed)
        await wire.until("output_audio_buffer.cleared")
    assert len(wire.of("conversation.item.truncated")) == 1
