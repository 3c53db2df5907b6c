"""Whatever a client sends, it gets an error that names the cause, and its call goes on."""

import asyncio
import copy
import json
import random

import pytest

from tests.support.virtual_time import in_virtual_time
from tests.support.wire import Wire, b64, message, text_message


def event(kind, /, **fields):
    return json.dumps({"type": kind, "event_id": "mine", **fields})


def create(*parts, role="user"):
    return event("conversation.item.create", item=message(role, *parts))


def update(**settings):
    return event("session.update", session=settings)


BAD_EVENTS = [
    ("{", "invalid_json", "JSON"),
    (b"\xff\x00", "invalid_json", "JSON"),
    ("[" * 5000, "invalid_json", "JSON"),
    ('{"type": "\\ud800"}', "invalid_json", "JSON"),
    ("[]", "invalid_event", "object"),
    ("{}", "invalid_event", "type"),
    (event("no.such"), "invalid_event", "no.such"),
    (event("input_audio_buffer.append"), "missing_required_parameter", "audio"),
    (event("input_audio_buffer.append", audio="é!"), "invalid_value", "base64"),
    (event("input_audio_buffer.commit"), "input_audio_buffer_commit_empty", "100 ms"),
    (event("response.cancel"), "response_cancel_not_active", "cancel"),
    (event("response.create", response={"conversation": "other"}), "invalid_value", "conversation"),
    (event("conversation.item.delete", item_id="nope"), "item_not_found", "nope"),
    (event("conversation.item.retrieve", item_id="nope"), "item_retrieve_invalid_item_id", "nope"),
    (
        event("conversation.item.truncate", item_id="first", content_index=0, audio_end_ms=5),
        "unsupported_content",
        "spoken reply",
    ),
    (
        event("conversation.item.create", item=text_message("x", id="first")),
        "item_create_duplicate_item_id",
        "first",
    ),
    (event("duplex.video.append", image=b64(b"words")), "invalid_value", "JPEG"),
    (create({"type": "input_video"}), "invalid_value", "input_video"),
    (create({"type": "input_text", "text": 5}), "invalid_value", "item.content.0.text"),
    (create({"type": "output_text", "text": "x"}), "invalid_value", "input_text"),
    (create({"type": "input_image", "image_url": "file:///a.png"}), "invalid_value", "data:"),
    (create({"type": "input_audio"}), "invalid_value", "audio or a transcript"),
    (update(instructions="New.", output_modalities=["audio", "text"]), "invalid_value", "output_modalities"),
    (update(audio={"input": {"format": {"type": "audio/opus"}}}), "invalid_value", "format.type"),
    (update(audio={"input": {"turn_detection": {"threshold": 7}}}), "invalid_value", "threshold"),
    (update(input_audio_format="g711_ulaw"), "invalid_value", "beta"),
    (update(turn_detection=None), "invalid_value", "beta"),
    (update(audio={"input": {"transcription": {"language": "english"}}}), "invalid_value", "such as en"),
    (update(tools=[{"type": "mcp", "server_url": "http://127.0.0.1:9"}]), "invalid_value", "tools.0.type"),
    (update(tools=[{"type": "function"}]), "missing_required_parameter", "tools.0.name"),
    (update(tool_choice={"type": "function", "name": "f"}), "invalid_value", "not among the tools"),
    (update(tool_choice="always"), "invalid_value", "tool_choice"),
    (event("duplex.watch.set"), "missing_required_parameter", "instruction"),
    (event("duplex.watch.set", instruction="x" * 2001), "invalid_value", "2,000 characters"),
    (event("duplex.task.cancel", task_id="call_1"), "task_not_found", "call_1"),
    (
        event(
            "conversation.item.create", item={"type": "function_call_output", "call_id": "c", "output": ""}
        ),
        "invalid_call_id",
        "'c'",
    ),
]


@pytest.mark.parametrize(("sent", "code", "cause"), BAD_EVENTS, ids=[f"{c} {n}" for _, c, n in BAD_EVENTS])
@in_virtual_time
async def test_a_bad_event_names_its_cause_and_changes_nothing(sent, code, cause):
    async with Wire() as wire:
        await wire.update(instructions="Old.")
        await wire.send("conversation.item.create", item=text_message("Remember me.", id="first"))
        await wire.call.receive(sent)
        await wire.send("response.create")
        assert (await wire.until("response.done"))["response"]["status"] == "completed"
    (error,) = wire.errors
    assert (error["type"], error["code"]) == ("invalid_request_error", code) and cause in error["message"]
    assert error["event_id"] == ("mine" if "mine" in str(sent) else None)
    assert wire.model.last_prompt == [("system", "Old."), ("user", "Remember me.")]


@in_virtual_time
async def test_a_second_request_is_refused_while_a_response_is_under_way():
    async with Wire() as wire:
        await wire.ask()
        await wire.send("response.create")
        assert (await wire.until("response.done"))["response"]["status"] == "completed"
    assert [error["code"] for error in wire.errors] == ["conversation_already_has_active_response"]


def damage(value, chance):
    """Replaces or removes one value, at any depth."""
    key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if isinstance(value[key], dict | list) and value[key] and chance.random() < 0.8:
        damage(value[key], chance)
    elif chance.random() < 0.2:
        del value[key]
    else:
        value[key] = chance.choice([None, True, -1, 0, 10**30, 1e308, float("nan"), "", "\0", "AA==", [], {}])


@pytest.mark.parametrize("seed", range(10))
@in_virtual_time
async def test_damaged_events_never_fail_the_server(seed, picture):
    chance, image = random.Random(seed), f"data:image/png;base64,{b64(picture.jpeg)}"
    parts = [{"type": "input_image", "image_url": image}, {"type": "input_audio", "audio": b64(bytes(9000))}]
    async with Wire() as wire:
        settings = wire.events[0]["session"]
        sound = {"type": "input_audio_buffer.append", "audio": b64(bytes(9001))}
        good = [
            {"type": "session.update", "session": settings},
            {"type": "response.create", "response": {**settings, "metadata": {"a": "b"}}},
            {"type": "conversation.item.create", "item": message("user", *parts, id="a")},
            {"type": "conversation.item.create", "item": text_message("Hi."), "previous_item_id": "a"},
            {"type": "conversation.item.truncate", "item_id": "a", "content_index": 0, "audio_end_ms": 9},
            {"type": "duplex.video.append", "image": image, "time": 1},
            *({"type": f"conversation.item.{verb}", "item_id": "a"} for verb in ("retrieve", "delete")),
            *({"type": kind, "event_id": "e"} for kind in ("response.cancel", "input_audio_buffer.commit")),
            sound,
        ]
        for _ in range(300):
            sent = copy.deepcopy(chance.choice(good))
            if chance.random() < 0.7:
                damage(sent, chance)
            await wire.call.receive(json.dumps(sent))
            await asyncio.sleep(chance.choice([0, 0.1]))
        await asyncio.sleep(5)
        await wire.ask()
        await asyncio.sleep(5)
    assert {error["type"] for error in wire.errors} == {"invalid_request_error"}
    assert wire.of("response.done")[-1]["response"]["status"] == "completed"
