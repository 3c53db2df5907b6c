"""Seeded fuzzing of every client event, through a live call, and of the image files that they carry."""

import asyncio
import functools
import json
import random
from typing import get_args

import pytest
from PIL import Image

from duplex import Audio, DuplexSession, Frame, InputError
from duplex.protocols.realtime import schema
from duplex.protocols.realtime.parse import parse
from duplex.runtime.plugins import find_plugin
from tests.support.costly_images import animation, saved
from tests.support.fakes import FakeVoice, tone
from tests.support.fuzzing import SEEDS, damage_bytes, damage_value
from tests.support.virtual_time import in_virtual_time
from tests.support.wire import Wire, b64, message, text_message

MESSAGES = 500
SOUND = b64(Audio(tone(0.12, 24_000), 24_000).pcm16())
IMAGE = f"data:image/png;base64,{b64(saved(Image.new('RGB', (8, 8), 'red'), 'PNG'))}"


def valid_events(item_id="a"):
    parameters = {"type": "object", "properties": {"n": {"type": "number", "maximum": 9}}, "required": ["n"]}
    reply = {
        "instructions": "Be brief.",
        "output_modalities": ["audio"],
        "max_output_tokens": 50,
        "tools": [{"type": "function", "name": "f", "description": "Does it.", "parameters": parameters}],
        "tool_choice": {"type": "function", "name": "f"},
    }
    timing = {"threshold": 0.5, "prefix_padding_ms": 300, "silence_duration_ms": 500, "idle_timeout_ms": 5000}
    inputs = [
        {"format": {"type": "audio/pcm", "rate": 16_000}, "turn_detection": {"type": "server_vad", **timing}},
        {"format": {"type": "audio/pcmu"}, "turn_detection": None, "transcription": None},
        {"turn_detection": {"type": "semantic_vad", "eagerness": "low", "create_response": False}},
        {
            "transcription": {"model": "any", "language": "en"},
            "turn_detection": {"interrupt_response": False},
        },
    ]
    output = {"format": {"type": "audio/pcm", "rate": 24_000}, "voice": {"id": "ash"}, "speed": 1.25}
    items = [
        text_message("Tell me when someone comes in."),
        message("system", {"type": "input_text", "text": "A note."}),
        message(
            "assistant", {"type": "output_text", "text": "So."}, {"type": "output_audio", "transcript": "Hm."}
        ),
        message(
            "user",
            {"type": "input_image", "image_url": IMAGE},
            {"type": "input_audio", "audio": SOUND},
            id="a",
        ),
        {"type": "function_call", "name": "f", "arguments": '{"n": 1}', "call_id": "c"},
        {"type": "function_call_output", "call_id": "c", "output": "Done."},
    ]
    reference = {"type": "item_reference", "id": item_id}
    events = [
        ("session.update", {"session": {"type": "realtime", **reply, "audio": {"output": output}}}),
        *(("session.update", {"session": {"audio": {"input": each}}}) for each in inputs),
        ("input_audio_buffer.append", {"audio": SOUND}),
        *(("conversation.item.create", {"item": item}) for item in items),
        ("conversation.item.create", {"item": items[0], "previous_item_id": item_id}),
        *((f"conversation.item.{verb}", {"item_id": item_id}) for verb in ("retrieve", "delete")),
        ("conversation.item.truncate", {"item_id": item_id, "content_index": 0, "audio_end_ms": 100}),
        ("response.create", {"response": {**reply, "metadata": {"a": "b"}, "conversation": "auto"}}),
        ("response.create", {"response": {"conversation": "none", "input": [*items, reference]}}),
        ("response.cancel", {"response_id": "r"}),
        ("duplex.video.append", {"image": IMAGE, "time": 1}),
        ("duplex.watch.add", {"instruction": "Tell me when a car comes.", "name": "car"}),
        ("duplex.watch.cancel", {"name": "car"}),
        ("duplex.watch.set", {"instruction": "Tell me when the door opens."}),
        ("duplex.task.cancel", {"task_id": "c"}),
        ("duplex.text.send", {"text": "Stop.", "item_id": "t"}),
        ("duplex.ping", {}),
        *((f"input_audio_buffer.{verb}", {}) for verb in ("commit", "clear")),
        *((kind, {}) for kind in ("response.create", "response.cancel")),
        *((kind, {}) for kind in ("duplex.video.clear", "output_audio_buffer.clear")),
    ]
    return [{"type": kind, "event_id": "e", **fields} for kind, fields in events]


def test_the_fuzzing_starts_from_every_kind_of_event():
    assert {type(parse(json.dumps(event))) for event in valid_events()} == set(get_args(schema.ClientEvent))


def fuzzed(events, chance):
    event, way = chance.choice(events), chance.random()
    if way < 0.2:
        data = damage_bytes(json.dumps(event).encode(), chance)
        return chance.choice([data, data.decode(errors="replace")])
    for _ in range(chance.choice([0, 1, 1, 1, 3])):
        event = damage_value(event, chance.choice(events), chance)
    return json.dumps(event)


def hide_other_rates(events):
    """Duplex takes PCM at 8 to 48 kHz, where the SDK's types know only 24."""
    for event in events:
        for side in event.get("session", event.get("response", {})).get("audio", {}).values():
            if "rate" in side["format"]:
                assert 8000 <= side["format"].pop("rate") <= 48_000


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("adapter", ["cascade", "joyvl", "qwen2-audio"])
@in_virtual_time
async def test_no_message_fails_the_server_or_spoils_the_call(adapter, seed):
    chance, wire = random.Random(f"{adapter} {seed}"), Wire("Yes, it is.", extensions=seed % 2 == 1)
    make, wire.has_asides = functools.partial(find_plugin("adapter", adapter), wire.model), True
    wire.session = DuplexSession(make(), stt=wire.stt, tts=FakeVoice(), new_adapter=make)
    async with wire:
        settings = wire.events[0]["session"]
        for _ in range(MESSAGES):
            item_id = chance.choice(["a", *(item.id for item in wire.session.items[-3:])])
            await wire.call.receive(fuzzed(valid_events(item_id), chance))
            await asyncio.sleep(chance.choice([0, 0, 0.02, 0.3]))
        await wire.send("duplex.watch.set", instruction=None)
        await wire.send("input_audio_buffer.clear")
        await wire.send("session.update", session=settings)
        await asyncio.sleep(30)
        await wire.ask(metadata={"last": "yes"})
        await asyncio.sleep(30)
        hide_other_rates(wire.events)
    assert {error["type"] for error in wire.errors} == {"invalid_request_error"}
    assert MESSAGES * 0.2 < len(wire.errors) < MESSAGES * 0.8, "the damage is too light, or too heavy"
    json.dumps(wire.events, allow_nan=False, ensure_ascii=False).encode()  # as strict as a browser
    last = wire.of("response.done")[-1]["response"]
    assert (last["status"], last["metadata"]) == ("completed", {"last": "yes"}) and last["output"]


def image_files():
    (exif := Image.Exif())[0x0112] = 6
    image = Image.radial_gradient("L").resize((24, 16))
    return [
        *(saved(image.convert(mode), "PNG", exif=exif) for mode in ("1", "P", "I;16", "RGBA")),
        *(saved(image.convert(mode), "PNG", transparency=1) for mode in ("L", "P")),
        *(
            saved(image.convert(mode), "JPEG", exif=exif, progressive=mode == "RGB")
            for mode in ("RGB", "CMYK")
        ),
        *(saved(image.convert("RGBA"), "WEBP", exif=exif, lossless=lossless) for lossless in (False, True)),
        *(animation(kind, 3) for kind in ("PNG", "WEBP")),
    ]


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("seed", SEEDS)
def test_a_damaged_image_is_read_or_refused(seed):
    chance, files, refused = random.Random(seed), image_files(), 0
    for _ in range(MESSAGES):
        try:
            assert Frame(damage_bytes(chance.choice(files), chance)).jpeg
        except InputError:
            refused += 1
    assert 0 < refused < MESSAGES
