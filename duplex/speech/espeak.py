"""The languages of espeak-ng, which comes with Piper."""

_NAMES = {"en": "en-us", "no": "nb", "pt": "pt-br", "zh": "cmn"}


def espeak_voice(language: str) -> str:
    return _NAMES.get(language, language)
