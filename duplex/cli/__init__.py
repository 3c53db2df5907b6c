"""The `duplex` command. Results go to standard output, and all else to standard error."""

import sys

try:
    import click

    from duplex.cli.doctor import doctor
    from duplex.cli.process import printable
    from duplex.cli.quantize import quantize
    from duplex.cli.replay import replay
    from duplex.cli.serve import serve
    from duplex.cli.talk import talk
    from duplex.cli.watch import watch
    from duplex.errors import DuplexError
except KeyboardInterrupt:  # these take long enough to be interrupted
    sys.exit(130)


@click.group(
    commands=[doctor, quantize, replay, serve, talk, watch],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="duplex-agents")
def duplex() -> None:
    """Agents that listen, watch and speak at the same time."""


def main() -> None:
    try:
        sys.exit(duplex.main(prog_name="duplex", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(2)
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except DuplexError as error:
        _fail(str(error), 1)
    except click.Abort:
        sys.exit(130)


def _fail(message: str, status: int) -> None:
    click.echo(f"duplex: error: {' '.join(printable(message).split())}", err=True)
    sys.exit(status)
