"""Where `duplex watch` sends what it finds: standard output, folders, a webhook and MQTT."""

import itertools
import json
import logging
import re
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TextIO

from tqdm import tqdm

from duplex import events
from duplex.adapter import Recollection
from duplex.cli.process import printable
from duplex.cli.watch import home_assistant
from duplex.cli.watch.cameras import Camera
from duplex.cli.watch.mqtt import Broker
from duplex.cli.watch.outbox import Json
from duplex.cli.watch.webhook import Webhook
from duplex.errors import InputError
from duplex.media.mp4 import to_mp4
from duplex.runtime.failures import file_errors_as
from duplex.runtime.lanes import CLIP_LANE, MEDIA_LANE, Lane

logger = logging.getLogger(__name__)


@dataclass
class Outputs:
    """Those that all cameras share. Raises InputError if a folder cannot be written to."""

    as_json: bool
    frames: Path | None
    clips: Path | None
    webhook: Webhook | None = None
    broker: Broker | None = None
    out: TextIO = field(default_factory=lambda: sys.stdout)
    unsaved: int = 0

    def __post_init__(self) -> None:
        for folder in filter(None, (self.frames, self.clips)):
            with file_errors_as(InputError, f"cannot write to the folder '{folder}'"):
                folder.mkdir(parents=True, exist_ok=True)
                tempfile.TemporaryFile(dir=folder).close()

    async def drain(self) -> int:
        """Returns how many things were not saved or delivered."""
        for outbox in (outboxes := [each for each in (self.webhook, self.broker) if each]):
            await outbox.drain()
        return self.unsaved + sum(outbox.lost for outbox in outboxes)


class Reporter:
    """For one camera."""

    def __init__(self, camera: Camera, outputs: Outputs) -> None:
        self._camera, self._outputs = camera, outputs
        self.prefix = f"{camera.name}: " if camera.name else ""
        self._unclipped: dict[str, events.Alert] = {}

    async def alert(self, alert: events.Alert) -> None:
        outputs = self._outputs
        record = self._record("alert", alert.time) | {"text": alert.text, "watch": alert.watch}
        if path := await self._save(outputs.frames, "alert", alert.time, "jpg", lambda: alert.frame.jpeg):
            record["frame"] = str(path)
        if outputs.clips:
            self._unclipped[alert.id] = alert
        self._print(record, f"{_clock(alert.time)}  {self.prefix}{alert.text}")
        if outputs.webhook:
            outputs.webhook.post(record | {"image": await MEDIA_LANE.run(lambda: alert.frame.data_url)})
        if outputs.broker:
            jpeg = await MEDIA_LANE.run(lambda: alert.frame.jpeg)
            for publication in home_assistant.alert(self._camera, alert.watch, record, jpeg):
                outputs.broker.post(publication)

    async def clip(self, clip: events.AlertClip) -> None:
        if (alert := self._unclipped.pop(clip.alert_id, None)) and (
            path := await self._save(
                self._outputs.clips, "alert", alert.time, "mp4", lambda: to_mp4(clip.frames), CLIP_LANE
            )
        ):
            self._notice(self._record("clip", alert.time) | {"watch": alert.watch, "clip": str(path)})

    async def answer(self, question: str, answer: Recollection) -> None:
        record = self._record("answer", answer.time) | {"question": question, "text": answer.text}
        line, frame, time = f"{self.prefix}{answer.text}", answer.frame, answer.time
        if frame and time is not None:
            line = f"{_clock(time)}  {line}"
            if path := await self._save(self._outputs.frames, "answer", time, "jpg", lambda: frame.jpeg):
                record["frame"] = str(path)
        self._print(record, line)

    def task(self, task: events.TaskChanged) -> None:
        self._print(
            {"type": "task", **vars(task)}, f"{self.prefix}Task {task.state}: {task.result or task.title}"
        )

    def lost(self, time: float, reason: str) -> None:
        logger.warning("%s  %sThe video was lost: %s. Reconnecting.", _clock(time), self.prefix, reason)
        self._notice(self._record("source_lost", time) | {"reason": reason})

    def back(self, time: float) -> None:
        logger.warning("%s  %sThe video is back.", _clock(time), self.prefix)
        self._notice(self._record("source_back", time))

    def state(self, state: events.WatchState) -> None:
        if self._outputs.broker:
            self._outputs.broker.post(home_assistant.video_state(self._camera, state == "on"))

    def _record(self, kind: str, time: float | None) -> Json:
        camera = {"camera": self._camera.name} if self._camera.name else {}
        return {"type": kind, "time": time and round(time, 3), **camera}

    def _notice(self, record: Json) -> None:
        if self._outputs.as_json:
            self._print(record, "")
        if self._outputs.webhook:
            self._outputs.webhook.post(record)

    def _print(self, record: Json, line: str) -> None:
        try:
            with tqdm.external_write_mode():
                line = json.dumps(record) if self._outputs.as_json else printable(line).replace("\n", " ")
                print(line, file=self._outputs.out, flush=True)
        except BrokenPipeError:
            raise  # click ends quietly
        except OSError as error:
            raise InputError(f"cannot write the output: {error.strerror}") from error

    async def _save(
        self,
        folder: Path | None,
        kind: str,
        time: float,
        suffix: str,
        content: Callable[[], bytes],
        lane: Lane = MEDIA_LANE,
    ) -> Path | None:
        def write(folder: Path) -> Path:
            parts = (
                re.sub(r"[^\w-]", "_", self._camera.name or "")[:48],
                kind,
                _clock(time).replace(":", "-"),
            )
            names = (
                f"{'-'.join(filter(None, parts))}{f'-{n}' * (n > 1)}.{suffix}" for n in itertools.count(1)
            )
            path = next(folder / name for name in names if not (folder / name).exists())
            path.write_bytes(content())
            return path

        try:
            return await lane.run(lambda: write(folder)) if folder else None
        except OSError as error:
            self._outputs.unsaved += 1
            logger.warning("Cannot save a file in '%s': %s", folder, error.strerror)
            return None


def _clock(seconds: float) -> str:
    minutes, second = divmod(int(seconds), 60)
    return f"{minutes // 60:02}:{minutes % 60:02}:{second:02}"
