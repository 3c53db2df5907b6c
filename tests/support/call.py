"""A session with a live microphone, the real voice detector, and a log of all that it reports."""

import asyncio
import contextlib

import numpy as np

from benchmarks.clips import load_clips
from duplex import DuplexSession, events
from duplex_adapters.cascade import CascadeAdapter
from tests.support.fakes import FakeModel, FakeRecognizer, FakeVoice
from tests.support.virtual_time import now

RATE = 24_000
_CHUNK = RATE // 50


class Call:
    """Leaving it checks the rules that hold for every call."""

    def __init__(self, model=None, *, adapter=None, config=None, bridge=None, **speech):
        self.model = FakeModel(model) if isinstance(model, str) else model or FakeModel()
        self.stt, self.tts = speech.get("stt", FakeRecognizer()), speech.get("tts", FakeVoice())
        self.session = DuplexSession(
            adapter or CascadeAdapter(self.model), stt=self.stt, tts=self.tts, config=config, bridge=bridge
        )
        self.log = []
        self.muted = False
        self._unsent = np.zeros(0, np.float32)

    async def __aenter__(self):
        await self.session.__aenter__()
        self._microphone = asyncio.create_task(self._feed())
        self._reader = asyncio.create_task(self._read())
        return self

    async def __aexit__(self, *_):
        self._microphone.cancel()
        await self.session.aclose()
        await self._reader
        with contextlib.suppress(asyncio.CancelledError):
            await self._microphone
        check_replies([event for _, event in self.log])
        assert folded(event for _, event in self.log) == list(self.session.items)
        assert not (isinstance(self.model, FakeModel) and self.model.open_streams)

    async def play(self, samples):
        self._unsent = np.concatenate([self._unsent, samples])
        await asyncio.sleep(len(self._unsent) / RATE)

    async def say(self, clip, gain=1.0):
        """Plays a clip from its first sound to its last, and returns those two moments."""
        clip = load_clips()[clip] if isinstance(clip, str) else clip
        samples = voiced_samples(clip)
        began = now() + len(self._unsent) / RATE
        if clip.text and self.stt:
            self.stt.said.append((began + len(samples) / RATE / 2, clip.text))
        await self.play(samples * gain)
        return began, now()

    async def until(self, kind, count=1):
        """The `count`th event of a kind."""
        async with asyncio.timeout(120):
            while len(self.of(kind)) < count:
                await asyncio.sleep(0.02)
        return self.of(kind)[count - 1]

    def of(self, kind):
        return [event for _, event in self.log if isinstance(event, kind)]

    def times(self, kind):
        return [time for time, event in self.log if isinstance(event, kind)]

    @property
    def history(self):
        return [(item.role, item.text) for item in self.session.items]

    @property
    def statuses(self):
        return [ended.status for ended in self.of(events.ReplyEnded)]

    def at_microphone(self, chunk):
        return chunk

    def on_event(self, event):
        pass

    async def _feed(self):
        while True:
            await asyncio.sleep(_CHUNK / RATE)
            chunk, self._unsent = self._unsent[:_CHUNK], self._unsent[_CHUNK:]
            if not self.muted:
                self.session.push_audio(
                    self.at_microphone(np.pad(chunk, (0, _CHUNK - len(chunk)))), rate=RATE
                )

    async def _read(self):
        async for event in self.session:
            self.log.append((now(), event))
            self.on_event(event)


def voiced_samples(clip):
    first, last = clip.voiced
    return clip.audio.resampled(RATE).samples[round(first * RATE) : round(last * RATE)]


def folded(log):
    """The conversation, from nothing but its events."""
    ids, items = [], {}
    for event in log:
        match event:
            case events.ItemAdded(item, previous_id):
                ids.insert(ids.index(previous_id) + 1 if previous_id else 0, item.id)
                items[item.id] = item
            case events.ItemChanged(item):
                items[item.id] = item
            case events.ItemDeleted(item_id):
                ids.remove(item_id)
    return [items[item_id] for item_id in ids]


def check_replies(log):
    """One reply at a time; each ends once; nothing of it comes outside; its item is the text it sent."""
    current, text, seen = None, "", set()
    for event in log:
        if isinstance(event, events.ReplyStarted):
            assert current is None and event.reply_id not in seen
            current, text = event.reply_id, ""
            seen.add(current)
        elif hasattr(event, "reply_id"):
            assert event.reply_id == current
        if isinstance(event, events.ReplyText):
            text += event.text
        elif isinstance(event, events.ReplyEnded):
            assert (event.item.text if event.item else "") == text
            current = None
    assert current is None
