"""Makes a command's flags from the settings."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from duplex.errors import SetupError
from duplex.settings import Settings, variable_for

Command = TypeVar("Command", bound=Callable[..., Any])
S = TypeVar("S", bound=Settings)


def option(flag: str, *names: str, **settings: Any) -> Callable[[Command], Command]:
    """A flag that can also be set by its DUPLEX_ variable."""
    return click.option(
        flag, *names, envvar=variable_for(flag), show_envvar=True, show_default=True, **settings
    )


def options_of(kind: type[Settings]) -> Callable[[Command], Command]:
    """The command gets `verbose`, and the other values to give to `read_settings`."""

    def add(command: Command) -> Command:
        command = option("--verbose", is_flag=True, help="Log more, including the libraries' warnings.")(
            command
        )
        for name, flag in reversed(kind.flags().items()):
            default = kind.model_fields[name].default
            shown = f"{default:g}" if type(default) in (int, float) and not flag.convert else default
            command = option(
                flag.name,
                name,
                default=shown if isinstance(shown, str) else None,
                is_flag=flag.metavar is None,
                multiple=flag.split is not None,
                metavar=flag.metavar,
                help=flag.help,
            )(command)
        return command

    return add


def was_typed(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE


def read_settings(kind: type[S], values: Mapping[str, Any]) -> S:
    try:
        return kind.read({name: value for name, value in values.items() if was_typed(name)}, as_flags=True)
    except SetupError as error:
        raise click.UsageError(str(error)) from None
