"""Drops the stage directions that chat models write, such as *smiles* and [laughs]."""

import re

_CLOSER = {"*": "*", "[": "]", "(": ")"}
_LONGEST = 80
_VERBS = (
    "beam blush chuckl clap cough frown gasp giggl glanc grin groan inhal exhal laugh lean nod paus "
    "shrug sigh smil smirk sniffl snort wav whisper wink yawn"
)
# Only what is known to be an action goes, since the same marks stress the words that matter most.
_ACTION = re.compile(
    rf"(?i)(?:\w+ly )?(?:(?:{'|'.join(_VERBS.split())})(?:e?s|[dnp]?ing)"
    r"(?: \w+ly| (?:at you|back|in|forward|hello|goodbye|for a moment)| (?:and|with) [\w ]{1,30})?"
    r"|clear(?:s|ing) (?:\w+ )?throat|tak(?:es|ing) a (?:deep )?breath|think(?:s|ing)(?: for a moment)?"
    r"|(?:long|short|brief|dramatic|deep|soft|big|warm) (?:pause|breath|sigh|laugh|smile|chuckle|grin)"
    r"|laughter|sigh|chuckle|gasp|giggle|grin|wink"
    r"|lacht|lächelt|seufzt|ríe|sonríe|suspira|rit|sourit|soupire)\.?"
)
_ALONE = re.compile(r"(?i)pause|laugh|smile|cough|silence")  # an action only between sentences
_LEADS_TO_A_WORD = frozenset(
    "a an the he she it who that is are was were keep keeps just say press tap click and or of to".split()
)


class ActionFilter:
    """Holds text back from an opening mark to its closing one, however it was split on its way here."""

    def __init__(self) -> None:
        self._held = ""
        self._passed = ""  # the last of it

    def feed(self, text: str) -> str:
        return "".join(self._take(character) for character in text)

    def flush(self) -> str:
        held, self._held = self._held, ""
        return "" if self._is_closed(held) and self._is_action(held) else self._pass(held)

    def _take(self, character: str) -> str:
        held = self._held
        if not held:
            if character in _CLOSER and not self._passed[-1:].strip():
                self._held = character
                return ""
            return self._pass(character)
        if self._is_closed(held):
            self._held = ""
            is_link = held[0] == "[" and character in "(["
            if is_link or character.isalnum() or not self._is_action(held):
                return self._pass(held) + self._take(character)
            return "" if character in ".," and self._between_sentences() else self._take(character)
        if character == "\n" or len(held) >= _LONGEST or (len(held) == 1 and not character.isalpha()):
            self._held = ""
            return self._pass(held + character)
        self._held += character
        return ""

    def _pass(self, text: str) -> str:
        self._passed = (self._passed + text)[-20:]
        return text

    def _between_sentences(self) -> bool:
        return bool(re.search(r"(?:^|[.!?…。\n])[\"”]?\s*$", self._passed))

    @staticmethod
    def _is_closed(held: str) -> bool:
        return len(held) > 1 and held[-1] == _CLOSER[held[0]]

    def _is_action(self, held: str) -> bool:
        words = held[1:-1]
        if self._between_sentences():
            return bool(_ACTION.fullmatch(words) or _ALONE.fullmatch(words))
        previous = "".join(self._passed.lower().split()[-1:])
        is_verb = words.split()[0].endswith("s") or held[0] == "["  # "(coughing)" may be one of a list
        return bool(_ACTION.fullmatch(words)) and is_verb and previous not in _LEADS_TO_A_WORD
