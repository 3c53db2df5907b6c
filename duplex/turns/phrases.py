"""The phrases by which words are judged. They are data: see the folder `languages`."""

import functools
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Self

from duplex.errors import SetupError
from duplex.runtime.toml_files import read_toml

Words = tuple[str, ...]

UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # scripts with no spaces between words
_LONGEST_PHRASE = 12
_QUESTION_WITHIN = 400  # characters of a text's end
_INSIDE_A_WORD = re.compile("['’‘ʼ＇`´\u00ad\u2060\ufeff]")
_BETWEEN_PHRASES = re.compile(r"[,;|!?\t\n\r、。،؛؟।•]|\s[/–—-]\s")
_MAYBE_BETWEEN_PHRASES = re.compile(r"\.\s+\w|/")


def words_in(text: str) -> Words:
    """Without case or punctuation. In unspaced scripts, each character is a word."""
    plain = unicodedata.normalize("NFKC", _INSIDE_A_WORD.sub("", text).casefold())
    kept = (c if unicodedata.category(c)[0] in "LMN" else " " for c in plain)
    return tuple(re.sub(f"([{UNSPACED}])", r" \1 ", "".join(kept)).split())


def has_words(text: str) -> bool:
    return any(character.isalnum() for character in text)


def clauses_in(text: str) -> list[Words]:
    return [words for clause in re.split(r"[,.](?!\d)|[，、。!！;।]", text) if (words := words_in(clause))]


def is_question(text: str) -> bool:
    return text.rstrip().endswith(("?", "？"))


def sentences_in(text: str) -> list[str]:
    return [part.strip() for part in re.split(r"(?<=[.!?।])\s+|(?<=[。！？])", text) if part.strip()]


def last_question(text: str) -> str | None:
    questions = re.findall(r"[^.!?।。！？]{1,300}[?？]", text[-_QUESTION_WITHIN:])
    return questions[-1].strip() if questions else None


class Phrases(frozenset[Words]):
    def start(self, words: Words) -> bool:
        return any(words[:length] in self for length in _lengths(words))

    def end(self, words: Words) -> int:
        """The length of the longest that ends `words`, or 0."""
        return max((length for length in _lengths(words) if words[-length:] in self), default=0)

    def occur_in(self, words: Words) -> bool:
        return any(self.start(words[first : first + _LONGEST_PHRASE]) for first in range(len(words)))

    def make_up(self, words: Words) -> bool:
        """Whether `words` are these phrases, one after another, and nothing else."""
        reached = {0}
        for first in range(len(words)):
            if first in reached:
                rest = words[first : first + _LONGEST_PHRASE]
                reached |= {first + length for length in _lengths(rest) if rest[:length] in self}
        return len(words) in reached


_NONE = Phrases()


@dataclass(frozen=True, repr=False)
class Language:
    acknowledgments: Phrases = _NONE
    consents: Phrases = _NONE
    courtesies: Phrases = _NONE
    hesitations: Phrases = _NONE
    stops: Phrases = _NONE
    objections: Phrases = _NONE
    repairs: Phrases = _NONE
    question_words: Phrases = _NONE
    fillers: Phrases = _NONE
    never_last: Phrases = _NONE
    needs_more: Phrases = _NONE
    hints: Phrases = _NONE
    endings: Phrases = _NONE
    prefaces: Phrases = _NONE
    opens_a_condition: Phrases = _NONE
    digits: Phrases = _NONE
    numbers: Phrases = _NONE
    dictated: Phrases = _NONE

    def __or__(self, other: "Language") -> "Language":
        return Language(**{kind: Phrases(own | other._lists[kind]) for kind, own in self._lists.items()})

    @functools.cached_property
    def vocabulary(self) -> frozenset[str]:
        return frozenset(word for phrases in self._lists.values() for phrase in phrases for word in phrase)

    @property
    def _lists(self) -> dict[str, Phrases]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


class Phrasebook:
    """The phrases that turn-taking goes by: the built-in languages, and those in `files`.

    Each is a TOML file that is named for its language, such as en.toml, and adds to what is known of it.
    They are read at once. Raises SetupError, naming the file, if one cannot be read or has an unknown list.
    """

    def __init__(self, *files: str | Path) -> None:
        self._languages = dict(_built_in())
        for file in (Path(file).expanduser() for file in files):
            name = file.stem.lower()
            self._languages[name] = self._languages.get(name, Language()) | _read(file)
        # A listener's "okay" is in any language, and too short to tell which.
        self.everywhere = functools.reduce(Language.__or__, self._languages.values())

    @classmethod
    @functools.cache
    def usual(cls) -> Self:
        """The built-in languages alone, shared by all who ask."""
        return cls()

    def language_of(self, words: Words) -> Language:
        """The one that knows most of them; English in a tie."""
        return max(self._languages.values(), key=lambda each: sum(map(each.vocabulary.__contains__, words)))


@functools.cache
def _built_in() -> Mapping[str, Language]:
    files = sorted(
        (Path(__file__).parent / "languages").glob("*.toml"), key=lambda file: (file.stem != "en", file)
    )
    return {file.stem: _read(file) for file in files}


def _read(file: Path) -> Language:
    lists = read_toml(file, "phrases", 'write each list once, like this: stops = "basta, aspetta"')
    kinds = [field.name for field in fields(Language)]
    for kind, listed in lists.items():
        if kind not in kinds:
            raise SetupError(f"'{file}' has a list '{kind}': the lists are {', '.join(kinds)}")
        if not (isinstance(listed, str | list) and all(isinstance(phrase, str) for phrase in listed)):
            raise SetupError(f"'{kind}' in '{file}' must be text, or a list of texts")
    return Language(**{kind: _phrases(listed, f"'{kind}' in '{file}'") for kind, listed in lists.items()})


def _phrases(listed: str | list[str], where: str) -> Phrases:
    text = listed if isinstance(listed, str) else "\n".join(listed)
    # Normalizing makes full-width marks plain, but would make a space of an accent typed as an apostrophe.
    parts = _BETWEEN_PHRASES.split(unicodedata.normalize("NFKC", _INSIDE_A_WORD.sub("", text)))
    for part in parts:
        if _MAYBE_BETWEEN_PHRASES.search(part) or len(words_in(part)) > _LONGEST_PHRASE:
            raise SetupError(
                f"{where} has '{part.strip()}', which may be several phrases: put commas between them."
                f" One phrase has at most {_LONGEST_PHRASE} words, with no / or full stop between them"
            )
    return Phrases(filter(None, map(words_in, parts)))


def _lengths(words: Words) -> range:
    return range(1, min(len(words), _LONGEST_PHRASE) + 1)
