"""Reads a chat template that the user names."""

import asyncio
import json
from pathlib import Path

import aiohttp

from duplex.errors import SetupError
from duplex.runtime.failures import failing_as

_FETCH_TIMEOUT_S = 30


async def load_chat_template(source: str | None) -> str | None:
    """The Jinja text of `source`: literal Jinja, a URL or a path. Raises SetupError."""
    if source is None or _is_jinja(source):
        return source
    data = await _download(source) if source.startswith(("http://", "https://")) else _read(source)
    text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace")
    text = _from_json(text) or text
    if not _is_jinja(text):
        raise SetupError("the file given as the chat template holds no Jinja")
    return text


def _is_jinja(text: str) -> bool:
    return "{{" in text or "{%" in text


def _from_json(text: str) -> str | None:
    """Checkpoints keep their template inside chat_template.json or tokenizer_config.json."""
    try:
        template = json.loads(text)["chat_template"]
    except (ValueError, LookupError, TypeError):
        return None
    return template if isinstance(template, str) else None


def _read(path: str) -> bytes:
    with failing_as(SetupError, f"the chat template '{path}' looks like a path, but cannot be opened"):
        return Path(path).expanduser().read_bytes()


async def _download(url: str) -> bytes:
    with failing_as(SetupError, "cannot fetch the chat template"):
        async with asyncio.timeout(_FETCH_TIMEOUT_S), aiohttp.request("GET", url) as response:
            if response.status != 200:
                raise SetupError(f"the chat template's URL answered {response.status}")
            return await response.read()
