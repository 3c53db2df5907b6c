"""Records calls as they go. The event loop only queues, and a lane does all the work."""

import asyncio
import contextlib
import functools
import logging
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

from duplex import events
from duplex.conversation import UserSpeech
from duplex.errors import DuplexError, SetupError
from duplex.logs import SESSION_ID, log_failure
from duplex.media import Audio, Frame
from duplex.recording.writer import Entry, Input, Writer
from duplex.runtime.failures import file_errors_as, reason_of
from duplex.runtime.lanes import Lane
from duplex.runtime.resource import Resource
from duplex.session.config import SessionConfig
from duplex.session.session import DuplexSession

logger = logging.getLogger(__name__)

_DISK_LANE = Lane("duplex-disk")
_WRITE_EVERY_S = 0.25
_PATIENCE_S = 10.0
_MOST_QUEUED_BYTES = 256 << 20  # a turn of six minutes may come at once
_BYTES_AN_ENTRY = 1 << 10


class Recorder(Resource):
    """An observer that gives each session a folder of its own in `folder`."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)

    async def start(self) -> None:
        """Makes the folder. Raises SetupError if it cannot be written to."""
        await _DISK_LANE.run(self._prepare)

    @contextlib.asynccontextmanager
    async def __call__(self, session: DuplexSession) -> AsyncIterator[None]:
        """It never raises for the disk: the recording stops, and the session's log says so."""
        tap = _Tap(session, Writer(self.folder, session.id, session.config))
        writing = asyncio.create_task(tap.write())
        try:
            yield
        finally:
            tap.is_over.set()
            await writing

    def _prepare(self) -> None:
        with file_errors_as(SetupError, f"cannot record to '{self.folder}'", ValueError):
            if self.folder.exists() and not self.folder.is_dir():
                raise ValueError("it is a file, not a folder")
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=self.folder, buffering=0) as probe:
                probe.write(b"\0")


class _Tap:
    """One call's queue."""

    def __init__(self, session: DuplexSession, writer: Writer) -> None:
        self.is_over = asyncio.Event()
        self._session, self._writer = session, writer
        self._clock = asyncio.get_running_loop().time
        self._began = self._clock()
        self._queue: list[Entry] = []
        self._queued_bytes = 0
        self._config: SessionConfig | None = None
        self._is_on = session.is_recorded = True
        session.log.listen(self._note)
        session.listen_to_audio(self._note)
        session.log.append(events.RecordingChanged(True))

    async def write(self) -> None:
        SESSION_ID.set(self._session.id)
        try:
            while not await self._write_queue():
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self.is_over.wait(), _WRITE_EVERY_S)
        except Exception as error:
            self._stop(error)
        finally:
            self._is_on, self._queue = False, []

    async def _write_queue(self) -> bool:
        """Returns whether that was the last of it."""
        is_last = self.is_over.is_set()
        if self._queued_bytes > _MOST_QUEUED_BYTES:
            raise DuplexError(f"over {_MOST_QUEUED_BYTES >> 20} MiB were waiting for the disk")
        entries, self._queue, self._queued_bytes = self._queue, [], 0
        work = functools.partial(self._writer.write, entries, self._clock() - self._began, is_last)
        try:
            async with asyncio.timeout(_PATIENCE_S):
                await _DISK_LANE.run(work)
        except TimeoutError:
            raise DuplexError(f"the disk took over {_PATIENCE_S:g} s for one write") from None
        except OSError as error:
            raise DuplexError(reason_of(error)) from error
        return is_last

    def _note(self, what: Input) -> None:
        if not self._is_on:
            return
        if self._session.config is not self._config:  # no event tells of it
            self._config = self._session.config
            self._put(self._config)
        if not isinstance(what, events.Answered | events.PartlyTranscribed):
            self._put(what)

    def _put(self, what: Input) -> None:
        self._queued_bytes += _BYTES_AN_ENTRY + _bytes_in(what)
        if self._queued_bytes <= _MOST_QUEUED_BYTES:
            self._queue.append((self._clock() - self._began, what))

    def _stop(self, error: Exception) -> None:
        log_failure(logger, f"the recording in '{self._writer.folder}' stopped", error)
        self._session.is_recorded = False
        self._session.log.append(events.RecordingChanged(False))


def _bytes_in(what: object) -> int:
    match what:
        case Audio(samples):
            return samples.nbytes
        case Frame(size=(width, height)):
            return 3 * width * height
        case events.ItemAdded(item):
            return item.characters + sum(map(_bytes_in, item.content))
        case events.ItemChanged(item):
            return item.characters
        case SessionConfig():
            return len(what.instructions or "")
        case UserSpeech(audio) | events.ReplyAudio(_, audio) | events.SoundAlert(sound=audio):
            return _bytes_in(audio)
        case events.Alert(frame=frame):
            return _bytes_in(frame)
    return 0
