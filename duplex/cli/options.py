"""The model options that the commands share."""

import json
import re
from collections.abc import Callable
from typing import Any, TypeVar

import click

from duplex.models import DEFAULT_LLM, Models
from duplex.runtime.endpoint import DEFAULT_TIMEOUT_S
from duplex.session.config import SessionConfig
from duplex.speech import DEFAULT_STT, DEFAULT_TTS

Command = TypeVar("Command", bound=Callable[..., Any])

_SESSION_OPTIONS = ("instructions", "language", "lead", "task_timeout", "turn_detection")


def option(flag: str, *names: str, **settings: Any) -> Callable[[Command], Command]:
    """A flag that can also be set by its DUPLEX_ variable."""
    variable = "DUPLEX_" + flag.removeprefix("--").replace("-", "_").upper()
    return click.option(flag, *names, envvar=variable, show_envvar=True, show_default=True, **settings)


def _seconds_option(flag: str, default: float, purpose: str) -> Callable[[Command], Command]:
    seconds = click.FloatRange(0, 86_400, min_open=True)
    return option(flag, default=default, type=seconds, metavar="SECONDS", help=purpose)


def _parse_arguments(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, object]:
    arguments: dict[str, object] = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not (name and equals):
            raise click.BadParameter(f"{pair!r} is not NAME=VALUE")
        try:
            value = json.loads(text.lower() if text in ("True", "False") else text)
        except ValueError as error:
            if text.startswith(("{", "[")):
                raise click.BadParameter(f"the value of {name} is not valid JSON: {error}") from error
            value = text
        arguments[name.lstrip("-").replace("-", "_")] = value
    return arguments


class _Pair(click.types.StringParamType):
    def split_envvar_value(self, rv: str) -> list[str]:
        """A variable holds pairs with spaces between them, and a value may have spaces of its own."""
        return re.split(r"\s+(?=[\w-]+=)", rv.strip())


def _arguments(flag: str, purpose: str) -> Callable[[Command], Command]:
    return option(
        flag,
        flag.removeprefix("--").replace("-", "_") + "s",
        multiple=True,
        type=_Pair(),
        metavar="NAME=VALUE",
        callback=_parse_arguments,
        help=f"{purpose} JSON or text; repeatable.",
    )


_MODEL_OPTIONS: list[Callable[[Any], Any]] = [
    option(
        "--adapter",
        default="cascade",
        metavar="NAME",
        help="How the model takes part: cascade, joyvl, qwen2-audio, kimi-audio or audio-chat.",
    ),
    _arguments("--adapter-arg", "An argument of the adapter, such as persona=silent."),
    option(
        "--llm",
        default=DEFAULT_LLM,
        metavar="M",
        help="Chat model: hub id, folder or URL. An audio adapter has its own default.",
    ),
    option("--stt", default=DEFAULT_STT, metavar="M", help="Recognizer: hub id, folder, URL or none."),
    option("--tts", default=DEFAULT_TTS, metavar="M", help="Voice: hub id, folder, .onnx file, URL or none."),
    option(
        "--engine",
        default="auto",
        type=click.Choice(["auto", "vllm", "torch"]),
        help="What runs --llm in this process. auto is vLLM where it has a GPU.",
    ),
    _arguments("--engine-arg", "An argument of the engine or, with a URL, a field of each request."),
    option("--chat-template", metavar="TEMPLATE", help="A path, a URL or literal Jinja."),
    option("--instructions", help="The system prompt, until a client sets its own."),
    option("--voice", metavar="NAME", help="A Piper voice, or a voice of the --tts server."),
    option("--language", metavar="CODE", help="What users speak, such as de. Default: a Piper voice's own."),
    *(
        option(f"--{part}-{setting}", metavar=metavar, help=f"{purpose} the --{part} URL.")
        for part in ("llm", "stt", "tts")
        for setting, metavar, purpose in (
            ("model", "NAME", "The model's name at"),
            ("key", "KEY", "The key for"),
        )
    ),
    _seconds_option("--timeout", DEFAULT_TIMEOUT_S, "How long a model's server may stay silent."),
    option(
        "--bridge",
        metavar="SPEC",
        help="Where slow work goes: chat:URL, function:FILE.py:NAME, an http URL, mcp:URL or mcp:COMMAND.",
    ),
    _arguments("--bridge-arg", "An argument of the bridge, such as model=NAME."),
    option("--bridge-key", metavar="KEY", help="The key for the bridge's URL."),
    _seconds_option(
        "--task-timeout", SessionConfig.task_timeout, "How long one of the bridge's tasks may take."
    ),
    option("--verbose", is_flag=True, help="Log more, including the libraries' warnings."),
]


def model_options(command: Command) -> Command:
    for add_option in reversed(_MODEL_OPTIONS):
        command = add_option(command)
    return command


def models_from(**options: Any) -> Models:
    settings = {name: options.pop(name) for name in _SESSION_OPTIONS if name in options}
    for part in ("stt", "tts"):
        if options[part].lower() == "none":
            options[part] = None
    return Models(config=SessionConfig(**settings), **options)
