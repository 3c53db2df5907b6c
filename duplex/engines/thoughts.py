"""Takes a model's thoughts out of its streamed text."""

import re
from typing import Any

from duplex.markers import Marker, MarkerSplitter

_MARKS = {
    **{f"<{tag}>": f"</{tag}>" for tag in "think thinking thought reasoning seed:think mm:think".split()},
    "[THINK]": "[/THINK]",  # Mistral
    "◁think▷": "◁/think▷",  # Kimi
    "<|START_THINKING|>": "<|END_THINKING|>",  # Cohere
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|inner_prefix|>": "<|inner_suffix|>",  # Apertus
    "<|channel>": "<channel|>",  # Gemma
    "<|channel|>analysis": "<|channel|>final<|message|>",  # gpt-oss
}
_AROUND_ANSWERS = ("<|START_RESPONSE|>", "<|END_RESPONSE|>", "<|begin_of_solution|>", "<|end_of_solution|>")
_LEFT_OPEN = re.compile(rf"(?:{'|'.join(map(re.escape, _MARKS))})(?:thought)?\s*$")
_IN_A_SENTENCE = re.compile(r"""(?:\w | [`'"“(])\Z""")  # a mark there is only mentioned

TAKEN_OUT = "<think></think>"  # stands in the text for a thought that a server sent apart from it


def thinking_switch(is_on: bool) -> dict[str, bool]:
    """The variables by which chat templates take it."""
    return {"enable_thinking": is_on, "thinking": is_on}


def mentions_thinking(template: str) -> bool:
    return "enable_thinking" in template or any(closer in template for closer in _MARKS.values())


def opens_thought(prompt: str) -> bool:
    """Some templates do, and their model writes only the closing mark."""
    return bool(_LEFT_OPEN.search(prompt))


def has_special_marks(tokenizer: Any) -> bool:
    """Whether skipping special tokens would leave a thought with no marks."""
    marks = (tokenizer.encode(closer, add_special_tokens=False) for closer in _MARKS.values())
    return any(
        tokenizer.decode(ids, skip_special_tokens=True) != tokenizer.decode(ids, skip_special_tokens=False)
        for ids in marks
    )


class ThoughtFilter:
    """With `begins_inside`, text is held until a closing mark shows it to be a thought.

    `begins_inside` then follows what the text showed, and `has_thought` tells whether there was one.
    """

    def __init__(self, begins_inside: bool) -> None:
        self.begins_inside = begins_inside
        self.has_thought = False
        self._splitter = MarkerSplitter([*_MARKS, *_MARKS.values(), *_AROUND_ANSWERS])
        self._held: list[str] | None = [] if begins_inside else None
        self._closer: str | None = None
        self._has_words = False
        self._said = ""  # the last of it

    @property
    def is_answering(self) -> bool:
        return self._held is None and self._closer is None

    def feed(self, text: str) -> str:
        if text == TAKEN_OUT:
            self._said = ""
        answer = ""
        for piece in self._splitter.feed(text):
            if self._closer:
                self._closer = None if piece == self._closer else self._closer
            elif not isinstance(piece, Marker) or _IN_A_SENTENCE.search(self._said + answer):
                answer += self._take(piece, is_first=not answer)
            elif piece in _MARKS:
                if self._held is not None and "".join(self._held).strip():
                    continue  # a thought may mention its own mark
                self._closer, self._held, self.has_thought = _MARKS[piece], None, True
                self.begins_inside &= self._has_words
            elif piece not in _AROUND_ANSWERS:
                self.begins_inside |= not self.has_thought and bool(answer or self._has_words)
                answer, self._held = answer if self.has_thought else "", None
                self.has_thought = True
        self._has_words |= bool(answer.strip())
        self._said = (self._said + answer)[-2:]
        return answer

    def finish(self, is_cut_off: bool) -> str:
        """Held text that ended by itself, with no closing mark, was the answer after all."""
        if self._closer or (self._held is not None and is_cut_off):
            self.has_thought = True
            return ""
        held = "".join(self._held or ())
        self.begins_inside &= not held.strip()
        return held + "".join(self._splitter.flush())

    def _take(self, text: str, is_first: bool) -> str:
        if self._held is not None:
            self._held.append(text)
            return ""
        return text.lstrip() if self.has_thought and is_first and not self._has_words else text
