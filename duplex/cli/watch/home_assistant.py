"""The topics and payloads with which Home Assistant discovers cameras, and gets their alerts."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence

from duplex.cli.watch.cameras import Camera
from duplex.cli.watch.mqtt import Publication
from duplex.cli.watch.outbox import Json

_UNNAMED = "camera"


def status_topic(cameras: Sequence[Camera]) -> str:
    """That of the whole process, which is known by its first camera."""
    return f"{_base(cameras[0])}/process"


def discovery(camera: Camera, status: str) -> Iterator[Publication]:
    """A device, with an event entity for each instruction, and an image entity for the last alert's frame."""
    node, base = f"duplex_{_id(camera.name or _UNNAMED)}", _base(camera)
    shared = {
        "device": {"identifiers": [node], "name": camera.name or _UNNAMED, "manufacturer": "Duplex"},
        "availability": [{"topic": status}, {"topic": f"{base}/video"}],
        "availability_mode": "all",
    }

    def entity(kind: str, key: str, own: Json) -> Publication:
        config = json.dumps({"unique_id": f"{node}/{kind}/{key}", **own, **shared})
        return Publication(f"homeassistant/{kind}/{node}/{key}/config", config, True)

    for name, instruction in camera.watches.items():
        title, topic = instruction[:200] if name.isdecimal() else name, f"{base}/alert/{_id(name)}"
        yield entity("event", _id(name), {"name": title, "state_topic": topic, "event_types": ["alert"]})
    yield entity("image", "last_alert", {"name": "Last alert", "image_topic": f"{base}/image"})


def video_state(camera: Camera, is_on: bool) -> Publication:
    return Publication(f"{_base(camera)}/video", "online" if is_on else "offline", True)


def alert(camera: Camera, watch: str | None, record: Json, jpeg: bytes) -> Iterator[Publication]:
    """The frame goes first, for an automation to send on. An alert of no one instruction goes to them all."""
    yield Publication(f"{_base(camera)}/image", jpeg)
    payload = json.dumps(
        {"event_type": "alert"} | {key: each for key, each in record.items() if key != "type"}
    )
    for name in [watch] if watch else camera.watches:
        yield Publication(f"{_base(camera)}/alert/{_id(name)}", payload)


def _base(camera: Camera) -> str:
    return f"duplex/{_id(camera.name or _UNNAMED)}"


def _id(name: str) -> str:
    """Discovery allows few characters. Names that differ only in the others must still differ."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return plain if plain == name else f"{plain}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"
