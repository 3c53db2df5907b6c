"""`duplex talk`."""

import contextlib
import logging
import os
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from duplex.cli.options import model_options, models_from, option
from duplex.cli.process import printable, run
from duplex.client import RealtimeClient, Reply
from duplex.errors import DuplexError, InputError
from duplex.media import Audio, Frame
from duplex.server.run import serving
from duplex.turns.listener import MOST_BUFFERED_S

logger = logging.getLogger(__name__)

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_UNPACED_S = 3600.0  # the reply goes to a file, so nobody is listening in real time


@click.command()
@click.argument("file", required=False, type=click.Path(path_type=Path))
@option("--text", help="Type the question: alone, or about FILE.")
@option("--image", type=_FILE, help="A JPEG, PNG or WebP picture to show.")
@option("--url", help="A running server. Without it, the models run here.")
@option(
    "--out", type=click.Path(dir_okay=False, writable=True, path_type=Path), help="Save the reply as WAV."
)
@model_options
def talk(
    file: Path | None,
    text: str | None,
    image: Path | None,
    url: str | None,
    out: Path | None,
    verbose: bool,
    **options: Any,
) -> None:
    """Ask one question, from an audio FILE, --text or both, and print the reply. It plays no sound."""
    _check_usage(file, text, url, out, options)
    audio, picture = _read_audio(file) if file else None, _read_image(image) if image else None

    async def ask_once() -> None:
        async with contextlib.AsyncExitStack() as stack:
            unused = {part: "none" for part, need in (("stt", file), ("tts", out)) if not need}
            address = url or await stack.enter_async_context(
                serving(models_from(lead=_UNPACED_S, **options | unused), "127.0.0.1", 0)
            )
            client = await stack.enter_async_context(RealtimeClient(address))
            await client.update_session(
                instructions=options["instructions"],
                output_modalities=["audio" if out else "text"],
                audio={"input": {"turn_detection": None, "transcription": {"language": options["language"]}}},
            )
            _report(await _ask(client, audio, text, picture), out, needs_words=not text)

    run(ask_once(), verbose=verbose, status_when_stopped=130)


def _check_usage(
    file: Path | None, text: str | None, url: str | None, out: Path | None, options: dict[str, Any]
) -> None:
    if file is None and not (text or "").strip():
        raise click.UsageError("give an audio FILE or --text")
    if file and not os.path.exists(file):  # noqa: PTH110 (Path.exists raises for a name that is too long)
        raise click.UsageError(f"there is no file '{file}': to type a question, use --text")
    if file and options["stt"].lower() == "none" and options["adapter"] == "cascade" and not url:
        raise click.UsageError("an audio FILE needs a recognizer, and --stt is none")
    if out and out.suffix.lower() not in ("", ".wav"):
        raise click.UsageError(f"--out writes WAV, so it cannot end in {out.suffix}")
    if out and not out.absolute().parent.is_dir():
        raise click.UsageError(f"the folder of --out, '{out.parent}', does not exist")
    context = click.get_current_context()
    for flag in context.command.params:
        is_model_option = flag.name in set(options) - {"instructions", "language"}
        if (
            url
            and is_model_option
            and context.get_parameter_source(flag.name or "") is ParameterSource.COMMANDLINE
        ):
            raise click.UsageError(f"{flag.opts[0]} cannot be used with --url: the server has its own models")


def _read_audio(file: Path) -> Audio:
    if (audio := Audio.read(file)).seconds > MOST_BUFFERED_S:
        raise InputError(f"'{file}' is {audio.seconds:.0f} s long, and a turn holds {MOST_BUFFERED_S:g} s")
    if audio.seconds < 0.1:
        raise InputError(f"'{file}' is too short to hold speech")
    return audio


def _read_image(file: Path) -> Frame:
    try:
        return Frame(file.read_bytes())
    except (OSError, InputError) as error:
        raise InputError(f"cannot use '{file}': {error}") from error


async def _ask(client: RealtimeClient, audio: Audio | None, text: str | None, picture: Frame | None) -> Reply:
    if picture:
        await client.send_image(picture)
    if audio:
        await client.send_audio(audio)
        await client.send("input_audio_buffer.commit")
    if text:
        await client.send_text(text)
    return await client.ask()


def _report(reply: Reply, out: Path | None, needs_words: bool) -> None:
    if needs_words and reply.heard == "":
        raise InputError("no speech was heard in the file")
    if reply.heard:
        logger.info("Heard: %s", printable(reply.heard))
    click.echo(printable(reply.text))
    if out and not reply.audio.seconds:
        raise DuplexError(f"the reply had no sound, so '{out}' was not written: is --tts none?")
    if out:
        try:
            out.write_bytes(reply.audio.wav())
        except OSError as error:
            raise InputError(f"cannot write '{out}': {error.strerror}") from error
