"""A call whose loudspeaker leaks into its microphone."""

import numpy as np

from benchmarks.calls import rooms
from duplex import Audio, events
from tests.support.call import RATE, Call
from tests.support.fakes import STORY, FakeVoice
from tests.support.virtual_time import now

_LONGEST_S = 60


class Narrator(FakeVoice):
    """Real speech, whatever the text."""

    def __init__(self, clip):
        super().__init__()
        self._samples = clip.audio.resampled(RATE).samples

    async def synthesize(self, text, voice):
        async for audio in super().synthesize(text, voice):
            yield Audio(np.resize(self._samples, len(audio.samples)), RATE)
            self._samples = np.roll(self._samples, -len(audio.samples))


class EchoingCall(Call):
    """Set `echo` to None to plug in headphones."""

    def __init__(self, path, narration, **options):
        super().__init__(STORY, tts=Narrator(narration), **options)
        self.echo = path and rooms.Echo(path)
        self._played = np.zeros(_LONGEST_S * RATE, np.float32)
        self._queued = self._recorded = 0

    async def __aenter__(self):
        self._began = now()
        return await super().__aenter__()

    def on_event(self, event):
        if isinstance(event, events.ReplyAudio):
            start = max(self._queued, round((now() - self._began) * RATE))
            self._queued = start + len(event.audio.samples)
            self._played[start : self._queued] = event.audio.samples

    def at_microphone(self, chunk):
        start, self._recorded = self._recorded, self._recorded + len(chunk)
        room = rooms.QUIET.take(range(start, self._recorded), mode="wrap")
        return chunk + room + (self.echo.of(self._played, start, len(chunk)) if self.echo else 0)
