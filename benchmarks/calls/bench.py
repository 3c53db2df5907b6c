"""A server under test, wired to the stand-ins."""

import contextlib
import math
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass

from benchmarks.calls.phone import Line, Phone, dial
from benchmarks.calls.stand_ins import StandIns
from benchmarks.calls.tones import FIRST_WORDS
from benchmarks.clips import Clip, load_clips
from benchmarks.server import Server, started

PATIENCE_S = 8

Command = Callable[[str], Sequence[str]]  # from the stand-ins' URL


@dataclass
class Bench:
    server: Server
    models: StandIns
    replies_played: int = 0

    @contextlib.asynccontextmanager
    async def call(self, *clips: Clip, line: Line | None = None) -> AsyncIterator[Phone]:
        """One at a time. The stand-in recognizer listens for `clips`, and for the request for a story."""
        self.models.known = {clip for clip in (*clips, opener()) if clip.text}
        self.models.last_chat = []
        async with dial(self.server.address, line or Line()) as phone:
            yield phone
            await phone.wait(phone.now + 0.2)  # a reply that has just begun must be heard to be counted
            self.replies_played += sum(word in FIRST_WORDS for word in phone.speaker.words(0, phone.now))


def opener() -> Clip:
    return load_clips()["opener_00"]


async def ask_for_story(phone: Phone) -> float:
    """Returns when its sound began."""
    _, ended = phone.speak(opener())
    if (began := await phone.first_sound(ended, ended + PATIENCE_S)) == math.inf:
        raise RuntimeError("the request for a story got no audible reply")
    return began


@contextlib.asynccontextmanager
async def warm_bench(command: Command) -> AsyncIterator[Bench]:
    """After one uncounted call, which also shows that all three models are wired."""
    async with StandIns().serving() as models, started(*command(models.url)) as server:
        async with Bench(server, models).call() as phone:
            await phone.wait(await ask_for_story(phone) + 1)
            if not set(heard := phone.speaker.words(0, phone.now)) & set(FIRST_WORDS):
                raise RuntimeError(f"the request for a story was answered with {heard}")
        models.requests.clear()
        yield Bench(server, models)
