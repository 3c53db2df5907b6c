"""A Python callable as a tool: its description, the check of a model's arguments, and its run."""

import datetime
import enum
import functools
import inspect
import re
import string
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any

import anyio.to_thread
import pydantic
import pydantic_core
from pydantic.json_schema import GenerateJsonSchema

from duplex.chat import Tool
from duplex.errors import BridgeError, SetupError, describe
from duplex.tools import ToolContext

READ_ONLY = "duplex_read_only"

_THREADS = anyio.CapacityLimiter(32)  # its own, so that tools that hang cannot starve the server


class DescribedFunction:
    """A parameter of the type ToolContext, or of one in `given`, is not the model's. Raises SetupError."""

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        given: Sequence[type] = (),
        confirm: str | bool = False,
        read_only: bool = False,
    ) -> None:
        if not callable(function):
            raise SetupError(f"a tool must be a function, not {type(function).__name__}")
        self._question = confirm if isinstance(confirm, str) else None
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
                if not (_is_for_frames(p) or p.annotation in (ToolContext, *given))
            }
            self._arguments = pydantic.create_model(
                name, __config__=pydantic.ConfigDict(extra="forbid"), **fields
            )
            read_only = read_only or hasattr(own, READ_ONLY) or hasattr(function, READ_ONLY)
            schema = self._arguments.model_json_schema(schema_generator=_Untitled)
            schema.pop("title", None)
            self.tool = Tool(
                name, inspect.getdoc(own) or "", schema, read_only=read_only, asks_first=bool(confirm)
            )
        except (ValueError, TypeError, AttributeError, pydantic.PydanticUserError) as error:
            raise SetupError(f"the arguments of {name} cannot be described: {describe(error)}") from error
        _check_question(self._question or "", [field.removeprefix("field_") for field in fields], name)

    def read_back(self, arguments: Mapping[str, Any]) -> str | None:
        """Raises BridgeError, naming the argument that is wrong."""
        return _Speech().format(self._question or "", **self._checked(arguments)) or None

    async def run(self, arguments: Mapping[str, Any], context: ToolContext, *given: object) -> str:
        """Its result as text, which is empty for None. Raises BridgeError for an argument that is wrong."""
        by_type = {type(each): each for each in (context, *given)}
        values = self._checked(arguments)
        values |= {
            p.name: by_type.get(p.annotation, context.frames)
            for p in self._parameters
            if p.name not in values
        }
        by_place = [values[p.name] for p in self._parameters if p.kind is p.POSITIONAL_ONLY]
        by_name = {p.name: values[p.name] for p in self._parameters if p.kind is not p.POSITIONAL_ONLY}
        result = await run_anywhere(functools.partial(self._function, *by_place, **by_name))
        if result is None or isinstance(result, str):
            return result or ""
        return pydantic_core.to_json(result, fallback=str).decode()

    def _checked(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        try:
            checked = self._arguments.model_validate(arguments)
        except pydantic.ValidationError as refusal:
            error = refusal.errors()[0]
            place = ".".join(map(str, error["loc"]))
            raise BridgeError(f"an argument is wrong: {place}: {error['msg']}") from refusal
        return {field.removeprefix("field_"): value for field, value in checked}


async def run_anywhere(function: Callable[..., Any], *arguments: object) -> Any:
    """One that is not async runs on a thread, which cancelling abandons."""
    try:
        if inspect.iscoroutinefunction(function):
            result = function(*arguments)
        else:
            result = await anyio.to_thread.run_sync(
                function, *arguments, abandon_on_cancel=True, limiter=_THREADS
            )
        return await result if inspect.isawaitable(result) else result
    except SystemExit as error:
        raise BridgeError("it tried to exit") from error


class _Untitled(GenerateJsonSchema):
    """Titles only repeat the names, and a small model must read every token."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


class _Speech(string.Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        if format_spec:
            return str(super().format_field(value, format_spec))
        match value:
            case datetime.datetime():
                return f"{value:%Y-%m-%d, %H:%M}"
            case datetime.time():
                return f"{value:%H:%M}"
            case enum.Enum():
                return str(value.value)
            case list() | tuple() | set():
                return ", ".join(self.format_field(each, "") for each in value)
        return "" if value is None else str(value)


def _check_question(question: str, arguments: Sequence[str], name: str) -> None:
    try:
        fields = [field for _, field, _, _ in string.Formatter().parse(question) if field is not None]
    except ValueError as error:
        raise SetupError(f"the question of {name} has a stray brace") from error
    for field in fields:
        if re.split(r"[.\[]", field)[0] not in arguments:
            raise SetupError(
                f"the question of {name} has {{{field}}}, and its arguments are: {', '.join(arguments)}"
            )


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
