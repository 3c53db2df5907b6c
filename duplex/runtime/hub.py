"""Finds a model's files: in a folder, or on the Hugging Face hub."""

import hashlib
import logging
import os
import re
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from duplex.errors import SetupError
from duplex.runtime.failures import failing_as
from duplex.runtime.memory import release_memory

logger = logging.getLogger(__name__)

WEIGHTS_AND_CONFIG = ("*.safetensors", "*.json", "*.jinja", "*.txt", "*.model")
_QUIET_S = 0.1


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

    failure = f"'{model}' is not a folder or an http(s) URL, and fetching it from the hub failed"
    with failing_as(SetupError, failure):
        return Path(snapshot_download(model, allow_patterns=list(files), tqdm_class=_download_bar()))


def _download_bar() -> Any:
    """The hub's own bars show even when every file is cached."""
    from huggingface_hub.utils.tqdm import tqdm

    class DownloadBar(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            quiet = {"delay": _QUIET_S} if options.get("unit") == "B" else {"disable": True}
            super().__init__(*args, **options | quiet)  # type: ignore[no-untyped-call]

        def display(self, *args: Any, **options: Any) -> Any:
            return self.n > 0 and super().display(*args, **options)

    return DownloadBar


def cache_folder() -> Path:
    """Where converted models are kept. Anything in it can be deleted, and is made again."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "duplex"


def converted(source: Path, kind: str, convert: Callable[[Path, Path], None]) -> Path:
    """The folder that `convert` makes of the model in `source`. It is made once, and never seen half done."""
    identity = sorted((str(file.resolve()), file.stat().st_mtime_ns) for file in source.iterdir())
    target = cache_folder() / f"{kind}-{hashlib.sha256(repr(identity).encode()).hexdigest()[:16]}"
    if not target.exists():
        logger.info("Converting a model to smaller weights, once, into %s", target)
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            convert(source, draft := Path(scratch) / "model")
            if not target.exists():  # another process may have been quicker
                draft.rename(target)
        release_memory()
    return target
