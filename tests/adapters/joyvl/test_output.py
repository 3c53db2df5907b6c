"""JoyVL's three forms of output, however they are split."""

import itertools
import random

import pytest

from duplex import InputError
from duplex_adapters.joyvl import Action, OutputParser, sample_frames

MARKERS = ["</silence>", "</response>", "</delegation>", "<delegation>", "<|im_end|>"]


def parse(*pieces):
    parser, voiced = OutputParser(), ""
    for piece in pieces:
        parser.feed(piece)
        assert parser.speech.startswith(voiced), "what was voiced cannot be taken back"
        voiced = parser.speech
    parser.finish()
    assert parser.speech.startswith(voiced)
    return parser.action, parser.speech.strip(), parser.question


@pytest.mark.parametrize(
    ("output", "action", "speech", "question"),
    [
        ("</silence>", Action.SILENCE, "", ""),
        (" \n", Action.SILENCE, "", ""),
        ("</response>", Action.SILENCE, "", ""),
        ("</response> A cat.<|im_end|>", Action.RESPONSE, "A cat.", ""),
        ("A cat, and 1 < 2 <", Action.RESPONSE, "A cat, and 1 < 2 <", ""),
        ("Hmm </silence> </response> A cat.", Action.SILENCE, "", ""),
        ("Hmm </response> A cat. </silence> More.", Action.RESPONSE, "A cat.", ""),
        ("</response> Wait. </delegation> What breed?", Action.DELEGATE, "Wait.", "What breed?"),
        ("Wait. <delegation> What </response>breed?</delegation>", Action.DELEGATE, "Wait.", "What breed?"),
        ("</delegation> What breed?", Action.DELEGATE, "", "What breed?"),
        ("</response> Wait. </delegation>", Action.RESPONSE, "Wait.", ""),
        ("</response> Wait. </deleg", Action.RESPONSE, "Wait.", ""),
    ],
)
def test_each_form_whole_and_a_character_at_a_time(output, action, speech, question):
    assert parse(output) == parse(*output) == (action, speech, question)


def test_speech_is_given_out_before_the_output_ends():
    parser = OutputParser()
    parser.feed("</response> A cat. </del")
    assert parser.speech == "A cat. "


@pytest.mark.parametrize("seed", range(10))
def test_any_output_reads_the_same_however_it_is_split(seed):
    chance = random.Random(seed)
    for _ in range(300):
        pieces = chance.choices([*MARKERS, "word", " ", "<", "</", "猫", "\n"], k=chance.randint(0, 8))
        text = "".join(piece + " SECRET" * ("delegation" in piece) for piece in pieces)
        cuts = [0, *sorted(chance.choices(range(len(text) + 1), k=5)), len(text)]
        _, speech, _ = result = parse(*(text[start:end] for start, end in itertools.pairwise(cuts)))
        assert result == parse(text)
        assert not any(hidden in speech for hidden in [*MARKERS, "SECRET"])


def test_sampled_frames_are_spread_and_end_with_the_newest():
    assert sample_frames(range(100), 4) == [0, 33, 66, 99]
    for total, wanted in itertools.product(range(30), range(1, 12)):
        chosen = sample_frames(range(total), wanted)
        assert chosen == sorted(set(chosen)) and len(chosen) == min(total, wanted)
        assert chosen[-1:] == list(range(total))[-1:]
    with pytest.raises(InputError):
        sample_frames([1], 0)
