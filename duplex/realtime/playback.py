"""For a transport that plays the sound itself: the `output_audio_buffer` events."""

from collections.abc import Iterator
from typing import Protocol

from duplex import events
from duplex.conversation import AgentSpeech
from duplex.media import Audio
from duplex.realtime.settings import Json


class Speaker(Protocol):
    rate: int
    lead: float

    def play(self, audio: Audio) -> None: ...

    def clear(self) -> None:
        """Drops what has not been played."""


class Playback:
    def __init__(self, speaker: Speaker) -> None:
        self._speaker = speaker
        self._reply_id = ""
        self.playing = False

    def play(self, event: events.ReplyAudio) -> Iterator[Json]:
        self._speaker.play(event.audio)
        if not self.playing:
            self.playing, self._reply_id = True, event.reply_id
            yield self._event("started")

    def end(self, ended: events.ReplyEnded) -> Iterator[Json]:
        """The session ends a reply only when it has played out, or is cut."""
        if not self.playing:
            return
        self.playing = False
        if ended.status in ("completed", "failed"):
            yield self._event("stopped")
            return
        yield self.clear()
        if ended.item and isinstance(speech := ended.item.content[0], AgentSpeech):
            place = {"item_id": ended.item.id, "content_index": 0}
            yield {
                "type": "conversation.item.truncated",
                **place,
                "audio_end_ms": round(speech.seconds * 1000),
            }

    def clear(self) -> Json:
        self._speaker.clear()
        return self._event("cleared")

    def _event(self, step: str) -> Json:
        return {"type": f"output_audio_buffer.{step}", "response_id": self._reply_id}
