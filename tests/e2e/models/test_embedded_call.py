"""The default models, called through the unmodified `openai` SDK."""

import asyncio
import base64
import contextlib

import numpy as np
import pytest
import pytest_asyncio
from openai import AsyncOpenAI

from benchmarks import word_error
from benchmarks.clips import load_clips, words
from duplex import Audio, Models
from duplex.media.pcm import PcmDecoder
from duplex.server.run import serving
from duplex.speech import DEFAULT_TTS, PiperSynthesizer, Voice, WhisperRecognizer
from duplex.speech.timing import word_marks
from duplex.speech.whisper import WHISPER_BASE
from tests.support.wire import b64, message

pytestmark = [pytest.mark.models, pytest.mark.asyncio(loop_scope="module")]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def sdk():
    async with serving(Models(), "127.0.0.1", 0) as url:
        yield AsyncOpenAI(api_key="unused", base_url=f"{url}/v1")


@contextlib.asynccontextmanager
async def calling(sdk):
    async with asyncio.timeout(300), sdk.realtime.connect(model="duplex") as connection:
        yield connection


async def say(connection, audio):
    pcm = audio.resampled(24_000).pcm16() + bytes(48_000)
    for start in range(0, len(pcm), 4800):
        await connection.input_audio_buffer.append(audio=b64(pcm[start : start + 4800]))
        await asyncio.sleep(0.1)


async def hear(connection):
    """The next response, and its sound."""
    pcm = b""
    while (event := await connection.recv()).type != "response.done":
        assert event.type != "error", event.error
        if event.type == "response.output_audio.delta":
            pcm += base64.b64decode(event.delta)
    return event.response, Audio(PcmDecoder().decode(pcm), 24_000)


def transcript(response):
    return words(response.output[0].content[0].transcript)


async def test_a_spoken_conversation_with_an_interruption(sdk):
    clips = load_clips()
    async with calling(sdk) as connection:
        await say(connection, clips["quiz_04"].audio)
        assert "tokyo" in transcript((await hear(connection))[0])

        wish = {"type": "input_text", "text": "Tell me a long story about a dragon."}
        await connection.conversation.item.create(item=message("user", wish))
        await connection.response.create(response={"max_output_tokens": 20})
        response, sound = await hear(connection)
        heard = words(await WhisperRecognizer(WHISPER_BASE).transcribe(sound, "en"))
        assert sum(word in transcript(response) for word in heard) > len(heard) / 2

        await connection.conversation.item.create(item=message("user", wish))
        await connection.response.create()
        await anext(event async for event in connection if event.type == "response.output_audio.delta")
        await say(connection, clips["quiz_03"].audio)
        cut, _ = await hear(connection)
        assert (cut.status, cut.status_details.reason) == ("cancelled", "turn_detected")
        assert "jupiter" in transcript((await hear(connection))[0])


async def test_a_question_about_a_picture(sdk, picture):
    image = {"type": "input_image", "image_url": f"data:image/jpeg;base64,{b64(picture.jpeg)}"}
    question = {"type": "input_text", "text": "What shape and color is this?"}
    async with calling(sdk) as connection:
        await connection.conversation.item.create(item=message("user", image, question))
        await connection.response.create()
        assert {"red", "circle"} <= set(transcript((await hear(connection))[0]))


async def test_word_error_stays_near_stock_whisper():
    ours, stock = await word_error.measure()
    assert ours <= stock + word_error.MOST_POINTS_WORSE


async def test_whisper_hears_past_30_seconds_and_nothing_in_silence():
    whisper, clips = WhisperRecognizer(WHISPER_BASE), load_clips()
    long = np.concatenate([clips[name].audio.samples for name in ["agent_00"] * 2 + ["quiz_04"]])
    assert len(long) > 30 * 24_000
    assert words(await whisper.transcribe(Audio(long, 24_000), "en"))[-1] == "japan"
    assert await whisper.transcribe(Audio(np.zeros(48_000), 24_000), "en") == ""


@pytest.mark.parametrize("gap", [0.3, 1, 2])
@pytest.mark.parametrize("names", ["quiz_00 quiz_04", "quiz_01 quiz_03", "turn_03 barge_00 turn_00"])
async def test_whisper_neither_drops_nor_repeats_a_sentence_around_a_pause(names, gap):
    clips = [load_clips()[name] for name in names.split()]
    sound = np.concatenate(
        [part for clip in clips for part in (np.zeros(int(gap * 24_000)), clip.audio.samples)][1:]
    )
    heard = words(await WhisperRecognizer(WHISPER_BASE).transcribe(Audio(sound, 24_000), "en"))
    assert len(heard) == pytest.approx(sum(len(words(clip.text)) for clip in clips), abs=1)


async def test_estimated_word_times_fit_a_real_voice():
    """Where word seven is thought to end, about seven words have been said. The voice is random."""
    text = "The old lighthouse keeper climbed all the stairs and lit his lamp before the ships came home."
    counts = []
    for _ in range(5):
        (audio,) = [audio async for audio in PiperSynthesizer(DEFAULT_TTS).synthesize(text, Voice())]
        (seventh, _), (eighth, _) = word_marks(text, audio.seconds)[6:8]
        cut = Audio(audio.samples[: int((seventh + eighth) / 2 * audio.rate)], audio.rate)
        counts.append(len(words(await WhisperRecognizer(WHISPER_BASE).transcribe(cut, "en"))))
    assert np.median(counts) in (6, 7, 8)
