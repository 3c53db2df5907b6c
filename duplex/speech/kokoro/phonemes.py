"""Text to Kokoro's phonemes, by the rules of the text's language."""

import functools
import unicodedata
from importlib.util import find_spec
from typing import TYPE_CHECKING

from duplex.speech.espeak import espeak_voice
from duplex.speech.kokoro.english import English
from duplex.speech.kokoro.names import Names

if TYPE_CHECKING:
    from piper.phonemize_espeak import EspeakPhonemizer

# Kokoro has one symbol for each of these pairs of espeak-ng's.
_JOINED = {"aɪ": "I", "aʊ": "W", "eɪ": "A", "oʊ": "O", "ɔɪ": "Y", "dz": "ʣ", "dʒ": "ʤ", "ts": "ʦ", "tʃ": "ʧ"}


def phonemize(text: str, language: str, is_british: bool) -> str:
    """Without Piper, which brings espeak-ng, every language is read as English."""
    if language == "en" or not find_spec("piper"):
        return _english("gb" if is_british else "us").phonemize(text)
    phonemes = " ".join("".join(sentence) for sentence in _espeak().phonemize(espeak_voice(language), text))
    for pair, symbol in _JOINED.items():
        phonemes = phonemes.replace(pair, symbol)
    return phonemes.replace(unicodedata.normalize("NFD", "ç"), "ç")


@functools.cache
def _english(dialect: str) -> English:
    return English(dialect, _names())


@functools.cache
def _names() -> Names:
    return Names()


@functools.cache
def _espeak() -> "EspeakPhonemizer":
    from piper.phonemize_espeak import EspeakPhonemizer

    return EspeakPhonemizer()
