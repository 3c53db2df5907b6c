"""The user's words on the wire, while they speak."""

import asyncio

import numpy as np
import pytest

from benchmarks.clips import load_clips
from duplex import Audio, events
from duplex.protocols.realtime.deltas import Deltas
from tests.support.call import RATE, voiced_samples
from tests.support.fakes import STORY, DraftingRecognizer
from tests.support.virtual_time import in_virtual_time
from tests.support.wire import Wire, b64

DELTA, COMPLETED = (f"conversation.item.input_audio_transcription.{step}" for step in ("delta", "completed"))
DRAFTS = ["What.", "What is.", "what is the", "What is the wether.", "What is the weather in"]
FINAL = "What is the weather in Oslo?"


async def say(wire, clip, silence=0.0):
    voice = voiced_samples(load_clips()[clip]) if clip else []
    samples = np.concatenate([voice, np.zeros(int(silence * RATE))])
    for start in range(0, len(samples), RATE // 50):
        chunk = Audio(samples[start : start + RATE // 50], RATE)
        await wire.send("input_audio_buffer.append", audio=b64(chunk.pcm16()))
        await asyncio.sleep(0.02)


def drafting(**options):
    return Wire(stt=DraftingRecognizer(DRAFTS, FINAL), **options)


def deltas(wire):
    return "".join(event["delta"] for event in wire.of(DELTA))


def transcripts(wire):
    return [event["transcript"] for event in wire.of(COMPLETED)]


@pytest.mark.parametrize(
    ("texts", "sent"),
    [
        (["I want.", "I want to go.", "I want to go home."], ["I want", " to go", " home", "."]),
        (["Yes.", "Yes. And", "Yes. And you?"], ["Yes", ". And", " you", "?"]),
        (["Hel", "Hello", "Hello"], ["Hel", "lo", "", ""]),
        (["so I", "So, I think"], ["so I", " think", ""]),
        (["two to Rome", "Two tickets to Rome now"], ["two to Rome", " now", ""]),
        (["a b c", "a", "a b c d"], ["a b c", "", " d", ""]),
        (["twenty five of them", "25 of them left"], ["twenty five of them", " left", ""]),
        (["ice cream", "I scream loudly"], ["ice cream", " loudly", ""]),
        (["no no", "No, no, no"], ["no no", " no", ""]),
        (["我想。", "我向去北京。"], ["我想", "去北京", "。"]),
        (["मुझे पानी।", "मुझको पानी चाहिए"], ["मुझे पानी", " चाहिए", ""]),
        (["...", "Hi"], ["", "Hi", ""]),
    ],
)
def test_a_delta_holds_only_what_is_new(texts, sent):
    turn = Deltas()
    assert [*(turn.advance("item", text) for text in texts), turn.rest("item", texts[-1])] == sent


@in_virtual_time
async def test_words_go_out_during_the_turn_and_the_transcript_corrects_them():
    async with drafting() as wire:
        await say(wire, "turn_05")
        assert deltas(wire).startswith("What is the wether in") and not wire.of(COMPLETED)
        await say(wire, None, silence=2)
    assert deltas(wire) == "What is the wether in Oslo?" and transcripts(wire) == [FINAL]
    (started,) = wire.of("input_audio_buffer.speech_started")
    assert wire.events.index(started) < wire.events.index(wire.of(DELTA)[0])
    assert {event["item_id"] for event in wire.of(DELTA) + wire.of(COMPLETED)} == {started["item_id"]}


@in_virtual_time
async def test_none_go_out_with_transcription_off():
    async with drafting() as wire:
        await wire.update(audio={"input": {"transcription": None}})
        await say(wire, "turn_05", silence=2)
        await wire.until("response.done")
    assert not wire.of(DELTA) + wire.of(COMPLETED)


@pytest.mark.parametrize(("words", "sent"), [("Yeah.", ""), ("Stop.", "Stop.")])
@in_virtual_time
async def test_words_over_a_reply_go_out_only_if_they_interrupt_it(words, sent):
    async with Wire(STORY, stt=DraftingRecognizer([words], words)) as wire:
        await wire.ask()
        await say(wire, None, silence=1)
        await say(wire, "barge_05", silence=2)
    assert deltas(wire) == sent and len(wire.of("input_audio_buffer.speech_started")) == bool(sent)


@pytest.mark.parametrize("cause", ["no words", "cleared"])
@in_virtual_time
async def test_a_dropped_turns_words_are_taken_back(cause):
    async with Wire(stt=DraftingRecognizer(DRAFTS, "")) as wire:
        await say(wire, "turn_05")
        if cause == "cleared":
            await wire.send("input_audio_buffer.clear")
        await say(wire, None, silence=2)
    assert wire.of(DELTA) and transcripts(wire) == [""] and not wire.session.items
    assert wire.of(COMPLETED)[0]["item_id"] == wire.of(DELTA)[0]["item_id"]


@in_virtual_time
async def test_a_turn_that_the_client_commits_keeps_its_words():
    async with drafting() as wire:
        await say(wire, "turn_05")
        await wire.send("input_audio_buffer.commit")
        await say(wire, None, silence=2)
    assert deltas(wire) == "What is the wether in Oslo?" and transcripts(wire) == [FINAL]


@pytest.mark.parametrize("final", [FINAL, DRAFTS[-1], ""])
@in_virtual_time
async def test_a_client_that_missed_a_turns_end_gets_it_and_no_word_twice(final):
    async with Wire(stt=DraftingRecognizer(DRAFTS, final), extensions=True) as wire:
        await say(wire, "turn_05")
        await asyncio.gather(wire.drop(unnoticed=3), say(wire, None, silence=2))
        await wire.until(COMPLETED)
        kept = [event for _, event in wire.session.log.entries if isinstance(event, events.PartlyTranscribed)]
    assert deltas(wire).count("What") == 1 and transcripts(wire) == [final]
    assert not any(event.text for event in kept)
