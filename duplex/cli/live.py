"""A live call between this machine's sound devices and a Realtime server."""

import asyncio
import base64
import contextlib
import logging
from typing import Any

from duplex.cli.captions import Captions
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
        self._captions = Captions()

    async def hold(self, client: RealtimeClient) -> None:
        """Until it is cancelled or the agent hangs up. Raises DuplexError if a device or the link fails."""
        with quiet_portaudio(), self._microphone as microphone, self._speaker as speaker:
            logger.info(
                "Listening on '%s', speaking on '%s'. Ctrl-C hangs up.", microphone.name, speaker.name
            )
            try:
                async with asyncio.TaskGroup() as group:
                    jobs = [
                        group.create_task(job)
                        for job in (self._send(client), microphone.guard(), speaker.guard())
                    ]
                    await self._receive(client)
                    for job in jobs:
                        job.cancel()
            except ExceptionGroup as errors:
                raise errors.exceptions[0] from None
            finally:
                self._captions.make_way()

    async def _send(self, client: RealtimeClient) -> None:
        async for audio in self._microphone.sound():
            with contextlib.suppress(DuplexError):  # the call has ended, and its reader learns why
                await client.send_audio(audio)

    async def _receive(self, client: RealtimeClient) -> None:
        async for event in client:
            await self._handle(event, client)
        client.check_goodbye()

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
            case "conversation.item.input_audio_transcription.delta":
                self._captions.add_to_turn(event.get("item_id"), event.get("delta") or "")
            case "conversation.item.input_audio_transcription.completed":
                self._captions.end_turn(event.get("item_id"), event["transcript"])
            case "conversation.item.input_audio_transcription.failed" | "conversation.item.deleted":
                self._captions.end_turn(event.get("item_id"), "")
            case "error":
                self._captions.make_way()
                logger.warning("Error: %s", printable(event["error"]["message"]))
