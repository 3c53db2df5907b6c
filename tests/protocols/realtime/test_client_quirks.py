"""What Pipecat and LiveKit Agents rely on beyond the `openai` types. tests/e2e/clients runs them."""

import pytest

from benchmarks.clips import load_clips
from tests.support.virtual_time import in_virtual_time
from tests.support.wire import Wire, b64, message, text_message


@pytest.mark.parametrize("transcription", [{}, {"language": "en"}, {"model": None}])
@in_virtual_time
async def test_a_session_always_names_its_transcription_model(transcription):
    async with Wire() as wire:
        updated = await wire.update(audio={"input": {"transcription": transcription}})
    for session in (wire.events[0]["session"], updated):
        assert session["audio"]["input"]["transcription"]["model"] == "duplex"


@pytest.mark.parametrize("turn_detection", [{}, None])
@in_virtual_time
async def test_a_turns_words_come_after_its_new_item_and_not_also_with_it(turn_detection):
    async with Wire() as wire:
        await wire.update(audio={"input": {"turn_detection": turn_detection}})
        await wire.send("input_audio_buffer.append", audio=b64(load_clips()["turn_00"].audio.pcm16()))
        if turn_detection is None:
            await wire.send("input_audio_buffer.commit")
            await wire.send("response.create")
        await wire.until("response.done")
    (sound,) = wire.of("conversation.item.added")[0]["item"]["content"]
    later = [
        event["transcript"] for event in wire.of("conversation.item.input_audio_transcription.completed")
    ]
    assert (sound["transcript"], later) == (None, ["What was said."])


@in_virtual_time
async def test_an_assistants_message_may_hold_input_text():
    async with Wire() as wire:
        await wire.send("conversation.item.create", item=text_message("Look it up."))
        note = message("assistant", {"type": "input_text", "text": "One moment."})
        await wire.send("conversation.item.create", item=note)
        await wire.ask()
        await wire.until("response.done")
    assert ("assistant", "One moment.") in wire.model.last_prompt and not wire.errors


@in_virtual_time
async def test_harmless_refusals_are_in_the_words_that_livekit_knows():
    async with Wire() as wire:
        await wire.send("response.cancel")
        for event_id in ("chat_ctx_create_1", "chat_ctx_create_2"):
            await wire.send(
                "conversation.item.create", item=text_message("Hi.", id="mine"), event_id=event_id
            )
    late_cancel, repeat = wire.errors
    assert late_cancel["code"] == "response_cancel_not_active"
    assert late_cancel["message"].startswith("Cancellation failed")
    assert repeat["code"] == "item_create_duplicate_item_id"


@in_virtual_time
async def test_retrieving_an_unknown_item_gets_the_code_that_pipecat_survives():
    async with Wire() as wire:
        await wire.send("conversation.item.retrieve", item_id="gone", event_id="rci_gone")
    assert [(e["code"], e["event_id"]) for e in wire.errors] == [
        ("item_retrieve_invalid_item_id", "rci_gone")
    ]
