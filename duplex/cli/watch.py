"""`duplex watch`."""

import asyncio
import contextlib
import logging
import sys
from pathlib import Path
from typing import Any

import click
from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from duplex import events
from duplex.cli.alerts import Reporter, Webhook
from duplex.cli.options import option, options_of, read_settings
from duplex.cli.process import run
from duplex.errors import DuplexError
from duplex.media import Frame
from duplex.models import DEFAULT_VLM
from duplex.session.session import DuplexSession
from duplex.settings import Settings
from duplex.transports.video.feed import VideoFeed
from duplex.transports.video.source import VideoSource

logger = logging.getLogger(__name__)

_PROGRESS = "{percentage:3.0f}%|{bar}| {n:.0f} of {total:.0f} s [{elapsed}<{remaining}]"


@click.command()
@click.argument("source")
@click.argument("instruction")
@option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
@option("--realtime", is_flag=True, help="Play a recording at its own speed. A slow model then skips frames.")
@option(
    "--save-frames", type=click.Path(file_okay=False, path_type=Path), help="Keep each alert's frame here."
)
@option("--webhook", metavar="URL", help="POST each alert there, as JSON.")
@option(
    "--frame-seconds",
    type=click.FloatRange(0.04, 3600),
    metavar="SECONDS",
    help="The time between the frames that are looked at. Default: 1.",
)
@options_of(Settings)
def watch(
    source: str,
    instruction: str,
    as_json: bool,
    realtime: bool,
    save_frames: Path | None,
    webhook: str | None,
    frame_seconds: float | None,
    verbose: bool,
    **options: Any,
) -> None:
    """Follow an INSTRUCTION, such as "Tell me when someone comes in", and print the alerts.

    SOURCE is a video file, an RTSP or HTTP URL, or a camera: its number, or its device.
    """
    if not (source.strip() and instruction.strip()):
        raise click.UsageError("the SOURCE and the INSTRUCTION must not be empty")
    settings = read_settings(Settings, options)
    settings.stt = settings.tts = None
    if settings.models().is_embedded and settings.eyes == "auto":  # nobody talks, so the eyes are enough
        settings.llm = DEFAULT_VLM
    if frame_seconds:
        settings.adapter_args = settings.adapter_args | {"frame_seconds": frame_seconds}
    folder = save_frames and save_frames.expanduser()

    async def watch_to_the_end() -> None:
        async with contextlib.AsyncExitStack() as stack:
            hook = await stack.enter_async_context(contextlib.aclosing(Webhook(webhook))) if webhook else None
            reporter = Reporter(as_json, folder, hook)
            stack.enter_context(contextlib.redirect_stdout(sys.stderr))  # a bridge's function may print
            feed = VideoFeed(VideoSource(source), settings.adapter_args.get("frame_seconds", 1.0))
            stack.push_async_callback(feed.aclose)
            await feed.open()
            models = await stack.enter_async_context(settings.models())
            session = await stack.enter_async_context(models.session())
            if not session.can_see:
                raise DuplexError("this model cannot watch video")
            session.set_watch(instruction)
            await _Watch(session, feed, reporter).run(realtime)
            if hook:
                await hook.drain()
            if lost := reporter.unsaved + (hook.lost if hook else 0):
                raise DuplexError(f"saving a frame or posting an alert failed, {lost} in all")

    run(watch_to_the_end(), verbose=verbose, status_when_stopped=130)


class _Watch:
    def __init__(self, session: DuplexSession, feed: VideoFeed, reporter: Reporter) -> None:
        self._session, self._feed, self._reporter = session, feed, reporter
        self._frames = self._looks = self._alerts = 0

    async def run(self, realtime: bool) -> None:
        reading, feeding = asyncio.create_task(self._read()), asyncio.create_task(self._play(realtime))
        try:
            await asyncio.wait([reading, feeding], return_when=asyncio.FIRST_COMPLETED)
        finally:
            feeding.cancel()
            await self._session.aclose()
            await reading
        await feeding
        logger.info(
            "Frames: %d. Shown to the model: %d. Alerts: %d.", self._frames, self._looks, self._alerts
        )

    async def _play(self, realtime: bool) -> None:
        source = self._feed.source
        if source.is_live:
            logger.info("Watching %s. Stop with Ctrl-C.", source.name)
            await self._feed.follow(self._session, self._reporter.lost, self._reporter.back)
        total, interval = source.seconds, 0.2 if sys.stderr.isatty() else 10
        bar = tqdm(total=total, unit="s", bar_format=_PROGRESS if total else None, mininterval=interval)

        def advance(frame: Frame) -> None:
            self._frames += 1
            bar.update(min(frame.time or 0, total or float("inf")) - bar.n)

        with bar, logging_redirect_tqdm():
            await self._feed.play(self._session, realtime, advance)
            bar.update((total or bar.n) - bar.n)
        await self._session.tasks_ended()

    async def _read(self) -> None:
        async for event in self._session:
            match event:
                case events.Looked():
                    self._looks += 1
                case events.Alert():
                    self._alerts += 1
                    await self._reporter.alert(event)
                case events.TaskChanged():
                    self._reporter.task(event)
