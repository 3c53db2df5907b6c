"""What the author of an adapter may rely on."""

import asyncio

import pytest

from duplex import (
    Audio,
    DuplexAdapter,
    DuplexCapability,
    DuplexError,
    DuplexSession,
    Frame,
    InputError,
    Item,
    Outcome,
    OutputChunk,
    UserSpeech,
    events,
)
from tests.support.call import Call
from tests.support.fakes import STORY, FakeRecognizer, pitch, tone
from tests.support.virtual_time import in_virtual_time, now


class Probe(DuplexAdapter):
    def __init__(self, *chunks, **capability):
        self.chunks = chunks or [OutputChunk(STORY)]
        self.capability = DuplexCapability(**capability)
        self.calls, self.views = [], []

    def capabilities(self):
        return self.capability

    async def on_input(self, session, item):
        self.calls.append(item if isinstance(item, Frame) else item.text)

    async def respond(self, session):
        self.views.append((now(), session))
        for chunk in self.chunks:
            yield chunk

    async def on_barge_in(self, session):
        self.calls.append("barge-in")

    async def on_reply_end(self, session, outcome):
        self.calls.append(outcome)


@in_virtual_time
async def test_hooks_report_each_outcome_in_order():
    async with Call(adapter=(probe := Probe())) as call:
        await call.say("unfinished_00")
        await asyncio.sleep(0.7)
        await call.say("rest_00")
        await call.until(events.ReplyAudio)
        call.session.push_text("Again.")
        await call.until(events.ReplyEnded, 2)
        probe.chunks = []
        call.session.push_text("Hush.")
        await asyncio.sleep(1)
    assert probe.calls == [
        *(Outcome.DISCARDED, "I want to fly to Boston."),
        *("barge-in", Outcome.CUT, "Again.", Outcome.HEARD),
        *("Hush.", Outcome.SILENT),
    ]


@in_virtual_time
async def test_an_adapter_that_hears_starts_on_the_sound_and_gets_the_words_later():
    async with Call(adapter=(probe := Probe(audio_in=True)), stt=FakeRecognizer(delay=2)) as call:
        _, ended = await call.say("quiz_00")
        await call.until(events.ReplyAudio)
    began, view = probe.views[-1]
    (speech,) = view.items[-1].content
    assert began < ended + 0.2 and isinstance(speech, UserSpeech) and speech.transcript is None
    assert call.history[0] == ("user", "What is the capital of France?")


@in_virtual_time
async def test_an_adapter_that_hears_needs_no_recognizer():
    async with Call(adapter=Probe(audio_in=True), stt=None) as call:
        await call.say("quiz_00")
        await call.until(events.ReplyEnded)
    assert call.statuses == ["completed"] and not call.of(events.Failure)


@in_virtual_time
async def test_an_adapters_own_voice_is_resampled_and_not_synthesized():
    chunk = OutputChunk("Beep.", audio=Audio(tone(1, 16_000), 16_000))
    async with Call(adapter=Probe(chunk, audio_out=True)) as call:
        call.session.push_text("Beep for me.")
        await call.until(events.ReplyEnded)
    sounds = [event.audio for event in call.of(events.ReplyAudio)]
    assert sum(sound.seconds for sound in sounds) == pytest.approx(1, abs=0.005)
    assert pitch(sounds[0]) == pytest.approx(440, abs=15) and sounds[0].rate == 24_000
    assert call.tts.texts == [] and call.history[-1] == ("assistant", "Beep.")


@in_virtual_time
async def test_a_slow_adapter_skips_to_the_newest_frame(picture):
    class Slow(Probe):
        async def on_input(self, session, item):
            self.calls.append(item.time)
            await asyncio.sleep(0.87)

    async with Call(adapter=(slow := Slow(video_in=True))) as call:
        for tenth in range(20):
            call.session.push_frame(Frame(picture.image, tenth))
            await asyncio.sleep(0.1)
        await asyncio.sleep(2)
    assert slow.calls == [0, 8, 17, 19]
    assert call.history == []


@in_virtual_time
async def test_a_proactive_adapter_speaks_after_a_frame(picture):
    class Watcher(Probe):
        async def watch(self, session):
            yield OutputChunk("" if session.items else "Look.")

    async with Call(adapter=Watcher(video_in=True, proactive=True)) as call:
        for _ in range(5):
            call.session.push_frame(picture)
            await asyncio.sleep(1)
    assert call.history == [("assistant", "Look.")] and call.statuses == ["completed"]


@in_virtual_time
async def test_an_adapter_can_keep_the_floor():
    class Stubborn(Probe):
        def should_barge_in(self, session, overlap):
            return False

    async with Call(adapter=Stubborn()) as call:
        call.session.push_text("Go.")
        await call.until(events.ReplyAudio)
        await call.say("barge_02")
        await call.until(events.ReplyEnded, 2)
    assert call.statuses == ["completed", "completed"]
    assert call.history[2] == ("user", "No, I meant tomorrow morning.")


@pytest.mark.parametrize(
    "method", ["on_input", "should_respond", "should_barge_in", "respond", "on_barge_in", "on_reply_end"]
)
@in_virtual_time
async def test_an_adapter_that_raises_is_reported_and_the_call_goes_on(method):
    def raise_once(*_):
        delattr(probe, method)
        raise KeyError("oops")

    setattr(probe := Probe(), method, raise_once)
    async with Call(adapter=probe) as call:
        call.session.push_text("Go.")
        await asyncio.sleep(2)
        await call.say("barge_02")
        await asyncio.sleep(20)
    assert ["oops" in str(failure.error) for failure in call.of(events.Failure)] == [True]
    assert call.history[-1] == ("assistant", STORY)


@pytest.mark.parametrize("method", ["on_input", "respond", "transcribe"])
@in_virtual_time
async def test_a_cancellation_that_escapes_is_reported_and_hangs_nothing(method):
    async def hook(*_):
        delattr(culprit, method)
        raise asyncio.CancelledError

    async def stream(*_):
        yield await hook()

    async with Call(adapter=(probe := Probe())) as call:
        culprit = call.stt if method == "transcribe" else probe
        setattr(culprit, method, stream if method == "respond" else hook)
        for _ in range(2):
            call.session.add_item(Item("user", (UserSpeech(Audio(tone(1, 16_000), 16_000)),)))
            call.session.request_reply()
            await asyncio.sleep(20)
    assert len(call.of(events.Failure)) == 1 and call.history[-1] == ("assistant", STORY)
    assert (Outcome.FAILED in probe.calls) == (method == "respond")


@in_virtual_time
async def test_hanging_up_tells_the_adapter_how_its_reply_ended():
    async with Call(adapter=(probe := Probe())) as call:
        call.session.push_text("Go.")
        await call.until(events.ReplyAudio)
    assert probe.calls == ["Go.", Outcome.CUT]


@in_virtual_time
async def test_an_adapters_background_task_ends_with_the_session():
    class Busy(Probe):
        async def on_input(self, session, item):
            self.task = session.spawn(asyncio.sleep(1000))

    async with Call(adapter=(busy := Busy())) as call:
        call.session.push_text("Go.")
        await asyncio.sleep(0.1)
    assert busy.task.cancelled()


@in_virtual_time
async def test_a_picture_is_refused_by_an_adapter_that_cannot_see(picture):
    async with Call(adapter=Probe()) as call:
        with pytest.raises(InputError, match="cannot see"):
            call.session.add_item(Item("user", (picture,)))


@in_virtual_time
async def test_a_session_that_is_not_read_gives_up_with_an_error():
    async with DuplexSession(Probe(), stt=None, tts=None) as session:
        for _ in range(9000):
            session.add_item(item := Item("system", ("note",)))
            session.delete_item(item.id)
            await asyncio.sleep(0)
        session.poll()
        with pytest.raises(DuplexError, match="unread"):
            await anext(session)


def test_a_session_that_is_not_open_says_so():
    with pytest.raises(DuplexError, match="async with"):
        DuplexSession(Probe()).push_text("Hello")
