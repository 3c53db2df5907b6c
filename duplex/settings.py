"""The one list of settings. Flags, DUPLEX_ variables and Ray's arguments are all read through it."""

import difflib
import json
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, InstanceOf, ValidationError

from duplex.agent import Agent
from duplex.chat import Engine
from duplex.errors import InputError, SetupError
from duplex.models import DEFAULT_LLM, AdapterFactory, Models
from duplex.runtime.failures import file_errors_as
from duplex.server import CallLimits, TelephoneConfig, WebRtcConfig
from duplex.session.config import SessionConfig
from duplex.speech import Recognizer, Synthesizer
from duplex.tools import Toolset
from duplex.turns.ending import WordsAndVoice
from duplex.turns.phrases import Phrasebook
from duplex.turns.rules import Judge, OverlapPolicy, TurnDetection
from duplex.turns.smart_turn import SmartTurn
from duplex.vision import Detector, Embedder


@dataclass(frozen=True)
class Flag:
    """`name` is given if it is not the setting's own. With `split`, which parts a text, it repeats."""

    metavar: str | None
    help: str
    name: str = ""
    split: Callable[[str], list[str]] | None = None
    convert: Callable[[str], object] | None = None  # from the flag's unit to the setting's

    @property
    def variable(self) -> str:
        return variable_for(self.name)


def variable_for(flag: str) -> str:
    return "DUPLEX_" + flag.removeprefix("--").replace("-", "_").upper()


def _pairs_in(text: str) -> list[str]:
    """A value may have spaces of its own."""
    return [text] if text.startswith("{") else re.split(r"\s+(?=(?:\d+\.)?[\w-]+=)", text.strip())


def _arguments(given: object) -> object:
    if not isinstance(given, list | tuple):
        return given
    arguments: dict[str, object] = {}
    for pair in map(str, given):
        name, equals, text = pair.partition("=")
        if pair.startswith("{"):
            arguments |= json.loads(pair)
        elif not (name and equals):
            raise ValueError("it must be NAME=VALUE")
        else:
            arguments[name.lstrip("-").replace("-", "_")] = _json_or_text(name, text)
    return arguments


def _json_or_text(name: str, text: str) -> object:
    try:
        return json.loads(text.lower() if text in ("True", "False") else text)
    except ValueError as error:
        if text.startswith(("{", "[")):
            raise ValueError(f"the value of {name} is not valid JSON: {error}") from error
        return text


def _ports(given: object) -> object:
    if not isinstance(given, str | int):
        return given
    if not (ports := re.fullmatch(r"\s*([0-9]{1,5})(?:\s*[-:]\s*([0-9]{1,5}))?\s*", str(given))):
        raise ValueError(f"{given!r} is not a range such as 50000-50099")
    return range(int(ports[1]), int(ports[2] or ports[1]) + 1)


def _from_milliseconds(text: str) -> float:
    if not (text.strip().isdigit() and 40 <= int(text) <= 60_000):
        raise ValueError("it must be a whole number from 40 to 60000")
    return int(text) / 1000


def _specs_in(text: str) -> list[str]:
    """A command may go on in an indented line."""
    return [spec.strip() for spec in re.split(r"\n(?=\S)", text) if spec.strip()]


def _instructions_in(file: Path) -> str:
    with file_errors_as(SetupError, f"cannot read the instructions in '{file}'"):
        try:
            text = file.expanduser().read_text("utf-8-sig").strip()
        except UnicodeDecodeError:
            text = "\0"
    if "\0" in text or text.startswith("{\\rtf"):
        raise SetupError(f"the instructions in '{file}' are not plain text in UTF-8: save the file as that")
    if not text:
        raise SetupError(f"the file of instructions, '{file}', is empty")
    return text


def _judge(text: str) -> Judge:
    match text.partition(":"):
        case ("words", "", ""):
            return WordsAndVoice()
        case ("smart-turn", _, model):
            return SmartTurn(model) if model else SmartTurn()
    raise InputError(f"the turn judge {text!r} is not words, smart-turn or smart-turn:FILE.onnx")


def _repeats(
    metavar: str, purpose: str, name: str = "", split: Callable[[str], list[str]] = str.split
) -> Flag:
    return Flag(metavar, f"{purpose} Repeatable.", name, split)


def _pairs(name: str, purpose: str) -> Flag:
    return _repeats("NAME=VALUE", f"{purpose} JSON or text.", name, _pairs_in)


def _fallback(flag: str) -> Flag:
    return Flag("M", f"A second model, asked when {flag} fails or is slow.")


_OF_THE_SESSION = (
    *("instructions", "instructions_file", "apology", "language", "task_timeout"),
    *("lead", "overlap", "turn_judge", "phrases", "max_guesses"),
)

_FILE_NAME = re.compile(
    r"(?:\S+|(?:\S+ ){1,2}\S+)\.(?:txt|md|markdown|text|prompt|rtf|docx?|json|ya?ml|py)|[.~]{0,2}/\S+", re.I
)
_OrNone = BeforeValidator(lambda given: None if str(given).lower() == "none" else given)
_AsList = BeforeValidator(lambda given: [given] if isinstance(given, Toolset) else given or ())
_Arguments = Annotated[dict[str, Any], BeforeValidator(_arguments), Field(default_factory=dict)]
_Seconds = Annotated[float, Field(gt=0, le=86_400)]
_Text = Annotated[str | None, Field(default=None)]


class Settings(BaseModel):
    """What every command takes. From Python, a model may be an object, and `config` a whole SessionConfig."""

    model_config = ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True)

    agent: Annotated[
        str | Path | InstanceOf[Agent] | None, Flag("FILE.py", "The agent that takes the calls.")
    ] = None
    greeting: Annotated[_Text, Flag("TEXT", "What the agent says first.")]
    adapter: Annotated[
        str | AdapterFactory, Flag("NAME", "cascade, joyvl, qwen2-audio, kimi-audio, audio-chat or your own.")
    ] = "cascade"
    adapter_args: Annotated[_Arguments, _pairs("--adapter-arg", "Of the adapter, such as persona=silent.")]
    llm: Annotated[
        str | Engine | None,
        Flag("M", f"Chat model: hub id, folder or URL. Default: the adapter's, or {DEFAULT_LLM}."),
    ] = None
    eyes: Annotated[
        str | Engine | None,
        _OrNone,
        Flag("M", "A vision model to see for --llm: hub id, folder, URL or none."),
    ] = Models.eyes
    detector: Annotated[
        str | Detector | None,
        _OrNone,
        Flag("M", "An object detector, to track things: hub id, folder or none."),
    ] = Models.detector
    embedder: Annotated[
        str | Embedder | None,
        _OrNone,
        Flag("M", "An image embedder, to search the past: hub id, folder or none."),
    ] = Models.embedder
    stt: Annotated[
        str | Recognizer | None, _OrNone, Flag("M", "Recognizer: hub id, folder, URL or none.")
    ] = Models.stt
    tts: Annotated[
        str | Synthesizer | None, _OrNone, Flag("M", "Voice: hub id, folder, .onnx file, URL or none.")
    ] = Models.tts
    engine: Annotated[
        Literal["auto", "vllm", "torch"],
        Flag("auto|vllm|torch", "What runs --llm here. auto is vLLM on a GPU."),
    ] = Models.engine
    engine_args: Annotated[_Arguments, _pairs("--engine-arg", "Of the engine or, at a URL, of each request.")]
    chat_template: Annotated[_Text, Flag("TEMPLATE", "A path, a URL or literal Jinja.")]
    instructions: Annotated[_Text, Flag("TEXT", "The system prompt, until a client sets its own.")]
    instructions_file: Annotated[Path | None, Flag("FILE", "The same, from a text file in UTF-8.")] = None
    voice: Annotated[_Text, Flag("NAME", "A Piper voice, or a voice of the --tts server.")]
    language: Annotated[_Text, Flag("CODE", "What users speak, such as de. Default: a Piper voice's own.")]
    llm_model: Annotated[_Text, Flag("NAME", "The model's name at the --llm URL.")]
    llm_key: Annotated[_Text, Flag("KEY", "The key for the --llm URL.")]
    stt_model: Annotated[_Text, Flag("NAME", "The model's name at the --stt URL.")]
    stt_key: Annotated[_Text, Flag("KEY", "The key for the --stt URL.")]
    tts_model: Annotated[_Text, Flag("NAME", "The model's name at the --tts URL.")]
    tts_key: Annotated[_Text, Flag("KEY", "The key for the --tts URL.")]
    llm_fallback: Annotated[str | Engine | None, _fallback("--llm")] = None
    llm_fallback_model: Annotated[_Text, Flag("NAME", "Its model's name.")]
    llm_fallback_key: Annotated[_Text, Flag("KEY", "Its key.")]
    stt_fallback: Annotated[str | Recognizer | None, _fallback("--stt")] = None
    stt_fallback_model: Annotated[_Text, Flag("NAME", "Its model's name.")]
    stt_fallback_key: Annotated[_Text, Flag("KEY", "Its key.")]
    tts_fallback: Annotated[str | Synthesizer | None, _fallback("--tts")] = None
    tts_fallback_model: Annotated[_Text, Flag("NAME", "Its model's name.")]
    tts_fallback_key: Annotated[_Text, Flag("KEY", "Its key.")]
    thinking: Annotated[bool, Flag(None, "Let the chat model think, unheard, before it answers.")] = False
    timeout: Annotated[_Seconds, Flag("SECONDS", "How long a model may keep a call waiting.")] = (
        Models.timeout
    )
    apology: Annotated[_Text, Flag("TEXT", "What a caller hears when a model fails.")]
    bridge: Annotated[
        tuple[str | Toolset, ...],
        _AsList,
        _repeats(
            "SPEC",
            "Tools: chat:URL, function:FILE.py:NAME, mcp:URL, mcp:COMMAND or a URL.",
            split=_specs_in,
        ),
    ] = ()
    bridge_args: Annotated[_Arguments, _pairs("--bridge-arg", "Of the bridge; 2.NAME is of the second.")]
    bridge_key: Annotated[_Text, Flag("KEY", "The key for a lone bridge's URL.")]
    task_timeout: Annotated[_Seconds, Flag("SECONDS", "How long a tool may take.")] = (
        SessionConfig.task_timeout
    )
    record: Annotated[str | Path | None, Flag("DIR", "Record every call, in a folder of its own here.")] = (
        None
    )
    trace: Annotated[
        Literal["off", "on", "words"],
        Flag("off|on|words", "OpenTelemetry spans: without what was said, or with it."),
    ] = Models.trace
    config: InstanceOf[SessionConfig] = Field(default_factory=SessionConfig)

    def __repr_args__(self) -> tuple[()]:
        return ()  # a key, or a URL with a password, must not reach a log

    @classmethod
    def flags(cls) -> dict[str, Flag]:
        return {
            name: replace(flag, name=flag.name or "--" + name.replace("_", "-"))
            for name, field in cls.model_fields.items()
            for flag in field.metadata
            if isinstance(flag, Flag)
        }

    @classmethod
    def read(cls, given: Mapping[str, Any], *, as_flags: bool = False) -> Self:
        """What is not `given` comes from its variable, if that is set. Raises SetupError."""
        flags, known = cls.flags(), sorted(cls.model_fields)
        for name in (name for name in given if name not in known):
            close = difflib.get_close_matches(str(name), known, 1)
            advice = f"did you mean '{close[0]}'?" if close else f"choose from {', '.join(known)}"
            raise SetupError(f"there is no setting '{name}': {advice}")
        values: dict[str, Any] = {
            name: text for name, flag in flags.items() if (text := os.environ.get(flag.variable))
        }
        if "config" in given:
            values = {name: text for name, text in values.items() if name not in _OF_THE_SESSION}
        typed_as = {name: flags[name].variable for name in values if name not in given}
        typed_as |= {name: flags[name].name for name in given if as_flags}
        values |= given
        try:
            for name in filter(values.__contains__, flags):
                if (split := flags[name].split) and isinstance(values[name], str):
                    values[name] = split(values[name])
                if name in typed_as and (convert := flags[name].convert):
                    values[name] = convert(values[name])
            settings = cls(**values)
        except ValueError as error:  # its own text would quote the value, which may be a key
            reason = str(error)
            if isinstance(error, ValidationError):
                name, reason = str(error.errors()[0]["loc"][0]), error.errors()[0]["msg"]
            reason = (
                reason.removeprefix("Value error, ")
                .replace("Input should", "it must")
                .partition(", unable")[0]
            )
            raise SetupError(f"'{typed_as.get(name, name)}' is wrong: {reason}") from None
        try:
            settings.check()
        except InputError as error:
            raise SetupError(str(error)) from None
        return settings

    def check(self) -> None:
        self.models()

    def models(self) -> Models:
        return Models(**self._for(Models, "config"), config=self._session_config())

    def _session_config(self) -> SessionConfig:
        given = self._for(SessionConfig, "voice", "timeout")
        if self.instructions and _FILE_NAME.fullmatch(self.instructions.strip()):
            raise SetupError(
                f"the instructions are only '{self.instructions}': for a file, use --instructions-file"
            )
        if self.instructions_file and self.instructions is not None:
            raise SetupError("give --instructions or --instructions-file, not both")
        if self.instructions_file:
            given["instructions"] = _instructions_in(self.instructions_file)
        return replace(self.config, **given)

    def _for(self, owner: Any, *but: str) -> dict[str, Any]:
        """The settings that were given, of those that are fields of the dataclass `owner`."""
        names = self.model_fields_set & {field.name for field in fields(owner)} - {*but}
        return {name: getattr(self, name) for name in names}


class ServerSettings(Settings):
    """What `duplex serve` and Ray take as well."""

    api_keys: Annotated[list[str], _repeats("KEY", "Callers need this key.", "--api-key")] = Field(
        [], repr=False
    )
    allow_anyone: Annotated[bool, Flag(None, "Serve beyond loopback, or behind a proxy, with no key.")] = (
        False
    )
    allowed_origins: Annotated[
        list[str], _repeats("ORIGIN", "Let another site's pages call, or all with *.", "--allow-origin")
    ] = []
    max_calls: Annotated[
        Annotated[int, Field(ge=1)] | None,
        Flag("COUNT", "At once. Default: 100, or what the cores hold if a model runs on them."),
    ] = None
    max_calls_per_key: Annotated[
        list[Annotated[int, Field(ge=1)]],
        BeforeValidator(lambda given: [given] if isinstance(given, int) else given),
        _repeats("COUNT", "For every API key, or for each in turn."),
    ] = []
    idle_timeout: Annotated[
        float, Flag("SECONDS", "A call ends after this long with no talk and no watching; inf for never.")
    ] = CallLimits.idle_timeout
    peer_timeout: Annotated[
        float, Flag("SECONDS", "A WebSocket is dropped after this long out of reach, or not reading.")
    ] = CallLimits.peer_timeout
    resume_timeout: Annotated[float, Flag("SECONDS", "How long a dropped call waits for its client.")] = (
        CallLimits.resume_timeout
    )
    drain_timeout: Annotated[float, Flag("SECONDS", "How long calls may go on after SIGTERM.")] = (
        CallLimits.drain_timeout
    )
    lead: Annotated[
        float,
        Flag(
            "MS",
            "How far ahead of real time a WebSocket's audio is sent. Default: 80.",
            "--lead-ms",
            convert=_from_milliseconds,
        ),
    ] = SessionConfig.lead
    overlap: Annotated[
        OverlapPolicy, Flag("pause|duck|never", "What a reply does while a voice over it is judged.")
    ] = TurnDetection.overlap
    turn_judge: Annotated[
        str, Flag("JUDGE", "What decides that a turn is over: words, smart-turn, or smart-turn:FILE.onnx.")
    ] = "words"
    phrases: Annotated[
        list[Path],
        _repeats(
            "FILE",
            "More phrases for turn-taking, such as it.toml.",
            split=lambda text: text.split(os.pathsep),
        ),
    ] = []
    max_guesses: Annotated[
        int,
        Field(ge=0, le=100),
        Flag("COUNT", "How often in a turn recognition may start at a hint of a pause."),
    ] = TurnDetection.max_guesses
    ice_servers: Annotated[
        list[str], _repeats("URL", "stun:HOST:PORT, or turn:HOST:PORT with --turn-secret.", "--ice-server")
    ] = []
    turn_secret: Annotated[_Text, Flag("SECRET", "Shared with the TURN server, for credentials that expire.")]
    udp_ports: Annotated[
        range | None, BeforeValidator(_ports), Flag("FIRST-LAST", "WebRTC's ports, one for each call.")
    ] = None
    advertised_address: Annotated[_Text, Flag("IP", "Where callers reach those ports, through a NAT.")]
    twilio_auth_token: Annotated[_Text, Flag("TOKEN", "Checks the signatures of Twilio's requests.")]
    public_url: Annotated[_Text, Flag("URL", "Where Twilio reaches this server, if a proxy hides that.")]
    audiosocket_port: Annotated[int | None, Flag("PORT", "Take Asterisk's calls here, on loopback.")] = None
    audiosocket_allow: Annotated[
        list[str], _repeats("ADDRESS", "Take them from this address or network instead.")
    ] = []

    def check(self) -> None:
        self.for_app()
        self.limits().quotas_of(self.api_keys)

    def for_app(self) -> tuple[Models, WebRtcConfig, list[str], list[str], CallLimits, TelephoneConfig, bool]:
        """The arguments of DuplexApp."""
        access, telephones = (
            (self.allowed_origins, self.api_keys),
            TelephoneConfig(**self._for(TelephoneConfig)),
        )
        return self.models(), self.webrtc(), *access, self.limits(), telephones, self.allow_anyone

    def limits(self) -> CallLimits:
        return CallLimits(**self._for(CallLimits))

    def webrtc(self) -> WebRtcConfig:
        return WebRtcConfig(**self._for(WebRtcConfig))

    def _session_config(self) -> SessionConfig:
        config, rules = super()._session_config(), self._for(TurnDetection, "idle_timeout")
        if "phrases" in rules:
            rules["phrases"] = Phrasebook(*self.phrases)
        if "turn_judge" in self.model_fields_set:
            rules["is_finished"] = _judge(self.turn_judge)
        return replace(
            config, turn_detection=config.turn_detection and replace(config.turn_detection, **rules)
        )
