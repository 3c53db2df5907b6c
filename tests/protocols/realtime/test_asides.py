"""Responses outside the conversation."""

import asyncio

import pytest

from duplex import ModelError, tool_call
from duplex_adapters.cascade import CascadeAdapter
from tests.support.fakes import STORY, FakeModel
from tests.support.virtual_time import in_virtual_time
from tests.support.wire import Wire, b64, message, text_message

WRITTEN = {"conversation": "none", "output_modalities": ["text"]}


def judge(request):
    return "billing" if request.messages[0].text == "Classify." else STORY


def texts(wire):
    return [item.text for item in wire.session.items]


@in_virtual_time
async def test_a_written_one_runs_beside_a_reply_and_leaves_no_trace():
    async with Wire(FakeModel(judge)) as wire:
        wire.has_asides = True
        await wire.ask("My bill is wrong.")
        await asyncio.sleep(1)
        await wire.send(
            "response.create", response=WRITTEN | {"instructions": "Classify.", "metadata": {"a": "b"}}
        )
        aside, story = [(await wire.until("response.done", count))["response"] for count in (1, 2)]
    assert (aside["metadata"], aside["output"][0]["content"][0]["text"]) == ({"a": "b"}, "billing")
    assert wire.model.last_prompt == [("system", "Classify."), ("user", "My bill is wrong.")]
    assert story["status"] == "completed" and texts(wire) == ["My bill is wrong.", STORY]
    assert len(wire.of("conversation.item.added")) == 2 and not wire.errors


@pytest.mark.parametrize("conversation", ["auto", "none"])
@pytest.mark.parametrize("modality", ["audio", "text"])
@in_virtual_time
async def test_input_takes_the_place_of_the_conversation(conversation, modality):
    async with Wire("Fine.") as wire:
        for name in "ab":
            await wire.send("conversation.item.create", item=text_message(f"Item {name}.", id=name))
        given = [{"type": "item_reference", "id": "a"}, text_message("Own.")]
        await wire.send(
            "response.create",
            response={"conversation": conversation, "output_modalities": [modality], "input": given},
        )
        assert (await wire.until("response.done"))["response"]["status"] == "completed"
    prompt = str(wire.model.last_prompt)
    assert "Item a." in prompt and "Own." in prompt and "Item b." not in prompt
    assert texts(wire) == ["Item a.", "Item b.", *["Fine."] * (conversation == "auto")]
    assert bool(wire.sound) == (modality == "audio")


@in_virtual_time
async def test_a_spoken_one_that_is_cut_can_be_truncated_and_keeps_no_words():
    async with Wire(STORY) as wire:
        await wire.send("response.create", response={"conversation": "none", "input": []})
        await asyncio.sleep(2)
        await wire.send("response.cancel")
        item = (await wire.until("response.done"))["response"]["output"][0]
        await wire.send("conversation.item.truncate", item_id=item["id"], content_index=0, audio_end_ms=900)
    assert item["content"][0]["transcript"] and not any(texts(wire)) and not wire.errors


@in_virtual_time
async def test_written_ones_are_limited_cancelled_and_ended_with_the_call():
    async with Wire(FakeModel(first_delay=30)) as wire:
        wire.has_asides = True
        for _ in range(5):
            await wire.send("response.create", response=WRITTEN)
        await asyncio.sleep(1)
        await wire.send("response.cancel", response_id=wire.of("response.created")[1]["response"]["id"])
        await asyncio.sleep(1)
        assert wire.model.open_streams == 3
    assert [error["code"] for error in wire.errors] == ["rate_limit_exceeded"] and not wire.model.open_streams
    assert [done["response"]["status"] for done in wire.of("response.done")] == ["cancelled"] * 4


@in_virtual_time
async def test_a_written_one_calls_the_clients_function_or_fails_by_itself():
    def fail(_):
        raise ModelError("the model is away")

    async with Wire(FakeModel(tool_call("label", topic="bills"))) as wire:
        await wire.send("response.create", response=WRITTEN | {"tools": [{"name": "label"}]})
        (call,) = (await wire.until("response.done"))["response"]["output"]
        wire.model.answer = fail
        await wire.send("response.create", response=WRITTEN)
        failed = (await wire.until("response.done", 2))["response"]
    assert (call["name"], call["arguments"]) == ("label", '{"topic": "bills"}') and not texts(wire)
    assert failed["status_details"]["error"]["message"] == "the model is away"


@pytest.mark.parametrize(
    ("item", "code"),
    [
        ({"type": "item_reference", "id": "nope"}, "item_not_found"),
        (message("user", {"type": "input_audio", "audio": "AAAA"}), "unsupported_content"),
    ],
)
@in_virtual_time
async def test_input_that_no_model_could_take_is_refused(item, code):
    async with Wire() as wire:
        await wire.send("response.create", response={"input": [item]})
    assert [error["code"] for error in wire.errors] == [code] and not wire.of("response.created")


@pytest.mark.parametrize("modality", ["audio", "text"])
@pytest.mark.parametrize("by_reference", [False, True])
@in_virtual_time
async def test_it_waits_for_the_words_of_a_turn_that_was_just_spoken(modality, by_reference):
    async with Wire() as wire:
        await wire.send("input_audio_buffer.append", audio=b64(bytes(24_000)))
        await wire.send("input_audio_buffer.commit")
        given = [{"type": "item_reference", "id": wire.session.items[0].id}] if by_reference else None
        await wire.send(
            "response.create", response=WRITTEN | {"output_modalities": [modality], "input": given}
        )
        await wire.until("response.done")
    assert wire.model.last_prompt[-1] == ("user", "What was said.")


@pytest.mark.parametrize("modality", ["audio", "text"])
@in_virtual_time
async def test_it_fails_if_its_adapter_cannot_take_the_input(modality, monkeypatch):
    monkeypatch.setattr(CascadeAdapter, "on_input", lambda *_: 1 / 0)
    async with Wire() as wire:
        await wire.send(
            "response.create",
            response={"output_modalities": [modality], "input": [text_message("A.")], "conversation": "none"},
        )
        assert (await wire.until("response.done"))["response"]["status"] == "failed"
