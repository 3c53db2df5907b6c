"""A reply that the client never got is retracted and made again, as when a dropped call resumes."""

import asyncio

import pytest

from duplex import Delta, Engine, ToolCall, events
from duplex_adapters.cascade import CascadeAdapter
from duplex_adapters.joyvl import JoyVLDuplexAdapter
from duplex_adapters.kimi_audio import KimiAudioAdapter
from duplex_adapters.qwen2_audio import Qwen2AudioAdapter
from duplex_bridges import FunctionBridge
from tests.support.call import Call
from tests.support.fakes import STORY
from tests.support.scenes import film, room
from tests.support.virtual_time import in_virtual_time

RESULT = "The parcel comes on Friday."
ADAPTERS = [CascadeAdapter, JoyVLDuplexAdapter, Qwen2AudioAdapter, KimiAudioAdapter]


class Model(Engine):
    """Answers only what ends its prompt, and never says again what its prompt shows it to have said."""

    async def tokenize(self, text):
        return list(text.encode())

    async def __call__(self, request):
        await asyncio.sleep(0.1)
        if request.tokens:
            texts = bytes(min(token, 255) for token in request.tokens.ids).strip(b"\xff").split(b"\xff")
            texts = [text.decode() for text in texts]
        else:
            texts = [message.text for message in request.messages]
        marker = "" if request.sampling.skip_special_tokens else "</response> "
        last, answers = texts[-1], {"Hello?": "Hello to you.", "A story?": STORY, RESULT: RESULT}
        if "Find it." in last and marker:
            yield Delta("</response> Wait. </delegation> When?")
        elif "Find it." in last:
            yield Delta("Wait.")
            yield Delta(call=ToolCall("delegate", '{"question": "When?"}'))
        elif answer := next((answers[cue] for cue in answers if cue in last), None):
            yield Delta("" if any(answer[:12] in text for text in texts[:-1]) else marker + answer)


async def look_up(question):
    await asyncio.sleep(2)
    return RESULT


def replies(call):
    return [text for role, text in call.history if role == "assistant" and text]


async def lose_replies(call, kept):
    call.session.hold_remarks(True)
    call.session.interrupt()
    await asyncio.sleep(1)
    for started in call.of(events.ReplyStarted)[kept:]:
        call.session.retract_reply(started.reply_id)
    call.session.hold_remarks(False)
    await asyncio.sleep(20)


@pytest.mark.parametrize("lost_after", [2, 20], ids=["in mid-reply", "after it"])
@pytest.mark.parametrize("adapter", ADAPTERS)
@in_virtual_time
async def test_the_turn_is_answered_again_each_time(adapter, lost_after):
    async with Call(adapter=adapter(Model())) as call:
        for text, seconds in (("Hello?", 3), ("A story?", lost_after)):
            call.session.push_text(text)
            await asyncio.sleep(seconds)
        for _ in range(2):
            await lose_replies(call, kept=1)
            assert replies(call) == ["Hello to you.", STORY]
        call.session.request_reply()
        await asyncio.sleep(20)
    assert replies(call) == ["Hello to you.", STORY]
    assert {failure.error.code for failure in call.of(events.Failure)} <= {"empty_answer"}  # of the last


@pytest.mark.parametrize("layout", ["append", "sampled"])
@in_virtual_time
async def test_joyvl_answers_again_when_it_has_gone_on_watching(layout):
    class Attentive(Model):
        async def __call__(self, request):
            said = any("part one" in message.text for message in request.messages)
            yield Delta("</silence>" if said or request.priority else f"</response> {STORY}")

    async with Call(adapter=JoyVLDuplexAdapter(Attentive(), layout=layout)) as call:
        call.session.push_text("A story?")
        await film(call.session, lambda t: room(), 4)
        await lose_replies(call, kept=0)
    assert replies(call) == [STORY] and call.statuses == ["interrupted", "completed"]


@pytest.mark.parametrize("kept", [0, 1], ids=["with its note", "alone"])
@pytest.mark.parametrize("adapter", ADAPTERS[:2])
@in_virtual_time
async def test_a_result_is_told_again_once_and_its_task_is_not_run_again(adapter, kept):
    (adapter := adapter(Model())).bridge = FunctionBridge(look_up)
    async with Call(adapter=adapter) as call:
        call.session.push_text("Find it.")
        await call.until(events.ReplyEnded, 2)
        await lose_replies(call, kept)
        assert replies(call) == ["Wait.", RESULT]
        call.session.request_reply()
        call.session.push_text("Hello?")
        await asyncio.sleep(20)
    assert replies(call) == ["Wait.", RESULT, "Hello to you."]
    assert [task.state for task in call.of(events.TaskChanged)] == ["running", "done"]


@in_virtual_time
async def test_joyvl_answers_a_lost_turn_and_then_tells_a_lost_result():
    async with Call(adapter=JoyVLDuplexAdapter(Model(), delegation=FunctionBridge(look_up))) as call:
        for text in ("Find it.", "Hello?"):
            call.session.push_text(text)
            await asyncio.sleep(8)
        await lose_replies(call, kept=1)
    assert replies(call) == ["Wait.", "Hello to you.", RESULT]


@pytest.mark.parametrize("adapter", ADAPTERS)
@in_virtual_time
async def test_deleting_an_earlier_reply_does_not_reopen_its_turn(adapter):
    async with Call(adapter=adapter(Model())) as call:
        for text in ("Hello?", "A story?"):
            call.session.push_text(text)
            await asyncio.sleep(20)
        call.session.delete_item(call.session.items[1].id)
        call.session.request_reply()
        await asyncio.sleep(20)
    assert replies(call) == [STORY]
