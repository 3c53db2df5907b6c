"""The command's arguments, and what is started for them."""

import asyncio
import contextlib
import logging
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
from tqdm.contrib.logging import logging_redirect_tqdm

from duplex.cli.options import option, options_of, read_settings
from duplex.cli.process import run
from duplex.cli.watch import home_assistant
from duplex.cli.watch.cameras import Camera, read_cameras
from duplex.cli.watch.mqtt import Broker
from duplex.cli.watch.reporter import Outputs, Reporter
from duplex.cli.watch.watching import Watching
from duplex.cli.watch.webhook import Webhook
from duplex.errors import DuplexError
from duplex.models import DEFAULT_LLM, DEFAULT_VLM, Models
from duplex.session.watches import MOST_WATCHES
from duplex.settings import Settings
from duplex.vision import DEFAULT_DETECTOR, DEFAULT_EMBEDDER

logger = logging.getLogger(__name__)

_FOLDER = click.Path(file_okay=False, path_type=Path)


class _Question(click.types.StringParamType):
    envvar_list_splitter = "\n"  # and not at each space


@click.command()
@click.argument("source")
@click.argument("watches", metavar="[INSTRUCTION]...", nargs=-1)
@option(
    "--ask",
    "questions",
    type=_Question(),
    metavar="QUESTION",
    multiple=True,
    help="Answer this, at a recording's end.",
)
@option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
@option("--realtime", is_flag=True, help="Play a recording at its own speed. A slow model then skips frames.")
@option("--save-frames", type=_FOLDER, help="Keep the frame of each alert and answer here.")
@option("--save-clips", type=_FOLDER, help="Keep the seconds around each alert here, as MP4.")
@option("--webhook", metavar="URL", help="POST each alert there, as JSON.")
@option("--mqtt", metavar="URL", help="Publish each alert to that broker, for Home Assistant.")
@option(
    "--frame-seconds",
    type=click.FloatRange(0.04, 3600),
    metavar="SECONDS",
    help="The least time between the frames that the vision model gets. Default: 1.",
)
@options_of(Settings)
def watch(
    source: str,
    watches: tuple[str, ...],
    questions: tuple[str, ...],
    as_json: bool,
    realtime: bool,
    save_frames: Path | None,
    save_clips: Path | None,
    webhook: str | None,
    mqtt: str | None,
    frame_seconds: float | None,
    verbose: bool,
    **options: Any,
) -> None:
    """Follow each INSTRUCTION, such as "Tell me when someone comes in", and print the alerts.

    SOURCE is a video file, an RTSP or HTTP URL, or a camera: its number, or its device.
    Or it is a .toml file that lists several cameras, with their instructions.
    """
    is_list = source.lower().endswith(".toml") and "://" not in source
    _check_words(source, watches, questions, is_list)
    settings = read_settings(Settings, options)
    _choose_models(settings)
    if frame_seconds:
        settings.adapter_args = settings.adapter_args | {"frame_seconds": frame_seconds}
    frames, clips = (folder and folder.expanduser() for folder in (save_frames, save_clips))

    async def watch_to_the_end() -> None:
        numbered = {str(number): each for number, each in enumerate(watches, 1)}
        cameras = read_cameras(Path(source)) if is_list else [Camera(None, source, numbered)]
        outputs = Outputs(as_json, frames, clips)
        async with contextlib.AsyncExitStack() as stack:
            if webhook:
                outputs.webhook = await stack.enter_async_context(contextlib.aclosing(Webhook(webhook)))
            if mqtt:
                outputs.broker = await _announce(stack, mqtt, cameras)
            stack.enter_context(contextlib.redirect_stdout(sys.stderr))  # a bridge's function may print
            period = settings.adapter_args.get("frame_seconds", 1.0)
            watchings = [Watching(camera, Reporter(camera, outputs), period) for camera in cameras]
            for each in watchings:
                stack.push_async_callback(each.aclose)
            if not is_list:  # a wrong source should fail before the models have taken minutes to load
                await watchings[0].open(waits=False)
                if questions and watchings[0].is_live:
                    raise DuplexError("--ask needs a recording, and this source is live")
            models = await stack.enter_async_context(settings.models())
            stack.enter_context(logging_redirect_tqdm())
            if not is_list:
                await watchings[0].run(models, realtime, questions)
            elif failed := sum(await asyncio.gather(*(_fails(each, models, realtime) for each in watchings))):
                await outputs.drain()
                raise DuplexError(f"{failed} of {len(cameras)} cameras failed")
            if lost := await outputs.drain():
                raise DuplexError(f"saving a file or posting an alert failed, {lost} in all")

    run(watch_to_the_end(), verbose=verbose, status_when_stopped=130)


def _check_words(source: str, instructions: Sequence[str], questions: Sequence[str], is_list: bool) -> None:
    if not all(each.strip() for each in (source, *instructions, *questions)):
        raise click.UsageError("the SOURCE, an INSTRUCTION and a QUESTION must not be empty")
    if is_list and (instructions or questions):
        raise click.UsageError("a list of cameras holds its own instructions, and takes no --ask")
    if not (is_list or instructions or questions):
        raise click.UsageError("give an INSTRUCTION, or a question with --ask")
    if len(instructions) > MOST_WATCHES:
        raise click.UsageError(f"give at most {MOST_WATCHES} instructions, each in quotes")
    if len(instructions) > 1 and all(each.isascii() and len(each.split()) == 1 for each in instructions):
        raise click.UsageError("put the INSTRUCTION in quotes, or each of its words is taken for one")


def _choose_models(settings: Settings) -> None:
    """Nobody talks, so there is no speech, and no assistant whose long prompt would first be read."""
    settings.stt = settings.tts = None
    if settings.models().is_embedded:
        settings.llm = DEFAULT_LLM
        usual = {"eyes": DEFAULT_VLM, "detector": DEFAULT_DETECTOR, "embedder": DEFAULT_EMBEDDER}
        for name, model in usual.items():
            if getattr(settings, name) == "auto":
                setattr(settings, name, model)


async def _announce(stack: contextlib.AsyncExitStack, url: str, cameras: list[Camera]) -> Broker:
    status = home_assistant.status_topic(cameras)
    broker = await stack.enter_async_context(contextlib.aclosing(Broker(url, status)))
    await broker.connect()
    for camera in cameras:
        for publication in (
            home_assistant.video_state(camera, False),
            *home_assistant.discovery(camera, status),
        ):
            broker.post(publication)
        await broker.drain()
    return broker


async def _fails(watching: Watching, models: Models, realtime: bool) -> bool:
    """One camera's failure stops no other."""
    try:
        await watching.open(waits=True)
        await watching.run(models, realtime, ())
    except DuplexError as error:
        logger.error("%s%s", watching.reporter.prefix, error)
        return True
    return False
