"""Makes an engine of a user's own function."""

import contextlib
import functools
import inspect
from collections.abc import AsyncGenerator
from typing import Any, cast

from duplex.chat import ChatFunction, Delta, Engine, Generate, Request
from duplex.engines.content import to_openai
from duplex.engines.dialect import TOOLS_AS_TEXT, Dialect, Quirks
from duplex.engines.refusals import classify
from duplex.errors import DuplexError, InputError, ModelError, describe


def as_engine(generate: Generate | ChatFunction) -> Engine:
    """An engine from a generate function, or from an `async def f(messages) -> str` of OpenAI messages.

    An engine is returned as it is, and what cannot be called raises InputError. The engine raises the
    function's own failures as ModelError. Cancelling its reader cancels the function.
    """
    if not callable(generate):
        raise InputError(f"expected an engine or an async function, not {type(generate).__name__}")
    return generate if isinstance(generate, Engine) else _FunctionEngine(generate)


class _FunctionEngine(Engine):
    def __init__(self, function: Generate | ChatFunction) -> None:
        is_chat = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(
            type(function).__call__
        )
        self._generate = cast(Generate, functools.partial(_whole_answer, function) if is_chat else function)
        self._dialect = Dialect("The generate function", [TOOLS_AS_TEXT] * is_chat)

    def __call__(self, request: Request) -> AsyncGenerator[Delta, None]:
        return self._dialect.ask(self._send, request)

    async def _send(self, request: Request, _: Quirks) -> AsyncGenerator[Delta, None]:
        try:
            async with contextlib.aclosing(self._generate(request)) as deltas:
                async for delta in deltas:
                    if not isinstance(delta, Delta):
                        raise ModelError(f"a generate function yields Delta, not {type(delta).__name__}")
                    yield delta
        except DuplexError:
            raise
        except Exception as error:
            raise classify(f"the generate function failed: {describe(error)}") from error


async def _whole_answer(function: Any, request: Request) -> AsyncGenerator[Delta, None]:
    answer = await function(await to_openai(request.messages))
    if not isinstance(answer, str):
        raise ModelError(f"a chat function returns str, not {type(answer).__name__}")
    yield Delta(answer)
