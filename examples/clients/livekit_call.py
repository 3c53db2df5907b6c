# mypy: allow-subclassing-any, allow-untyped-decorators
"""A spoken call with an interruption and a tool, through LiveKit Agents' OpenAI Realtime model."""

import asyncio
import time

from caller import RATE, Caller, arguments
from livekit import rtc
from livekit.agents import Agent, AgentSession, ConversationItemAddedEvent, function_tool
from livekit.agents.voice import io
from livekit.plugins import openai


class Assistant(Agent):
    def __init__(self) -> None:
        super().__init__(instructions="You are a voice assistant.")

    @function_tool
    async def get_weather(self, city: str) -> str:
        """Get the weather in a city."""
        print(f"tool: get_weather({city})")
        return "sunny"


async def main(url: str, key: str) -> None:
    caller, model = Caller(), openai.realtime.RealtimeModel(base_url=url, api_key=key)
    async with model, AgentSession(llm=model) as session:
        session.input.audio, session.output.audio = Microphone(caller), Speaker(caller)

        @session.on("conversation_item_added")
        def show(event: ConversationItemAddedEvent) -> None:
            if event.item.type == "message" and event.item.role == "assistant":
                print(f"agent: {event.item.text_content}")

        await session.start(Assistant())
        session.generate_reply(instructions="Greet the user.")
        await caller.converse()


# In place of a room.


class Microphone(io.AudioInput):
    def __init__(self, caller: Caller) -> None:
        super().__init__(label="caller")
        self._sound = caller.microphone()

    async def __anext__(self) -> rtc.AudioFrame:
        pcm = await anext(self._sound)
        return rtc.AudioFrame(pcm, RATE, num_channels=1, samples_per_channel=len(pcm) // 2)


class Speaker(io.AudioOutput):
    def __init__(self, caller: Caller) -> None:
        super().__init__(
            label="caller", capabilities=io.AudioOutputCapabilities(pause=True), sample_rate=RATE
        )
        self._caller = caller
        self._played = 0.0
        self._draining: asyncio.TimerHandle | None = None
        self._unpaused = asyncio.Event()
        self._unpaused.set()

    async def capture_frame(self, frame: rtc.AudioFrame) -> None:
        await self._unpaused.wait()
        await super().capture_frame(frame)
        if not self._played:
            self.on_playback_started(created_at=time.time())
        self._played += frame.duration
        await self._caller.play(frame.data.tobytes())

    def flush(self) -> None:
        super().flush()
        if self._played and not self._draining:
            self._draining = asyncio.get_running_loop().call_later(0.1, self._finish, False)

    def pause(self) -> None:
        self._unpaused.clear()

    def resume(self) -> None:
        self._unpaused.set()

    def clear_buffer(self) -> None:
        self._finish(True)

    def _finish(self, interrupted: bool) -> None:
        if self._draining:
            self._draining.cancel()
        if self._played:
            self.on_playback_finished(playback_position=self._played, interrupted=interrupted)
        self._played, self._draining = 0.0, None


if __name__ == "__main__":
    asyncio.run(main(*arguments()))
