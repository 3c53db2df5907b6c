"""Checks for optional packages."""

from importlib.util import find_spec

from duplex.errors import SetupError


def require(extra: str, purpose: str, *modules: str) -> None:
    """Raises SetupError, naming the extra to install, unless all `modules` are there."""
    if missing := [module for module in modules if find_spec(module) is None]:
        raise SetupError(
            f"{purpose} needs the '{extra}' extra ({missing[0]} is not installed): "
            f'run pip install ".[{extra}]" in the Duplex checkout'
        )
