"""What a Live client may send. Any other event or setting is refused by its name."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, ConfigDict, Field, TypeAdapter

from duplex.protocols.parsing import Base64, Event, Id, Wire, parse_json
from duplex.protocols.realtime.schema import FunctionChoice, FunctionTool, Instructions, VoiceId


def _refuse(value: object) -> None:
    if value:
        raise ValueError("is not supported")


Unsupported = Annotated[Any, AfterValidator(_refuse)]
Text = Annotated[str, Field(max_length=32_000)]


class Strict(Wire):
    model_config = ConfigDict(extra="forbid")


class Pcm(Strict):
    type: Literal["audio/pcm"]
    rate: Literal[16_000, 24_000] = 24_000


class G711(Strict):
    type: Literal["audio/pcmu", "audio/pcma"]
    rate: Literal[8000] = 8000


class Output(Strict):
    voice: Id | VoiceId | None = None


class Audio(Strict):
    format: Annotated[Pcm | G711, Field(discriminator="type")] | None = None
    output: Output | None = None


class Backend(Wire):
    """The server's own chat model does this one's work."""

    model: Id | None = None
    instructions: Instructions | None = None
    tools: Annotated[list[FunctionTool], Field(max_length=128)] | None = None
    tool_choice: Literal["auto", "none", "required"] | FunctionChoice | None = None
    include_input_audio: Unsupported = None


class Delegation(Wire):
    type: Literal["client", "responses"]
    acknowledgement_delay_ms: Annotated[int, Field(ge=0, le=3_600_000)] | None = None
    responses: Backend | None = None


class Part(Wire):
    type: Literal["input_text", "output_text", "text"] | None = None
    text: Text


class Message(Wire):
    role: Literal["developer", "user", "assistant"]
    content: Annotated[list[Part], Field(min_length=1, max_length=1)]


class Changes(Strict):
    delegation: Delegation | None = None
    triggers: Unsupported = None


class Session(Changes):
    model: Id = "duplex"
    instructions: Instructions | None = None
    audio: Audio | None = None
    input: Annotated[list[Message], Field(max_length=128)] | None = None
    speech_eagerness: Literal["low", "medium", "high"] | None = None
    safety_identifier: Text | None = None
    client: Unsupported = None
    store: Unsupported = None


class Start(Event):
    type: Literal["session.start"]
    session: Session


class Update(Event):
    type: Literal["session.update"]
    session: Changes


class AppendAudio(Event):
    type: Literal["session.input_audio.append"]
    audio: Base64


class Append(Event):
    type: Literal["session.commentary.append", "session.thinking.append", "session.instructions.append"]
    content: Annotated[Text, Field(min_length=1)]
    delegation_id: Id | None = None


class Result(Wire):
    type: Literal["function_call_output"]
    call_id: Id
    output: str


class CreateItem(Event):
    type: Literal["response.item.create"]
    item: Result


class Bare(Event):
    type: Literal[
        "session.input_audio.mute", "session.input_audio.unmute", "session.close", "response.create"
    ]


class Transport(Wire):
    type: Literal["webrtc"]
    sdp: str


class Offer(Wire):
    """The body of a request for a WebRTC call."""

    session: Session
    transport: Transport


ClientEvent = Start | Update | AppendAudio | Append | CreateItem | Bare
_CLIENT_EVENT: TypeAdapter[ClientEvent] = TypeAdapter(Annotated[ClientEvent, Field(discriminator="type")])
_OFFER = TypeAdapter(Offer)


def parse(message: str | bytes) -> ClientEvent:
    return parse_json(_CLIENT_EVENT, message)


def parse_offer(body: bytes) -> Offer:
    return parse_json(_OFFER, body, tag=None)
