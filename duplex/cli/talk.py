"""`duplex talk`."""

import contextlib
import logging
import os
from collections.abc import AsyncIterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from duplex.cli.live import LiveCall
from duplex.cli.options import option, options_of, read_settings, was_typed
from duplex.cli.process import printable, run
from duplex.cli.typed import TypedCall
from duplex.client import RealtimeClient, Reply
from duplex.errors import DuplexError, InputError, SetupError
from duplex.media import Audio, Frame
from duplex.server.run import serving
from duplex.settings import Settings
from duplex.turns.listener import MOST_BUFFERED_S

logger = logging.getLogger(__name__)

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_UNPACED_S = 3600.0  # the reply goes to a file, so nobody is listening in real time


@click.command()
@click.argument("file", required=False, type=click.Path(path_type=Path))
@option("--text", help="Type the question: alone, or about FILE.")
@option("--typed", is_flag=True, help="Hold a conversation by typing: a line is a turn.")
@option("--image", type=_FILE, help="A JPEG, PNG or WebP picture to show.")
@option("--url", help="A running server. Without it, the models run here.")
@option("--api-key", metavar="KEY", help="The key for --url.")
@option(
    "--out", type=click.Path(dir_okay=False, writable=True, path_type=Path), help="Save the reply as WAV."
)
@option("--input-device", metavar="DEVICE", help="A live call's microphone: its number, or part of its name.")
@option("--output-device", metavar="DEVICE", help="A live call's speaker, likewise.")
@options_of(Settings)
def talk(
    file: Path | None,
    text: str | None,
    typed: bool,
    image: Path | None,
    url: str | None,
    api_key: str | None,
    out: Path | None,
    input_device: str | None,
    output_device: str | None,
    verbose: bool,
    **options: Any,
) -> None:
    """Hold a live call on this machine's microphone and speaker, until Ctrl-C.

    With an audio FILE, --text or both, ask that one question and print the reply. That plays no sound.
    """
    if typed and (file or text is not None):
        raise click.UsageError("--typed reads standard input, and takes no FILE or --text")
    if file and file.suffix == ".py":
        raise click.UsageError(f"FILE is a recording: for an agent, use --agent {file}")
    is_live = file is None and text is None and not typed
    _check_flags(is_live, url, options)
    _check_question(file, text, out)
    settings = read_settings(Settings, options)
    if (file or is_live) and not url and settings.stt is None and settings.adapter == "cascade":
        raise click.UsageError("speech needs a recognizer, and --stt is none")
    audio, picture = _read_audio(file) if file else None, _read_image(image) if image else None
    transcription = {"language": settings.language}
    logging.getLogger("duplex.calls").setLevel(logging.DEBUG if verbose else logging.WARNING)

    @contextlib.asynccontextmanager
    async def connect() -> AsyncIterator[RealtimeClient]:
        async with contextlib.AsyncExitStack() as stack:
            address = url or await stack.enter_async_context(serving(settings.models(), "127.0.0.1", 0))
            if typed:  # for the events of tasks
                address += f"{'&' if '?' in address else '?'}duplex=1"
            client = await stack.enter_async_context(_calling(address, url and api_key))
            instructions = settings.models().config.instructions if url else None
            await client.update_session(
                instructions=instructions, audio={"input": {"transcription": transcription}}
            )
            if picture:
                await client.send_image(picture)
            yield client

    async def call_live() -> None:
        call = LiveCall(input_device, output_device)
        async with connect() as client:
            await call.hold(client)

    async def call_typed() -> None:
        settings.stt = settings.tts = None
        async with connect() as client:
            await client.update_session(output_modalities=["text"])
            await TypedCall(client).hold()

    async def ask_once() -> None:
        if settings.agent:
            settings.greeting = ""
        settings.stt, settings.tts = settings.stt if file else None, settings.tts if out else None
        settings.config = replace(settings.config, lead=_UNPACED_S)
        async with connect() as client:
            await client.update_session(
                output_modalities=["audio" if out else "text"], audio={"input": {"turn_detection": None}}
            )
            _report(await _ask(client, audio, text), out, needs_words=not text)

    call = call_live if is_live else call_typed if typed else ask_once
    run(call(), verbose=verbose, status_when_stopped=130 if call is ask_once else 0)


@contextlib.asynccontextmanager
async def _calling(address: str, keys: str | None) -> AsyncIterator[RealtimeClient]:
    """The variable may hold several keys, for `serve`."""
    try:
        async with RealtimeClient(address, api_key=next(iter((keys or "").split()), None)) as client:
            yield client
    except SetupError as error:
        if error.code != "invalid_api_key":
            raise
        raise SetupError(f"{error} (use --api-key, or set DUPLEX_API_KEY)") from error


def _check_flags(is_live: bool, url: str | None, options: dict[str, Any]) -> None:
    if url:
        of_models = set(options) - {"instructions", "instructions_file", "language"}
        _refuse(of_models, "cannot be used with --url: the server has its own models")
    else:
        _refuse({"api_key"}, "is for --url: a model's server takes --llm-key, --stt-key or --tts-key")
    if not is_live:
        _refuse(
            {"input_device", "output_device"}, "is for a live call, which takes no FILE, --text or --typed"
        )


def _refuse(names: set[str], reason: str) -> None:
    """A variable may be set for another command, so only a flag that was typed is refused."""
    for flag in click.get_current_context().command.params:
        if flag.name in names and was_typed(flag.name):
            raise click.UsageError(f"{flag.opts[0]} {reason}")


def _check_question(file: Path | None, text: str | None, out: Path | None) -> None:
    if file is None and text is not None and not text.strip():
        raise click.UsageError("--text is empty")
    if file is None and text is None and out:
        raise click.UsageError("--out saves the reply to one question: give an audio FILE or --text")
    if file and not os.path.exists(file):  # noqa: PTH110 (Path.exists raises for a name that is too long)
        raise click.UsageError(f"there is no file '{file}': to type a question, use --text")
    if out and out.suffix.lower() not in ("", ".wav"):
        raise click.UsageError(f"--out writes WAV, so it cannot end in {out.suffix}")
    if out and not out.absolute().parent.is_dir():
        raise click.UsageError(f"the folder of --out, '{out.parent}', does not exist")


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


async def _ask(client: RealtimeClient, audio: Audio | None, text: str | None) -> Reply:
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
    if not (reply.text.strip() or reply.audio.seconds):
        raise DuplexError("the agent said nothing")
    click.echo(printable(reply.text))
    if out and not reply.audio.seconds:
        raise DuplexError(f"the reply had no sound, so '{out}' was not written: is --tts none?")
    if out:
        try:
            out.write_bytes(reply.audio.wav())
        except OSError as error:
            raise InputError(f"cannot write '{out}': {error.strerror}") from error
