"""The system prompts."""

from duplex import InputError
from duplex_adapters.joyvl.output import DELEGATION, RESPONSE, SILENCE

_ROLE = (
    "You are watching a live video together with the user. Each message brings the time and the newest "
    "frames, and sometimes a query. A query stays in force until the next one replaces it. "
    "Your words are read aloud, so keep them short and plain."
)
_MANNERS = {
    "default": "Answer a question at once. Otherwise speak only when the query calls for it, or when "
    "something matters to the user. Do not say again what you have said.",
    "silent": "Speak only to answer a question, or at the moment that the query asks you to report.",
    "talkative": "Answer a question at once, and also comment on whatever is new or interesting. "
    "Do not say again what you have said.",
}
_FORMS = (
    f"{SILENCE}\nwhen there is nothing to say.",
    f"{RESPONSE} your words\nto speak.",
    f"{RESPONSE} a brief note to the user {DELEGATION} a complete question\n"
    "to pass a question that is too hard or slow for you to a helper, whose answer the user will hear later.",
)


def check_persona(persona: str) -> None:
    if not isinstance(persona, str) or persona not in _MANNERS:
        raise InputError(f"there is no persona {persona!r}: choose from {', '.join(_MANNERS)}")


def persona_prompt(persona: str, delegates: bool) -> str:
    forms = "\n\n".join(_FORMS if delegates else _FORMS[:2])
    return f"{_ROLE} {_MANNERS[persona]}\n\nReply to every message in exactly one of these forms.\n\n{forms}"
