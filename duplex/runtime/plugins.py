"""Finds adapters, bridges and quantization recipes by entry point."""

import inspect
from collections.abc import Callable, Mapping
from importlib.metadata import entry_points
from typing import Any, Literal

from duplex.errors import SetupError

Kind = Literal["adapter", "bridge", "recipe"]


def plugin_names(kind: Kind) -> list[str]:
    return sorted(entry_points(group=f"duplex.{kind}s").names)


def find_plugin(kind: Kind, name: str) -> Callable[..., Any]:
    if name not in (names := plugin_names(kind)):
        raise SetupError(f"there is no {kind} '{name}': choose from {', '.join(names)}")
    factory: Callable[..., Any] = entry_points(group=f"duplex.{kind}s")[name].load()
    return factory


def check_arguments(owner: str, factory: Callable[..., Any], arguments: Mapping[str, object]) -> None:
    """Raises SetupError unless `factory` takes all of `arguments`, after the first that it is given."""
    _, *parameters = inspect.signature(factory).parameters.values()
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return
    known = [parameter.name for parameter in parameters]
    if unknown := sorted(set(arguments) - set(known)):
        raise SetupError(f"{owner} has no argument '{unknown[0]}': it takes {', '.join(known) or 'none'}")
