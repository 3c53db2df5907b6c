"""Any Python callable."""

import operator
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from duplex import SetupError, ToolContext
from duplex.functions import READ_ONLY, DescribedFunction
from duplex.runtime.modules import load_module
from duplex_bridges.tools import ToolBridge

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
        self.offer([function.tool for function in wrapped])

    async def call(self, name: str, arguments: Mapping[str, Any], context: ToolContext) -> str:
        return await self._functions[name].run(arguments, context)


def _load(spec: str) -> Any:
    place, _, name = spec.rpartition(":")
    if not (place and name):
        raise SetupError("the function bridge takes FILE.py:NAME or MODULE:NAME")
    module = load_module(place)
    try:
        return operator.attrgetter(name)(module)
    except AttributeError as error:
        raise SetupError(f"'{place}' has nothing called '{name}'") from error
