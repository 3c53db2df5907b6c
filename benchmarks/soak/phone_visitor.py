"""One place on the server, filled by calls that cannot resume. Each turn is judged by what is heard."""

import asyncio
import contextlib
import random
import sys
import time
from collections import Counter
from collections.abc import Callable

from benchmarks.callers import Caller, now
from benchmarks.calls import tones
from benchmarks.clips import Clip
from benchmarks.soak.models import ModelProcess, interruption, requests
from benchmarks.soak.visitor import HANG_UPS, INTERRUPTIONS, PATIENCE_S
from duplex import Audio
from duplex.client import RATE
from duplex.media.audio import join

_APOLOGY = tones.read(tones.voice("sorry"))[0]
_QUIET_S = 1.0

Dial = Callable[[], contextlib.AbstractAsyncContextManager[Caller]]


def outcome(heard: list[Audio]) -> str | None:
    """What came of a turn, from the sound since its end. The rest of an earlier reply is no answer."""
    loud = [audio for audio in heard if audio.level > 0.01]
    sound = Audio(join(audio.samples for audio in loud), loud[0].rate if loud else RATE).resampled(RATE)
    words = tones.read(sound.samples) if sound.seconds >= tones.WORD_S else []
    if any(word in tones.FIRST_WORDS for word in words):
        return "turns answered"
    return "turns with an error event" if words[:1] == [_APOLOGY] else None


class PhoneVisitor:
    def __init__(self, dial: Dial, models: ModelProcess, chance: random.Random, tally: Counter[str]) -> None:
        self._dial, self._models, self._chance, self._tally = dial, models, chance, tally

    async def keep_calling(self, until: float) -> None:
        chance = self._chance
        await asyncio.sleep(chance.uniform(0, 5))
        while time.monotonic() < until:
            async with self._dial() as caller:
                self._tally["calls"] += 1
                while time.monotonic() < until and chance.random() > HANG_UPS:
                    was_answered = await self._take_turn(caller, chance.choice(requests()))
                    await asyncio.sleep(chance.uniform(0.3, 1.5))
                    if was_answered and chance.random() < INTERRUPTIONS:
                        self._tally["interruptions"] += 1
                        await self._take_turn(caller, interruption())
                    while caller.sounds(now() - _QUIET_S):  # noqa: ASYNC110
                        await asyncio.sleep(0.5)

    async def _take_turn(self, caller: Caller, clip: Clip) -> bool:
        began_at, began = time.monotonic(), len(caller.events)
        await caller.say(clip)
        caller.arrivals.clear()
        deadline, result = now() + PATIENCE_S, None
        while not result and now() < deadline:
            await asyncio.sleep(0.3)
            result = outcome([audio for _, audio in caller.arrivals])
        if result == "turns with an error event" and self._models.up_since < began_at:
            result = "turns failed for no cause"
        if result is None:
            print(
                f"A turn was lost ({clip.text}):",
                type(caller).__name__,
                caller.events[began:],
                file=sys.stderr,
            )
        self._tally[result or "turns lost"] += 1
        return result == "turns answered"
