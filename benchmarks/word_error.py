"""Word error of the default recognizer, inside a live session, against stock Whisper base."""

import asyncio
import sys
from collections.abc import AsyncIterator

import numpy as np

from benchmarks.clips import Clip, load_clips, word_edits, words
from benchmarks.stock import StockWhisper
from duplex import DuplexAdapter, DuplexSession, OutputChunk, SessionConfig, SessionView, events

MOST_POINTS_WORSE = 3.0


class _Silent(DuplexAdapter):
    async def respond(self, session: SessionView) -> AsyncIterator[OutputChunk]:
        yield OutputChunk()


async def _hear(clip: Clip) -> str:
    """The voice detector cuts the turn, as in a call, so that its mistakes count too."""
    quiet = np.zeros(clip.audio.rate, np.float32)
    async with DuplexSession(_Silent(), tts=None, config=SessionConfig(language="en")) as session:
        session.push_audio(np.concatenate([quiet, clip.audio.samples, quiet, quiet]), rate=clip.audio.rate)
        async for event in session:
            if isinstance(event, events.SpeechStopped):
                break
        return " ".join(item.text for item in session.items)


async def measure() -> tuple[float, float]:
    """Word error in percent: ours, and stock."""
    clips, stock = [clip for clip in load_clips().values() if clip.text], StockWhisper()
    errors = np.zeros(2)
    for clip in clips:
        heard = (await asyncio.wait_for(_hear(clip), 300), stock.transcribe(clip.audio))
        errors += (wrong := [word_edits(words(clip.text), words(text)) for text in heard])
        if any(wrong):
            print(f"{clip.text!r}: Duplex {heard[0]!r}, stock {heard[1]!r}", file=sys.stderr)
    ours, theirs = 100 * errors / sum(len(words(clip.text)) for clip in clips)
    return float(ours), float(theirs)


if __name__ == "__main__":
    duplex_error, stock_error = asyncio.run(measure())
    print(f"word error: Duplex {duplex_error:.1f}%, stock {stock_error:.1f}%")
    sys.exit(duplex_error > stock_error + MOST_POINTS_WORSE)
