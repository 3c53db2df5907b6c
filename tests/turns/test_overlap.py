"""Sounds over a reply: acknowledgments, noises, stops, and the three policies."""

import asyncio
import random
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.clips import SETS, load_clips
from duplex import (
    Audio,
    InputError,
    Item,
    Phrasebook,
    SessionConfig,
    SetupError,
    TurnDetection,
    UserSpeech,
    events,
)
from duplex.turns.ending import Turn
from duplex.turns.overlap import asks_for_silence, is_aside
from duplex.turns.phrases import words_in
from tests.session.test_interruptions import start_story
from tests.support.call import RATE, Call
from tests.support.fakes import STORY, FakeRecognizer, FakeVoice, HummingVoice
from tests.support.virtual_time import in_virtual_time, now

USUAL = Phrasebook.usual()
HUM = load_clips(SETS["tuning"])["acknowledgment_00"]


def saying(text, clip="back_01"):
    return replace(load_clips()[clip] if isinstance(clip, str) else clip, text=text)


def aside(text, clip="back_01", last_heard="", phrases=USUAL):
    return is_aside(UserSpeech(saying(text, clip).audio, text), 0.5, last_heard, phrases)


def policy(overlap):
    return SessionConfig(turn_detection=TurnDetection(overlap=overlap))


def played(call):
    return np.concatenate([chunk.audio.samples for chunk in call.of(events.ReplyAudio)])


@pytest.mark.parametrize(
    "text",
    [
        *[
            "Mm-hm.",
            "Mhmmm",
            "Uh-huh!",
            "Oh, OK.",
            "Yeah, yeah, that’s true.",
            "Oh no.",
            "Bow right.",
            "Well, yeah.",
            "Well",
            "Sound spood.",
        ],
        *["嗯", "嗯嗯，对对对。", "好的", "Ajá.", "Sí, claro.", "हाँ।", "अच्छा, ठीक है"],
        *[
            "Ja, genau.",
            "Ach so!",
            "D'accord.",
            "Oui, tout à fait.",
            "はい。",
            "うんうん",
            "なるほど、そうですね",
        ],
    ],
)
def test_an_acknowledgment_is_an_aside(text):
    assert aside(text)


@pytest.mark.parametrize(
    ("text", "needs_no_answer"),
    [
        *[
            (text, True)
            for text in ["Stop.", "Stop?", "Okay, stop it, please!", "Hold on a second.", "No, no, wait."]
        ],
        *[(text, True) for text in ["停", "等一下。", "¡Para!", "Espera.", "रुको", "Moment mal.", "Arrête !"]],
        *[(text, True) for text in ["ちょっと待って", "やめてください"]],
        *[
            (text, False)
            for text in ["No.", "Okay, but", "What?", "Not right.", "Louder.", "Stop the timer."]
        ],
        *[
            (text, False)
            for text in ["不对", "好的，但是", "No, gracias.", "नहीं", "Ja, aber", "Non.", "いいえ"]
        ],
    ],
)
def test_an_interruption_is_no_aside_and_a_bare_stop_needs_no_answer(text, needs_no_answer):
    assert not aside(text)
    assert asks_for_silence(text, USUAL) is needs_no_answer


@pytest.mark.parametrize(
    "text",
    "Incorrect.|I disagree.|I misunderstood.|Next.|Nine.|Yes, if|Okay, so|Huh?|You sure?|Turn right.|Uh-uh."
    "|啊？|没明白|ठीक है पर|Vale, y"
    "|Don't stop.|Not enough.|Wait, is that right?|Wait, go on.|No pare.|Arrête pas.|रुको मत".split("|"),
)
def test_what_only_looks_like_an_acknowledgment_or_a_stop_is_answered(text):
    assert not aside(text) and not asks_for_silence(text, USUAL)


@in_virtual_time
async def test_a_stop_phrase_over_the_end_of_a_question_is_its_answer():
    async with Call(question := "For how long shall I set the timer?") as call:
        await start_story(call, FakeVoice.seconds(question) - 0.4)
        await call.say(saying("One minute."))
        await call.until(events.ReplyEnded, 2)


@pytest.mark.parametrize("text", ["Yeah.", "Sure.", "Mm-hmm.", "Ja."])
@pytest.mark.parametrize("delay", [-0.1, 0.3, 1.0])
@pytest.mark.parametrize("overlap", ["pause", "duck", "never"])
@in_virtual_time
async def test_a_yeah_straight_after_a_question_reaches_the_model_as_its_answer(text, delay, overlap):
    question = "Do you want the early one?"
    async with Call(f"{question} {STORY}", config=policy(overlap)) as call:
        await start_story(call, FakeVoice.seconds(question) + delay)
        await call.say(saying(text))
        await call.until(events.ReplyStarted, 2)
    assert call.model.last_prompt[-1] == ("user", text) and question[:-5] in call.model.last_prompt[-2][1]


@pytest.mark.parametrize(
    ("question", "delay", "text"),
    [
        ("Do you want the early one?", 3, "Yeah."),
        ("So what did she find?", 0.3, "Yeah."),
        ("Shall I?", 0.3, "Ha ha."),
    ],
)
@in_virtual_time
async def test_what_cannot_be_the_answer_to_a_question_is_an_aside(question, delay, text):
    async with Call(f"{question} {STORY}") as call:
        await start_story(call, FakeVoice.seconds(question) + delay)
        await call.say(saying(text))
        await call.until(events.ReplyEnded)
    assert call.statuses == ["completed"] and len(call.history) == 2


def test_a_hum_is_an_aside_whatever_words_it_came_back_as():
    assert aside("I'm home.", HUM) and not aside("I'm home.") and not aside("No.", HUM)


def test_the_agents_own_words_read_back_are_an_aside_unless_questioned():
    assert aside("Gate twelve.", last_heard="It leaves from gate twelve, at")
    assert not aside("Billing.", last_heard="You can say billing, support, or")
    assert not aside("Next week.", last_heard="Today or next week? We also")
    assert not aside("Gate twelve?", last_heard="It leaves from gate twelve, at") and not aside(
        "Gate twelve."
    )


@pytest.mark.parametrize("seed", range(10))
def test_any_transcript_is_judged(seed):
    chance, pieces = random.Random(seed), [*"aehmou ,.?'-1́\0嗯はहाँ\ud800", "stop", "okay", "mm" * 500]
    for _ in range(100):
        text = "".join(chance.choices(pieces, k=chance.randrange(12)))
        assert not (aside(text) and asks_for_silence(text, USUAL))
        assert all(word and " " not in word for word in words_in(text))
        assert 0 < TurnDetection().is_finished(Turn(None, text, (Item("assistant", (text[::-1],)),))) < 1


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        ('acknowledgments = "Va bene, già"', "utf-8"),
        ('acknowledgments = ["va bene", "GIÀ"]\r\n', "utf-8-sig"),
        ('acknowledgments = """\nva bene\ngià,\n"""', "utf-8"),
    ],
)
def test_a_users_file_adds_phrases(tmp_path, content, encoding):
    (file := tmp_path / "it.toml").write_text(content, encoding)
    assert aside("Va bene, già, okay.", phrases=Phrasebook(file)) and not aside("Va bene, già, okay.")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"yes, no", "not TOML"),
        (b"stops = '\xe9'", "UTF-8"),
        (b"stop = 'x'", "'stop'"),
        (b"stops = [1]", "text"),
    ],
)
def test_a_bad_file_of_phrases_is_named(tmp_path, content, cause):
    (file := tmp_path / "it.toml").write_bytes(content)
    with pytest.raises(SetupError, match=cause) as refusal:
        Phrasebook(file)
    assert "it.toml" in str(refusal.value)


@pytest.mark.parametrize("text", ["Mm-hm.", "Yeah.", "嗯", "Ajá."])
@in_virtual_time
async def test_a_reply_goes_on_through_an_acknowledgment_and_then_stops_for_stop(text):
    async with Call(STORY) as call:
        await start_story(call)
        await call.say(saying(text))
        await asyncio.sleep(2)
        assert call.statuses == [] and call.times(events.ReplyAudio)[-1] > now() - 0.1
        await call.say("barge_05")
        await asyncio.sleep(10)
    assert call.statuses == ["interrupted"] and len(call.model.requests) == 1
    assert call.history[2:] == [("user", "Stop.")]


@in_virtual_time
async def test_stop_is_answered_when_there_was_nothing_to_stop_or_more_follows():
    async with Call(STORY) as call:
        await call.say("barge_05")
        await call.until(events.ReplyAudio)
        await call.say("barge_05")
        await asyncio.sleep(0.25)
        await call.say("turn_03")
        await call.until(events.ReplyStarted, 2)
    assert call.model.last_prompt[-1] == ("user", "Stop. How far away is the moon?")


def cough():
    """Bursts of breath through a throat's resonances, with no pitch."""
    chance, burst = np.random.default_rng(1), round(0.25 * RATE)
    hertz = np.fft.rfftfreq(burst, 1 / RATE)
    throat = sum(1 / (1 + ((hertz - centre) / 150) ** 2) for centre in (600, 1400, 2500))
    bursts = [np.fft.irfft(np.fft.rfft(chance.normal(size=burst)) * throat) for _ in range(2)]
    return np.concatenate([0.6 * each * np.exp(-np.arange(burst) / 2000) for each in bursts]).astype(
        np.float32
    )


@pytest.mark.parametrize("threshold", [0.4, 0.02])
@in_virtual_time
async def test_a_reply_goes_on_through_a_cough_and_a_door_that_the_recognizer_finds_words_in(threshold):
    config = SessionConfig(turn_detection=TurnDetection(threshold=threshold))
    async with Call(STORY, stt=FakeRecognizer("Bye, everyone."), config=config) as call:
        await start_story(call)
        for noise in (cough(), *(load_clips()[f"noise_0{number}"].audio.samples for number in range(4))):
            await call.play(noise)
            await asyncio.sleep(1)
        await call.until(events.ReplyEnded)
    assert call.history == [("user", "Tell me a story."), ("assistant", STORY)]
    assert len(played(call)) / RATE == pytest.approx(FakeVoice.seconds(STORY), abs=0.01)
    assert call.stt.clips, "the voice detector was fooled"


@pytest.mark.parametrize("overlap", ["pause", "duck"])
@in_virtual_time
async def test_giving_way_and_going_on_make_no_click(overlap):
    async with Call(STORY, tts=FakeVoice(), config=policy(overlap)) as call:
        await start_story(call)
        await call.say("back_01")
        await call.until(events.ReplyEnded)
    sound = played(call)
    assert sound.min() == pytest.approx(0.25 * {"pause": 0, "duck": 0.2}[overlap], abs=1e-3)
    assert np.abs(np.diff(sound)).max() < 0.002 and sound[-1] == 0.25


@in_virtual_time
async def test_a_ducked_reply_never_pauses_and_still_stops():
    async with Call(STORY, tts=HummingVoice(), config=policy("duck")) as call:
        await start_story(call)
        await call.say("back_01")
        await asyncio.sleep(1)
        assert np.diff(call.times(events.ReplyAudio)).max() < 0.05
        await call.say("barge_02")
        await call.until(events.ReplyEnded, 2)
    assert call.statuses == ["interrupted", "completed"]


@in_virtual_time
async def test_a_reply_that_never_yields_plays_whole_and_real_words_are_answered_after_it():
    async with Call(STORY, config=policy("never")) as call:
        await start_story(call)
        await call.say("back_01")
        await asyncio.sleep(1)
        await call.say("barge_02")
        await call.until(events.ReplyEnded, 2)
    assert call.statuses == ["completed"] * 2 and played(call).min() == 0.25
    assert call.history[2] == ("user", load_clips()["barge_02"].text)
    assert call.times(events.SpeechStarted)[0] >= call.times(events.ReplyEnded)[0], (
        "a client would drop its buffer"
    )


@pytest.mark.parametrize("settings", [{"overlap": "mute"}, {"idle_timeout": 0}])
def test_a_bad_setting_is_named(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        TurnDetection(**settings)


@pytest.mark.parametrize("length", [0, 1, 700, 16_000])
def test_silence_of_any_length_is_judged(length):
    speech = Turn(Audio(np.zeros(length, np.float32), 16_000), "Tomatoes")
    assert is_aside(speech, 0.2, "", USUAL) and TurnDetection().is_finished(speech)
