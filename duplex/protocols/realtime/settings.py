"""A call's settings, as the protocol merges and reports them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self, TypeVar

from duplex.chat import Tool
from duplex.conversation import Item
from duplex.engines.tools import describe_tool
from duplex.errors import InputError
from duplex.protocols.base import Json
from duplex.protocols.realtime import schema
from duplex.session.config import ReplyOptions, SessionConfig
from duplex.speech import Voice
from duplex.turns.rules import LONGEST_WAIT_S, TurnDetection

T = TypeVar("T")

_CHOICES = ("auto", "none", "required")
_PATIENCE = {"low": 2.0, "medium": 1.0, "auto": 1.0, "high": 0.6}  # times the usual silences


@dataclass(frozen=True)
class AudioFormat:
    encoding: Literal["pcm16", "pcmu", "pcma"] = "pcm16"
    rate: int = 24_000

    def as_json(self) -> Json:
        if self.encoding == "pcm16":
            return {"type": "audio/pcm", "rate": self.rate}
        return {"type": f"audio/{self.encoding}"}


@dataclass(frozen=True)
class Settings:
    """The session's own settings, and those that only the wire knows."""

    config: SessionConfig
    can_speak: bool
    usual_rules: TurnDetection  # the server's, which outlast a spell of manual turns
    input_format: AudioFormat = field(default_factory=AudioFormat)
    output_format: AudioFormat = field(default_factory=AudioFormat)
    transcription: schema.Transcription | None = field(default_factory=schema.Transcription)
    eagerness: str | None = None  # set with semantic_vad

    @classmethod
    def usual(cls, config: SessionConfig, can_speak: bool) -> Self:
        return cls(config, can_speak, config.turn_detection or TurnDetection())

    def merged(self, update: schema.SessionSettings) -> "Settings":
        config = replace(
            self.config,
            instructions=_either(update.instructions, self.config.instructions),
            spoken=_either(_spoken(update), self.config.spoken),
            voice=self._voice(update),
            tools=_either(_tools(update), self.config.tools),
            tool_choice=self._tool_choice(update) or self.config.tool_choice,
        )
        if config.tool_choice not in (*_CHOICES, *(tool.name for tool in config.tools)):
            config = replace(config, tool_choice="auto")  # the tool that it named is gone
        if tokens := update.max_output_tokens:
            config = replace(config, max_output_tokens=None if tokens == "inf" else tokens)
        merged = replace(
            self, config=config, output_format=_format(_output(update).format, self.output_format)
        )
        return merged._with_input(update.audio.input) if update.audio and update.audio.input else merged

    def reply_options(self, response: schema.ResponseSettings, items: Sequence[Item] | None) -> ReplyOptions:
        if _format(_output(response).format, self.output_format) != self.output_format:
            raise InputError("set the output format with session.update", code="unsupported_parameter")
        return ReplyOptions(
            instructions=response.instructions,
            spoken=_spoken(response),
            voice=self._voice(response),
            max_output_tokens=response.max_output_tokens,
            tools=_tools(response),
            tool_choice=self._tool_choice(response),
            metadata=response.metadata,
            items=items,
            is_kept=response.conversation != "none",
        )

    def as_json(self) -> Json:
        config, choice = self.config, self.config.tool_choice
        transcription = self.transcription and {
            "model": self.transcription.model or "duplex",  # Pipecat refuses a null
            "language": config.language,
        }
        return {
            "type": "realtime",
            "object": "realtime.session",
            "instructions": config.instructions,
            "output_modalities": ["audio" if config.spoken and self.can_speak else "text"],
            "max_output_tokens": config.max_output_tokens or "inf",
            "tools": [{"type": "function", **describe_tool(tool)} for tool in config.tools],
            "tool_choice": choice if choice in _CHOICES else {"type": "function", "name": choice},
            "audio": {
                "input": {
                    "format": self.input_format.as_json(),
                    "transcription": transcription,
                    "turn_detection": self._turn_detection_json(),
                },
                "output": {
                    "format": self.output_format.as_json(),
                    "voice": config.voice.name,
                    "speed": config.voice.speed,
                },
            },
        }

    def _with_input(self, update: schema.AudioInput) -> "Settings":
        """Here a null means "off", and differs from a field that is left out."""
        merged = replace(self, input_format=_format(update.format, self.input_format))
        if "transcription" in update.model_fields_set:
            language = (update.transcription and update.transcription.language) or self.config.language
            config = replace(merged.config, language=language)
            merged = replace(merged, transcription=update.transcription, config=config)
        if "turn_detection" in update.model_fields_set:
            merged = merged._with_turn_detection(update.turn_detection)
        return merged

    def _with_turn_detection(self, vad: schema.Vad | None) -> "Settings":
        if vad is None:
            return replace(self, config=replace(self.config, turn_detection=None), eagerness=None)
        usual = self.usual_rules
        rules, eagerness = self.config.turn_detection or usual, None
        silence = _either(_seconds(vad.silence_duration_ms), (usual if self.eagerness else rules).silence)
        unfinished = usual.unfinished_silence
        if vad.type == "semantic_vad":
            eagerness = vad.eagerness or self.eagerness or "auto"
            silence, unfinished = (
                min(wait * _PATIENCE[eagerness], LONGEST_WAIT_S) for wait in (usual.silence, unfinished)
            )
        rules = replace(
            rules,
            threshold=_either(vad.threshold, rules.threshold),
            pre_roll=_either(_seconds(vad.prefix_padding_ms), rules.pre_roll),
            silence=silence,
            unfinished_silence=unfinished,
            respond=_either(vad.create_response, rules.respond),
            interrupt=_either(vad.interrupt_response, rules.interrupt),
        )
        if "idle_timeout_ms" in vad.model_fields_set or eagerness:  # semantic_vad has none
            rules = replace(rules, idle_timeout=None if eagerness else _seconds(vad.idle_timeout_ms))
        return replace(self, config=replace(self.config, turn_detection=rules), eagerness=eagerness)

    def _turn_detection_json(self) -> Json | None:
        if (rules := self.config.turn_detection) is None:
            return None
        shared = {"create_response": rules.respond, "interrupt_response": rules.interrupt}
        if self.eagerness:
            return {"type": "semantic_vad", "eagerness": self.eagerness, **shared}
        return {
            "type": "server_vad",
            "threshold": rules.threshold,
            "prefix_padding_ms": round(rules.pre_roll * 1000),
            "silence_duration_ms": round(rules.silence * 1000),
            "idle_timeout_ms": rules.idle_timeout and round(rules.idle_timeout * 1000),
            **shared,
        }

    def _tool_choice(self, update: schema.ReplySettings) -> str | None:
        if not isinstance(choice := update.tool_choice, schema.FunctionChoice):
            return choice
        if all(tool.name != choice.name for tool in _either(_tools(update), self.config.tools)):
            raise InputError(f"tool_choice names {choice.name!r}, which is not among the tools")
        return choice.name

    def _voice(self, update: schema.ReplySettings) -> Voice:
        output, voice = _output(update), self.config.voice
        name = output.voice.id if isinstance(output.voice, schema.VoiceId) else output.voice
        return replace(voice, name=name or voice.name, speed=output.speed or voice.speed)


def _either(given: T | None, current: T) -> T:
    return current if given is None else given


def _tools(update: schema.ReplySettings) -> Sequence[Tool] | None:
    if update.tools is None:
        return None
    return tuple(Tool(t.name, t.description or "", t.parameters or Tool("").parameters) for t in update.tools)


def _seconds(milliseconds: int | None) -> float | None:
    return None if milliseconds is None else milliseconds / 1000


def _spoken(update: schema.ReplySettings) -> bool | None:
    return None if update.output_modalities is None else update.output_modalities == ["audio"]


def _output(update: schema.ReplySettings) -> schema.AudioOutput:
    return (update.audio.output if update.audio else None) or schema.AudioOutput()


def _format(given: schema.Format | None, current: AudioFormat) -> AudioFormat:
    if given is None:
        return current
    if given.type == "audio/pcm":
        return AudioFormat("pcm16", given.rate or 24_000)
    return AudioFormat("pcmu" if given.type == "audio/pcmu" else "pcma", 8000)
