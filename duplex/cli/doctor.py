"""`duplex doctor`."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

import click

from duplex.cli.checkup import Checkup, Finding
from duplex.cli.options import options_of, read_settings
from duplex.cli.process import printable, run
from duplex.errors import DuplexError, SetupError, describe
from duplex.settings import Settings

_FLAGS = {
    "chat model": "--llm",
    "recognizer": "--stt",
    "voice": "--tts",
    "bridge": "--bridge",
    "chat fallback": "--llm-fallback",
    "stt fallback": "--stt-fallback",
    "voice fallback": "--tts-fallback",
}
_CURES = {
    "agent": "Check the agent's file.",
    "adapter": "Check --adapter and --adapter-arg.",
    "tool call": "Choose a model that was trained to call tools.",
    "eyes": "Check --eyes.",
    "detector": "Check --detector.",
    "embedder": "Check --embedder.",
    "voice detector": "Reinstall faster-whisper and onnxruntime.",
    "whole turn": "Each part works alone: check that --adapter suits them, or raise --timeout.",
    "WebRTC codecs": "Reinstall av from its wheel. Calls over WebSocket do not need them.",
}


@click.command()
@options_of(Settings)
def doctor(verbose: bool, **options: Any) -> None:
    """Try each part on its own, then one whole turn, and name what is broken."""
    models = read_settings(Settings, options).models()

    async def examine() -> None:
        broken, out = [], sys.stdout
        async with contextlib.AsyncExitStack() as cleanup:
            cleanup.enter_context(contextlib.redirect_stdout(sys.stderr))  # a bridge's file may print
            async for finding in Checkup(models, cleanup).findings():
                click.echo(_line(finding), out)
                broken += [finding.part] * (finding.verdict == "broken")
        if broken:
            raise SetupError(f"broken: {', '.join(broken)}")

    run(examine(), verbose=verbose, status_when_stopped=130)


def _line(finding: Finding) -> str:
    detail = finding.detail
    if error := finding.error:
        cause = str(error) if isinstance(error, DuplexError) else f"{type(error).__name__}: {describe(error)}"
        detail = f"{cause}{'.' * (not cause.endswith(('.', '?')))} {_cure(finding.part, error)}"
    verdict = "BROKEN" if error else finding.verdict
    took = "" if finding.verdict == "skipped" or finding.part == "profile" else f"{finding.seconds:.1f} s"
    return f"{finding.part:<16}{verdict:<8}{took:>7}  {' '.join(printable(detail).split())}"


def _cure(part: str, error: Exception) -> str:
    if not (flag := _FLAGS.get(part)):
        return _CURES[part]
    statuses = [e.code for e in _causes(error) if isinstance(e, DuplexError) and e.code.startswith("http_")]
    status = statuses[0].removeprefix("http_") if statuses else ""
    if status in ("401", "403"):
        return f"Check {flag}-key."
    if status in ("400", "404", "422") and part != "bridge":
        return f"Check {flag}-model{', --voice' * (part == 'voice')} and the URL in {flag}."
    if status == "429" or status.startswith("5"):
        return "Its server is loading, overloaded or failing: read its log, and try again."
    if any(isinstance(cause, TimeoutError) for cause in _causes(error)) and part != "bridge":
        return f"Check {flag}, or raise --timeout if it is only slow."
    return f"Check {flag}."


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__
