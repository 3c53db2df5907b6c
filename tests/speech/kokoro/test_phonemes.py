"""English into Kokoro's phonemes, with no espeak-ng."""

import random
import subprocess
import sys

import pytest

from duplex.speech.kokoro.phonemes import phonemize


@pytest.mark.parametrize(
    ("text", "phonemes"),
    [
        ("To record a record.", "tə ɹəkˈɔɹd ɐ ɹˈɛkəɹd."),
        ("I've read the end", "ˌIv ɹˈɛd ði ˈɛnd"),
        ("Gate A, 8 PM", "ɡˈAt ˈA, ˈAt pˌiˈɛm"),
        ("Siobhan's café", "ʃɪvˈɔnz kæfˈA"),
        ("Zaxtrovia", "zˌækstɹˈOviə"),
        ("APIs", "ˌApˌiˈIz"),
        ("butter", "bˈʌTəɹ"),
    ],
)
def test_words_names_and_letters(text, phonemes):
    assert phonemize(text, "en", is_british=False) == phonemes


def test_a_british_voice_has_its_own_lexicon():
    assert phonemize("Hello", "en", is_british=True) == "həlˈQ"


def test_every_made_up_word_is_said():
    for seed in range(500):
        chance = random.Random(seed)
        word = "".join(chance.choices("aeiouybcdghklmnprstwxzABEIS'-é7", k=chance.randrange(1, 12)))
        assert phonemize(word, "en", is_british=bool(seed % 2)) or not word.strip("'-"), word


def test_it_runs_where_piper_is_not_installed():
    program = (
        "import sys; sys.modules['piper'] = None\n"
        "from duplex.speech.kokoro.phonemes import phonemize\n"
        "assert phonemize('Okonkwo', 'en', False) and phonemize('Guten Tag', 'de', False)"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
