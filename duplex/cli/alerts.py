"""Where `duplex watch` sends what it finds: standard output, a folder and a webhook."""

import asyncio
import contextlib
import itertools
import json
import logging
import sys
import tempfile
from pathlib import Path

from tqdm import tqdm

from duplex import events
from duplex.cli.process import printable
from duplex.errors import DuplexError, InputError, ModelError
from duplex.logs import log_failure
from duplex.runtime.endpoint import Endpoint
from duplex.runtime.failures import file_errors_as
from duplex.runtime.lanes import MEDIA_LANE

logger = logging.getLogger(__name__)

Json = dict[str, object]

_WEBHOOK_TIMEOUT_S = 10.0
_RETRY_S = (1.0, 3.0)
_MOST_UNSENT = 256
_LAST_POSTS_S = 2.0


class Webhook:
    """Posts in order and in the background, so that a slow receiver does not hold up the watching."""

    def __init__(self, url: str) -> None:
        self._endpoint = Endpoint(url, None, _WEBHOOK_TIMEOUT_S, is_whole=True)
        self._unsent: asyncio.Queue[Json] = asyncio.Queue(_MOST_UNSENT)
        self._sender = asyncio.create_task(self._send_all())
        self._waiting = self.lost = 0

    def post(self, body: Json) -> None:
        if self._unsent.full():
            self._lose(DuplexError(f"{_MOST_UNSENT} are waiting"))
        else:
            self._waiting += 1
            self._unsent.put_nowait(body)

    async def drain(self) -> None:
        await self._unsent.join()

    async def aclose(self) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.drain(), _LAST_POSTS_S)
        if self._waiting:
            logger.warning("Stopped with events not yet posted to the webhook: %d", self._waiting)
        self._sender.cancel()
        await asyncio.wait([self._sender])
        await self._endpoint.aclose()

    async def _send_all(self) -> None:
        while True:
            await self._send(await self._unsent.get())
            self._waiting -= 1
            self._unsent.task_done()

    async def _send(self, body: Json) -> None:
        for pause in (*_RETRY_S, None):
            try:
                async with self._endpoint.request("POST", body=body):
                    return
            except ModelError as error:
                is_final = error.code.startswith(("http_3", "http_4")) and error.code != "http_429"
                if pause is None or is_final:
                    self._lose(error)
                    return
                await asyncio.sleep(pause)

    def _lose(self, error: DuplexError) -> None:
        self.lost += 1
        log_failure(logger, "An event did not reach the webhook", error)  # its answer may quote the alert


class Reporter:
    def __init__(self, as_json: bool, folder: Path | None, webhook: Webhook | None) -> None:
        self._as_json = as_json
        self._folder = folder
        self._webhook = webhook
        self._out = sys.stdout
        self.unsaved = 0
        if folder:
            with file_errors_as(InputError, f"cannot write to the folder '{folder}'"):
                folder.mkdir(parents=True, exist_ok=True)
                tempfile.TemporaryFile(dir=folder).close()

    async def alert(self, alert: events.Alert) -> None:
        record: Json = {"type": "alert", "time": round(alert.time, 3), "text": alert.text}
        if self._folder and (path := await self._save(alert, self._folder)):
            record["frame"] = str(path)
        self._print(record, f"{_clock(alert.time)}  {alert.text}")
        if self._webhook:
            self._webhook.post(record | {"image": await MEDIA_LANE.run(lambda: alert.frame.data_url)})

    def task(self, task: events.TaskChanged) -> None:
        record: Json = {"type": "task", **vars(task)}
        self._print(record, f"Task {task.state}: {task.result or task.title}")

    def lost(self, time: float, reason: str) -> None:
        logger.warning("%s  The video was lost: %s. Reconnecting.", _clock(time), reason)
        self._notice({"type": "source_lost", "time": round(time, 3), "reason": reason})

    def back(self, time: float) -> None:
        logger.warning("%s  The video is back.", _clock(time))
        self._notice({"type": "source_back", "time": round(time, 3)})

    def _notice(self, record: Json) -> None:
        if self._as_json:
            self._print(record, "")
        if self._webhook:
            self._webhook.post(record)

    def _print(self, record: Json, line: str) -> None:
        try:
            with tqdm.external_write_mode():
                line = json.dumps(record) if self._as_json else printable(line).replace("\n", " ")
                print(line, file=self._out, flush=True)
        except BrokenPipeError:
            raise  # click ends quietly
        except OSError as error:
            raise InputError(f"cannot write the output: {error.strerror}") from error

    async def _save(self, alert: events.Alert, folder: Path) -> Path | None:
        def write() -> Path:
            stem = f"alert-{_clock(alert.time).replace(':', '-')}"
            names = (f"{stem}{f'-{count}' * (count > 1)}.jpg" for count in itertools.count(1))
            path = next(folder / name for name in names if not (folder / name).exists())
            path.write_bytes(alert.frame.jpeg)
            return path

        try:
            return await MEDIA_LANE.run(write)
        except OSError as error:
            self.unsaved += 1
            logger.warning("Cannot save a frame in '%s': %s", folder, error.strerror)
            return None


def _clock(seconds: float) -> str:
    minutes, second = divmod(int(seconds), 60)
    return f"{minutes // 60:02}:{minutes % 60:02}:{second:02}"
