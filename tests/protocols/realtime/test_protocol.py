"""OpenAI's Realtime protocol. Leaving a `Wire` checks all events' shapes, and each response's end."""

import asyncio
import base64
import itertools

import pytest

from benchmarks.clips import load_clips
from duplex import Audio, ModelError
from duplex.engines.content import media_of
from duplex.media.pcm import PcmDecoder, encode
from tests.support.fakes import STORY, FakeModel, FakeVoice, pitch, tone
from tests.support.virtual_time import in_virtual_time
from tests.support.wire import Wire, b64, message, text_message

MANUAL = {"input": {"turn_detection": None}}


@in_virtual_time
async def test_a_spoken_turn_gives_the_events_in_the_protocols_order():
    async with Wire() as wire:
        await wire.send("input_audio_buffer.append", audio=b64(load_clips()["turn_00"].audio.pcm16()))
        done = await wire.until("response.done")
    kinds = [event["type"] for event in wire.events if not event["type"].endswith("transcript.delta")]
    assert [kind for kind, _ in itertools.groupby(kinds)] == [
        "session.created",
        "input_audio_buffer.speech_started",
        "input_audio_buffer.speech_stopped",
        "input_audio_buffer.committed",
        "conversation.item.added",
        "conversation.item.done",
        "conversation.item.input_audio_transcription.delta",
        "conversation.item.input_audio_transcription.completed",
        "response.created",
        "response.output_item.added",
        "conversation.item.added",
        "response.content_part.added",
        "response.output_audio.delta",
        "response.output_audio.done",
        "response.output_audio_transcript.done",
        "response.content_part.done",
        "response.output_item.done",
        "conversation.item.done",
        "response.done",
    ]
    assert done["response"]["output"][0]["content"][0]["transcript"] == "Here is the answer."
    assert done["response"]["usage"]["total_tokens"] == 13
    assert len({event["item_id"] for event in wire.events[1:4]}) == 1


@in_virtual_time
async def test_session_updates_merge():
    async with Wire() as wire:
        vad = {"type": "server_vad", "silence_duration_ms": 700}
        await wire.update(instructions="Be brief.", audio={"input": {"turn_detection": vad}})
        await wire.update(audio={"output": {"voice": "marin", "speed": 1.2}}, max_output_tokens=50)
        session = await wire.update(audio={"input": {"turn_detection": {"threshold": 0.6}}})
        assert (session["instructions"], session["max_output_tokens"]) == ("Be brief.", 50)
        assert session["audio"]["output"]["voice"] == "marin"
        detection = session["audio"]["input"]["turn_detection"]
        assert (detection["silence_duration_ms"], detection["threshold"]) == (700, 0.6)

        await wire.update(audio={"input": {"turn_detection": {"type": "semantic_vad", "eagerness": "low"}}})
        session = await wire.update(audio={"input": {"turn_detection": {"type": "server_vad"}}})
        assert session["audio"]["input"]["turn_detection"]["silence_duration_ms"] == 350
        await wire.ask(max_output_tokens="inf")
        await wire.until("response.done")
        assert wire.model.requests[0].sampling.max_tokens is None
        assert (await wire.update(audio=MANUAL))["audio"]["input"]["turn_detection"] is None


@in_virtual_time
async def test_a_client_may_send_back_the_session_that_it_was_given():
    async with Wire() as wire:
        given = wire.events[0]["session"]
        assert await wire.update(**given) == given


@pytest.mark.parametrize(
    ("wire_format", "encoding", "rate"),
    [
        ({"type": "audio/pcm", "rate": 24_000}, "pcm16", 24_000),
        ({"type": "audio/pcmu"}, "pcmu", 8000),
        ({"type": "audio/pcma"}, "pcma", 8000),
    ],
)
@in_virtual_time
async def test_manual_turns_in_each_audio_format(wire_format, encoding, rate):
    async with Wire() as wire:
        await wire.update(
            audio={
                "input": {"format": wire_format, "turn_detection": None},
                "output": {"format": wire_format},
            }
        )
        await wire.send("input_audio_buffer.append", audio=b64(b"\1" * 999))
        await wire.send("input_audio_buffer.clear")
        await wire.send("input_audio_buffer.append", audio=b64(encode(Audio(tone(1, rate), rate), encoding)))
        await wire.send("input_audio_buffer.commit")
        await asyncio.sleep(2)
        assert not wire.of("response.created")
        await wire.send("response.create")
        await wire.until("response.done")
    assert pitch(wire.stt.clips[0]) == pytest.approx(440, abs=2)
    assert wire.stt.clips[0].seconds == pytest.approx(1, abs=0.005)
    reply = Audio(PcmDecoder().decode(wire.sound, encoding), rate)
    assert reply.seconds == pytest.approx(FakeVoice.seconds("Here is the answer."), abs=0.01)
    assert reply.samples.mean() == pytest.approx(0.25, abs=0.01)


@in_virtual_time
async def test_text_output_has_no_audio():
    async with Wire() as wire:
        await wire.ask(output_modalities=["text"], metadata={"topic": "test"})
        done = await wire.until("response.done")
    assert wire.of("response.output_text.done")[0]["text"] == "Here is the answer." and not wire.sound
    assert done["response"]["metadata"] == {"topic": "test"}


@in_virtual_time
async def test_items_of_each_kind_reach_the_model_and_can_be_retrieved_and_deleted(picture):
    image = {"type": "input_image", "image_url": f"data:image/jpeg;base64,{b64(picture.jpeg)}"}
    sound = {"type": "input_audio", "audio": b64(Audio(tone(1, 24_000), 24_000).pcm16())}
    async with Wire() as wire:
        for item in (
            text_message("Forget this.", id="gone"),
            text_message("Hello."),
            message("assistant", {"type": "output_text", "text": "Hi."}),
            message("user", image, sound, id="media"),
        ):
            await wire.send("conversation.item.create", item=item)
        await wire.send("conversation.item.delete", item_id="gone")
        await wire.send("response.create")
        await wire.until("response.done")
        await wire.send("conversation.item.retrieve", item_id="media")
    assert wire.model.last_prompt[1:] == [
        ("user", "Hello."),
        ("assistant", "Hi."),
        ("user", "What was said."),
    ]
    assert len(media_of(wire.model.requests[-1].messages)) == 1
    image, sound = wire.of("conversation.item.retrieved")[0]["item"]["content"]
    assert image["image_url"].startswith("data:image/jpeg") and sound["transcript"] == "What was said."
    assert len(base64.b64decode(sound["audio"])) == 48_000


@in_virtual_time
async def test_video_frames_reach_the_model_and_do_not_pile_up(picture):
    async with Wire(extensions=True) as wire:
        for second in range(5):
            await wire.send("duplex.video.append", image=b64(picture.jpeg), time=second)
        await wire.ask()
        await wire.until("response.done")
    assert [frame.time for frame in media_of(wire.model.requests[0].messages)] == [4]
    assert len(wire.session.items) == 2
    assert wire.of("duplex.response.timing")[0]["stages_ms"]["first_token"] == 150


@in_virtual_time
async def test_truncating_cuts_the_history_to_what_the_client_played():
    async with Wire(STORY) as wire:
        await wire.ask()
        item_id = (await wire.until("response.output_item.added"))["item"]["id"]
        await asyncio.sleep(4)
        await wire.send("conversation.item.truncate", item_id=item_id, content_index=0, audio_end_ms=2000)
        await wire.send("conversation.item.retrieve", item_id=item_id)
    item = wire.of("conversation.item.retrieved")[0]["item"]
    assert item["content"][0]["transcript"] == "This is part one of a long story."
    assert wire.of("conversation.item.truncated") and not wire.errors


@in_virtual_time
async def test_a_typed_item_interrupts_and_one_answer_follows_with_no_error():
    async with Wire(STORY) as wire:
        await wire.ask()
        await wire.until("response.output_audio.delta")
        await asyncio.sleep(1)
        await wire.ask("Something else.")
        await asyncio.sleep(30)
    details = [done["response"]["status_details"] for done in wire.of("response.done")]
    assert details == [{"type": "cancelled", "reason": "turn_detected"}, None] and not wire.errors


@pytest.mark.parametrize("after", [0, 0.1, 1])
@pytest.mark.parametrize("ending", ["cancel", "delete", "hang up", "failure", "token limit"])
@in_virtual_time
async def test_every_response_that_is_created_is_done_once(ending, after):
    def fail(_):
        raise ModelError("it broke")

    async with Wire(FakeModel(fail if ending == "failure" else STORY)) as wire:
        await wire.ask(max_output_tokens=8 if ending == "token limit" else "inf")
        await asyncio.sleep(after)
        if ending == "cancel":
            await wire.send("response.cancel")
        elif ending == "delete":
            await wire.send("conversation.item.delete", item_id=wire.session.items[-1].id)
        if ending != "hang up":
            await wire.until("response.done")
    (done,) = wire.of("response.done")
    expected = {"failure": "failed", "token limit": "incomplete"}.get(ending, "cancelled")
    assert done["response"]["status"] == ("completed" if ending == "delete" and after < 1 else expected)
