"""Phonemes for words that Kokoro's own lexicon lacks, most of them names.

gruut's English data holds the CMU dictionary, and a model of spelling that was trained on it.
"""

import base64
import contextlib
import re
import sqlite3
from importlib.resources import files

_REACH = 3  # letters on each side that the model sees
_VOWEL = "AIOWYæɑɔəɛɜɪiʊuʌ"
_TO_KOKORO = {
    "aɪ": "I",
    "aʊ": "W",
    "eɪ": "A",
    "oʊ": "O",
    "ɔɪ": "Y",
    "d͡ʒ": "ʤ",
    "t͡ʃ": "ʧ",
    "ˈɚ": "ˈɜɹ",
    "ˌɚ": "ˌɜɹ",
    "ɚ": "əɹ",
}


class Names:
    def __init__(self) -> None:
        from pycrfsuite import Tagger

        folder = files("gruut_lang_en")
        # It has no index, so a query for each word would read all of it.
        with contextlib.closing(sqlite3.connect(str(folder / "lexicon.db"))) as database:
            query = "SELECT word, phonemes FROM word_phonemes WHERE pron_order = 0"
            self._dictionary: dict[str, str] = dict(database.execute(query))
        self._model = Tagger()
        self._model.open(str(folder / "g2p" / "model.crf"))

    def look_up(self, word: str) -> str | None:
        return _as_kokoro(self._dictionary.get(word.lower(), "")) or None

    def guess(self, word: str) -> str:
        letters = [base64.b64encode(letter.encode()).decode() for letter in word.lower()]
        labels = self._model.tag([_features(letters, at) for at in range(len(letters))])
        phonemes = _as_kokoro("".join(base64.b64decode(label).decode() for label in labels))
        # The model may stress no syllable, or several.
        if "ˈ" not in phonemes:
            phonemes = re.sub(f"ˌ?(?=[{_VOWEL}])", "ˈ", phonemes, count=1)
        before, stress, after = phonemes.rpartition("ˈ")
        return before.replace("ˈ", "ˌ") + stress + after


def _features(letters: list[str], at: int) -> list[str]:
    around = range(max(0, at - _REACH), min(len(letters), at + _REACH + 1))
    features = [f"grapheme{f'{other - at:+}' if other != at else ''}:{letters[other]}" for other in around]
    return ["bias", *features, *["begin"] * (at == 0), *["end"] * (at == len(letters) - 1)]


def _as_kokoro(phonemes: str) -> str:
    for ipa, symbol in _TO_KOKORO.items():
        phonemes = phonemes.replace(ipa, symbol)
    return re.sub("[ |_]", "", phonemes)
