"""`duplex replay`."""

import contextlib
import sys
from pathlib import Path
from typing import Any

import click
from pydantic import TypeAdapter, ValidationError

from duplex.cli.options import option, options_of, read_settings
from duplex.cli.process import printable, run
from duplex.errors import DuplexError
from duplex.recording import Recording
from duplex.recording.changes import Change, compare
from duplex.recording.replay import replay as play
from duplex.settings import Settings

_COLORS = {"-": "red", "+": "green"}


class _ReplayError(click.ClickException):
    exit_code = 2  # as for diff, since 1 says that the calls differ


@click.command()
@click.argument("folder", metavar="RECORDING", type=click.Path(path_type=Path))
@option("--caller", default="{}", metavar="JSON", help="The agent's call.caller, which is not recorded.")
@options_of(Settings)
def replay(folder: Path, caller: str, verbose: bool, **options: Any) -> int:
    """Play the caller's side of RECORDING, a call's folder, to today's agent, and show what changed.

    The agent's tools really run: one that books a table books it again. It takes about as long as the call.

    The exit status is 0 if all that was heard, said and called is the same, 1 if not, and 2 on an error.
    """
    settings = read_settings(Settings, options)
    changes: list[Change] = []
    try:
        details = TypeAdapter(dict[str, Any]).validate_json(caller)
    except ValidationError:
        raise click.UsageError('--caller must be a JSON object, such as {"phone": "555 0100"}') from None

    async def call(recording: Recording) -> None:
        async with settings.models() as models, models.session(caller=details) as session:
            changes.extend(compare(recording.records, await play(recording, session)))

    try:
        with contextlib.redirect_stdout(sys.stderr):  # a tool may print
            run(call(Recording.read(folder)), verbose=verbose, status_when_stopped=130)
    except DuplexError as error:
        raise _ReplayError(str(error)) from error
    for number, change in enumerate(changes, 1):
        place = (
            "new" if change.start is None else f"at {change.start // 60:.0f}:{change.start % 60 // 1:02.0f}"
        )
        click.echo(f"Turn {number}, {place}: {'changed' if change.differs else 'same'}")
        for line in change.lines:
            click.secho(line[:2] + printable(line[2:]), fg=_COLORS.get(line[0]))
    differing = sum(change.differs for change in changes)
    click.echo(f"Changed turns: {differing} of {len(changes)}")
    return int(differing > 0)
