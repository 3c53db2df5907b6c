"""From encoded frames to tokens: greedy decoding, in which each step also says how far to move on."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from duplex.media.audio import Floats
from duplex.speech.base import Transcript
from duplex.speech.parakeet.network import Network

_MOST_TOKENS_A_FRAME = 10
_ECHO_FRAMES = 3
_CYRILLIC, _GREEK = "\u0400-\u04ff", "\u0370-\u03ff"
# Its languages, each with the letters that are foreign to it. All of them borrow Latin ones.
LANGUAGES = {
    **dict.fromkeys(
        "cs da de en es et fi fr hr hu it lt lv mt nl pl pt ro sk sl sv".split(), _CYRILLIC + _GREEK
    ),
    **dict.fromkeys(["bg", "ru", "uk"], _GREEK),
    "el": _CYRILLIC,
}


@dataclass(frozen=True)
class Hypothesis:
    state: Floats  # of the decoder, before the last token
    tokens: tuple[int, ...] = ()
    frame: int = 0  # the next to decode
    spoken_until: int = 0  # the frame after its last word
    confidence: float = 0.0  # in its surest word
    sentence_end: float = 0.0  # the chance of a mark that ends a sentence, since the last word
    words: tuple[tuple[int, int], ...] = ()  # the first token and the frame of the last two

    def shifted(self, frames: int) -> "Hypothesis":
        """With its frames counted from that much later."""
        words = tuple((token, frame - frames) for token, frame in self.words)
        return replace(self, frame=self.frame - frames, spoken_until=self.spoken_until - frames, words=words)


class Decoder:
    def __init__(self, network: Network, folder: Path) -> None:
        from tokenizers import Tokenizer

        self._network, self._tokenizer = network, Tokenizer.from_file(str(folder / "tokenizer.json"))
        pieces = [self._tokenizer.id_to_token(token) or "" for token in range(network.blank)] + [""]
        self._ends = [token for token, piece in enumerate(pieces) if piece in (".", "?", "!")]
        self._is_spoken = [any(map(str.isalnum, piece)) for piece in pieces]
        self._starts_word = [piece.startswith("▁") for piece in pieces]
        self._space = pieces.index("▁")  # a numeral follows one
        self._foreign = {
            letters: [token for token, piece in enumerate(pieces) if re.search(f"[{letters}]", piece)]
            for letters in set(LANGUAGES.values())
        }
        self.start = Hypothesis(network.first_state)

    def decode(self, start: Hypothesis, encoded: Floats, language: str) -> Hypothesis:
        """The model cannot be told a language, but it can be kept to that language's letters."""
        network, blank = self._network, self._network.blank
        banned = self._foreign[LANGUAGES[language]]
        state, tokens, frame, spoken_until = start.state, list(start.tokens), start.frame, start.spoken_until
        confidence, sentence_end, words, in_frame = start.confidence, start.sentence_end, start.words, 0
        while frame < len(encoded):
            scores, after = network.step(encoded[frame], tokens[-1] if tokens else blank, state)
            scores[banned] = -np.inf
            chances = np.exp(scores[: blank + 1] - scores[: blank + 1].max())
            chances /= chances.sum()
            token, skip = int(chances.argmax()), network.durations[scores[blank + 1 :].argmax()]
            if _is_a_loop(token, frame, words) or _is_an_echo(token, frame, words):
                token = blank
            if self._is_spoken[token]:
                sentence_end, spoken_until = 0.0, frame + max(skip, 1)
                if self._starts_word[token] or not tokens or tokens[-1] == self._space:
                    confidence = max(confidence, float(chances[token]))
                if self._starts_word[token]:
                    words = (*words[-1:], (token, frame))
            else:
                sentence_end = max(sentence_end, float(chances[self._ends].sum()))
            if token != blank:
                state = after
                tokens.append(token)
                in_frame += 1
            if skip or token == blank or in_frame == _MOST_TOKENS_A_FRAME:
                frame, in_frame = frame + max(skip, 1), 0
        return Hypothesis(state, tuple(tokens), frame, spoken_until, confidence, sentence_end, words)

    def transcript(self, hypothesis: Hypothesis) -> Transcript:
        text = self._tokenizer.decode(hypothesis.tokens).strip()
        return Transcript(text, hypothesis.confidence, hypothesis.sentence_end)


def _is_a_loop(token: int, frame: int, words: tuple[tuple[int, int], ...]) -> bool:
    """Whether it repeats a word faster than anyone can. The model loses count in "four four"."""
    repeats = sum(first == token for first, _ in words)
    return any(first == token and frame - began < repeats for first, began in words[-1:])


def _is_an_echo(token: int, frame: int, words: tuple[tuple[int, int], ...]) -> bool:
    """A word that was settled while it still sounded can come again in the next pass's first frame."""
    return frame == 0 and any(first == token and -_ECHO_FRAMES <= began < 0 for first, began in words[-1:])
