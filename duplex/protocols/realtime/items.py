"""Conversation items to and from the wire."""

from collections.abc import Iterator, Sequence

from duplex.chat import ToolCall
from duplex.conversation import AgentSpeech, Content, Item, ToolResult, UserSpeech, new_id
from duplex.errors import InputError
from duplex.media import SPEECH_RATE, Audio, Frame
from duplex.media.pcm import PcmDecoder
from duplex.protocols.base import Json, as_base64
from duplex.protocols.realtime import schema
from duplex.protocols.realtime.settings import AudioFormat
from duplex.session.history import MOST_IMAGES

_PART_TYPES = {
    "system": ("input_text",),
    "user": ("input_text", "input_audio", "input_image"),
    "assistant": ("output_text", "output_audio", "input_text"),  # Pipecat sends the last
}


def read_item(item: schema.AnyItem, media: Iterator[Content]) -> Item:
    """`media` holds its parts that are not text, from `read_media`."""
    item_id = item.id or new_id("item")
    if isinstance(item, schema.CallItem):
        call = ToolCall(item.name, item.arguments, id=item.call_id or new_id("call"))
        return Item("assistant", (call,), id=item_id)
    if isinstance(item, schema.OutputItem):
        return Item("tool", (ToolResult(item.call_id, item.output),), id=item_id)
    for part in item.content:
        if part.type not in _PART_TYPES[item.role]:
            raise InputError(
                f"a {item.role} message holds {' or '.join(_PART_TYPES[item.role])}, not {part.type}"
            )
    content = (part.text if isinstance(part, schema.TextPart) else next(media) for part in item.content)
    return Item(item.role, tuple(content), id=item_id)


def check_input(items: Sequence[Item]) -> None:
    """Raises InputError for the newest of a response's own items, where a model could not be given it."""
    if any(isinstance(part, UserSpeech) and part.transcript is None for part in items[-1].content):
        raise InputError("audio in a response's input needs its transcript", code="unsupported_content")
    if sum(len(item.frames) for item in items) > MOST_IMAGES:
        raise InputError(f"a response's input holds at most {MOST_IMAGES} images")


def write_item(item: Item, media_format: AudioFormat | None = None) -> Json:
    """Sound and pictures are left out, unless `media_format` is given."""
    common, call, result = (
        {"id": item.id, "object": "realtime.item", "status": item.status},
        item.call,
        item.result,
    )
    if call and not item.bridged:
        return common | {
            "type": "function_call",
            "call_id": call.id,
            "name": call.name,
            "arguments": call.arguments,
        }
    if result and not item.bridged:
        return common | {"type": "function_call_output", "call_id": result.call_id, "output": result.text}
    content = [_write_part(part, item.role == "assistant", media_format) for part in item.content]
    # The server's own calls go out as notes, since a client would try to run a function call.
    return common | {"type": "message", "role": "system" if item.bridged else item.role, "content": content}


def write_audio(audio: Audio, audio_format: AudioFormat) -> str:
    return as_base64(audio.resampled(audio_format.rate), audio_format.encoding)


def read_media(part: schema.ImagePart | schema.AudioPart, audio_format: AudioFormat) -> Content:
    if isinstance(part, schema.ImagePart):
        return Frame(part.image_url)
    if part.type == "input_audio" and part.audio:
        audio = Audio(PcmDecoder().decode(part.audio, audio_format.encoding), audio_format.rate)
        return UserSpeech(audio.resampled(SPEECH_RATE), part.transcript)
    if part.transcript is None:
        raise InputError(
            f"an {part.type} part needs {'audio or ' * (part.type == 'input_audio')}a transcript"
        )
    return UserSpeech(None, part.transcript) if part.type == "input_audio" else part.transcript


def _write_part(part: Content, is_output: bool, media_format: AudioFormat | None) -> Json:
    if isinstance(part, str):
        return {"type": "output_text" if is_output else "input_text", "text": part}
    if isinstance(part, ToolCall):
        return {"type": "input_text", "text": f"Task {part.id}: {part.name} {part.arguments}"}
    if isinstance(part, ToolResult):
        return {"type": "input_text", "text": f"Result of task {part.call_id}: {part.text}"}
    if isinstance(part, AgentSpeech):
        return {"type": "output_audio", "transcript": part.transcript}
    if isinstance(part, Frame):
        return {"type": "input_image"} | ({"image_url": part.data_url} if media_format else {})
    audio = media_format and part.audio and write_audio(part.audio, media_format)
    return {"type": "input_audio", "transcript": part.transcript} | ({"audio": audio} if audio else {})
