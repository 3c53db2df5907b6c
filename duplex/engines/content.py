"""Messages and sampling in the shapes that servers and chat templates take."""

import base64
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from duplex.chat import Message, Part, Sampling
from duplex.errors import MediaLimitError
from duplex.media import Audio, Frame
from duplex.runtime.lanes import MEDIA_LANE

Json = dict[str, Any]

_OPTIONAL_SAMPLING = ("top_k", "presence_penalty", "repetition_penalty", "skip_special_tokens")


def media_of(messages: Sequence[Message]) -> list[Frame | Audio]:
    return [part for message in messages for part in message.parts if not isinstance(part, str)]


async def to_openai(messages: Sequence[Message], server: str = "") -> list[Json]:
    """OpenAI chat messages. Content with no media is a plain string, which every server takes.

    The calls that `server` made go back as they came.
    """
    echoes = {call.id: call.echo.get(server, {}) for message in messages for call in message.calls}

    def convert() -> list[Json]:
        return [_openai_message(message, echoes) for message in messages]

    return await MEDIA_LANE.run(convert) if media_of(messages) else convert()


async def to_audio_urls(clips: Sequence[Audio]) -> list[Json]:
    """The parts that go with token ids to a vLLM server."""
    return await MEDIA_LANE.run(
        lambda: [{"type": "audio_url", "url": f"data:audio/wav;base64,{_wav(clip)}"} for clip in clips]
    )


def sampling_fields(sampling: Sampling) -> Json:
    """Under vLLM's names. Strict servers refuse what they do not know, so the rest go only when asked for."""
    changed = [name for name in _OPTIONAL_SAMPLING if getattr(sampling, name) != getattr(Sampling, name)]
    fields = {name: getattr(sampling, name) for name in ("max_tokens", "temperature", "top_p", *changed)}
    if sampling.logit_bias:
        fields["logit_bias"] = {int(token): bias for token, bias in sampling.logit_bias.items()}
    if sampling.stop_tokens:
        fields["stop_token_ids"] = list(sampling.stop_tokens)
    return fields


def to_template_parts(messages: Sequence[Message]) -> list[Json]:
    """For a chat template that walks a list of parts, and writes the placeholders itself."""
    return [
        {
            "role": message.role,
            "content": [
                {"type": "text", "text": part} if isinstance(part, str) else {"type": modality(part)}
                for part in _parts(message) or [""]
            ],
        }
        for message in messages
    ]


def to_template_strings(messages: Sequence[Message], placeholders: Mapping[str, str]) -> list[Json]:
    """For a template that takes strings: placeholders go first, unless the text has them already."""
    converted = []
    for message in messages:
        kinds = [modality(part) for part in media_of([message])]
        missing = []
        for kind in dict.fromkeys(kinds):
            if kind not in placeholders:
                raise MediaLimitError(f"this model takes no {kind} input")
            missing += [placeholders[kind]] * (kinds.count(kind) - message.text.count(placeholders[kind]))
        converted.append({"role": message.role, "content": "\n".join(filter(None, [*missing, message.text]))})
    return converted


def modality(part: Frame | Audio) -> str:
    return "image" if isinstance(part, Frame) else "audio"


def _parts(message: Message) -> list[Part]:
    """Neighboring texts are joined by newlines, since some templates would run them together."""
    parts: list[Part] = []
    for is_text, run in itertools.groupby(message.parts, lambda part: isinstance(part, str)):
        alike = list(run)
        parts += ["\n".join(map(str, alike))] if is_text else alike
    return parts


def _openai_message(message: Message, echoes: Mapping[str, Mapping[str, Any]]) -> Json:
    content = [_openai_part(part) for part in _parts(message)] if media_of([message]) else message.text
    converted: Json = {"role": message.role, "content": content}
    if message.calls:
        converted["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            | dict(echoes[call.id])
            for call in message.calls
        ]
    if message.call_id:
        converted["tool_call_id"] = echoes.get(message.call_id, {}).get("id", message.call_id)
    return converted


def _openai_part(part: Part) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if isinstance(part, Frame):
        return {"type": "image_url", "image_url": {"url": part.data_url}}
    return {"type": "input_audio", "input_audio": {"data": _wav(part), "format": "wav"}}


def _wav(clip: Audio) -> str:
    return base64.b64encode(clip.wav()).decode()
