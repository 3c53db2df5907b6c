"""`duplex serve`."""

import logging
import os
from pathlib import Path
from typing import Any

import click
from yarl import URL

from duplex.cli.options import option, options_of, read_settings, was_typed
from duplex.cli.process import LOG_FORMATS, run, terminated
from duplex.runtime.memory import freeze_heap
from duplex.server import DuplexApp
from duplex.server.limits import USUAL_MAX_CALLS
from duplex.server.origins import is_loopback
from duplex.server.run import serving_app
from duplex.server.tls import Certificate, self_signed
from duplex.settings import ServerSettings
from duplex.transports.webrtc.ice import own_addresses

logger = logging.getLogger(__name__)

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("file", required=False, metavar="[FILE.py]")
@option("--host", default="127.0.0.1", help="The address to listen on.")
@option("--port", default=8000, type=click.IntRange(0, 65_535), metavar="PORT", help="0 picks a free one.")
@option("--log-format", default="text", type=click.Choice(LOG_FORMATS), help="json is one object a line.")
@option("--tls-cert", type=_FILE, help="Serve HTTPS with this PEM certificate.")
@option("--tls-key", type=_FILE, help="Its key, unless the same file holds it.")
@option("--tls-self-signed", is_flag=True, help="Serve HTTPS with a self-signed certificate.")
@options_of(ServerSettings)
def serve(
    file: str | None,
    host: str,
    port: int,
    log_format: str,
    tls_cert: Path | None,
    tls_key: Path | None,
    tls_self_signed: bool,
    verbose: bool,
    **values: Any,
) -> None:
    """Serve the page, OpenAI's protocols and telephone calls. FILE.py holds the agent that takes them."""
    settings = read_settings(ServerSettings, values)
    if file and was_typed("agent"):
        raise click.UsageError("give FILE.py or --agent, not both")
    if file:
        settings.agent = file
    is_guarded = settings.api_keys or settings.allow_anyone
    if "DUPLEX_API_KEY" in os.environ and not is_guarded:
        raise click.UsageError("DUPLEX_API_KEY is empty, so anyone could call: give it a key, or unset it")
    if not (is_guarded or is_loopback(host)):
        raise click.UsageError(
            f"anyone who can reach '{host}' could call: set --api-key, or add --allow-anyone if that is meant"
        )
    if tls_cert and tls_self_signed:
        raise click.UsageError("give --tls-cert or --tls-self-signed, not both")
    if tls_key and not tls_cert:
        raise click.UsageError("--tls-key needs --tls-cert")
    hosts = _reachable_hosts(host, settings.advertised_address)
    tls = Certificate(tls_cert, tls_key) if tls_cert else self_signed(hosts) if tls_self_signed else None

    async def serve_until_stopped() -> None:
        app = DuplexApp(*settings.for_app())
        async with serving_app(app, host, port, tls) as address:
            freeze_heap()
            if settings.max_calls is None and app.max_calls < USUAL_MAX_CALLS:
                logger.info(
                    "Models run on these cores, so it takes %d calls at once: see --max-calls", app.max_calls
                )
            logger.info("Ready at %s", " and ".join(str(URL(address).with_host(each)) for each in hosts))
            await terminated()
            await app.drain()

    run(serve_until_stopped(), verbose=verbose, status_when_stopped=0, log_format=log_format)


def _reachable_hosts(host: str, advertised: str | None) -> list[str]:
    if host not in ("", "0.0.0.0", "::"):
        return [host]
    others = [advertised] if advertised else [a for a in own_addresses() if (":" in a) == (":" in host)]
    return list(dict.fromkeys(["::1" if ":" in host else "127.0.0.1", *others]))
