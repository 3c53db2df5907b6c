"""Describes a Python callable as a tool, and checks a model's arguments against it."""

import functools
import inspect
import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import pydantic

from duplex import BridgeError, SetupError, Tool, ToolContext
from duplex.errors import describe

READ_ONLY = "duplex_read_only"


class DescribedFunction:
    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise SetupError(f"the function bridge needs a callable, not {type(function).__name__}")
        self._function = function
        # What a partial has bound may be a secret, and is not the model's to see or to change.
        own, bound = (
            (function.func, function.keywords) if isinstance(function, functools.partial) else (function, {})
        )
        name = re.sub(r"[^\w-]", "", getattr(own, "__name__", type(own).__name__))
        if inspect.isgeneratorfunction(own) or inspect.isasyncgenfunction(own):
            raise SetupError(f"{name} is a generator: a tool must return its result")
        try:
            self._parameters = [
                parameter
                for parameter in _signature(function).parameters.values()
                if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
                and parameter.name not in bound
            ]
            # Under aliases, as a parameter may be called "json" or "copy", which a pydantic model keeps.
            fields: dict[str, Any] = {
                f"field_{p.name}": _field(p)
                for p in self._parameters
                if not (_is_for_frames(p) or p.annotation is ToolContext)
            }
            self._arguments = pydantic.create_model(
                name, __config__=pydantic.ConfigDict(extra="forbid"), **fields
            )
            schema, read_only = self._arguments.model_json_schema(), hasattr(own, READ_ONLY)
            self.tool = Tool(
                name, inspect.getdoc(own) or "", schema, read_only=read_only or hasattr(function, READ_ONLY)
            )
        except (ValueError, TypeError, AttributeError, pydantic.PydanticUserError) as error:
            raise SetupError(f"the arguments of {name} cannot be described: {describe(error)}") from error

    def bind(self, arguments: Mapping[str, Any], context: ToolContext) -> Callable[[], Any]:
        """Raises BridgeError, naming the argument that is wrong."""
        try:
            checked = self._arguments.model_validate(arguments)
        except pydantic.ValidationError as refusal:
            error = refusal.errors()[0]
            place = ".".join(map(str, error["loc"]))
            raise BridgeError(f"an argument is wrong: {place}: {error['msg']}") from refusal
        values = {
            p.name: context if p.annotation is ToolContext else context.frames for p in self._parameters
        }
        values |= {field.removeprefix("field_"): value for field, value in checked}
        by_place = [values[p.name] for p in self._parameters if p.kind is p.POSITIONAL_ONLY]
        by_name = {p.name: values[p.name] for p in self._parameters if p.kind is not p.POSITIONAL_ONLY}
        return functools.partial(self._function, *by_place, **by_name)


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    """A type that only a checker imports counts as Any."""
    unknown: dict[str, Any] = {}
    while True:
        try:
            return inspect.signature(function, eval_str=True, locals=unknown)
        except NameError as error:
            if error.name is None or error.name in unknown:
                raise TypeError(error) from error
            unknown[error.name] = Any


def _is_for_frames(parameter: inspect.Parameter) -> bool:
    return parameter.name == "frames" and parameter.annotation not in (int, float, str, bool)


def _field(parameter: inspect.Parameter) -> tuple[Any, Any]:
    kind = Any if parameter.annotation is parameter.empty else parameter.annotation
    default = ... if parameter.default is parameter.empty else parameter.default
    return Annotated[kind, pydantic.Field(alias=parameter.name)], default
