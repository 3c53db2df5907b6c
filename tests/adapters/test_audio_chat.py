"""Models that hear, with a stand-in model."""

import asyncio
import itertools
import random
import tracemalloc

import numpy as np
import pytest

from benchmarks.clips import load_clips
from duplex import (
    Audio,
    ContextOverflowError,
    DuplexSession,
    InputError,
    Item,
    MediaLimitError,
    Models,
    Profile,
    SessionConfig,
    SetupError,
    UserSpeech,
    as_engine,
    events,
)
from duplex.session.sounds import Sounds
from duplex_adapters.audio_chat import AudioChatAdapter, AudioChatPolicy
from duplex_adapters.audio_chat.turns import split
from duplex_adapters.qwen2_audio import Qwen2AudioAdapter
from tests.e2e.audio_models import clips_in
from tests.support.call import RATE, Call, voiced_samples
from tests.support.fakes import STORY, FakeModel, FakeRecognizer, pitch, tone
from tests.support.virtual_time import in_virtual_time, now


def spoken(seconds, transcript=None, hertz=440):
    return UserSpeech(Audio(tone(seconds, 16_000, hertz), 16_000), transcript)


def is_dictation(request):
    return "Write down" in request.messages[-1].text


def hearing_model(most_clips=99, most_tokens=10**6):
    """It transcribes a tone as its pitch."""

    def answer(request):
        clips = clips_in(request)
        assert all(320 < len(clip.samples) <= 30 * 16_000 and clip.rate == 16_000 for clip in clips)
        if len(clips) > most_clips:
            raise MediaLimitError(f"At most {most_clips} audio(s) may be provided in one prompt.")
        tokens = sum(len(m.text) // 4 for m in request.messages) + sum(25 * clip.seconds for clip in clips)
        if tokens + (request.sampling.max_tokens or 256) > most_tokens:
            raise ContextOverflowError("too long")
        return f"<{pitch(clips[0]):.0f} Hz>" if is_dictation(request) else "Fine."

    return FakeModel(answer)


def replies(model):
    return [request for request in model.requests if not is_dictation(request)]


def text_of(request):
    return "\n".join(message.text for message in request.messages)


def shape(request):
    """Comparable by value."""
    return [
        (message.role, [part if isinstance(part, str) else part.samples.tobytes() for part in message.parts])
        for message in request.messages
    ]


async def ask(session, *content):
    session.add_item(Item("user", content))
    session.request_reply()
    ended = await anext(event async for event in session if isinstance(event, events.ReplyEnded))
    assert (ended.status, ended.error) == ("completed", None)


def glass(seconds=0.3):
    return np.random.default_rng(0).normal(0, 0.2, round(seconds * RATE)).astype(np.float32) * np.exp(
        -np.linspace(0, 3, round(seconds * RATE), dtype=np.float32)
    )


@in_virtual_time
async def test_the_request_goes_before_the_transcript_and_holds_only_the_sound():
    asked = []
    model = FakeModel(lambda _: asked.append(now()) or "Fine.", first_delay=0)
    async with Call(model, adapter=Qwen2AudioAdapter(model), stt=FakeRecognizer(delay=1.0)) as call:
        _, stopped = await call.say("turn_00")
        await call.until(events.ReplyEnded)
    assert asked[-1] - stopped < 0.25 < 1 < call.times(events.Transcribed)[0] - stopped
    assert [type(part) for part in model.requests[-1].messages[-1].parts] == [Audio]
    assert call.history[0][1] == call.stt.said[0][1]


@in_virtual_time
async def test_sound_with_text_and_text_alone():
    model = hearing_model()
    async with DuplexSession(Qwen2AudioAdapter(model), stt=None, tts=None) as session:
        await ask(session, spoken(1, "Hi."), "Is this <|AUDIO|> a man?")
        await ask(session, "Sure?")
    _, first, answer, second = model.requests[-1].messages
    assert [type(part) for part in first.parts] == [Audio, str] and "<|AUDIO|>" not in first.text
    assert (answer.parts, second.parts) == (("Fine.",), ("Sure?",))


@pytest.mark.parametrize("most_clips", [1, 5])
@in_virtual_time
async def test_the_end_of_a_long_turn_reaches_the_model_and_nothing_is_lost(most_clips):
    samples = np.concatenate([tone(19, 16_000, 300), np.zeros(8000, np.float32), tone(25.5, 16_000, 700)])
    model = hearing_model()
    async with DuplexSession(Qwen2AudioAdapter(model, max_clips=most_clips), stt=None, tts=None) as session:
        await ask(session, UserSpeech(Audio(samples, 16_000), "Never mind."))
    *before, last = replies(model)[-1].messages[-1].parts
    assert pitch(last) == pytest.approx(700, abs=1) and 25.5 < last.seconds < 26, "cut in the pause"
    if most_clips == 1:
        assert before == ["<300 Hz>"]
    else:
        assert np.array_equal(np.concatenate([before[0].samples, last.samples]), samples)


@pytest.mark.parametrize("seed", range(20))
def test_splitting_keeps_every_sample_in_clips_that_the_model_takes(seed):
    chance = np.random.default_rng(seed)
    length = round(chance.choice([30, 30.001, 30.1, 60.001, chance.uniform(1, 130)]) * 16_000)
    samples = chance.normal(0, 0.1, length).astype(np.float32)
    samples[: chance.integers(4000)] = 0
    clips = split(Audio(samples, 16_000), 30)
    assert all(0.1 <= clip.seconds <= 30 for clip in clips)
    assert np.array_equal(np.concatenate([clip.samples for clip in clips]), samples)


@in_virtual_time
async def test_a_blip_sends_nothing():
    model = hearing_model()
    adapter = Qwen2AudioAdapter(model)
    async with Call(model, adapter=adapter, stt=None) as call:
        await call.play(tone(0.01, RATE))
        call.session.add_item(Item("user", (spoken(0.01),)))
        call.session.push_text("")  # has the adapter decide whether to answer
        await asyncio.sleep(3)
    assert model.requests == [] and call.of(events.Failure) == []


@pytest.mark.parametrize("transcribed", [True, False])
@pytest.mark.parametrize("most_clips", [1, 5])
@in_virtual_time
async def test_thirty_turns_against_a_clip_limit_that_only_a_refusal_tells(most_clips, transcribed):
    model = hearing_model(most_clips)
    words = [f"<{300 + 10 * turn} Hz>" for turn in range(30)]
    async with DuplexSession(Qwen2AudioAdapter(model), stt=None, tts=None) as session:
        for turn, text in enumerate(words):
            await ask(session, spoken(14, text if transcribed else None, 300 + 10 * turn))
    prompts = [request for request in replies(model) if len(clips_in(request)) <= most_clips]
    heard = [f"<{pitch(clip):.0f} Hz>" for clip in clips_in(prompts[-1])]
    written = [m.text for m in prompts[-1].messages if m.role == "user" and m.text]
    assert len(prompts) == 30 and written + heard == words and heard
    assert len(replies(model)) - 30 == (most_clips == 1), "a limit is learned once"
    extending = sum(shape(b)[: len(a.messages)] == shape(a) for a, b in itertools.pairwise(prompts))
    assert most_clips == 1 or extending >= 22


@pytest.mark.parametrize("seed", range(12))
@in_virtual_time
async def test_any_conversation_fits_the_limits_and_keeps_its_question(seed):
    chance = random.Random(seed)
    most_clips, context = chance.choice([1, 2, 5]), chance.choice([1024, 2048, 8192])
    engine = as_engine(model := hearing_model(most_clips, context))
    engine.profile = (
        Profile(context_tokens=context, clips=most_clips) if seed % 3 or context < 2048 else Profile()
    )
    async with DuplexSession(Qwen2AudioAdapter(engine), stt=None, tts=None) as session:
        for turn in range(25):
            for _ in range(chance.choice([0, 0, 1, 3])):
                session.add_item(Item("user", (spoken(chance.choice([1, 8, 40]), "Some words. " * 20),)))
            if chance.random() < 0.1 and session.items:
                session.delete_item(chance.choice(session.items).id)
            if chance.random() < 0.3:
                await ask(session, "Long. " * chance.choice([1, 50, 5000]) + f"Question {turn}?")
                assert model.requests[-1].messages[-1].text.endswith(f"Question {turn}?")
            else:
                await ask(session, spoken(chance.choice([1, 10, 29, 70]), "Words.", 500 + 10 * turn))
                assert pitch(clips_in(model.requests[-1])[-1]) == pytest.approx(500 + 10 * turn, abs=1)
            roles = [message.role for message in model.requests[-1].messages[1:]]
            assert roles == ["user", "assistant"] * (len(roles) // 2) + ["user"]


@in_virtual_time
async def test_with_no_recognizer_turns_go_by_sound_and_the_model_transcribes_at_low_priority():
    model = FakeModel(lambda request: "My words." if is_dictation(request) else STORY)
    async with Call(model, adapter=Qwen2AudioAdapter(model), stt=None) as call:
        await call.say("turn_00")
        await call.until(events.ReplyAudio)
        await asyncio.sleep(1)
        await call.say("back_00")
        await asyncio.sleep(1)
        assert call.statuses == []
        await call.say("barge_00")
        await call.until(events.ReplyEnded, 2)
    assert call.statuses == ["interrupted", "completed"]
    assert [event.text for event in call.of(events.Transcribed)] == ["My words."] * 2
    assert [request.priority > 0 for request in model.requests if is_dictation(request)] == [True] * 2


@in_virtual_time
async def test_a_broken_recognizer_costs_only_the_captions(caplog):
    caplog.set_level("INFO")
    model = FakeModel(lambda request: "My words." if is_dictation(request) else "Fine.")
    stt = FakeRecognizer(RuntimeError("stuck at 'my password'"))
    async with Call(model, adapter=AudioChatAdapter(model), stt=stt) as call:
        for count, clip in enumerate(["turn_00", "turn_01"], 1):
            await call.say(clip)
            await call.until(events.ReplyEnded, count)
    assert call.statuses == ["completed"] * 2 and model.last_prompt[1] == ("user", "My words.")
    assert "the chat model transcribes" in caplog.text and "password" not in caplog.text


@in_virtual_time
async def test_the_policy_decides_when_to_answer_and_to_yield():
    class EveryOther(AudioChatPolicy):
        def should_respond(self, questions):
            return len(questions) == 2

    model = FakeModel(STORY)
    async with Call(model, adapter=Qwen2AudioAdapter(model, policy=EveryOther(interruptible=False))) as call:
        await call.say("turn_00")
        await asyncio.sleep(3)
        assert model.requests == []
        await call.say("turn_01")
        await call.until(events.ReplyAudio)
        await call.say("barge_00")
        assert (await call.until(events.ReplyEnded)).status == "completed"


@pytest.mark.parametrize("typed", [False, True])
@pytest.mark.parametrize(("wait", "is_kept"), [(5, True), (25, True), (40, False)])
@in_virtual_time
async def test_a_recent_noise_comes_with_the_next_turn_only(typed, wait, is_kept):
    model = FakeModel()
    async with Call(model, adapter=Qwen2AudioAdapter(model), stt=FakeRecognizer("")) as call:
        await asyncio.sleep(1)
        await call.play(tone(0.5, RATE, 3000, level=0.9))
        await asyncio.sleep(wait)
        for count in (1, 2):
            call.session.push_text("What was that noise?") if typed else await call.say("turn_00")
            await call.until(events.ReplyEnded, count)
    turns = [message.parts[0] for message in model.requests[-1].messages if message.role == "user"]
    has_noise = [isinstance(part, Audio) and abs(pitch(part) - 3000) < 5 for part in turns]
    assert has_noise == [is_kept, False]


def is_check(request):
    return request.messages[-1].text.startswith("Can you hear")


def listening_model():
    """It says yes to a harsh sound."""

    def answer(request):
        if not is_check(request):
            return "Okay."
        return "Yes" if np.count_nonzero(np.abs(np.diff(clips_in(request)[0].samples)) > 0.15) > 20 else "No"

    return FakeModel(answer)


def checks(model):
    return [request for request in model.requests if is_check(request)]


@in_virtual_time
async def test_a_standing_instruction_asks_the_model_only_when_the_level_changes():
    model = listening_model()
    async with Call(model, adapter=Qwen2AudioAdapter(model), stt=FakeRecognizer("")) as call:
        await call.play(tone(5, RATE, level=0.01))
        call.session.set_watch("Tell me if glass breaks")
        await call.play(tone(60, RATE, level=0.01))
        assert model.requests == []
        await call.play(np.concatenate([tone(0.5, RATE), tone(15, RATE, level=0.01)]))
        assert len(checks(model)) == 1 and call.of(events.SoundAlert) == []
        for _ in range(3):
            await call.play(np.concatenate([glass(), tone(3, RATE, level=0.01)]))
        await call.play(np.concatenate([tone(15, RATE, level=0.01), glass(), tone(5, RATE, level=0.01)]))
    alerts = call.of(events.SoundAlert)
    assert [alert.time for alert in alerts] == pytest.approx([80.2, 105.1], abs=0.2)
    assert call.history == [("assistant", "I just heard it: glass breaks.")] * 2
    assert all(request.priority > 0 and "glass breaks" in text_of(request) for request in checks(model))


@pytest.mark.parametrize("has_recognizer", [True, False])
@in_virtual_time
async def test_a_spoken_instruction_stands_and_is_not_taken_for_its_own_sound(has_recognizer):
    words = "Let me know when the dog barks."
    model = FakeModel(lambda request: words if is_dictation(request) else "Yes")
    async with Call(
        model, adapter=Qwen2AudioAdapter(model), stt=FakeRecognizer(words) if has_recognizer else None
    ) as call:
        await asyncio.sleep(1)
        await call.play(voiced_samples(load_clips()["turn_00"]))
        await asyncio.sleep(8)
        assert call.session.watch_instruction == words and checks(model) == []
        call.session.push_text("Stop listening")
        await asyncio.sleep(1)
        assert call.session.watch_instruction is None


@in_virtual_time
async def test_a_sound_during_a_question_is_checked_after_it():
    model = listening_model()
    model.first_delay = 2.0
    async with Call(model, adapter=Qwen2AudioAdapter(model), stt=FakeRecognizer("")) as call:
        call.session.set_watch("Listen for breaking glass")
        await asyncio.sleep(1)
        await call.play(glass())
        await asyncio.sleep(1.5)
        call.session.push_text("What time is it?")
        await call.until(events.ReplyEnded, 2)
    assert [text for _, text in call.history[1:]] == ["Okay.", "I hear breaking glass."]


@pytest.mark.parametrize(
    ("text", "stands"),
    [
        ("Tell me if glass breaks.", True),
        ("Could you let me know when the baby starts crying?", True),
        ("tell me when you hear the doorbell", True),
        ("Alert me if the machine is silent", True),
        ("Tell me when the train leaves.", False),
        ("Tell me if this sounds right.", False),
        ("Tell me if a car alarm sounds.", True),
        ("Can you tell me if you hear me?", False),
        ("Listen for a second, what is that?", False),
        ("Tell me when the store starts selling tickets.", False),
    ],
)
@in_virtual_time
async def test_a_question_is_not_an_instruction(text, stands):
    async with DuplexSession(Qwen2AudioAdapter(FakeModel()), stt=None, tts=None) as session:
        await ask(session, text)
        assert (session.watch_instruction == text) is stands


@in_virtual_time
async def test_a_late_transcript_does_not_undo_a_later_command():
    stt = FakeRecognizer("Tell me if glass breaks.", delay=2)
    async with DuplexSession(Qwen2AudioAdapter(FakeModel()), stt=stt, tts=None) as session:
        session.add_item(Item("user", (spoken(1),)))
        session.push_text("Stop listening")
        await asyncio.sleep(5)
        assert session.watch_instruction is None


@pytest.mark.parametrize(("failures", "alerts"), [(1, 1), (99, 0)])
@in_virtual_time
async def test_a_check_that_fails_is_made_once_more(failures, alerts):
    def answer(_):
        if len(model.requests) <= failures:
            raise RuntimeError("busy")
        return "Yes"

    async with Call(
        model := FakeModel(answer), adapter=Qwen2AudioAdapter(model), stt=FakeRecognizer("")
    ) as call:
        call.session.set_watch("Tell me if glass breaks")
        await call.play(np.pad(glass(), (RATE, 10 * RATE)))
    assert (len(model.requests), len(call.of(events.SoundAlert))) == (2, alerts)


@pytest.mark.parametrize("recording", [True, False])
@in_virtual_time
async def test_a_noise_does_not_displace_a_recording_and_can_be_left_out(recording):
    model = FakeModel()
    async with Call(model, adapter=AudioChatAdapter(model, noises=recording), stt=FakeRecognizer("")) as call:
        if recording:
            call.session.add_item(Item("user", (spoken(2, "Hello."),)))
        await call.play(np.pad(glass(), RATE))
        call.session.push_text("Is the speaker angry?")
        await call.until(events.ReplyEnded)
    assert [clip.seconds for clip in clips_in(model.requests[-1])] == [2] * recording


def test_an_hour_of_noises_is_held_in_bounded_memory():
    sounds = Sounds()
    tracemalloc.start()
    try:
        for _ in range(1200):
            sounds.push(np.concatenate([tone(1, 16_000), np.zeros(32_000, np.float32)]))
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 60 * 16_000 * 4
    assert sounds.recall(3600).seconds == 10


@pytest.mark.parametrize(
    "arguments",
    [
        {"max_clips": 0},
        {"max_clips": "five"},
        {"clip_seconds": float("nan")},
        {"policy": "x"},
        {"sampling": {"a": 1}},
    ],
)
def test_a_bad_argument_is_named(arguments):
    with pytest.raises(InputError, match=next(iter(arguments))):
        Qwen2AudioAdapter(FakeModel(), **arguments)


async def test_a_model_that_cannot_hear_is_refused_at_the_start():
    engine = as_engine(FakeModel())
    engine.profile = Profile(clips=0)
    with pytest.raises(SetupError, match="takes audio"):
        async with Models(adapter="qwen2-audio", llm=engine, stt=None, tts=None):
            pass


@in_virtual_time
async def test_a_long_answer_that_is_refused_costs_the_prompt_nothing():
    config = SessionConfig(instructions="Be kind. " * 300, max_output_tokens=4096)
    adapter = Qwen2AudioAdapter(model := hearing_model(most_tokens=4096))
    async with DuplexSession(adapter, stt=None, tts=None, config=config) as session:
        await ask(session, "Well?")
    assert [request.sampling.max_tokens for request in model.requests] == [4096, None]
    assert model.last_prompt[0] == ("system", config.instructions)
