"""`duplex serve`."""

import logging
import os
import re
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any, get_args

import click
from yarl import URL

from duplex.cli.options import Command, model_options, models_from, option
from duplex.cli.process import LOG_FORMATS, run, terminated
from duplex.server import CallLimits, WebRtcConfig, create_app
from duplex.server.origins import is_loopback
from duplex.server.run import serving_app
from duplex.server.tls import Certificate, self_signed
from duplex.session.config import SessionConfig
from duplex.transports.webrtc.ice import own_addresses
from duplex.turns.ending import WordsAndVoice
from duplex.turns.phrases import Phrasebook
from duplex.turns.rules import OverlapPolicy, TurnDetection
from duplex.turns.smart_turn import SmartTurn

logger = logging.getLogger(__name__)

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def _parse_ports(_: click.Context, __: click.Parameter, text: str | None) -> range | None:
    if text is None:
        return None
    if not (ports := re.fullmatch(r"\s*([0-9]{1,5})(?:\s*[-:]\s*([0-9]{1,5}))?\s*", text)):
        raise click.BadParameter(f"{text!r} is not a range such as 50000-50099")
    return range(int(ports[1]), int(ports[2] or ports[1]) + 1)


def _parse_judge(_: click.Context, __: click.Parameter, text: str) -> SmartTurn | WordsAndVoice:
    match text.partition(":"):
        case ("words", "", ""):
            return WordsAndVoice()
        case ("smart-turn", _, model):
            return SmartTurn(model) if model else SmartTurn()
    raise click.BadParameter(f"{text!r} is not words, smart-turn or smart-turn:FILE.onnx")


def _limit(name: str, purpose: str) -> Callable[[Command], Command]:
    flag = "--" + name.replace("_", "-")
    return option(flag, default=getattr(CallLimits, name), type=float, metavar="SECONDS", help=purpose)


@click.command()
@option("--host", default="127.0.0.1", help="The address to listen on.")
@option("--port", default=8000, type=click.IntRange(0, 65_535), metavar="PORT", help="0 picks a free one.")
@option("--api-key", "api_keys", multiple=True, metavar="KEY", help="Callers need this key; repeatable.")
@option("--allow-anyone", is_flag=True, help="Listen beyond loopback, though no key is asked of callers.")
@option(
    "--allow-origin",
    "allowed_origins",
    multiple=True,
    metavar="ORIGIN",
    help="Let another site's pages call, or all with *; repeatable.",
)
@option("--max-calls", default=CallLimits.max_calls, type=click.IntRange(1), metavar="COUNT", help="At once.")
@_limit("idle_timeout", "A call ends after this long with no talk and no watching; inf for never.")
@_limit("peer_timeout", "A WebSocket is dropped after this long out of reach, or not reading.")
@_limit("resume_timeout", "How long a dropped call waits for its client.")
@_limit("drain_timeout", "How long calls may go on after SIGTERM.")
@option("--log-format", default="text", type=click.Choice(LOG_FORMATS), help="json is one object a line.")
@option(
    "--lead-ms",
    default=round(SessionConfig.lead * 1000),
    type=click.IntRange(40, 60_000),
    metavar="MS",
    help="How far ahead of real time a WebSocket's audio is sent. More rides out jitter, and stops later.",
)
@option(
    "--overlap",
    default=TurnDetection.overlap,
    type=click.Choice(get_args(OverlapPolicy)),
    help="While a voice over a reply is judged, pause the reply or lower it; or never let it be interrupted.",
)
@option(
    "--turn-judge",
    default="words",
    callback=_parse_judge,
    metavar="JUDGE",
    help="What decides that a turn is over: words (and voice), smart-turn, or smart-turn:FILE.onnx.",
)
@option(
    "--phrases", multiple=True, type=_FILE, help="More phrases for turn-taking, such as it.toml; repeatable."
)
@option(
    "--max-guesses",
    default=TurnDetection.max_guesses,
    type=click.IntRange(0, 100),
    metavar="COUNT",
    help="How often a quick recognizer may start before a turn has clearly stopped.",
)
@option(
    "--ice-server",
    "ice_servers",
    multiple=True,
    metavar="URL",
    help="stun:HOST:PORT or turn:USER:PASSWORD@HOST:PORT, for WebRTC and the page; repeatable.",
)
@option("--udp-ports", callback=_parse_ports, metavar="FIRST-LAST", help="WebRTC's ports, one for each call.")
@option("--advertised-address", metavar="IP", help="Where callers reach those ports, through a NAT.")
@option("--tls-cert", type=_FILE, help="Serve HTTPS with this PEM certificate.")
@option("--tls-key", type=_FILE, help="Its key, unless the same file holds it.")
@option("--tls-self-signed", is_flag=True, help="Serve HTTPS with a self-signed certificate.")
@model_options
def serve(
    host: str,
    port: int,
    api_keys: tuple[str, ...],
    allow_anyone: bool,
    allowed_origins: tuple[str, ...],
    log_format: str,
    lead_ms: int,
    overlap: OverlapPolicy,
    turn_judge: SmartTurn | WordsAndVoice,
    phrases: tuple[Path, ...],
    max_guesses: int,
    ice_servers: tuple[str, ...],
    udp_ports: range | None,
    advertised_address: str | None,
    tls_cert: Path | None,
    tls_key: Path | None,
    tls_self_signed: bool,
    verbose: bool,
    **options: Any,
) -> None:
    """Serve the page, and calls over OpenAI's Realtime protocol."""
    if "DUPLEX_API_KEY" in os.environ and not (api_keys or allow_anyone):
        raise click.UsageError("DUPLEX_API_KEY is empty, so anyone could call: give it a key, or unset it")
    if not (api_keys or allow_anyone or is_loopback(host)):
        raise click.UsageError(
            f"anyone who can reach '{host}' could call: set --api-key, or add --allow-anyone if that is meant"
        )
    if tls_cert and tls_self_signed:
        raise click.UsageError("give --tls-cert or --tls-self-signed, not both")
    if tls_key and not tls_cert:
        raise click.UsageError("--tls-key needs --tls-cert")
    rules = TurnDetection(
        overlap=overlap, is_finished=turn_judge, phrases=Phrasebook(*phrases), max_guesses=max_guesses
    )
    webrtc = WebRtcConfig(ice_servers=ice_servers, udp_ports=udp_ports, advertised_address=advertised_address)
    limits = CallLimits(**{limit.name: options.pop(limit.name) for limit in fields(CallLimits)})
    hosts = _reachable_hosts(host, advertised_address)
    tls = Certificate(tls_cert, tls_key) if tls_cert else self_signed(hosts) if tls_self_signed else None

    async def serve_until_stopped() -> None:
        models = models_from(lead=lead_ms / 1000, turn_detection=rules, **options)
        app = create_app(
            models, webrtc=webrtc, allowed_origins=allowed_origins, api_keys=api_keys, limits=limits
        )
        async with serving_app(app, host, port, tls) as address:
            logger.info("Ready at %s", " and ".join(str(URL(address).with_host(each)) for each in hosts))
            await terminated()
            await app.drain()

    run(serve_until_stopped(), verbose=verbose, status_when_stopped=0, log_format=log_format)


def _reachable_hosts(host: str, advertised: str | None) -> list[str]:
    if host not in ("", "0.0.0.0", "::"):
        return [host]
    others = [advertised] if advertised else [a for a in own_addresses() if (":" in a) == (":" in host)]
    return list(dict.fromkeys(["::1" if ":" in host else "127.0.0.1", *others]))
