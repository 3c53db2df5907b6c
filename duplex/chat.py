"""What adapters and engines exchange: a Request in, Deltas out."""

import contextlib
import json
import re
import secrets
import sys
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from duplex.errors import InputError, ModelError
from duplex.media import Audio, Frame
from duplex.runtime.resource import Resource

Role = Literal["system", "user", "assistant", "tool"]
Part = str | Frame | Audio

UNLIMITED = sys.maxsize

# A plain word in brackets is escaped only if some model takes it for a token, so that HTML stays as it is.
_ANGLED = r"global-img|image|img|video|audio|s|bos|eos|pad|unk|mask|sep|cls|sop|eop|think|reponame|filename"
_SQUARE = (
    r"INST|IMG|BOS|EOS|UNK|PAD|CLS|SEP|[gs]?MASK|THINK|ARGS|AUDIO|PREFIX|MIDDLE|SUFFIX|TRANSCRIBE|SYSTEM_PROMPT"
    r"|AVAILABLE_TOOLS|TOOL_(?:CALLS|RESULTS|CONTENT)|CALL_ID|IMG_(?:BREAK|END)|BEGIN_AUDIO|MODEL_SETTINGS"
)
_CONTROL_TOKEN = re.compile(
    rf"<(?=[|｜]|\w+[|｜]>|/?(?:[^\W_]*_\w*|seed:\w+|unused\d+|{_ANGLED})>)"
    rf"|\[(?=/?(?:{_SQUARE})])"
)


@dataclass(frozen=True)
class Tool:
    """A function that a model may call. `parameters` is the JSON Schema of its arguments.

    Unless it is `read_only`, it starts only once the user has had a moment to add to their request,
    and has heard what the agent said with the call. If it `asks_first`, it starts only on their yes.
    """

    name: str
    description: str = ""
    parameters: Mapping[str, Any] = field(default_factory=lambda: {"type": "object", "properties": {}})
    read_only: bool = field(default=False, kw_only=True, repr=False)
    asks_first: bool = field(default=False, kw_only=True, repr=False)


@dataclass(frozen=True)
class ToolCall:
    """`arguments` is JSON text, as the model wrote it. `id` is Duplex's, since a server's may repeat.

    `echo` maps the server that made the call to the id and other fields that it wants back with it.
    """

    name: str
    arguments: str = "{}"
    id: str = field(default_factory=lambda: f"call_{secrets.token_hex(10)}", kw_only=True)
    echo: Mapping[str, Mapping[str, Any]] = field(
        default_factory=dict, kw_only=True, repr=False, compare=False
    )


@dataclass(frozen=True, init=False)
class Message:
    """One chat message. `content` is a string, None, or a list of strings, frames and audio.

    An assistant's message may make `calls`, and a tool's answers the one named by `call_id`.
    """

    role: Role
    parts: tuple[Part, ...]
    calls: tuple[ToolCall, ...]
    call_id: str | None

    def __init__(
        self,
        role: Role,
        content: str | Sequence[Part] | None,
        *,
        calls: Sequence[ToolCall] = (),
        call_id: str | None = None,
    ) -> None:
        if role not in get_args(Role):
            raise InputError(f"a message's role must be system, user, assistant or tool, not {role!r}")
        parts = (content,) if isinstance(content, Part) else tuple(content or ())
        for part in parts:
            if not isinstance(part, Part):
                raise InputError(f"a message holds text, Frame and Audio, not {type(part).__name__}")
        vars(self).update(role=role, parts=parts, calls=tuple(calls), call_id=call_id)

    @property
    def text(self) -> str:
        return "\n".join(part for part in self.parts if isinstance(part, str))


@dataclass(frozen=True, kw_only=True)
class Sampling:
    max_tokens: int | None = None  # of the answer, without its thoughts; None is to the end of the context
    temperature: float = 0.0
    top_p: float = 1.0
    top_k: int = 0  # 0 is no limit
    repetition_penalty: float = 1.0
    presence_penalty: float = 0.0
    logit_bias: Mapping[int, float] = field(default_factory=dict)
    top_logprobs: int = 0  # how many alternatives to score for each token
    skip_special_tokens: bool = True
    stop_tokens: Sequence[int] = ()  # beside the model's own


@dataclass(frozen=True)
class TokenPrompt:
    """A prompt that needs no chat template. `ids` holds one placeholder for each of `clips`."""

    ids: Sequence[int]
    clips: Sequence[Audio] = ()


@dataclass(frozen=True)
class Request:
    messages: Sequence[Message]
    sampling: Sampling = field(default_factory=Sampling)
    tools: Sequence[Tool] = field(default=(), kw_only=True)
    must_call: bool = field(default=False, kw_only=True)  # one of the tools
    priority: int = field(default=0, kw_only=True)  # lower runs first
    affinity: str | None = field(default=None, kw_only=True)  # requests that share a cached prefix
    tokens: TokenPrompt | None = field(default=None, kw_only=True)  # in place of `messages`; vLLM only


@dataclass(frozen=True, kw_only=True)
class Usage:
    prompt_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    hit_max_tokens: bool = False


@dataclass(frozen=True)
class Delta:
    """A step of an answer. `scores` maps likely tokens to log-probabilities; `usage` comes last."""

    text: str = ""
    call: ToolCall | None = field(default=None, kw_only=True)
    scores: Mapping[str, float] | None = field(default=None, kw_only=True)
    usage: Usage | None = field(default=None, kw_only=True)


@dataclass(frozen=True, kw_only=True)
class Profile:
    """What a model can do. None means that the engine does not know."""

    server: str | None = None  # the program that serves it, such as "Ollama"
    context_tokens: int | None = None
    images: int | None = None  # in one prompt, or UNLIMITED
    clips: int | None = None
    tools: bool | None = None  # whether its server takes tools. If not, the prompt describes them
    thinks: bool | None = None


Example = tuple[str, str | ToolCall]  # what a user might say, and the right answer to it
Generate = Callable[[Request], AsyncGenerator[Delta, None]]
ChatFunction = Callable[[list[dict[str, Any]]], Awaitable[str]]


class Engine(Resource, ABC):
    """A generate function that also knows what its model can do."""

    profile = Profile()
    works_ahead = False  # whether `prepare` gives way to replies so well that every frame can have it

    @abstractmethod
    def __call__(self, request: Request) -> AsyncGenerator[Delta, None]:
        """Streams the answer. Closing the stream aborts the request.

        Raises ContextOverflowError or MediaLimitError before any delta, and ModelError at any point.
        """

    async def prepare(self, request: Request) -> None:
        """Works ahead for a request that will begin like this one, if that makes it quicker."""

    async def tokenize(self, text: str) -> list[int]:
        """The model's ids for `text`, with none added, for a TokenPrompt. Raises ModelError."""
        raise ModelError("this adapter builds its prompt from token ids, which only vLLM takes")


def tool_call(name: str, /, **arguments: object) -> ToolCall:
    """A call as a model would write it. Arguments that JSON has no type for, such as dates, become text."""
    return ToolCall(name, json.dumps(arguments, ensure_ascii=False, default=str))


def arguments_of(call: ToolCall) -> dict[str, Any] | None:
    """None if the model did not write a JSON object."""
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(arguments := json.loads(call.arguments), dict):
            return arguments
    return None


def literal(text: str) -> str:
    """`text`, with a zero-width space inside whatever a tokenizer could take for a control token."""
    return _CONTROL_TOKEN.sub("\\g<0>\u200b", text.encode(errors="replace").decode())
