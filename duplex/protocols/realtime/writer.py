"""From the session's events to the server events of the protocol."""

import base64
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace

from duplex import events
from duplex.chat import Usage
from duplex.conversation import AgentSpeech, Item
from duplex.errors import DuplexError
from duplex.media import Audio
from duplex.media.audio import Resampler
from duplex.protocols.base import Json
from duplex.protocols.parsing import error_json
from duplex.protocols.realtime.deltas import Deltas
from duplex.protocols.realtime.items import write_audio, write_item
from duplex.protocols.realtime.schema import ClientEvent
from duplex.protocols.realtime.settings import AudioFormat, Settings

_TRANSCRIPTION = "conversation.item.input_audio_transcription"
# LiveKit and Pipecat survive these refusals only under OpenAI's codes.
_OPENAI_CODES = {
    ("conversation.item.create", "duplicate_item_id"): "item_create_duplicate_item_id",
    ("conversation.item.retrieve", "item_not_found"): "item_retrieve_invalid_item_id",
}
_MOST_PLAYED = 32
_OPENINGS = {"response_cancel_not_active": "Cancellation failed: "}  # by which LiveKit knows it is harmless


@dataclass
class _Response:
    started: events.ReplyStarted
    format: AudioFormat
    resampler: Resampler
    item_id: str | None = None
    previous_id: str | None = None
    calls: list[events.ItemAdded] = field(default_factory=list)

    @property
    def output(self) -> Json:
        return {"response_id": self.started.reply_id, "output_index": 0}

    @property
    def content(self) -> Json:
        return {**self.output, "item_id": self.item_id, "content_index": 0}

    def part(self, text: str) -> Json:
        return (
            {"type": "audio", "transcript": text} if self.started.spoken else {"type": "text", "text": text}
        )


class EventWriter:
    """`extensions` adds our own `duplex.*` events, which a stock client's types would refuse."""

    def __init__(self, extensions: bool) -> None:
        self._extensions = extensions
        self.has_speaker = self.is_playing = False
        self._played: deque[str] = deque(maxlen=_MOST_PLAYED)  # replies whose sound went to a speaker
        self.reply_items: deque[str] = deque(maxlen=_MOST_PLAYED)
        self._response: _Response | None = None
        self._deltas = Deltas()

    def write(self, event: events.SessionEvent, settings: Settings) -> Iterator[Json]:
        response = self._response
        match event:
            case events.SpeechStarted(item_id, at):
                yield {
                    "type": "input_audio_buffer.speech_started",
                    "item_id": item_id,
                    "audio_start_ms": _ms(at),
                }
            case events.SpeechStopped(item_id, at):
                yield {
                    "type": "input_audio_buffer.speech_stopped",
                    "item_id": item_id,
                    "audio_end_ms": _ms(at),
                }
            case events.IdleTimedOut(item_id, began, ended):
                yield {
                    "type": "input_audio_buffer.timeout_triggered",
                    "item_id": item_id,
                    "audio_start_ms": _ms(began),
                    "audio_end_ms": _ms(ended),
                }
            case events.ItemAdded(item, from_reply=True) if response and item.call:
                response.calls.append(event)
            case events.ItemAdded(item, previous_id, from_reply=True) if response:
                response.item_id, response.previous_id = item.id, previous_id
                self.reply_items.append(item.id)
                yield {"type": "response.output_item.added", **response.output, "item": write_item(item)}
                yield _item_event("added", item, previous_id)
                yield {"type": "response.content_part.added", **response.content, "part": response.part("")}
            case events.ItemAdded(item, previous_id, from_microphone):
                added = _item_event("added", item, previous_id)
                if from_microphone and settings.transcription:  # LiveKit would record the words twice
                    added["item"]["content"] = [{"type": "input_audio", "transcript": None}]
                if from_microphone:
                    yield {
                        "type": "input_audio_buffer.committed",
                        "item_id": item.id,
                        "previous_item_id": previous_id,
                    }
                yield added
                yield _item_event("done", item, previous_id)
            case events.ItemDeleted(item_id):
                yield {"type": "conversation.item.deleted", "item_id": item_id}
            case events.PartlyTranscribed(item_id, "") if settings.transcription:
                yield from _transcription(events.Transcribed(item_id, 0, "", 0.0), "")
            case events.PartlyTranscribed(item_id, text) if settings.transcription:
                if delta := self._deltas.advance(item_id, text):
                    place = {"item_id": item_id, "content_index": 0}
                    yield {"type": f"{_TRANSCRIPTION}.delta", **place, "delta": delta}
            case events.Transcribed(item_id, _, text) if settings.transcription:
                yield from _transcription(event, self._deltas.rest(item_id, text))
            case events.ReplyStarted():
                self._response = _Response(
                    event, settings.output_format, Resampler(settings.output_format.rate)
                )
                yield {"type": "response.created", "response": _response_json(self._response)}
            case events.ReplyAudio(reply_id) if self.has_speaker:
                if not self.is_playing:
                    self.is_playing = True
                    self._played.append(reply_id)
                    yield self.buffer_event("started")
            case events.ReplyAudio(_, audio) if response:
                if len(samples := response.resampler.push(audio)):
                    delta = write_audio(Audio(samples, response.format.rate), response.format)
                    yield {"type": "response.output_audio.delta", **response.content, "delta": delta}
            case events.ReplyText(_, text) if response:
                stream = "output_audio_transcript" if response.started.spoken else "output_text"
                yield {"type": f"response.{stream}.delta", **response.content, "delta": text}
            case events.ReplyTimed(reply_id, stages) if self._extensions:
                stages_ms = {stage: _ms(seconds) for stage, seconds in stages.items()}
                yield {"type": "duplex.response.timing", "response_id": reply_id, "stages_ms": stages_ms}
            case events.ReplyEnded() if response:
                self._response = None
                if event.unheard and self._extensions:
                    yield {"type": "duplex.response.unheard", **response.content, "text": event.unheard}
                yield from _ending(response, event)
                if self.has_speaker and event.reply_id in self._played:
                    yield from self._stop_playing(event)
            case events.ThinkingChanged(is_on) if self._extensions:
                yield {"type": "duplex.thinking.updated", "thinking": is_on}
            case events.RecordingChanged(is_on) if self._extensions:
                yield {"type": "duplex.recording.updated", "recording": is_on}
            case events.AsideStarted(aside_id, metadata):
                yield {
                    "type": "response.created",
                    "response": _response_json(_aside(aside_id, metadata, settings)),
                }
            case events.AsideEnded():
                yield from _aside_ending(event, settings)
            case _ if self._extensions:
                yield from _watching(event)

    def buffer_event(self, step: str) -> Json:
        return {
            "type": f"output_audio_buffer.{step}",
            "response_id": self._played[-1] if self._played else "",
        }

    def _stop_playing(self, ended: events.ReplyEnded) -> Iterator[Json]:
        self.is_playing = False
        is_cut = ended.status in ("interrupted", "cancelled")
        yield self.buffer_event("cleared" if is_cut else "stopped") | {"response_id": ended.reply_id}
        if is_cut and ended.item and isinstance(speech := ended.item.content[0], AgentSpeech):
            place = {"item_id": ended.item.id, "content_index": 0, "audio_end_ms": _ms(speech.seconds)}
            yield {"type": "conversation.item.truncated", **place}


def error_event(error: DuplexError, cause: ClientEvent | None = None) -> Json:
    code = _OPENAI_CODES.get((cause.type, error.code), error.code) if cause else error.code
    message = f"{_OPENINGS.get(error.code, '')}{error}"
    return {"type": "error", "error": error_json(error, cause) | {"code": code, "message": message}}


def _error_json(error: DuplexError) -> Json:
    return {name: value for name, value in error_json(error).items() if name in ("type", "code", "message")}


def _item_event(step: str, item: Item, previous_id: str | None) -> Json:
    return {"type": f"conversation.item.{step}", "previous_item_id": previous_id, "item": write_item(item)}


def _transcription(event: events.Transcribed, delta: str) -> Iterator[Json]:
    place = {"item_id": event.item_id, "content_index": event.index}
    if event.error:
        yield {"type": f"{_TRANSCRIPTION}.failed", **place, "error": _error_json(event.error)}
    else:
        if delta:
            yield {"type": f"{_TRANSCRIPTION}.delta", **place, "delta": delta}
        usage = {"type": "duration", "seconds": round(event.seconds, 3)}
        yield {"type": f"{_TRANSCRIPTION}.completed", **place, "transcript": event.text, "usage": usage}


def _watching(event: events.SessionEvent) -> Iterator[Json]:
    match event:
        case events.WatchChanged(watches, state, failing):
            listed = [
                asdict(each) | {"state": "failing" if each.name in failing else state} for each in watches
            ]
            yield {"type": "duplex.watch.updated", "instruction": event.instruction, "watches": listed}
        case events.Alert(time, text) | events.SoundAlert(time, text):
            image = event.thumbnail.data_url if isinstance(event, events.Alert) else None
            about = {"alert_id": event.id, "watch": event.watch, "time": round(time, 3)}
            yield {"type": "duplex.alert", **about, "text": text, "image": image}
        case events.AlertClip(alert_id, _, preview):
            video = f"data:video/mp4;base64,{base64.b64encode(preview).decode()}"
            yield {"type": "duplex.alert.clip", "alert_id": alert_id, "video": video}
        case events.Recalled(answer):
            when, image = (
                answer.time and round(answer.time, 3),
                answer.frame.data_url if answer.frame else None,
            )
            yield {"type": "duplex.recalled", "time": when, "text": answer.text, "image": image}
        case events.TaskChanged():
            yield {"type": "duplex.task.updated", **asdict(event)}


def _function_call(response: _Response, index: int, added: events.ItemAdded) -> Iterator[Json]:
    done, output = write_item(added.item), response.output | {"output_index": index}
    begun = done | {"status": "in_progress", "arguments": ""}
    call = {**output, "item_id": done["id"], "call_id": done["call_id"]}
    yield {"type": "response.output_item.added", **output, "item": begun}
    yield _item_event("added", added.item, added.previous_id) | {"item": begun}
    yield {"type": "response.function_call_arguments.delta", **call, "delta": done["arguments"]}
    yield {
        "type": "response.function_call_arguments.done",
        **call,
        "name": done["name"],
        "arguments": done["arguments"],
    }
    yield {"type": "response.output_item.done", **output, "item": done}
    yield _item_event("done", added.item, added.previous_id)


def _ending(response: _Response, ended: events.ReplyEnded) -> Iterator[Json]:
    if item := ended.item:
        if response.started.spoken:
            yield {"type": "response.output_audio.done", **response.content}
            yield {
                "type": "response.output_audio_transcript.done",
                **response.content,
                "transcript": item.text,
            }
        else:
            yield {"type": "response.output_text.done", **response.content, "text": item.text}
        yield {"type": "response.content_part.done", **response.content, "part": response.part(item.text)}
        yield {"type": "response.output_item.done", **response.output, "item": write_item(item)}
        yield _item_event("done", item, response.previous_id)
    items = [item] if item else []
    for added in response.calls:
        yield from _function_call(response, len(items), added)
        items.append(added.item)
    details = _status_details(ended)
    result = {
        "status": details["type"] if details else "completed",
        "status_details": details,
        "output": [write_item(item) for item in items],
        "usage": _usage_json(ended.usage),
    }
    yield {"type": "response.done", "response": _response_json(response) | result}


def _aside(aside_id: str, metadata: Mapping[str, str] | None, settings: Settings) -> _Response:
    sound = settings.output_format
    return _Response(events.ReplyStarted(aside_id, False, metadata), sound, Resampler(sound.rate))


def _aside_ending(ended: events.AsideEnded, settings: Settings) -> Iterator[Json]:
    response, stem = _aside(ended.aside_id, ended.metadata, settings), ended.aside_id.replace("resp", "item")
    item = Item("assistant", (ended.text,), id=stem) if ended.text else None
    calls = (Item("assistant", (call,), id=f"{stem}_{n}") for n, call in enumerate(ended.calls))
    response.item_id, response.calls = stem, [events.ItemAdded(call, None) for call in calls]
    if item:
        begun = write_item(replace(item, content=(), status="in_progress"))
        yield {"type": "response.output_item.added", **response.output, "item": begun}
        yield {"type": "response.content_part.added", **response.content, "part": response.part("")}
        yield {"type": "response.output_text.delta", **response.content, "delta": ended.text}
    whole = events.ReplyEnded(ended.aside_id, ended.status, item, ended.usage, ended.error, "", ended.calls)
    yield from (each for each in _ending(response, whole) if not each["type"].startswith("conversation."))


def _status_details(ended: events.ReplyEnded) -> Json | None:
    if ended.error:
        return {"type": "failed", "error": _error_json(ended.error)}
    if ended.status != "completed":
        reason = "turn_detected" if ended.status == "interrupted" else "client_cancelled"
        return {"type": "cancelled", "reason": reason}
    return {"type": "incomplete", "reason": "max_output_tokens"} if ended.usage.hit_max_tokens else None


def _response_json(response: _Response) -> Json:
    metadata = response.started.metadata
    return {
        "id": response.started.reply_id,
        "object": "realtime.response",
        "status": "in_progress",
        "status_details": None,
        "output": [],
        "output_modalities": ["audio" if response.started.spoken else "text"],
        "audio": {"output": {"format": response.format.as_json()}},
        "metadata": None if metadata is None else dict(metadata),
        "usage": None,
    }


def _usage_json(usage: Usage) -> Json:
    prompt, output = usage.prompt_tokens, usage.output_tokens
    return {
        "total_tokens": prompt + output,
        "input_tokens": prompt,
        "output_tokens": output,
        "input_token_details": {
            "text_tokens": prompt,
            "audio_tokens": 0,
            "cached_tokens": usage.cached_tokens,
        },
        "output_token_details": {"text_tokens": output, "audio_tokens": 0},
    }


def _ms(seconds: float) -> int:
    return round(seconds * 1000)
