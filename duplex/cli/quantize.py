"""`duplex quantize`."""

import contextlib
import logging
import os
import signal
import sys
import warnings
from pathlib import Path

import click

from duplex.cli.options import option
from duplex.cli.process import configure_logging
from duplex.quantize.output import check_output
from duplex.quantize.recipe import find_recipe
from duplex.quantize.recordings import Clip, find_recordings, read_clips
from duplex.quantize.transcripts import find_transcripts, read_transcripts
from duplex.runtime.extras import require

logger = logging.getLogger(__name__)

_PATH = click.Path(path_type=Path)


@click.command()
@click.argument("model")
@option("--audio", required=True, type=_PATH, metavar="DIR", help="A folder of recordings to calibrate on.")
@option("--out", required=True, type=_PATH, metavar="DIR", help="A new or empty folder for the result.")
@option(
    "--scheme",
    default="W4A16",
    type=click.Choice(["W4A16", "W8A8"], case_sensitive=False),
    metavar="W4A16|W8A8",
    help="The bits of the weights, and of the activations.",
)
@option(
    "--transcripts",
    metavar="FILE",
    help="A CSV or JSON Lines file, or none. Default: the one in --audio, if there is one.",
)
@option(
    "--samples", default=256, type=click.IntRange(1), metavar="COUNT", help="The most clips to calibrate on."
)
@option("--verbose", is_flag=True, help="Log more, including the libraries' warnings.")
def quantize(
    model: str, audio: Path, out: Path, scheme: str, transcripts: str | None, samples: int, verbose: bool
) -> None:
    """Quantize a Qwen2-Audio or Whisper MODEL, a hub id or a folder, calibrated on your recordings."""
    if out.suffix.lower() == ".wav":
        raise click.UsageError(f"--out is a folder, not '{out}': is DUPLEX_OUT set for duplex talk?")
    _prepare_process(verbose)
    audio, out = audio.expanduser(), out.expanduser()
    check_output(out)
    family = find_recipe(model)
    require("quantize", "quantizing", "llmcompressor")
    clips = _read(audio, transcripts, family.longest_s, samples)

    with contextlib.redirect_stdout(sys.stderr):  # llm-compressor logs to standard output
        from duplex.quantize.compress import compress

        before, after = compress(model, family, clips, scheme, out)
    click.echo(f"Quantized layers: {_change(before.layers, after.layers)}")
    click.echo(f"Weight files: {_change(before.files, after.files)}")


def _prepare_process(verbose: bool) -> None:
    configure_logging(verbose)
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)  # unwinds, which removes a half-written model
    if not verbose:
        os.environ.setdefault("LLM_COMPRESSOR_LOG_LEVEL", "ERROR")
        warnings.simplefilter("ignore")


def _read(folder: Path, transcripts: str | None, longest_s: float, most: int) -> list[Clip]:
    recordings = find_recordings(folder)
    if transcripts:
        file = None if transcripts.lower() == "none" else Path(transcripts).expanduser()
    else:
        file = find_transcripts(folder)
    clips = read_clips(
        recordings, read_transcripts(file, folder, recordings) if file else {}, longest_s, most
    )
    logger.info(
        "Clips: %d, from %d of %d recordings, %.0f s in all. With a transcript%s: %d.",
        len(clips),
        len({clip.file for clip in clips}),
        len(recordings),
        sum(clip.audio.seconds for clip in clips),
        f" in '{file}'" if file else "",
        sum(clip.transcript is not None for clip in clips),
    )
    return clips


def _change(before: int, after: int) -> str:
    return f"{before / 1e6:,.1f} MB -> {after / 1e6:,.1f} MB ({before / after:.1f} times smaller)"
