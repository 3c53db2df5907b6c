"""The stored format. Every later release must open it, so it shares no type with the session.

A new kind of record, or a new field with a default, needs no new version: readers skip what they do not know.
"""

from typing import Annotated, Any, Final, Literal

from pydantic import BaseModel, Field, FiniteFloat

VERSION = 1
NAME: Final = "duplex-recording"
EVENTS_FILE, SOUND_FILE = "events.jsonl", "call.wav"
IMAGE_FILE = r"image-[0-9]{4,}\.jpg"

Seconds = Annotated[FiniteFloat, Field(ge=0)]
ImageFile = Annotated[str, Field(pattern=f"^{IMAGE_FILE}$")]


class Header(BaseModel):
    format: Literal["duplex-recording"]
    version: int
    session_id: str
    started_at: str


class Text(BaseModel):
    type: Literal["text"] = "text"
    text: str


class Speech(BaseModel):
    type: Literal["speech"] = "speech"
    text: str | None


class Image(BaseModel):
    type: Literal["image"] = "image"
    file: ImageFile


class ToolCall(BaseModel):
    type: Literal["tool_call"] = "tool_call"
    call_id: str
    name: str
    arguments: str


class ToolResult(BaseModel):
    type: Literal["tool_result"] = "tool_result"
    call_id: str
    text: str


Part = Text | Speech | Image | ToolCall | ToolResult


class Item(BaseModel):
    id: str
    role: Literal["system", "user", "assistant", "tool"]
    status: Literal["in_progress", "completed", "incomplete"]
    content: list[Annotated[Part, Field(discriminator="type")]]

    @property
    def text(self) -> str:
        return " ".join(part.text for part in self.content if isinstance(part, Text | Speech) and part.text)


class Tool(BaseModel):
    name: str
    description: str
    parameters: dict[str, Any]


class Error(BaseModel):
    code: str
    message: str


class TurnDetection(BaseModel):
    threshold: float | None = None
    pre_roll: float | None = None
    silence: float | None = None
    unfinished_silence: float | None = None
    idle_timeout: float | None = None


class Record(BaseModel):
    """`t` is when it happened, in seconds of the sound file."""

    t: Seconds
    type: str


class Settings(Record):
    """None, in `instructions`, `language` or a field of `turn_detection`, is the agent's own."""

    type: str = "settings"
    instructions: str | None
    language: str | None
    turn_detection: TurnDetection | None
    spoken: bool
    tools: list[Tool]
    tool_choice: str


class SpeechStarted(Record):
    type: str = "speech_started"
    item_id: str
    at: Seconds


class SpeechStopped(Record):
    type: str = "speech_stopped"
    item_id: str
    at: Seconds


Source = Literal["microphone", "client", "agent"]


class ItemAdded(Record):
    """`sound` is where its speech begins and ends, if no SpeechStarted told of it."""

    type: str = "item_added"
    item: Item
    previous_id: str | None
    source: Source
    sound: tuple[Seconds, Seconds] | None = None


class ItemChanged(Record):
    type: str = "item_changed"
    item: Item


class ItemDeleted(Record):
    type: str = "item_deleted"
    item_id: str


class ReplyStarted(Record):
    type: str = "reply_started"
    reply_id: str


class ReplyText(Record):
    type: str = "reply_text"
    reply_id: str
    text: str


class ReplyTimed(Record):
    type: str = "reply_timed"
    reply_id: str
    stages: dict[str, float]


class ReplyEnded(Record):
    type: str = "reply_ended"
    reply_id: str
    status: Literal["completed", "interrupted", "cancelled", "failed"]
    item_id: str | None
    unheard: str


class TaskChanged(Record):
    type: str = "task_changed"
    task_id: str
    title: str
    state: Literal["running", "done", "failed", "cancelled"]
    result: str | None


class WatchChanged(Record):
    type: str = "watch_changed"
    instruction: str | None


class Alert(Record):
    type: str = "alert"
    text: str
    file: ImageFile | None


class Failure(Record):
    type: str = "failure"
    error: Error


class HungUp(Record):
    type: str = "hung_up"


class Ended(Record):
    type: str = "ended"


RECORDS: dict[str, type[Record]] = {
    kind.model_fields["type"].default: kind for kind in Record.__subclasses__()
}
