"""`duplex serve`."""

import asyncio
import logging
from typing import Any

import click

from duplex.cli.options import model_options, models_from, option
from duplex.cli.process import run
from duplex.server.run import serving
from duplex.session.config import SessionConfig

logger = logging.getLogger(__name__)


@click.command()
@option("--host", default="127.0.0.1", help="The address to listen on.")
@option("--port", default=8000, type=click.IntRange(0, 65_535), metavar="PORT", help="0 picks a free one.")
@option(
    "--lead-ms",
    default=round(SessionConfig.lead * 1000),
    type=click.IntRange(40, 60_000),
    metavar="MS",
    help="How far ahead of real time audio is sent. More rides out jitter, and stops later.",
)
@model_options
def serve(host: str, port: int, lead_ms: int, verbose: bool, **options: Any) -> None:
    """Serve calls over OpenAI's Realtime protocol."""

    async def serve_until_stopped() -> None:
        async with serving(models_from(lead=lead_ms / 1000, **options), host, port) as url:
            logger.info("Ready at %s", url)
            await asyncio.Event().wait()

    run(serve_until_stopped(), verbose=verbose, status_when_stopped=0)
