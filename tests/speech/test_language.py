"""A text's language, from its words."""

import pytest

from duplex.speech.language import language_of, rules_for


@pytest.mark.parametrize(
    ("text", "expected", "found"),
    [
        ("Das kostet 5 €.", None, "de"),
        ("Son las 3:30.", None, "es"),
        ("你好。", "en", "zh"),
        ("$5.", None, None),
        ("", "pt-BR", "pt"),
        ("Rio de Janeiro.", "en", "en"),
        ("Der Zug fährt heute um 15 Uhr ab.", "en", "de"),
        ("I can only answer that in English.", "de", "en"),
        ("Ek is baie bly om jou te ontmoet.", "af", "af"),
        ("\ud800 \0", None, None),
    ],
)
def test_the_words_overrule_what_was_expected_only_when_they_are_clear(text, expected, found):
    assert language_of(text, expected) == found


def test_a_voice_leaves_its_own_rules_only_for_words_of_the_other_language():
    assert rules_for("Der Zug fährt heute ab.", "de-AT", "en") == "de"
    assert rules_for("That is four dollars.", "de", "en") == "en"
    assert rules_for("Der Zug fährt heute ab.", "../de", "en") == "en"
