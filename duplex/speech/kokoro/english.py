"""English text to Kokoro's phonemes, from the lexicons of misaki, which Kokoro was trained with.

Only misaki's data is used: its code needs spaCy, and espeak-ng for the words that it lacks.
"""

import json
import re
import unicodedata
from importlib.resources import files

from duplex.speech.english.numbers import cardinal, digits
from duplex.speech.kokoro.names import Names

_UNACCENTED = str.maketrans(
    {"’": "'", "ß": "ss", "ø": "o", "Ø": "O", "ł": "l", "Ł": "L", "æ": "ae", "–": "—"}
)
_VOWELS = "AIOQWYaiuæɑɒɔəɛɜɪʊʌᵻ"
_INITIALS = ("AM", "US", "IT", "ID", "LA", "PA", "MA", "AD", "AI", "ETA", "EST", "WHO")
# The word before tells most verbs from the nouns that are spelled alike, as in "to record" and "a record".
_ROLE_AFTER = {
    word: role
    for role, words in {
        "VERB": "to i you we they who please will would can could should must may might don't didn't "
        "doesn't won't can't i'll we'll you'll let's me not",
        "VBN": "have has had i've we've you've been was were be already",
        "NOUN": "a an the my your his her its our their this no any of in for",
    }.items()
    for word in words.split()
}


class English:
    def __init__(self, dialect: str, names: Names) -> None:
        """`dialect` is "us" or "gb"."""
        self._names, self._is_british = names, dialect == "gb"
        self._lexicon: dict[str, str | dict[str, str | None]] = {}
        for grade in ("silver", "gold"):
            self._lexicon |= json.loads((files("misaki") / "data" / f"{dialect}_{grade}.json").read_bytes())

    def phonemize(self, text: str) -> str:
        tokens, said = self._tokens(text), [""]
        for at in reversed(range(len(tokens))):  # a small word depends on the sound that follows it
            previous = tokens[at - 1].lower() if at else ""
            said.append(self._token(tokens[at], previous, said[-1].lstrip(" ˈˌ")[:1]))
        # Version 1.0 of the model has these symbols for the flap and the glottal stop.
        return "".join(reversed(said)).strip().replace("ɾ", "T").replace("ʔ", "t")

    def _tokens(self, text: str) -> list[str]:
        plain = unicodedata.normalize("NFKD", text.translate(_UNACCENTED))
        plain = re.sub(r"[\u0300-\u036f]|(?<=\bMr)\.|(?<=\bMrs)\.|(?<=\bMs)\.", "", plain)
        plain = re.sub(r"\b(?:[A-Za-z]\.){2,}", lambda initials: initials[0].upper().replace(".", " "), plain)
        plain = re.sub(r"\d+", lambda run: f" {(cardinal if len(run[0]) < 7 else digits)(run[0])} ", plain)
        plain = re.sub(r"\s-\s|\s\(|\)(?=\s)", ", ", plain)
        tokens: list[str] = []
        for token in re.findall(r"[A-Za-z]+(?:['-][A-Za-z]+)*|[;:,.!?—]", plain):
            is_whole = not token[0].isalpha() or token in self._lexicon
            tokens += [token] if is_whole else token.split("-")
        return tokens

    def _token(self, token: str, previous: str, next_sound: str) -> str:
        if not token[0].isalpha():
            return token
        is_last, is_before_vowel = not next_sound.isalpha(), bool(next_sound) and next_sound in _VOWELS
        weak = {
            "a": "ɐ" if token == "a" or not previous or previous in ".!?:" else "ˈA",
            "an": "ɐn",
            "i": "ˌI",
            "the": "ði" if is_before_vowel else "ðə",
            "to": "tʊ" if is_before_vowel else "tə",
        }
        if not is_last and token.lower() in weak:
            return " " + weak[token.lower()]
        roles = (_ROLE_AFTER.get(previous, ""), "None" if is_last else "")
        return " " + self._word(token, roles)

    def _word(self, word: str, roles: tuple[str, ...]) -> str:
        if len(word) == 1 or word in _INITIALS:
            return self._spelled(word)
        if re.fullmatch("[A-Z]{2,}s", word):
            return self._with_ending(self._word(word[:-1], ()), "s")
        is_short_capitals = word.isupper() and len(word) <= 3
        if known := self._listed(word, roles) or (not is_short_capitals and self._unlisted(word, roles)):
            return known
        if is_short_capitals or not re.search("[aeiouy]", word.lower()) or (word.isupper() and len(word) < 6):
            return self._spelled(word)
        parts = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z']+", word)
        if len(parts) > 1:  # as in "OpenAI"
            return " ".join(self._word(part, ()) for part in parts)
        return self._names.guess(word)

    def _listed(self, word: str, roles: tuple[str, ...]) -> str | None:
        forms = (word, word.lower(), word.capitalize())
        entry = next((self._lexicon[form] for form in forms if form in self._lexicon), None)
        if isinstance(entry, dict):
            return next(filter(None, map(entry.get, (*roles, "DEFAULT"))), None)
        return entry

    def _unlisted(self, word: str, roles: tuple[str, ...]) -> str | None:
        """A listed word with an ending, or a name."""
        is_name = word[0].isupper() and not word[:2].isupper()
        if is_name and (name := self._names.look_up(word)):
            return name
        if word.endswith("'s"):
            return self._with_ending(self._word(word[:-2], roles), "s")
        if match := re.fullmatch(r"(.{2,}?)(?:(?<!s)s|ed|ing)", word):
            stem, ending = match[1], word[len(match[1]) :]
            stems = [stem, re.sub("ie$", "y", stem), stem.removesuffix("e")]
            if ending != "s":
                stems, roles = (
                    [stem + "e", stem, re.sub(r"(.)\1$", r"\1", stem), re.sub("i$", "y", stem)],
                    ("VERB",),
                )
            if listed := next(filter(None, (self._listed(each, roles) for each in stems)), None):
                return self._with_ending(listed, ending)
        return None if is_name else self._names.look_up(word)

    def _with_ending(self, stem: str, ending: str) -> str:
        last, vowel = stem[-1:], "ɪ" if self._is_british else "ᵻ"
        if ending == "s":
            return stem + (f"{vowel}z" if last in "szʃʒʧʤ" else "s" if last in "ptkfθ" else "z")
        if ending == "ed":
            return stem + (f"{vowel}d" if last in "td" else "t" if last in "pkfθsʃʧ" else "d")
        return stem + "ɪŋ"

    def _spelled(self, word: str) -> str:
        sounds = [str(self._lexicon[letter]) for letter in word.upper() if letter.isalpha()]
        return "".join(sound.replace("ˈ", "ˌ") for sound in sounds[:-1]) + "".join(sounds[-1:])
