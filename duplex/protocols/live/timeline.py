"""Lays both sides' words, and the agent's sound, on one clock."""

from collections.abc import Iterator

import numpy as np

from duplex import events
from duplex.media import Audio
from duplex.protocols.base import Json, as_base64
from duplex.protocols.realtime.settings import AudioFormat

_SHORTEST_SILENCE_S, _LONGEST_SILENCE_S = 0.02, 1.0


class Timeline:
    """Clients count time in the sound that they get, so silence fills the gaps between replies.

    The user's words are sent once their turn is over, since a delta cannot be taken back.
    """

    def __init__(self, sound: AudioFormat) -> None:
        self.now = 0.0
        self.has_speaker = False
        self._format = sound
        self._played = 0.0
        self._told: float | None = None  # where the reply's words have got to
        self._began = self._ended = 0.0  # of the user's last turn
        self._has_spoken: set[str] = set()
        self._is_new_reply = False

    def advance(self, now: float) -> Iterator[Json]:
        self.now = now
        if (gap := now - self._played) >= _SHORTEST_SILENCE_S:
            rate = self._format.rate
            self._played = max(self._played, now - _LONGEST_SILENCE_S)
            yield from self._play(Audio(np.zeros(int(min(gap, _LONGEST_SILENCE_S) * rate), np.float32), rate))

    def write(self, event: events.SessionEvent) -> Iterator[Json]:
        match event:
            case events.ReplyStarted():
                self._told, self._is_new_reply = None, True
            case events.ReplyAudio(_, audio):
                self._told = self._played if self._told is None else self._told
                yield from self._play(audio)
            case events.ReplyText(_, text):
                began, self._told = self._played if self._told is None else self._told, self._played
                yield self._words("output", text, began, self._played, self._is_new_reply)
                self._is_new_reply = False
            case events.SpeechStarted(_, at):
                self._began = at
            case events.SpeechStopped(_, at):  # the microphone's clock stands still while nothing is sent
                self._began, self._ended = max(self._ended, self.now - (at - self._began)), self.now
            case events.Transcribed(text=text) if text:
                yield self._words("input", text, min(self._began, self._ended), self._ended, True)

    def _play(self, audio: Audio) -> Iterator[Json]:
        self._played += audio.seconds
        if not self.has_speaker:
            sound = as_base64(audio.resampled(self._format.rate), self._format.encoding)
            yield {"type": "session.output_audio.delta", "delta": sound}

    def _words(self, side: str, text: str, began: float, ended: float, is_new: bool) -> Json:
        text = " " * (is_new and side in self._has_spoken) + text
        self._has_spoken.add(side)
        return {"type": f"session.{side}_transcript.delta", "delta": text, **span(began, ended)}


def span(began: float, ended: float) -> Json:
    return {"start_ms": round(began * 1000), "end_ms": round(ended * 1000)}
