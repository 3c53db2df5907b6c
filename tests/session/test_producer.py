"""What the voice is given to say, and what of it counts as heard."""

import asyncio
import contextlib
import random

import numpy as np
import pytest

from duplex import Audio, ModelError, SessionConfig, events
from duplex.adapter import OutputChunk
from duplex.session.playout import Playout
from duplex.session.producer import Producer
from duplex.session.stopwatch import Stopwatch
from duplex.speech import Voice
from tests.support.call import Call
from tests.support.fakes import FakeModel, FakeVoice
from tests.support.virtual_time import in_virtual_time, now


class Polyglot(FakeVoice):
    def __init__(self):
        super().__init__()
        self.languages = []

    def synthesize(self, text, voice):
        self.languages.append(voice.language)
        return super().synthesize(text, voice)


class Failing(FakeVoice):
    """In the clause that has the word "lost"."""

    def __init__(self, how):
        super().__init__()
        self.how = how

    async def synthesize(self, text, voice):
        if "lost" not in text:
            yield await anext(super().synthesize(text, voice))
        elif self.how == "no samples":
            yield Audio(np.zeros(0, np.float32), 24_000)
        elif self.how == "an error":
            raise ModelError("the voice broke")


async def reply_to(question, answer, tts, **config):
    async with Call(
        FakeModel(answer, pieces=".", step=0.001), tts=tts, config=SessionConfig(**config)
    ) as call:
        call.session.push_text(question)
        return await call.until(events.ReplyEnded)


async def stream(*steps):
    """A step is text, or seconds to wait."""
    for step in steps:
        if isinstance(step, str):
            yield OutputChunk(step)
        else:
            await asyncio.sleep(step)


def new_producer():
    playout = Playout(24_000, lead=60)
    return Producer(playout, Stopwatch(), lambda: None, lambda call: None, 60), playout


def played(playout):
    playout.finish()
    while any(playout.take(now())):
        pass
    return playout.heard.transcript


@in_virtual_time
async def test_the_voice_gets_the_spoken_form_and_history_the_written():
    answer = "*smiles* Write to jo.lee_4@example.org. Dial * and then pay $5 million."
    ended = await reply_to("How do I pay?", answer, tts := FakeVoice())
    assert tts.texts == [
        "Write to jo dot lee underscore four at example dot org.",
        "Dial star and then pay five million dollars.",
    ]
    assert ended.item.text == answer.removeprefix("*smiles* ")


@pytest.mark.parametrize(
    ("question", "answer", "setting", "language"),
    [
        ("Was kostet das hier?", "Genau 5 € um 15:30.", None, "de"),
        ("OK", "El billete cuesta $5 a las 3:30.", None, "es"),
        ("OK", "5 €.", "fr-CA", "fr"),
        ("Please answer in German.", "Der Zug fährt um 15:30 und kostet 5 €.", "en", "de"),
    ],
)
@in_virtual_time
async def test_other_languages_reach_the_voice_as_written_and_named(question, answer, setting, language):
    await reply_to(question, answer, tts := Polyglot(), language=setting)
    assert (" ".join(tts.texts), set(tts.languages)) == (answer, {language})


@in_virtual_time
async def test_history_is_cut_by_the_length_of_the_spoken_form():
    ended = await reply_to("How much is it?", "It is $77.77 or so for you and me.", FakeVoice())
    sum_ends = FakeVoice.seconds("It is seventy-seven dollars and seventy-seven cents")
    assert ended.item.content[0].until(sum_ends - 0.5).transcript == "It is $77.77"
    ended = await reply_to("When is it?", "It is 2025-12-27 or so for you and me.", FakeVoice())
    assert ended.item.content[0].until(1).transcript == "It is"


@pytest.mark.parametrize("how", ["no samples", "no audio", "an error"])
@in_virtual_time
async def test_a_clause_with_no_sound_fails_the_reply_and_is_not_heard(how):
    ended = await reply_to("Hello?", "This is said. This is lost. So is this.", Failing(how))
    assert (ended.status, ended.item.text) == ("failed", "This is said.")
    assert isinstance(ended.error, ModelError)
    assert (await reply_to("Hello?", "All is lost.", Failing(how))).item.text == ""


@in_virtual_time
async def test_a_failed_clause_is_not_heard_in_the_sound_of_what_follows():
    producer, playout = new_producer()
    with pytest.raises(ModelError):
        await producer.speak(stream("Hello. It is lost."), Failing("an error"), Voice())
    await producer.speak(stream("Sorry about that."), FakeVoice(), Voice())
    assert played(playout) == "Hello.Sorry about that."


@pytest.mark.parametrize(
    "sentence",
    ["Your seat is number 8. ", "It is 8.", "Take plan B. ", "Come at 3 p.m. ", "Oh. Go to **Oslo.**"],
)
@in_virtual_time
async def test_a_sentence_does_not_wait_for_a_stalled_model(sentence):
    (producer, playout), tts = new_producer(), FakeVoice()
    speaking = asyncio.create_task(producer.speak(stream(sentence, 30, " Bye."), tts, Voice()))
    await asyncio.sleep(2)
    said = list(tts.texts)
    await speaking
    assert said and tts.texts == [*said, "Bye."]
    assert played(playout) == f"{sentence.strip().replace('*', '')} Bye."


@in_virtual_time
async def test_a_slow_model_is_not_cut_at_a_decimal_point():
    await new_producer()[0].speak(stream("It is $3.", 0.6, "50."), tts := FakeVoice(), Voice())
    assert tts.texts == ["It is three dollars and fifty cents."]


@in_virtual_time
async def test_an_interruption_at_any_moment_of_a_stall_leaves_nothing_running():
    for seed in range(30):
        tts, tasks = FakeVoice(lambda: 0.5), asyncio.all_tasks()
        speaking = asyncio.create_task(new_producer()[0].speak(stream("Plan B. ", 30), tts, Voice()))
        await asyncio.sleep(random.Random(seed).uniform(0, 2))
        speaking.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await speaking
        said = list(tts.texts)
        assert asyncio.all_tasks() == tasks
        await asyncio.sleep(2)
        assert tts.texts == said
