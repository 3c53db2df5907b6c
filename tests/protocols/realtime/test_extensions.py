"""What a client with `?duplex=1` needs to show the truth: typed turns, thinking, pings and task titles."""

import asyncio

import pytest

from duplex import ModelError
from duplex.chat import tool_call
from duplex_bridges import FunctionBridge
from tests.support.fakes import STORY, FakeModel
from tests.support.scenes import frames_of
from tests.support.virtual_time import in_virtual_time
from tests.support.wire import Wire


def thinking(wire):
    return [event["thinking"] for event in wire.of("duplex.thinking.updated")]


@pytest.mark.parametrize("after", ["duplex.thinking.updated", "response.output_audio_transcript.delta"])
@pytest.mark.parametrize(
    ("text", "is_answered"), [("Stop.", False), ("no, wait", False), ("Don't stop.", True), ("Why?", True)]
)
@in_virtual_time
async def test_a_bare_stop_that_is_typed_over_a_reply_gets_no_answer(text, is_answered, after):
    model = FakeModel(
        lambda request: STORY if request.messages[-1].text == "A story." else "Fine.", first_delay=1
    )
    async with Wire(model, extensions=True) as wire:
        await wire.send("duplex.text.send", text="A story.")
        await wire.until(after)
        await wire.send("duplex.text.send", text=text)
        await asyncio.sleep(20)
        said = [item.text for item in wire.session.items]
    assert said[said.index(text) :] == [text, *["Fine."] * is_answered] and STORY not in said
    assert thinking(wire)[-1] is False and not wire.errors


@in_virtual_time
async def test_a_text_that_is_sent_again_is_taken_once_and_stop_is_answered_in_silence():
    async with Wire(extensions=True) as wire:
        for _ in range(2):
            await wire.send("duplex.text.send", text="Stop.", item_id="mine")
            await asyncio.sleep(0.5)
        assert (await wire.until("response.done"))["response"]["status"] == "completed"
        assert [item.text for item in wire.session.items] == ["Stop.", "Here is the answer."]
    assert [error["code"] for error in wire.errors] == ["duplicate_item_id"]


def fail(request):
    raise ModelError("it is down")


@pytest.mark.parametrize("answer", ["Fine.", "", fail])
@pytest.mark.parametrize("extensions", [False, True])
@in_virtual_time
async def test_thinking_ends_however_the_answer_does(answer, extensions):
    async with Wire(FakeModel(answer), extensions) as wire:
        await wire.ask()
        await wire.until("response.done")
    assert thinking(wire) == [True, False] * extensions


@in_virtual_time
async def test_a_ping_is_answered_by_its_id_and_disturbs_no_reply():
    async with Wire(extensions=True) as wire:
        await wire.ask()
        await wire.send("duplex.ping", event_id="7")
        assert (await wire.until("response.done"))["response"]["status"] == "completed"
    assert [event["ping_id"] for event in wire.of("duplex.pong")] == ["7"] and len(wire.model.requests) == 1


@in_virtual_time
async def test_a_ninth_instruction_is_refused_with_its_own_code():
    async with Wire(extensions=True) as wire:
        for number in range(9):
            await wire.send("duplex.watch.add", instruction=f"Thing {number}.")
        assert (await wire.until("error"))["error"]["code"] == "too_many_watches"


@pytest.mark.parametrize("appended", [False, True])
async def test_a_track_that_goes_quiet_takes_back_only_its_own_frame(appended, picture):
    async with Wire(extensions=True) as wire:
        wire.call.see(picture)
        if appended:
            await wire.send("duplex.video.append", image=picture.data_url)
        wire.call.see(None)
        await wire.ask("What do you see?")
        await wire.until("response.created")
        await wire.until("response.output_audio.delta")
    assert wire.events[0]["can_see"] and wire.events[0]["can_hear"]
    assert len(frames_of(wire.model.requests[-1])) == appended


@in_virtual_time
async def test_a_tools_task_has_a_title_in_words():
    async def book_table(guests: int, day_of_week: str) -> str:
        """Books a table."""
        await asyncio.sleep(5)
        return "booked"

    model = FakeModel([tool_call("book_table", guests=2, day_of_week="Friday"), "Booked."])
    async with Wire(model, extensions=True, bridge=FunctionBridge([book_table])) as wire:
        await wire.ask()
        assert (await wire.until("duplex.task.updated"))[
            "title"
        ] == "Book table (guests: 2, day of week: Friday)"
