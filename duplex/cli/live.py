"""A live call between this machine's sound devices and a Realtime server."""

import asyncio
import base64
import logging
from typing import Any

import click

from duplex.cli.process import printable
from duplex.cli.sound import Microphone, Speaker, quiet_portaudio
from duplex.client import RATE, RealtimeClient
from duplex.errors import DuplexError
from duplex.media import Audio
from duplex.media.pcm import PcmDecoder

logger = logging.getLogger(__name__)


class LiveCall:
    """`microphone` and `speaker` name devices. Raises SetupError at once if they cannot be used."""

    def __init__(self, microphone: str | None, speaker: str | None) -> None:
        with quiet_portaudio(), Microphone(microphone), Speaker(speaker):
            pass  # tried now, and not after minutes of loading models
        self._microphone, self._speaker = Microphone(microphone), Speaker(speaker)
        self._decoder = PcmDecoder()
        self._captions = _Captions()

    async def hold(self, client: RealtimeClient) -> None:
        """Goes on until it is cancelled. Raises DuplexError if a device or the connection fails."""
        with quiet_portaudio(), self._microphone as microphone, self._speaker as speaker:
            logger.info(
                "Listening on '%s', speaking on '%s'. Ctrl-C hangs up.", microphone.name, speaker.name
            )
            jobs = self._receive(client), self._send(client), microphone.guard(), speaker.guard()
            try:
                async with asyncio.TaskGroup() as group:
                    for job in jobs:
                        group.create_task(job)
            except ExceptionGroup as errors:
                raise errors.exceptions[0] from None
            finally:
                self._captions.end_reply()

    async def _send(self, client: RealtimeClient) -> None:
        async for audio in self._microphone.sound():
            await client.send_audio(audio)

    async def _receive(self, client: RealtimeClient) -> None:
        async for event in client:
            await self._handle(event, client)
        raise DuplexError("the server ended the call", code="connection_closed")

    async def _handle(self, event: dict[str, Any], client: RealtimeClient) -> None:
        match event.get("type"):
            case "response.output_audio.delta":
                samples = self._decoder.decode(base64.b64decode(event["delta"]))
                self._speaker.play(event["item_id"], Audio(samples, RATE))
            case "input_audio_buffer.speech_started":
                for item_id, seconds in self._speaker.clear().items():
                    place = {"item_id": item_id, "content_index": 0}
                    await client.send("conversation.item.truncate", **place, audio_end_ms=int(seconds * 1000))
            case "response.output_audio_transcript.delta" | "response.output_text.delta":
                self._captions.add_to_reply(event["delta"])
            case "response.done":
                self._captions.end_reply(" [interrupted]" * (event["response"]["status"] == "cancelled"))
            case "conversation.item.input_audio_transcription.completed":
                self._captions.user(event["transcript"])
            case "error":
                self._captions.end_reply()
                logger.warning("Error: %s", printable(event["error"]["message"]))


class _Captions:
    """A line for each turn. A reply's line grows as its words are spoken."""

    def __init__(self) -> None:
        self._reply = self._shown = ""

    def user(self, text: str) -> None:
        if line := _one_line(text):
            self.end_reply()
            click.echo(f"You: {line}")

    def add_to_reply(self, text: str) -> None:
        self._reply += text
        if words := _one_line(self._reply):
            line = f"Agent: {words}"
            click.echo(line.removeprefix(self._shown), nl=False)
            self._shown = line

    def end_reply(self, note: str = "") -> None:
        if self._shown:
            click.echo(note)
        self._reply = self._shown = ""


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())
