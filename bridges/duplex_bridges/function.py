"""Any Python callable."""

import importlib.util
import inspect
import operator
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import anyio.to_thread
import pydantic_core

from duplex import BridgeError, SetupError, ToolContext
from duplex.errors import describe
from duplex_bridges.signatures import READ_ONLY, DescribedFunction
from duplex_bridges.tools import ToolBridge

_MOST_THREADS = 32

F = TypeVar("F", bound=Callable[..., Any])


def read_only(function: F) -> F:
    """Declares that a function changes nothing, so that it may start as soon as a turn is over."""
    setattr(function, READ_ONLY, True)
    return function


class FunctionBridge(ToolBridge):
    """Each function is a tool, described by its name, docstring and annotations.

    `functions` is one callable, a list of them, or FILE.py:NAME or MODULE:NAME for either.
    A parameter of the type ToolContext gets the call's, and one called `frames` its recent frames.
    A function that is not async runs on a thread.
    """

    def __init__(
        self,
        functions: Callable[..., Any] | list[Callable[..., Any]] | str,
        *,
        question_tool: str | None = None,
    ) -> None:
        super().__init__(question_tool)
        found = _load(functions) if isinstance(functions, str) else functions
        wrapped = [
            DescribedFunction(each) for each in (found if isinstance(found, list | tuple) else [found])
        ]
        self._functions = {function.tool.name: function for function in wrapped}
        if len(self._functions) != len(wrapped) or not wrapped:
            raise SetupError("the function bridge needs one or more functions, with different names")
        self._threads = anyio.CapacityLimiter(_MOST_THREADS)
        self.offer([function.tool for function in wrapped])

    async def call(self, name: str, arguments: Mapping[str, Any], context: ToolContext) -> str:
        call = self._functions[name].bind(arguments, context)
        try:
            if inspect.iscoroutinefunction(call):
                result = call()
            else:
                result = await anyio.to_thread.run_sync(call, abandon_on_cancel=True, limiter=self._threads)
            result = await result if inspect.isawaitable(result) else result
        except SystemExit as error:
            raise BridgeError(f"{name} tried to exit") from error
        if result is None:
            return "done" if self.tools else ""
        return result if isinstance(result, str) else pydantic_core.to_json(result, fallback=str).decode()


def _load(spec: str) -> Any:
    place, _, name = spec.rpartition(":")
    if not (place and name):
        raise SetupError("the function bridge takes FILE.py:NAME or MODULE:NAME")
    try:
        module = _import_file(Path(place).expanduser()) if place.endswith(".py") else _import(place)
    except (Exception, SystemExit) as error:
        raise SetupError(f"cannot load '{place}': {describe(error)}") from error
    try:
        return operator.attrgetter(name)(module)
    except AttributeError as error:
        raise SetupError(f"'{place}' has nothing called '{name}'") from error


def _import(name: str) -> ModuleType:
    sys.path.append(str(Path.cwd()))
    return importlib.import_module(name)


def _import_file(path: Path) -> ModuleType:
    sys.path.append(str(path.absolute().parent))
    spec = importlib.util.spec_from_file_location(f"duplex_function_{path.stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
