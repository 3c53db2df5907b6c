"""A recognizer that streams."""

import numpy as np
import pytest

from duplex import events
from duplex.session.log import EventLog
from duplex.speech import Recognition, Transcript
from duplex_adapters.cascade import CascadeAdapter
from tests.support.call import Call
from tests.support.fakes import DraftingRecognizer, FakeModel, FakeRecognizer
from tests.support.virtual_time import in_virtual_time


class Counting(Recognition):
    """It hears a word in each second of sound."""

    def __init__(self, on_partial, fails_in):
        self.on_partial, self.fails_in = on_partial, fails_in
        self.sound, self.words, self.is_closed = [], "", False

    def push(self, audio):
        assert not self.is_closed
        if self.fails_in == "push":
            raise OSError("the socket closed")
        self.sound.append(audio.samples)
        if (words := "word " * (sum(map(len, self.sound)) // audio.rate)) != self.words:
            self.words = words
            self.on_partial(words)

    async def flush(self):
        if self.fails_in == "flush":
            raise OSError("the socket closed")
        return Transcript(f"{self.words}end?")

    def close(self):
        self.is_closed = True
        if self.fails_in == "close":
            raise OSError("the socket closed")


class Streaming(FakeRecognizer):
    def __init__(self, fails_in=None):
        super().__init__()
        self.turns, self.fails_in = [], fails_in

    def stream(self, language, on_partial):
        if self.fails_in == "stream":
            raise OSError("the socket closed")
        self.turns.append(Counting(on_partial, self.fails_in))
        return self.turns[-1]


@in_virtual_time
async def test_it_gets_each_sample_once_and_its_partial_words_reach_the_adapter():
    class Listening(CascadeAdapter):
        async def on_partial(self, session):
            partials.append(session.items[-1].text.split())

    partials = []
    async with Call(adapter=Listening(FakeModel()), stt=Streaming()) as call:
        await call.say("turn_05")
        await call.until(events.ReplyEnded)
    (speech,), streamed = call.session.items[0].content, np.concatenate(call.stt.turns[-1].sound)
    assert np.array_equal(streamed[: len(speech.audio.samples)], speech.audio.samples)
    assert speech.transcript.endswith("word end?") and ["word", "word"] in partials
    assert not call.stt.clips and all(turn.is_closed for turn in call.stt.turns)


@pytest.mark.parametrize("fails_in", ["stream", "push", "flush"])
@in_virtual_time
async def test_its_failure_is_told_once_and_the_next_turn_is_heard(fails_in):
    async with Call(stt=Streaming(fails_in)) as call:
        await call.say("turn_03")
        assert "socket closed" in str((await call.until(events.Transcribed)).error)
        call.stt.fails_in = None
        await call.say("turn_05")
        await call.until(events.ReplyEnded)
    assert len(call.of(events.Failure)) == 1 and all(turn.is_closed for turn in call.stt.turns)


@in_virtual_time
async def test_a_failure_to_close_loses_no_turn():
    async with Call(stt=Streaming("close")) as call:
        await call.say("turn_03")
        assert (await call.until(events.ReplyEnded)).status == "completed"


@in_virtual_time
async def test_hanging_up_in_mid_turn_closes_it():
    async with Call(stt=Streaming()) as call:
        await call.say("turn_03")
    assert call.stt.turns and all(turn.is_closed for turn in call.stt.turns)


@in_virtual_time
async def test_a_reader_gets_all_the_words_so_far_each_time_they_change():
    drafts = ["", "One.", "One.", "One.", " One. ", "Won too", "", "One, two, three"]
    async with Call(stt=DraftingRecognizer(drafts, "One, two, three.")) as call:
        await call.say("turn_05")
        final = await call.until(events.Transcribed)
    texts = ["One.", "Won too", "One, two, three"]
    assert call.of(events.PartlyTranscribed)[:3] == [
        events.PartlyTranscribed(final.item_id, t) for t in texts
    ]


def test_unread_words_give_way_to_newer_ones_but_not_their_taking_back():
    log = EventLog()
    for count in range(10_000):
        log.append(events.PartlyTranscribed("first", f"{count}"))
    log.append(taken_back := events.PartlyTranscribed("first", ""))
    log.append(events.PartlyTranscribed("second", "One"))
    log.append(newest := events.PartlyTranscribed("second", "One two"))
    assert [event for _, event in log.entries] == [taken_back, newest]
