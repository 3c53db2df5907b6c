"""When the user's turn is over."""

import asyncio
import math
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.clips import SETS, clips_of, load_clips
from duplex import Audio, Engine, Item, SessionConfig, SetupError, SmartTurn, TurnDetection, events
from duplex.turns.ending import Turn
from duplex.turns.rules import LONGEST_TURN_S
from duplex_adapters.cascade import CascadeAdapter
from tests.support.call import RATE, Call, voiced_samples
from tests.support.fakes import STORY, FakeModel, FakeRecognizer
from tests.support.virtual_time import in_virtual_time, now
from tests.support.wire import Wire, b64

is_finished = TurnDetection().is_finished


def rules(**settings):
    return SessionConfig(turn_detection=TurnDetection(**settings))


def vowel(semitones, decibels):
    """A second of voice whose last 300 ms glide by so much in pitch and in level."""
    glide = np.clip((np.arange(16_000) / 16_000 - 0.7) / 0.3, 0, 1)
    phase = 2 * np.pi * np.cumsum(150 * 2 ** (semitones * glide / 12)) / 16_000
    voice = sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 12))
    return Audio(np.pad(0.1 * voice * 10 ** (decibels * glide / 20), 4000), 16_000)


@pytest.mark.parametrize(
    "text",
    [
        *[
            "Who am I talking to?",
            "Who are you?",
            "What is that?",
            "Where am I?",
            "Hi, good morning.",
            "Qui est là ?",
            "Es para mí.",
            "明日の天気は？",
            "What is it for?",
            "Me too.",
            "No, thanks.",
        ],
        *["Set it to 5.", "It costs $200.", "Milk, eggs, and rice.", "If it rains, I'll stay.", "I know."],
        *[
            "今天天气怎么样？",
            "¿Qué hora es?",
            "Wie spät ist es?",
            "Quelle heure est-il ?",
            "こんにちは",
            "मौसम कैसा है",
        ],
    ],
)
def test_words_that_sound_finished(text):
    assert is_finished(Turn(None, text)) > 0.5


@pytest.mark.parametrize(
    "text",
    [
        *[
            "I want to.",
            "Je m'appelle",
            "我叫",
            "I want to fly to.",
            "Can you book a table for?",
            "I'd like the.",
            "It was, um.",
            "Well...",
        ],
        *[
            "Could you tell me?",
            "We need milk, eggs.",
            "It is 4 7 1.",
            "If it rains tomorrow.",
            "Hello. My name is.",
        ],
        *[
            "我想去北京，然后。",
            "Quiero viajar con.",
            "Ich brauche einen.",
            "Je voudrais un.",
            "東京から、えっと",
            "मुझे चाय और",
        ],
    ],
)
def test_words_that_sound_unfinished(text):
    assert is_finished(Turn(None, text)) <= 0.1


@pytest.mark.parametrize("text", ["Play some music.", "I would love to.", "Turn it on.", "Yes, it is.", None])
def test_where_the_words_do_not_tell_the_voice_does(text):
    assert is_finished(Turn(vowel(-4, -10), text)) > 0.5 > is_finished(Turn(vowel(0, 0), text))


def test_a_rising_voice_leaves_a_hint_in_more_doubt_than_a_statement_and_a_question_finished():
    hint, statement, question = (
        is_finished(Turn(vowel(4, -10), text)) for text in ["I would love to.", "Play some music.", "Is it?"]
    )
    assert hint < statement < 0.5 and question > 0.8


def test_the_chance_rises_with_the_recognizers_own_and_falls_with_the_turns_length():
    def chance(sentence_end, seconds=2):
        return is_finished(Turn(Audio(np.zeros(seconds * 16_000), 16_000), "Play music.", (), sentence_end))

    chances = [chance(each) for each in (0, 0.3, 0.6, 0.9, 1)]
    assert chances == sorted(set(chances)) and chances[0] < 0.1 and chances[-1] > 0.7
    assert chance(0.9, 30) < chance(0.9, 10) < chance(0.9)


def after(prompt, text):
    return is_finished(Turn(None, text, (Item("assistant", (prompt,)),), sentence_end=0.95))


@pytest.mark.parametrize(
    ("prompt", "text"),
    [
        *[
            ("What is your number?", text)
            for text in ["Five.", "555.", "It's five five five.", "Fifty five."]
        ],
        *[
            ("What is your phone number?", text)
            for text in ["415-555.", "Four one five, um, five five five."]
        ],
        ("Please read me your card number.", "4111 1111 1111."),
        ("What is your phone number?", "0171 234 567."),
        ("Can you spell that?", "S M I."),
        ("Hello.", "My order number is A-95."),
        ("Hello.", "Eight three seven."),
        ("Hello.", "Eight three."),
        ("Wie lautet Ihre Kundennummer?", "Vier sieben."),
        ("¿Cuál es su teléfono?", "Es el seis uno dos."),
        ("Quel est votre numéro ?", "Zéro six douze."),
        ("Qual é o seu CPF?", "É quatro meia dois."),
    ],
)
def test_part_of_a_number_is_no_answer(prompt, text):
    assert after(prompt, text) <= 0.1


@pytest.mark.parametrize(
    ("prompt", "text"),
    [
        ("Which number?", "The blue one."),
        ("Hello.", "My phone is broken and I need a new one."),
        ("Hello.", "Call me at five."),
        ("How many people?", "Five."),
        ("How old are you?", "Twenty five."),
        ("When were you born?", "May 3, 1989."),
        ("When shall I call?", "At 4:30."),
        ("What did it cost?", "About $1,200."),
        ("Where to?", "Paris, France."),
        ("Shall I book it?", "Sure."),
    ],
)
def test_a_whole_answer_is_not_kept_waiting(prompt, text):
    assert after(prompt, text) > 0.6


def test_sure_answers_only_a_question_that_asks_for_no_more():
    assert after("What is your name?", "Sure.") < 0.5 < 0.9 < after("Is that all?", "Sure.")


@pytest.mark.parametrize("pause", [0.5, 0.75, 1.0])
@in_virtual_time
async def test_a_number_in_groups_gets_one_reply(pause):
    groups = ["Four one five.", "Five five five.", "Oh one two three."]
    async with Call("What is your number?") as call:
        call.session.push_text("Call me back.")
        await call.until(events.ReplyEnded)
        for group in groups:
            await call.say(replace(load_clips()["turn_03"], text=group))
            await asyncio.sleep(pause)
        await asyncio.sleep(5)
    assert call.history[2:] == [("user", " ".join(groups)), ("assistant", "What is your number?")]


@pytest.mark.parametrize(
    ("verdict", "wait"),
    [
        (True, 0.35),
        (7, 0.35),
        (0.6, 0.57),
        (None, 0.69),
        (0.35, 0.92),
        (0.2, 1.21),
        (False, 1.7),
        (math.nan, 1.7),
    ],
)
@in_virtual_time
async def test_the_wait_follows_the_verdict(verdict, wait):
    async with Call(FakeModel(first_delay=0, step=0), config=rules(is_finished=lambda _: verdict)) as call:
        _, ended = await call.say("turn_03")
        await call.until(events.ReplyEnded)
    assert call.times(events.ReplyStarted)[0] - ended == pytest.approx(wait, abs=0.1)


@pytest.mark.parametrize(
    "parts",
    [
        ["I want to fly to.", "Boston."],
        ["I need, um.", "a taxi."],
        ["Add milk, eggs.", "rice, beans.", "and tea."],
    ],
)
@in_virtual_time
async def test_pauses_for_thought_give_one_reply_to_all_of_it(parts):
    async with Call() as call:
        for part in parts:
            await call.say(replace(load_clips()["turn_03"], text=part))
            await asyncio.sleep(0.9)
        await asyncio.sleep(5)
    assert call.history == [("user", " ".join(parts)), ("assistant", "Here is the answer.")]


def talk(seconds):
    """Two other people, who never both stop."""
    voices = (load_clips()["agent_00"], load_clips(SETS["tuning"])["agent_00"])
    return sum(np.resize(voiced_samples(clip), round(seconds * RATE)) for clip in voices) / 2**0.5


@in_virtual_time
async def test_a_request_over_softer_talk_is_answered_at_once_and_in_full():
    request, sound = voiced_samples(load_clips()["turn_05"]), talk(20)
    sound *= 10 ** (-18 / 20) * request.std() / sound.std()
    sound[6 * RATE : 6 * RATE + len(request)] += request
    async with Call(stt=FakeRecognizer("Is my internet down?")) as call:
        ends = now() + 6 + len(request) / RATE
        await call.play(sound)
    assert call.statuses[-1] == "completed" and 0 < call.times(events.ReplyStarted)[-1] - ends < 1


@pytest.mark.parametrize("decibels", [-12, -16, 12])
@in_virtual_time
async def test_a_lone_speaker_whose_voice_drops_or_rises_is_heard_to_the_end(decibels):
    speech = np.tile(voiced_samples(load_clips()["turn_05"]), 2) / 4
    async with Call(stt=FakeRecognizer("Is my internet down?")) as call:
        await call.play(np.concatenate([speech, speech * 10 ** (decibels / 20)]))
        assert call.of(events.ReplyStarted) == []
        assert (await call.until(events.Transcribed)).seconds > 2 * len(speech) / RATE


@in_virtual_time
async def test_a_recognizer_need_not_be_hashable():
    async with Call(stt=type("Unhashable", (FakeRecognizer,), {"__hash__": None})()) as call:
        await call.say("turn_00")
        assert (await call.until(events.ReplyEnded)).status == "completed"


@pytest.mark.parametrize("loud_at", [2.5, 4, 6])
@pytest.mark.parametrize(("seconds", "decibels"), [(0.8, 12), (1.5, 18)])
@in_virtual_time
async def test_a_loud_phrase_loses_nothing_of_what_follows(loud_at, seconds, decibels):
    speech = np.resize(voiced_samples(load_clips()["turn_05"]), 10 * RATE) / 8
    speech[round(loud_at * RATE) : round((loud_at + seconds) * RATE)] *= 10 ** (decibels / 20)
    async with Call(stt=FakeRecognizer("Is my internet down?")) as call:
        await asyncio.sleep(0.5)
        await call.play(speech)
        assert call.of(events.ReplyStarted) == []
        assert (await call.until(events.Transcribed)).seconds > 10


@pytest.mark.parametrize("has_gaps", [True, False])
@pytest.mark.parametrize("seconds", [LONGEST_TURN_S + 4, 2.2 * LONGEST_TURN_S])
@in_virtual_time
async def test_a_long_speaker_is_heard_out_in_full_and_can_stop_the_reply(seconds, has_gaps):
    sentence = np.pad(voiced_samples(load_clips()["turn_05"]), (RATE // 5, 0))
    sound = np.resize(sentence, round(seconds * RATE)) if has_gaps else talk(seconds)
    async with Call(STORY, stt=FakeRecognizer("And so it went on and")) as call:
        await call.play(sound)
        assert call.of(events.ReplyStarted) == []
        await call.until(events.ReplyAudio)
        assert sum(each.seconds for each in call.of(events.Transcribed)) >= seconds
        call.stt.otherwise = ""
        await call.say("barge_05")
        await asyncio.sleep(3)
    assert call.statuses == ["interrupted"] and call.history[-1] == ("user", "Stop.")


@in_virtual_time
async def test_a_reply_that_was_asked_for_is_tried_though_the_talk_never_ends():
    async with Call(stt=FakeRecognizer("And so it went on and")) as call:
        playing = asyncio.create_task(call.play(talk(LONGEST_TURN_S + 3)))
        await asyncio.sleep(5)
        call.session.request_reply()
        await playing
        assert call.of(events.ReplyAudio)


@in_virtual_time
async def test_a_judge_may_be_slow_or_fail_and_a_stale_verdict_is_dropped():
    verdicts = [True, ValueError("it broke")]

    async def judge(speech):
        verdict = verdicts.pop(0)
        await asyncio.sleep(0.9)
        if isinstance(verdict, Exception):
            raise verdict
        return verdict

    async with Call(config=rules(is_finished=judge, max_guesses=0)) as call:
        await call.say("back_00")
        await asyncio.sleep(0.6)
        _, ended = await call.say("back_03")
        await call.until(events.ReplyEnded)
    assert call.times(events.ReplyStarted)[0] - ended > 0.9 and call.history[0] == ("user", "Yeah. Right.")
    assert "it broke" in str(call.of(events.Failure)[0].error)


@in_virtual_time
async def test_a_judge_that_hangs_holds_the_turn_only_for_the_longest_wait():
    async with Call(config=rules(is_finished=lambda turn: asyncio.Event().wait())) as call:
        _, ended = await call.say("turn_03")
        await call.until(events.ReplyEnded)
    assert call.times(events.ReplyStarted)[0] - ended == pytest.approx(1.7, abs=0.1)
    assert not call.of(events.Failure)


@in_virtual_time
async def test_a_judge_sees_what_the_agent_just_asked():
    turns = []
    async with Call("What is your number?", config=rules(is_finished=turns.append)) as call:
        call.session.push_text("Call me back.")
        await call.until(events.ReplyEnded)
        await call.say("turn_03")
        await call.until(events.ReplyEnded, 2)
    assert [item.text for item in turns[-1].history] == ["Call me back.", "What is your number?"]
    assert turns[-1].transcript == load_clips()["turn_03"].text


async def test_a_smart_turn_model_that_cannot_load_is_named(tmp_path):
    (file := tmp_path / "judge.onnx").write_text("not a network")
    for model in (file, tmp_path):
        with pytest.raises(SetupError, match=tmp_path.name):
            await SmartTurn(str(model)).start()


class Warmed(Engine):
    def __init__(self):
        self.model, self.prepared = FakeModel(), []

    def __call__(self, request):
        return self.model(request)

    async def prepare(self, request):
        self.prepared.append((now(), request))


@pytest.mark.parametrize("max_guesses", [0, 6])
@in_virtual_time
async def test_recognition_starts_on_a_guess_only_as_often_as_allowed(max_guesses):
    async with Call(stt=FakeRecognizer(""), config=rules(max_guesses=max_guesses)) as call:
        await call.say("turn_07")
        await call.until(events.ReplyEnded)
    assert (3 < len(call.stt.clips) <= 3 + max_guesses) if max_guesses else len(call.stt.clips) <= 3
    assert (call.of(events.ReplyTimed)[-1].stages["detection"] < 0.06) is bool(max_guesses)


@in_virtual_time
async def test_a_batch_recognizer_is_asked_at_most_twice_a_reply():
    requests = clips_of("turn")
    async with Call() as call:
        for count, clip in enumerate(requests, 1):
            await call.say(clip)
            await call.until(events.ReplyEnded, count)
            await asyncio.sleep(1)
    assert len(call.stt.clips) <= 2 * len(requests)


@in_virtual_time
async def test_a_batch_recognizer_skips_most_gaps_between_words_and_never_gets_all_of_a_long_turn():
    parts = [f"Part {letter} and" for letter in "abcdefghijkl"]
    async with Call(stt=FakeRecognizer("")) as call:
        for number, part in enumerate(parts, 1):
            await call.say(replace(load_clips()["turn_05"], text=part))
            await asyncio.sleep(0.15 if number % 4 else 0.9)
        await call.until(events.ReplyEnded)
    assert call.history[0] == ("user", " ".join(parts))
    assert len(call.stt.clips) <= 6 and max(clip.seconds for clip in call.stt.clips) < 15


@in_virtual_time
async def test_a_partial_transcript_warms_the_prompt_once_and_leaves_no_trace():
    engine = Warmed()
    async with Call(adapter=CascadeAdapter(engine)) as call:
        await call.say("back_00")
        await call.until(events.ReplyEnded)
        await asyncio.sleep(2)
        await call.say(replace(load_clips()["turn_03"], text="Please send the"))
        await asyncio.sleep(0.3)
        _, ended = await call.say(replace(load_clips()["turn_03"], text="report?"))
        await call.until(events.ReplyEnded, 2)
    ((when, request),) = engine.prepared
    assert when < ended and request.messages[:-1] == engine.model.requests[-1].messages[:-1]
    assert len(call.of(events.Transcribed)) == 2 and len(call.history) == 4


@in_virtual_time
async def test_the_wires_settings_change_the_servers_rules_and_keep_its_judge():
    def judge(speech):
        return True

    async def rules_after(vad):
        await wire.update(audio={"input": {"turn_detection": vad}})
        return wire.session.config.turn_detection

    async with Wire(config=rules(is_finished=judge, overlap="duck")) as wire:
        await rules_after(None)
        low, high = [
            await rules_after({"type": "semantic_vad", "eagerness": each}) for each in ("low", "high")
        ]
        fixed = await rules_after({"type": "server_vad", "silence_duration_ms": 800, "idle_timeout_ms": 5000})
    assert low.silence > high.silence and low.unfinished_silence > high.unfinished_silence
    assert (fixed.silence, fixed.idle_timeout, fixed.is_finished, fixed.overlap) == (0.8, 5, judge, "duck")


@in_virtual_time
async def test_with_an_idle_timeout_the_agent_speaks_again():
    async def stay_silent(seconds):
        for _ in range(seconds * 10):
            await wire.send("input_audio_buffer.append", audio=b64(bytes(4800)))
            await asyncio.sleep(0.1)

    async with Wire() as wire:
        await wire.update(audio={"input": {"turn_detection": {"idle_timeout_ms": 5000}}})
        await stay_silent(7)
        assert wire.of("response.created") == [], "nobody has spoken yet"
        await wire.ask()
        await stay_silent(10)
    (timeout,) = wire.of("input_audio_buffer.timeout_triggered")
    assert timeout["audio_end_ms"] - timeout["audio_start_ms"] == pytest.approx(5000, abs=150)
    assert timeout["item_id"] == wire.of("input_audio_buffer.committed")[0]["item_id"]
    assert [done["response"]["status"] for done in wire.of("response.done")] == ["completed"] * 2
