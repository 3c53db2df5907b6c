"""The events that a client may send. Fields that are not listed are ignored."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from duplex.protocols.parsing import Base64, Event, Id, Wire, from_base64
from duplex.turns.rules import LONGEST_WAIT_S


def _from_data_url(value: object) -> bytes:
    header, _, data = value.partition(",") if isinstance(value, str) else ("", "", "")
    if not (header.startswith("data:") and header.endswith(";base64")):
        raise ValueError("must be a base64 data: URL, as the server fetches no addresses")
    return from_base64(data)


def _from_either(value: object) -> bytes:
    return (
        _from_data_url(value) if isinstance(value, str) and value.startswith("data:") else from_base64(value)
    )


def _check_language(code: str) -> str:
    if not re.fullmatch(r"([A-Za-z]{2,3}([-_][A-Za-z0-9]+)*)?", code):
        raise ValueError("must be a code such as en or de")
    return code


def _refuse_beta(_: object) -> None:
    raise ValueError("belongs to the beta protocol: use output_modalities, audio.input and audio.output")


Beta = Annotated[None, BeforeValidator(_refuse_beta)]
Milliseconds = Annotated[int, Field(ge=0, le=int(LONGEST_WAIT_S * 1000))]
MaxTokens = Annotated[int, Field(ge=1, le=4096)] | Literal["inf"]
Modalities = Annotated[list[Literal["audio", "text"]], Field(min_length=1, max_length=1)]
Instructions = Annotated[str, Field(max_length=200_000)]


class Format(Wire):
    type: Literal["audio/pcm", "audio/pcmu", "audio/pcma"] = "audio/pcm"
    rate: Annotated[int, Field(ge=8000, le=48_000)] | None = None


class Vad(Wire):
    type: Literal["server_vad", "semantic_vad"] = "server_vad"
    threshold: Annotated[float, Field(ge=0, le=1)] | None = None
    prefix_padding_ms: Milliseconds | None = None
    silence_duration_ms: Milliseconds | None = None
    idle_timeout_ms: Annotated[int, Field(ge=1000, le=3_600_000)] | None = None
    eagerness: Literal["low", "medium", "high", "auto"] | None = None
    create_response: bool | None = None
    interrupt_response: bool | None = None


class Transcription(Wire):
    model: Id | None = None
    language: Annotated[str, Field(max_length=35), AfterValidator(_check_language)] | None = None


class VoiceId(Wire):
    id: Id


class AudioInput(Wire):
    format: Format | None = None
    transcription: Transcription | None = None
    turn_detection: Vad | None = None


class AudioOutput(Wire):
    format: Format | None = None
    voice: Id | VoiceId | None = None
    speed: Annotated[float, Field(ge=0.25, le=1.5)] | None = None


class AudioSettings(Wire):
    input: AudioInput | None = None
    output: AudioOutput | None = None


class FunctionTool(Wire):
    type: Literal["function"] = "function"
    name: Id
    description: Annotated[str, Field(max_length=20_000)] | None = None
    parameters: dict[str, Any] | None = None


class FunctionChoice(Wire):
    type: Literal["function"]
    name: Id


class ReplySettings(Wire):
    instructions: Instructions | None = None
    output_modalities: Modalities | None = None
    max_output_tokens: MaxTokens | None = None
    audio: AudioSettings | None = None
    tools: Annotated[list[FunctionTool], Field(max_length=128)] | None = None
    tool_choice: Literal["auto", "none", "required"] | FunctionChoice | None = None


class SessionSettings(ReplySettings):
    type: Literal["realtime"] = "realtime"
    # Ignored, these would turn a ported client's audio into noise, with no word why.
    modalities: Beta = None
    input_audio_format: Beta = None
    output_audio_format: Beta = None
    turn_detection: Beta = None


class TextPart(Wire):
    type: Literal["input_text", "output_text"]
    text: str


class AudioPart(Wire):
    type: Literal["input_audio", "output_audio"]
    audio: Base64 | None = None
    transcript: str | None = None


class ImagePart(Wire):
    type: Literal["input_image"]
    image_url: Annotated[bytes, BeforeValidator(_from_data_url)]


ContentPart = Annotated[TextPart | AudioPart | ImagePart, Field(discriminator="type")]


class MessageItem(Wire):
    type: Literal["message"] = "message"
    role: Literal["system", "user", "assistant"]
    content: Annotated[list[ContentPart], Field(min_length=1, max_length=32)]
    id: Id | None = None


class CallItem(Wire):
    type: Literal["function_call"]
    name: Id
    arguments: str
    call_id: Id | None = None
    id: Id | None = None


class OutputItem(Wire):
    type: Literal["function_call_output"]
    call_id: Id
    output: str
    id: Id | None = None


class ItemReference(Wire):
    type: Literal["item_reference"]
    id: Id


def _typed(item: object) -> object:
    return {"type": "message", **item} if isinstance(item, dict) else item


AnyItem = Annotated[MessageItem | CallItem | OutputItem, Field(discriminator="type"), BeforeValidator(_typed)]


InputItem = Annotated[
    MessageItem | CallItem | OutputItem | ItemReference, Field(discriminator="type"), BeforeValidator(_typed)
]


class ResponseSettings(ReplySettings):
    metadata: (
        Annotated[dict[str, Annotated[str, Field(max_length=512)]], Field(max_length=16, fail_fast=True)]
        | None
    ) = None
    conversation: Literal["auto", "none"] | None = None
    input: Annotated[list[InputItem], Field(max_length=256)] | None = None


class UpdateSession(Event):
    type: Literal["session.update"]
    session: SessionSettings


class AppendAudio(Event):
    type: Literal["input_audio_buffer.append"]
    audio: Base64


class CommitAudio(Event):
    type: Literal["input_audio_buffer.commit"]


class ClearAudio(Event):
    type: Literal["input_audio_buffer.clear"]


class CreateItem(Event):
    type: Literal["conversation.item.create"]
    item: AnyItem
    previous_item_id: Id | None = None


class RetrieveItem(Event):
    type: Literal["conversation.item.retrieve"]
    item_id: Id


class DeleteItem(Event):
    type: Literal["conversation.item.delete"]
    item_id: Id


class TruncateItem(Event):
    type: Literal["conversation.item.truncate"]
    item_id: Id
    content_index: Literal[0]
    audio_end_ms: Annotated[int, Field(ge=0, lt=2**53)]


class CreateResponse(Event):
    type: Literal["response.create"]
    response: ResponseSettings | None = None


class CancelResponse(Event):
    type: Literal["response.cancel"]
    response_id: Id | None = None


class AppendVideo(Event):
    type: Literal["duplex.video.append"]
    image: Annotated[bytes, BeforeValidator(_from_either)]
    time: Annotated[float, Field(ge=0)] | None = None


class ClearVideo(Event):
    type: Literal["duplex.video.clear"]


class SetWatch(Event):
    type: Literal["duplex.watch.set"]
    instruction: str | None


class AddWatch(Event):
    type: Literal["duplex.watch.add"]
    instruction: str
    name: str | None = None


class CancelWatch(Event):
    type: Literal["duplex.watch.cancel"]
    name: Id


class CancelTask(Event):
    type: Literal["duplex.task.cancel"]
    task_id: Id


class SendText(Event):
    type: Literal["duplex.text.send"]
    text: Annotated[str, Field(min_length=1)]
    item_id: Id | None = None


class Ping(Event):
    type: Literal["duplex.ping"]


class ClearOutput(Event):
    type: Literal["output_audio_buffer.clear"]


ClientEvent = (
    UpdateSession
    | AppendAudio
    | CommitAudio
    | ClearAudio
    | CreateItem
    | RetrieveItem
    | DeleteItem
    | TruncateItem
    | CreateResponse
    | CancelResponse
    | AppendVideo
    | ClearVideo
    | SetWatch
    | AddWatch
    | CancelWatch
    | CancelTask
    | SendText
    | Ping
    | ClearOutput
)
