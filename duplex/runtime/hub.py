"""Finds a model's files: in a folder, or on the Hugging Face hub."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from duplex.errors import SetupError, describe

WEIGHTS_AND_CONFIG = ("*.safetensors", "*.json", "*.jinja", "*.txt", "*.model")


def fetch(model: str, files: Sequence[str] = WEIGHTS_AND_CONFIG) -> Path:
    """The folder that holds `model`. What is not cached yet downloads, with progress bars."""
    folder = Path(model).expanduser()
    if folder.is_dir():
        return folder
    if model.startswith((".", "~")) or folder.is_absolute():
        raise SetupError(f"the model folder '{model}' does not exist")
    if re.match(r"[\w.-]+:\d+(/|$)", model):
        raise SetupError(f"'{model}' looks like a server's address: put http:// before it")

    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(model, allow_patterns=list(files)))
    except Exception as error:
        raise SetupError(
            f"'{model}' is not a folder or an http(s) URL, and fetching it from the hub failed: "
            + describe(error)
        ) from error


def cache_folder() -> Path:
    """Where converted models are kept. Anything in it can be deleted, and is made again."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "duplex"
