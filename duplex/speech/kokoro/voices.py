"""Finds and reads the files of Kokoro's voices."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from duplex.errors import SetupError
from duplex.media.audio import Samples
from duplex.runtime.extras import require
from duplex.runtime.failures import file_errors_as
from duplex.runtime.hub import fetch
from duplex.speech.installed import language_in_name

_DEFAULT_VOICE = "af_heart"
_ENGLISH = "[ab][fm]_*"
_STYLE_WIDTH = 256


def load_voices(model: str, wanted: Sequence[str]) -> dict[str, Samples]:
    """Each voice holds a style vector for each length of text. Raises SetupError.

    Each of `wanted` is a name in `model`, a .bin file or a folder of them. With none, it is all of English.
    """
    files = [file for each in wanted for file in _find(model, each)] if wanted else _in_model(model, _ENGLISH)
    return {file.stem: _read(file) for file in files}


def _find(model: str, wanted: str) -> list[Path]:
    if re.fullmatch(r"\w+", wanted):
        return _in_model(model, wanted)
    path = Path(wanted).expanduser()
    if path.suffix == ".bin":
        return [path]
    if not (files := _in_folder(path, _ENGLISH)):
        raise SetupError(
            f"'{wanted}' is not a Kokoro voice's name, a .bin file, or a folder of English voices"
        )
    return files


def _in_model(model: str, pattern: str) -> list[Path]:
    if not (files := _in_folder(fetch(model, ("config.json", f"voices/{pattern}.bin")) / "voices", pattern)):
        name = _DEFAULT_VOICE if pattern == _ENGLISH else pattern
        raise SetupError(
            f"'{model}' has no voices/{name}.bin: give --voice a name that it has, or a folder of voices"
        )
    return files


def _in_folder(folder: Path, pattern: str) -> list[Path]:
    return sorted(folder.glob(f"{pattern}.bin"), key=lambda file: (file.stem != _DEFAULT_VOICE, file.stem))


def _read(file: Path) -> Samples:
    language = language_in_name(file.stem) or "en"
    if language in ("ja", "zh"):
        raise SetupError(f"'{file.stem}' cannot run in this process: serve Japanese and Chinese at a URL")
    if language != "en":
        require("local", f"the voice '{file.stem}', for which espeak-ng reads the text,", "piper")
    with file_errors_as(SetupError, f"cannot read the voice '{file}'"):
        styles = np.fromfile(file, np.float32)
    if not styles.size or styles.size % _STYLE_WIDTH:
        raise SetupError(f"'{file}' is not a Kokoro voice")
    return styles.reshape(-1, 1, _STYLE_WIDTH)
