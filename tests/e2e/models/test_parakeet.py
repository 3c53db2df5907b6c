"""The default recognizer, on its real weights."""

import asyncio
import contextlib
from unittest import mock

import numpy as np
import pytest
from tokenizers import Tokenizer

from benchmarks.clips import clips_of, load_clips, word_edits, words
from duplex import Audio, ModelError, Models, SessionConfig, SetupError, events
from duplex.media.audio import join
from duplex.models import choose_recognizer, with_language_of
from duplex.runtime.hub import fetch
from duplex.speech import (
    DEFAULT_STT,
    DEFAULT_TTS,
    ParakeetRecognizer,
    PiperSynthesizer,
    WhisperRecognizer,
    recognizer_for,
)
from duplex.speech.parakeet.network import Network
from duplex.speech.whisper import WHISPER_BASE
from tests.support.call import Call

pytestmark = pytest.mark.models

RATE = 16_000
STORY = load_clips()["agent_00"]


@pytest.fixture
async def parakeet():
    async with recognizer_for(DEFAULT_STT) as recognizer:
        yield recognizer


@pytest.fixture
def passes():
    """The frames that each run of the encoder was given, by call."""
    seen, encode = [], Network.encode

    def watched(network, batch):
        seen.append([len(frames) for _, frames in batch])
        return encode(network, batch)

    with mock.patch.object(Network, "encode", watched):
        yield seen


def sound(clip):
    return (load_clips()[clip] if isinstance(clip, str) else clip).audio.resampled(RATE).samples


def error(clips, heard):
    said = words(" ".join(clip.text for clip in clips))
    return word_edits(said, words(heard)) / len(said)


async def streamed(recognizer, samples, step=RATE):
    with contextlib.closing(recognizer.stream(None, lambda _: None)) as turn:
        for start in range(0, len(samples), step):
            turn.push(Audio(samples[start : start + step], RATE))
            transcript = await turn.flush()
    return transcript


async def test_a_long_turn_keeps_its_words_and_its_last_pass_is_as_short_as_its_first(parakeet, passes):
    clips = [STORY, *clips_of("turn")[5:]]
    transcript = await streamed(parakeet, join(np.pad(sound(clip), (0, RATE // 2)) for clip in clips))
    assert error(clips, transcript.text) < 0.05
    assert len(passes) > 20 and max(map(max, passes[10:])) <= max(map(max, passes[:10]))


async def test_a_recording_is_read_whole_past_the_longest_pass_and_after_a_long_silence(parakeet):
    samples = join(
        [np.zeros(20 * RATE, np.float32), sound(STORY), np.zeros(12 * RATE, np.float32), sound("turn_03")]
    )
    heard = await parakeet.transcribe(Audio(samples, RATE), "en")
    assert error([STORY, load_clips()["turn_03"]], heard) < 0.05


@pytest.mark.parametrize("length", [0, 1, 1279, 3 * RATE])
async def test_silence_of_any_length_has_no_words(parakeet, length):
    assert await parakeet.transcribe(Audio(np.zeros(length, np.float32), RATE), None) == ""


async def test_calls_that_wait_together_are_read_together_and_each_gets_its_own_words(parakeet, passes):
    clips = [load_clips()[name] for name in ("turn_00", "turn_03", "turn_05", "turn_06", "turn_07")]
    heard = await asyncio.gather(*(streamed(parakeet, np.tile(sound(clip), 3), 2 * RATE) for clip in clips))
    assert max(map(len, passes)) > 1
    assert all(error([clip] * 3, each.text) < 0.1 for clip, each in zip(clips, heard, strict=True))


@pytest.mark.parametrize("skip", [0, 1])
async def test_a_word_is_not_written_again_faster_than_anyone_could_say_it(parakeet, skip):
    """The decoder is made to want "two" at every step, over six frames."""
    two = Tokenizer.from_file(str(fetch(DEFAULT_STT, ["*.json"]) / "tokenizer.json")).token_to_id("▁two")

    def step(network, frame, token, state):
        scores = np.zeros(network.blank + 1 + len(network.durations), np.float32)
        scores[[two, network.blank, network.blank + 1 + skip]] = 30, 20, 1
        return scores, state

    with mock.patch.object(Network, "step", step):
        heard = words(await parakeet.transcribe(Audio(np.zeros(RATE // 4, np.float32), RATE), None))
    assert set(heard) == {"two"} and len(heard) <= 4


@pytest.mark.parametrize("piece", [".", "▁да"])
async def test_with_no_language_there_is_no_cyrillic_and_marks_alone_do_not_hold_it_up(parakeet, piece):
    token = Tokenizer.from_file(str(fetch(DEFAULT_STT, ["*.json"]) / "tokenizer.json")).token_to_id(piece)

    def step(network, frame, last, state):
        scores = np.zeros(network.blank + 1 + len(network.durations), np.float32)
        scores[[token, network.blank, -1]] = 30, 20, 1
        return scores, state

    with mock.patch.object(Network, "step", step):
        heard = await asyncio.wait_for(streamed(parakeet, sound(STORY)[: RATE * 3 // 2], 2 * RATE), 60)
    assert not words(heard.text)


@pytest.mark.parametrize("clip", [load_clips()["turn_03"], STORY], ids=["short", "long"])
async def test_speech_that_comes_back_as_nothing_is_read_once_more(parakeet, passes, clip):
    step = Network.step

    def deaf_at_first(network, *arguments):
        scores, state = step(network, *arguments)
        scores[network.blank] += 1000 * (len(passes) == 1)
        return scores, state

    with mock.patch.object(Network, "step", deaf_at_first):
        heard = await parakeet.transcribe(clip.audio, None)
    assert error([clip], heard) < 0.05


async def test_it_tells_a_whole_sentence_from_half_of_one(parakeet):
    whole, half = [await streamed(parakeet, sound(name)) for name in ("turn_03", "unfinished_03")]
    assert whole.sentence_end > 0.8 > half.sentence_end and whole.confidence > 0.9


async def test_a_cancelled_flush_or_a_failed_pass_loses_no_word(parakeet):
    samples = sound(STORY)
    with contextlib.closing(parakeet.stream("en-GB", lambda _: None)) as turn:
        turn.push(Audio(samples[: 5 * RATE], RATE))
        flushing = asyncio.create_task(turn.flush())
        await asyncio.sleep(0.01)
        flushing.cancel()
        turn.push(Audio(samples[5 * RATE :], RATE))
        with mock.patch.object(Network, "encode", side_effect=MemoryError), pytest.raises(ModelError):
            await turn.flush()
        assert error([STORY], (await turn.flush()).text) < 0.05


async def test_in_a_call_the_words_come_while_the_user_speaks_and_a_noise_is_no_turn(parakeet):
    async with Call(stt=parakeet) as call:
        await call.play(np.pad(load_clips()["noise_03"].audio.samples, 24_000))
        await call.play(load_clips()["turn_05"].audio.resampled(24_000).samples)
        await call.until(events.ReplyEnded)
    assert error([load_clips()["turn_05"]], call.history[0][1]) == 0 and len(call.history) == 2
    assert any(0 < len(each.text) < len(call.history[0][1]) for each in call.of(events.PartlyTranscribed))


async def test_a_language_that_it_does_not_know_goes_to_whisper(parakeet, passes):
    assert await parakeet.transcribe(load_clips()["turn_03"].audio, "ja") and not passes


async def test_a_checkpoint_is_known_by_what_it_holds(tmp_path):
    (folder := tmp_path / "mine").symlink_to(fetch(DEFAULT_STT, ["*.json"]))
    assert isinstance(recognizer_for(str(folder)), ParakeetRecognizer)
    with pytest.raises(SetupError, match="it is a 'whisper' model"):
        await ParakeetRecognizer(WHISPER_BASE).start()


async def test_the_default_voice_imposes_its_language_only_on_whisper():
    async with PiperSynthesizer(DEFAULT_TTS) as voice:
        languages = [
            with_language_of(voice, recognizer_for(stt), SessionConfig()).language
            for stt in (DEFAULT_STT, "http://127.0.0.1:1/v1", WHISPER_BASE)
        ]
    assert languages == [None, None, "en"]


@pytest.mark.parametrize(
    ("language", "kind"),
    [(None, ParakeetRecognizer), ("pt-BR", ParakeetRecognizer), ("hi", WhisperRecognizer)],
)
def test_the_default_recognizer_is_one_that_knows_the_language(language, kind):
    assert isinstance(choose_recognizer(Models(config=SessionConfig(language=language))), kind)
