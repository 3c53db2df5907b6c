"""Tool calls that were read back to the user, and wait for a yes."""

import itertools
from collections.abc import Sequence

from duplex.chat import ToolCall
from duplex.conversation import Item
from duplex.turns.phrases import Phrasebook, Phrases, is_question, words_in

_MOST_WORDS = 16


class Confirmations:
    """The history decides, so a question that was cut, deleted or followed by another confirms nothing."""

    def __init__(self) -> None:
        self._item_id, self._words = "", ""
        self._calls: Sequence[ToolCall] = ()

    def note(self, item_id: str, words: str, calls: Sequence[ToolCall]) -> None:
        """`words` are all that the item would hold if the user heard it to its end."""
        self._item_id, self._words, self._calls = item_id, words, calls

    def confirmed_by(self, items: Sequence[Item], phrases: Phrasebook) -> Sequence[ToolCall]:
        if not self._calls:
            return ()
        answers = list(itertools.takewhile(lambda item: item.role == "user", reversed(items)))
        question = items[-len(answers) - 1] if len(answers) < len(items) else None
        if not (
            question and question.id == self._item_id and words_in(question.text) == words_in(self._words)
        ):
            return ()
        return self._calls if answers and all(is_yes(answer.text, phrases) for answer in answers) else ()


def is_yes(text: str, phrases: Phrasebook) -> bool:
    """A yes and nothing more. "Yes, but at eight" is for the model, which will have to ask again."""
    known, words = phrases.everywhere, words_in(text)
    is_hesitant = known.hesitations.end(words) > 0
    if is_hesitant or is_question(text) or len(words) > _MOST_WORDS:
        return False
    return known.consents.occur_in(words) and Phrases(
        known.consents | known.courtesies | known.hesitations
    ).make_up(words)
