"""The speech clips, and what is said in them."""

import functools
import json
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from duplex import Audio

FOLDER = Path(__file__).parent / "speech"


@dataclass(frozen=True)
class Clip:
    path: Path
    kind: str
    text: str
    answer: str

    @functools.cached_property
    def audio(self) -> Audio:
        return Audio.read(self.path)

    @functools.cached_property
    def voiced(self) -> tuple[float, float]:
        """The first and last moment within 30 dB of the loudest 10 ms."""
        window = self.audio.rate // 100
        samples = self.audio.samples[: len(self.audio.samples) // window * window]
        power = np.square(samples).reshape(-1, window).mean(axis=1)
        loud = np.flatnonzero(power > power.max() / 1000)
        return int(loud[0]) / 100, (int(loud[-1]) + 1) / 100


@functools.cache
def load_clips() -> dict[str, Clip]:
    """By file name, without its extension."""
    return {
        Path(entry["file"]).stem: Clip(
            FOLDER / entry["file"], entry["kind"], entry["text"], entry.get("answer", "")
        )
        for entry in json.loads((FOLDER / "index.json").read_text())
    }


def words(text: str) -> list[str]:
    return re.findall(r"[\w']+", text.lower())
