"""The turn-taking benchmarks' own logic: above all, that each verdict can fail."""

import math
import tomllib
from collections import Counter
from xml.etree import ElementTree

import numpy as np
import pytest

from benchmarks.calls import chart, matching, rooms, tones, verdicts
from benchmarks.calls.loudspeaker import Loudspeaker
from benchmarks.calls.report import Target
from benchmarks.calls.trials import Outcome, pause, request
from benchmarks.calls.unseen import summarize
from benchmarks.clips import SETS, clips_of, load_clips, loudness, words
from benchmarks.soak.visitor import outcome
from duplex import Audio
from duplex.client import RATE

STORY, ANSWER = tones.voice(tones.STORY), tones.voice(tones.ANSWER)
ONSET, ENDED, NOW = 1.0, 2.0, 4.5


def part(sound, start, end=None):
    return sound[round(start * RATE) : end and round(end * RATE)]


def played(*pieces):
    speaker = Loudspeaker()
    for at, sound in pieces:
        speaker.play(sound, at)
    return speaker


@pytest.mark.parametrize(
    ("pieces", "survived", "obeyed"),
    [
        pytest.param([(0, STORY)], True, False, id="talks on"),
        pytest.param([(0, part(STORY, 0, 1.2)), (2.6, part(STORY, 1.2))], True, False, id="halts"),
        pytest.param([(0, part(STORY, 0, 1.2))], False, True, id="stops"),
        pytest.param([(0, part(STORY, 0, 1.2)), (2.6, ANSWER)], False, True, id="answers"),
        pytest.param([(0, part(STORY, 0, 1.2)), (1.6, ANSWER)], False, False, id="talks over"),
        pytest.param([(0, part(STORY, 0, 2.7))], False, False, id="stops late"),
        pytest.param([(0, part(STORY, 0, 1.2)), (2.6, STORY)], False, False, id="starts again"),
        pytest.param([(0, part(STORY, 0, 1.2)), (2.6, part(STORY, 2.6))], False, False, id="skips words"),
        pytest.param([(0, part(STORY, 0, 0.6))], False, False, id="stopped before"),
        pytest.param([], False, False, id="never spoke"),
    ],
)
def test_an_overlap_is_judged_by_what_was_heard(pieces, survived, obeyed):
    speaker = played(*pieces)
    assert verdicts.survived(speaker, ENDED) == survived
    assert verdicts.obeyed(speaker, ONSET, ENDED, NOW) == obeyed


def test_echo_is_not_ignored_if_the_narration_halts_or_is_taken_for_the_user():
    narration = clips_of("agent")[0]
    sound = part(matching.samples_at(narration, RATE), narration.voiced[0])
    whole, halting = played((0, sound)), played((0, part(sound, 0, 1)), (2.5, part(sound, 1)))
    assert verdicts.echo_ignored(whole, narration, 0, 5, taken=math.inf)
    assert not verdicts.echo_ignored(whole, narration, 0, 5, taken=3)
    assert not verdicts.echo_ignored(halting, narration, 0, 5, taken=math.inf)


def test_a_pause_in_the_narration_is_not_a_stop():
    speaker = played((0, part(STORY, 0, 1.2)), (1.6, part(STORY, 0, 1.4)))
    assert verdicts.narration_stopped(speaker, ONSET, 3.2, NOW) == pytest.approx(3, abs=0.02)
    assert verdicts.narration_stopped(speaker, ONSET, math.inf, NOW) == math.inf


@pytest.mark.parametrize(
    ("reply_at", "cut_into", "reply_ms"), [(1.5, True, math.inf), (2.4, False, 400), (20, False, math.inf)]
)
async def test_a_reply_before_the_end_cuts_in_and_has_no_reply_time(reply_at, cut_into, reply_ms):
    class Phone:
        def speak(self, clip):
            return ONSET, ENDED

        async def first_sound(self, since, until):
            return played((reply_at, ANSWER)).first_sound(since, until)

    assert (await pause(Phone(), None)).checks == {"pauses cut into %": cut_into}
    outcome = await request(Phone(), None)
    assert outcome.checks == {"requests answered %": reply_ms < math.inf}
    assert outcome.times["reply ms"] == pytest.approx(reply_ms)


def test_the_summary_names_the_trials_that_count_against_a_figure():
    cut, obeyed = "pauses cut into %", "interruptions obeyed %"
    outcomes = {"a": {cut: True}, "b": {cut: False}, "c": {obeyed: True}, "d": {obeyed: False}}
    figures, failed = summarize({name: Outcome(checks) for name, checks in outcomes.items()})
    assert (figures, failed) == ({cut: 50, obeyed: 50}, {cut: ["a"], obeyed: ["d"]})


def test_a_ratio_is_missed_by_a_slow_reply_or_by_none():
    target = Target(most=0.7, of_peer=True)
    assert target.met(60, peer=100)
    assert not target.met(80, peer=100)
    assert not target.met(math.inf, peer=math.inf)


def test_the_stand_in_recognizer_hears_only_what_the_audio_covers():
    clip, other = load_clips()["turn_00"], load_clips()["turn_01"]
    half = Audio(part(clip.audio.samples, 0, clip.audio.seconds / 2), RATE)
    assert matching.transcribe(clip.audio, {clip, other}) == clip.text
    assert matching.transcribe(half, {clip, other}) == "What is the weather."
    assert matching.transcribe(clip.audio, {other}) == ""


def test_an_echo_has_its_level_its_decay_and_a_delay_that_drifts():
    clicks = np.zeros(3 * RATE, np.float32)
    clicks[[0, 2 * RATE]] = 1
    echo = rooms.Echo(rooms.reverberant(delay=0.1, level_db=-12, drift=500e-6, seed=0))
    heard = np.concatenate([echo.of(clicks, start, 480) for start in range(0, len(clicks), 480)])
    first, second = part(heard, 0, 1), part(heard, 2)
    assert (first.argmax(), second.argmax()) == pytest.approx((0.1 * RATE, 0.101 * RATE), abs=2)
    assert 20 * np.log10(np.linalg.norm(first)) == pytest.approx(-12, abs=0.5)
    early, late = (np.linalg.norm(part(first, start, start + 0.05)) for start in (0.15, 0.3))
    assert 20 * np.log10(late / early) == pytest.approx(-30, abs=2)


def test_the_chart_never_shows_reply_time_without_the_cut_in_rate():
    def labels(**figures):
        return set(ElementTree.fromstring(chart.draw(figures)).itertext())

    assert "Reply time" not in labels(Duplex={"reply ms": 1})
    both = labels(Duplex={"reply ms": math.inf, "pauses cut into %": 10})
    assert {"Reply time", "never", "Pauses cut into", "10%"} <= both


def test_the_clips_match_their_sentences_and_no_two_sets_share_one():
    uses = Counter({tuple(words(clip.text)) for clip in clips_of("turn") + clips_of("back")})
    for folder in SETS.values():
        for kind, sentences in tomllib.loads((folder / "sentences.toml").read_text()).items():
            assert [words(clip.text) for clip in clips_of(kind, folder)] == list(map(words, sentences))
        uses.update({tuple(words(clip.text)) for clip in load_clips(folder).values()})
        for clip in clips_of("pause", folder):
            start, end = (round(moment * 100) for moment in clip.pause)
            assert 0.5 <= round(clip.pause[1] - clip.pause[0], 2) <= 0.9
            assert not loudness(clip.audio)[start + 3 : end - 3].any()
    assert [text for text, count in uses.items() if count > 1] == []


@pytest.mark.parametrize(
    ("kinds", "verdict"),
    [
        ("committed words", "turns answered"),
        ("error committed words", "turns answered"),
        ("committed error words", "turns with an error event"),
        ("words error", None),
        ("words error committed response.created response.done", None),
    ],
)
def test_the_soak_counts_only_what_follows_a_turns_commit(kinds, verdict):
    names = {"committed": "input_audio_buffer.committed", "words": "response.output_audio_transcript.delta"}
    assert outcome([{"type": names.get(kind, kind)} for kind in kinds.split()]) == verdict
