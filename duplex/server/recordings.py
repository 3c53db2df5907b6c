"""The routes that open recordings."""

import contextlib
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from duplex.errors import DuplexError, InputError
from duplex.recording import Recording, wav
from duplex.recording import format as stored
from duplex.recording.reader import read_header
from duplex.recording.transcript import transcript_of
from duplex.runtime.failures import file_errors_as
from duplex.server.access import Access, is_from_this_machine

_PAGE = 100
_CHUNK_BYTES = 1 << 18
_NAME = re.compile(r"\w[\w.-]{0,199}", re.ASCII)
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_IN_THE_TRANSCRIPT = (stored.ItemAdded, stored.ItemChanged, stored.ItemDeleted, stored.ReplyText)


def recording_routes(folder: str | Path | None, access: Access) -> list[Route]:
    """They are POSTs, since only then does a browser always send the Origin that guards a keyless server.

    They are plain functions, which Starlette runs on threads.
    """

    def root_for(request: Request) -> Path:
        access.require_key(request)
        # To let anyone call is not to let anyone hear the other callers.
        if not (access.is_keyed or is_from_this_machine(request)):
            raise InputError(
                "with no API key, recordings open only on the server itself", code="invalid_api_key"
            )
        if not folder:
            raise InputError("this server does not record: start it with --record DIR", code="not_recording")
        return Path(folder)

    def folder_for(request: Request) -> Path:
        root, name = root_for(request), str(request.path_params["name"])
        if not _is_recording(root, name):
            raise _not_found("recording")
        return root / name

    def list_all(request: Request) -> Response:
        root, before = root_for(request), request.query_params.get("before")
        with file_errors_as(DuplexError, "the recordings cannot be listed"):
            names = sorted((each.name for each in root.iterdir()), reverse=True)
        older = (name for name in names if (not before or name < before) and _is_recording(root, name))
        found = list(itertools.islice(older, _PAGE + 1))
        data = [_summary(root / name) for name in found[:_PAGE]]
        return JSONResponse({"data": data, "has_more": len(found) > _PAGE}, headers=_HEADERS)

    def describe(request: Request) -> Response:
        recording = Recording.read(folder_for(request))
        others = (each for each in recording.records if not isinstance(each, _IN_THE_TRANSCRIPT))
        body = _summary(recording.folder) | {
            "is_complete": recording.is_complete,
            "transcript": [line.model_dump() for line in transcript_of(recording.records)],
            "events": [each.model_dump() for each in others],
        }
        return JSONResponse(body, headers=_HEADERS)

    def send_file(request: Request) -> Response:
        place, name = folder_for(request), request.path_params["file"]
        is_ours = name == stored.SOUND_FILE or re.fullmatch(stored.IMAGE_FILE, name)
        if not (is_ours and _is_plain_file(place / name)):
            raise _not_found("file in that recording")
        return StreamingResponse(
            _read(place / name),
            media_type="audio/wav" if name == stored.SOUND_FILE else "image/jpeg",
            headers=_HEADERS,
        )

    return [
        Route("/v1/recordings", list_all, methods=["POST"]),
        Route("/v1/recordings/{name}", describe, methods=["POST"]),
        Route("/v1/recordings/{name}/{file}", send_file, methods=["POST"]),
    ]


def _is_recording(root: Path, name: str) -> bool:
    """A link could lead out of the folder."""
    place = root / name
    return (
        bool(_NAME.fullmatch(name)) and _is_plain_file(place / stored.EVENTS_FILE) and not place.is_symlink()
    )


def _is_plain_file(path: Path) -> bool:
    return os.path.isfile(path) and not path.is_symlink()  # noqa: PTH113 (Path's raises where it may not look)


def _summary(folder: Path) -> dict[str, object]:
    """One that cannot be read is still listed, and opening it tells why."""
    summary: dict[str, object] = {"name": folder.name, "started_at": None, "seconds": None}
    with contextlib.suppress(InputError, OSError):
        summary["started_at"] = read_header(folder).started_at
        summary["seconds"] = round(wav.seconds_in(folder / stored.SOUND_FILE), 3)
    return summary


def _read(path: Path) -> Iterator[bytes]:
    """With no length promised, since the sound of a call that is still going on grows."""
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk


def _not_found(what: str) -> InputError:
    return InputError(f"there is no such {what}", code="call_not_found")
