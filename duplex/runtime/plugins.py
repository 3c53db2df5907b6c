"""Finds adapters and bridges by entry point."""

import inspect
from collections.abc import Callable, Mapping
from importlib.metadata import entry_points
from typing import Any, Literal

from duplex.errors import SetupError


def find_plugin(kind: Literal["adapter", "bridge"], name: str) -> Callable[..., Any]:
    installed = entry_points(group=f"duplex.{kind}s")
    if name not in installed.names:
        raise SetupError(f"there is no {kind} '{name}': choose from {', '.join(sorted(installed.names))}")
    factory: Callable[..., Any] = installed[name].load()
    return factory


def check_arguments(owner: str, factory: Callable[..., Any], arguments: Mapping[str, object]) -> None:
    """Raises SetupError unless `factory` takes all of `arguments`, after the first that it is given."""
    _, *parameters = inspect.signature(factory).parameters.values()
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return
    known = [parameter.name for parameter in parameters]
    if unknown := sorted(set(arguments) - set(known)):
        raise SetupError(f"{owner} has no argument '{unknown[0]}': it takes {', '.join(known) or 'none'}")
