"""Choosing among a synthesizer's voices."""

import pytest

from duplex.speech import Voice
from duplex.speech.installed import choose_voice, language_in_name, names_in

VOICES = {"amy": "en", "joe": "en", "eva": "de", "kim": None}


@pytest.mark.parametrize(
    ("voice", "chosen"),
    [
        (Voice(), "amy"),
        (Voice("joe", language="en-GB"), "joe"),
        (Voice("marin"), "amy"),
        (Voice("kim", language="en"), "kim"),
        (Voice("joe", language="de-DE"), "eva"),
        (Voice("eva", language="en"), "amy"),
        (Voice("joe", language="fr"), "joe"),
    ],
)
def test_the_voice_that_was_asked_for_speaks_unless_only_another_has_the_language(voice, chosen):
    assert choose_voice(VOICES, voice) == chosen


def test_a_list_of_names_tells_their_languages():
    names = names_in(" de_DE-eva_k-low, ef_dora,,alloy,ef_dora")
    assert [language_in_name(name) for name in names] == ["de", "es", None]
