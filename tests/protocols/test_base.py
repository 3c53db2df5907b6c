"""A protocol of a few lines gets a whole call: access, limits, turn-taking, draining and metrics."""

import asyncio
import json

import numpy as np
import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus

from benchmarks.clips import load_clips
from duplex import InputError, events
from duplex.protocols.base import Protocol, PushAudio
from duplex.server import CallLimits, create_app
from duplex.server.app import SOCKET_ROUTES
from tests.support.fakes import fake_models
from tests.support.hosting import hosting
from tests.support.network import metrics


class RawPcm(Protocol):
    def parse(self, data):
        if isinstance(data, str):
            raise InputError("only sound")
        return data

    def handle(self, message):
        yield PushAudio(message, 24_000, "pcm16")

    def write(self, event):
        if isinstance(event, events.ReplyAudio):
            yield event.audio.pcm16()
        elif isinstance(event, events.ReplyEnded):
            yield {"said": event.item.text}

    @classmethod
    def write_error(cls, error, cause=None):
        yield {"problem": error.code}


async def test_a_new_protocol_needs_only_its_class_and_its_route(monkeypatch):
    def calling(key):
        return connect(
            f"ws{address[4:]}/v1/raw", additional_headers={"Authorization": f"Bearer {key}"}, proxy=None
        )

    monkeypatch.setitem(SOCKET_ROUTES, "/v1/raw", RawPcm)
    app = create_app(fake_models(), api_keys=["key"], limits=CallLimits(max_calls=1, drain_timeout=0))
    async with app, hosting(app) as address, calling("key") as socket, asyncio.timeout(60):
        for key, status in (("wrong", "401"), ("key", "503")):
            with pytest.raises(InvalidStatus, match=status):
                await calling(key)
        await socket.send("Hello")
        assert json.loads(await socket.recv()) == {"problem": "invalid_value"}

        await socket.send(load_clips()["turn_03"].audio.pcm16() + bytes(96_000))
        sound = b""
        while isinstance(message := await socket.recv(), bytes):
            sound += message
        assert (
            json.loads(message) == {"said": "Here is the answer."} and np.frombuffer(sound, "<i2").std() > 999
        )
        assert (await metrics(address, "key"))["duplex_replies_total completed"] == 1

        await app.drain()
        assert json.loads(await socket.recv()) == {"problem": "server_stopping"}
