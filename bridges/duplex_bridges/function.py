"""Any Python callable."""

import contextlib
import functools
import importlib.util
import inspect
import re
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import anyio.to_thread
import pydantic
import pydantic_core

from duplex import BridgeError, Frame, SetupError, Tool
from duplex.errors import describe
from duplex_bridges.tools import ToolBridge

_MOST_THREADS = 32


class FunctionBridge(ToolBridge):
    """Each function is a tool, described by its name, docstring and annotations.

    `functions` is one callable, a list of them, or FILE.py:NAME or MODULE:NAME for either.
    A parameter called `frames` gets the recent frames. A function that is not async runs on a thread.
    """

    def __init__(
        self,
        functions: Callable[..., Any] | list[Callable[..., Any]] | str,
        *,
        question_tool: str | None = None,
    ) -> None:
        super().__init__(question_tool)
        found = _load(functions) if isinstance(functions, str) else functions
        wrapped = [_Function(each) for each in (found if isinstance(found, list | tuple) else [found])]
        self._functions = {function.tool.name: function for function in wrapped}
        if len(self._functions) != len(wrapped) or not wrapped:
            raise SetupError("the function bridge needs one or more functions, with different names")
        self._threads = anyio.CapacityLimiter(_MOST_THREADS)
        self.offer([function.tool for function in wrapped])

    async def run(self, tool: str, arguments: Mapping[str, Any], frames: tuple[Frame, ...]) -> str:
        call = self._functions[tool].bind(arguments, frames)
        try:
            if inspect.iscoroutinefunction(call):
                result = call()
            else:
                result = await anyio.to_thread.run_sync(call, abandon_on_cancel=True, limiter=self._threads)
            result = await result if inspect.isawaitable(result) else result
        except SystemExit as error:
            raise BridgeError(f"{tool} tried to exit") from error
        return result if isinstance(result, str) else pydantic_core.to_json(result, fallback=str).decode()


class _Function:
    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise SetupError(f"the function bridge needs a callable, not {type(function).__name__}")
        self._function = function
        own = function.func if isinstance(function, functools.partial) else function
        name = re.sub(r"[^A-Za-z0-9_-]", "", getattr(own, "__name__", type(own).__name__)) or "function"
        try:
            self._parameters = [
                parameter
                for parameter in _signature(function).parameters.values()
                if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            ]
            # Under aliases, as a parameter may be called "json" or "copy", which a pydantic model keeps.
            fields: dict[str, Any] = {
                f"field_{p.name}": _field(p) for p in self._parameters if p.name != "frames"
            }
            self._arguments = pydantic.create_model(name, **fields)
            self.tool = Tool(name, inspect.getdoc(own) or "", self._arguments.model_json_schema())
        except (ValueError, TypeError, pydantic.PydanticUserError) as error:
            raise SetupError(f"the arguments of {name} cannot be described: {describe(error)}") from error

    def bind(self, arguments: Mapping[str, Any], frames: tuple[Frame, ...]) -> Callable[[], Any]:
        try:
            checked = self._arguments.model_validate(arguments)
        except pydantic.ValidationError as refusal:
            error = refusal.errors()[0]
            raise BridgeError(f"{'.'.join(map(str, error['loc']))}: {error['msg']}") from refusal
        values = {self._arguments.model_fields[field].alias: value for field, value in checked}
        values["frames"] = frames
        by_place = [values[p.name] for p in self._parameters if p.kind is p.POSITIONAL_ONLY]
        by_name = {p.name: values[p.name] for p in self._parameters if p.kind is not p.POSITIONAL_ONLY}
        return functools.partial(self._function, *by_place, **by_name)


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    with contextlib.suppress(NameError):
        return inspect.signature(function, eval_str=True)
    plain = inspect.signature(function)  # an annotation names a type that only a checker imports
    return plain.replace(parameters=[p.replace(annotation=p.empty) for p in plain.parameters.values()])


def _field(parameter: inspect.Parameter) -> tuple[Any, Any]:
    kind = Any if parameter.annotation is parameter.empty else parameter.annotation
    default = ... if parameter.default is parameter.empty else parameter.default
    return kind, pydantic.Field(default, alias=parameter.name)


def _load(spec: str) -> Any:
    place, _, name = spec.rpartition(":")
    if not (place and name):
        raise SetupError("the function bridge takes FILE.py:NAME or MODULE:NAME")
    try:
        module = _import_file(Path(place).expanduser()) if place.endswith(".py") else _import(place)
    except Exception as error:
        raise SetupError(f"cannot load '{place}': {describe(error)}") from error
    if not hasattr(module, name):
        raise SetupError(f"'{place}' has nothing called '{name}'")
    return getattr(module, name)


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
