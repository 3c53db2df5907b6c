"""A Realtime call with no socket, whose every event is checked against the OpenAI SDK's types."""

import asyncio
import base64
import contextlib
import json
from types import SimpleNamespace

from openai.types.realtime import RealtimeServerEvent
from pydantic import TypeAdapter

from duplex import DuplexSession
from duplex.protocols.base import Handshake, ResumeOffer
from duplex.protocols.realtime.protocol import Realtime
from duplex.server.exchange import Exchange
from duplex_adapters.cascade import CascadeAdapter
from tests.support.fakes import FakeModel, FakeRecognizer, FakeVoice

SERVER_EVENT = TypeAdapter(RealtimeServerEvent)


def b64(data):
    return base64.b64encode(data).decode()


def message(role="user", *parts, **fields):
    return {"type": "message", "role": role, "content": list(parts), **fields}


def text_message(text, **fields):
    return message("user", {"type": "input_text", "text": text}, **fields)


class Wire:
    def __init__(self, model=None, extensions=False, bridge=None, config=None, speaker=None, stt=None):
        self.model = FakeModel(model) if isinstance(model, str) else model or FakeModel()
        self.stt = stt or FakeRecognizer("What was said.")
        self.tts = FakeVoice()
        self.session = DuplexSession(
            CascadeAdapter(self.model),
            stt=self.stt,
            tts=self.tts,
            bridge=bridge,
            config=config,
            new_adapter=lambda: CascadeAdapter(self.model),
        )
        self.events = []
        self._extensions = extensions
        self._reachable, self.has_asides = True, False
        self._carrier = SimpleNamespace(send=self._record, speaker=speaker)
        self._offer = ResumeOffer("token", 30) if extensions else None

    async def __aenter__(self):
        await self.session.__aenter__()
        handshake = Handshake({"model": "test", "errors": "1", "duplex": str(int(self._extensions))})
        self.call = Exchange(Realtime(self.session, handshake))
        self.call.connect(self._carrier, self._offer)
        self._relay = asyncio.create_task(self.call.relay())
        await self.until("session.created")
        return self

    async def __aexit__(self, *_):
        await self.session.aclose()
        with contextlib.suppress(asyncio.CancelledError):
            await self._relay
        for event in self.events:
            if not (self._extensions and event["type"].startswith("duplex.")):
                SERVER_EVENT.validate_python(event)
        assert len({event["event_id"] for event in self.events}) == len(self.events)
        responses = [e for e in self.events if e["type"] in ("response.created", "response.done")]
        if self.has_asides:
            responses.sort(key=lambda event: event["response"]["id"])
        assert [e["type"] for e in responses] == ["response.created", "response.done"] * (len(responses) // 2)
        ids = [event["response"]["id"] for event in responses]
        assert ids[::2] == ids[1::2]

    async def _record(self, text):
        if self._reachable:
            self.events.append(json.loads(text))

    async def drop(self, unnoticed=0, away=0, last_event_id=None):
        """Events are lost for `unnoticed` seconds. Then the server knows, and waits for `away`."""
        self._reachable = False
        await asyncio.sleep(unnoticed)
        self._relay.cancel()
        await asyncio.wait([self._relay])
        self.call.disconnect()
        await asyncio.sleep(away)
        self._reachable = True
        last_event_id = self.events[-1]["event_id"] if last_event_id is None else last_event_id
        self.call.disconnect()
        self.call.reconnect(self._carrier, self._offer, last_event_id)
        self._relay = asyncio.create_task(self.call.relay())

    async def send(self, kind, /, **fields):
        await self.call.receive(json.dumps({"type": kind, **fields}))

    async def update(self, **settings):
        await self.send("session.update", session={"type": "realtime", **settings})
        return self.of("session.updated")[-1]["session"]

    async def ask(self, text="Hello.", **response):
        await self.send("conversation.item.create", item=text_message(text))
        await self.send("response.create", response=response)

    async def until(self, kind, count=1):
        async with asyncio.timeout(120):
            while len(self.of(kind)) < count:
                await asyncio.sleep(0.02)
        return self.of(kind)[count - 1]

    def of(self, kind):
        return [event for event in self.events if event["type"] == kind]

    @property
    def errors(self):
        return [event["error"] for event in self.of("error")]

    @property
    def sound(self):
        return b"".join(base64.b64decode(event["delta"]) for event in self.of("response.output_audio.delta"))
