"""Notices when the model says the same thing tick after tick."""


class Repeats:
    """A repeat counts as said again, so a model that is stuck stays silent until it has paused."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._said: dict[str, float] = {}

    def could_become_one(self, beginning: str, time: float) -> bool:
        return any(text.startswith(_key(beginning)) for text in self._recent(time))

    def admit(self, text: str, time: float) -> str:
        """`text`, or nothing if it is a repeat."""
        recent = self._recent(time)
        self._said = recent | {_key(text): time} if text else recent
        return "" if _key(text) in recent else text

    def _recent(self, time: float) -> dict[str, float]:
        return {text: said for text, said in self._said.items() if time - said < self._seconds}


def _key(text: str) -> str:
    return " ".join(text.casefold().split()).rstrip(".!。！")
