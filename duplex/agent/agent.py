"""An agent's definition. It holds nothing of any one call."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, overload

from duplex.agent.call import Call
from duplex.bridge import bridge_for
from duplex.chat import Example, ToolCall
from duplex.errors import SetupError
from duplex.functions import DescribedFunction
from duplex.tools import Toolset

F = TypeVar("F", bound=Callable[..., Any])
Hook = TypeVar("Hook", bound=Callable[[Call], Any])
KeyHook = TypeVar("KeyHook", bound=Callable[[Call, str], Any])
Words = str | Callable[[Call], str]


class Agent:
    """`instructions` and `greeting` are each a text, or a function from the Call to one.

    `tools` are functions, toolsets, and bridges' specs such as "mcp:URL".
    `examples` show a small model what to do: each is a caller's words, and a text or a `tool_call` in answer.
    After `silence_timeout` seconds a silent caller hears `silence_prompt`, and after as long again
    `silence_goodbye`, which ends the call. None never does that. Both texts default to the call's language.
    Unless it is `open_to_visitors`, a client with no API key cannot add instructions or tools, or see tools.
    Raises SetupError for an argument that it cannot use.
    """

    def __init__(
        self,
        instructions: Words = "",
        *,
        greeting: Words = "",
        tools: Sequence[Callable[..., Any] | Toolset | str] = (),
        examples: Sequence[Example] = (),
        silence_timeout: float | None = 15.0,
        silence_prompt: str | None = None,
        silence_goodbye: str | None = None,
        open_to_visitors: bool = False,
    ) -> None:
        for name, words in (("instructions", instructions), ("greeting", greeting)):
            if not (isinstance(words, str) or _takes_a_call(words)) or inspect.iscoroutinefunction(words):
                raise SetupError(f"{name} must be a text, or a plain function from the call to one")
        if not (
            silence_timeout is None or (isinstance(silence_timeout, int | float) and silence_timeout > 0)
        ):
            raise SetupError("silence_timeout must be a number of seconds over 0, or None")
        if not isinstance(tools, list | tuple):
            raise SetupError("tools must be a list")
        if not (isinstance(examples, list | tuple) and all(map(_is_example, examples))):
            raise SetupError("examples must be a list of pairs: a caller's words, and a text or a tool_call")
        self.instructions, self.greeting, self.examples = instructions, greeting, tuple(examples)
        self.silence_timeout, self.open_to_visitors = silence_timeout, open_to_visitors
        self.silence_prompt, self.silence_goodbye = silence_prompt, silence_goodbye
        self.functions: dict[str, DescribedFunction] = {}
        self.bridges = [
            bridge_for(each) if isinstance(each, str) else each
            for each in tools
            if isinstance(each, str | Toolset)
        ]
        self.start_hooks: list[Callable[[Call], Any]] = []
        self.end_hooks: list[Callable[[Call], Any]] = []
        self.key_hooks: list[Callable[[Call, str], Any]] = []
        for each in tools:
            if not isinstance(each, str | Toolset):
                self.tool(each)

    @overload
    def tool(self, function: F, /, *, confirm: str | bool = False, read_only: bool = False) -> F: ...

    @overload
    def tool(self, /, *, confirm: str | bool = False, read_only: bool = False) -> Callable[[F], F]: ...

    def tool(self, function: Any = None, /, *, confirm: str | bool = False, read_only: bool = False) -> Any:
        """Makes a function a tool, described by its name, docstring and annotations. Raises SetupError.

        A parameter of the type Call gets the call. With `confirm`, it runs only on the caller's yes to that
        question, in which {name} stands for an argument; True reads back all of them.
        One that is `read_only` starts as soon as the caller's turn is over.
        """
        if function is None:
            return lambda decorated: self.tool(decorated, confirm=confirm, read_only=read_only)
        described = DescribedFunction(function, given=(Call,), confirm=confirm, read_only=read_only)
        if described.tool.parameters["properties"].get("call") == {}:
            raise SetupError(f"write call: Call in {described.tool.name}, or the model would be asked for it")
        if self.functions.setdefault(described.tool.name, described) is not described:
            raise SetupError(f"the agent already has a tool called {described.tool.name}")
        return function

    def on_start(self, hook: Hook) -> Hook:
        """`hook(call)` runs before the greeting, whenever this agent gets a call. Raises SetupError."""
        self.start_hooks.append(_checked(hook))
        return hook

    def on_end(self, hook: Hook) -> Hook:
        """`hook(call)` runs once a call that this agent had is over, however it ended. Raises SetupError."""
        self.end_hooks.append(_checked(hook))
        return hook

    def on_key(self, hook: KeyHook) -> KeyHook:
        """`hook(call, key)` gets each key that a caller presses, and the model none. Raises SetupError."""
        if not _takes_a_call(hook, "1"):
            raise SetupError("a key hook must be a function that takes two arguments, the call and the key")
        self.key_hooks.append(hook)
        return hook


def _is_example(example: object) -> bool:
    match example:
        case (str(), str() | ToolCall()):
            return True
    return False


def _checked(hook: Hook) -> Hook:
    if not _takes_a_call(hook):
        raise SetupError("a hook must be a function that takes one argument, the call")
    return hook


def _takes_a_call(function: Any, *more: object) -> bool:
    try:
        inspect.signature(function).bind(None, *more)
    except (TypeError, ValueError):
        return False
    return True
