"""The speech clips, and what is said in them."""

import functools
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from duplex import Audio
from duplex.media.audio import Samples

FOLDER = Path(__file__).parent / "speech"
SETS = {name: FOLDER.parent / "calls" / "speech" / name for name in ("tuning", "held_out")}


@dataclass(frozen=True)
class Clip:
    path: Path
    kind: str
    text: str
    answer: str
    pause: tuple[float, float] | None = None  # when the speaker stops in mid-request, and goes on

    @functools.cached_property
    def audio(self) -> Audio:
        return Audio.read(self.path)

    @functools.cached_property
    def voiced(self) -> tuple[float, float]:
        return voiced_span(self.audio)


def loudness(audio: Audio) -> Samples:
    """The root mean square of each 10 ms."""
    window = audio.rate // 100
    samples = audio.samples[: len(audio.samples) // window * window]
    levels: Samples = np.sqrt(np.square(samples).reshape(-1, window).mean(axis=1))
    return levels


def voiced_span(audio: Audio) -> tuple[float, float]:
    """The first and last moment within 30 dB of the loudest 10 ms."""
    power = np.square(loudness(audio))
    loud = np.flatnonzero(power > power.max() / 1000)
    return int(loud[0]) / 100, (int(loud[-1]) + 1) / 100


@functools.cache
def load_clips(folder: Path = FOLDER) -> dict[str, Clip]:
    """By file name, without its extension."""
    return {
        Path(entry["file"]).stem: Clip(
            folder / entry["file"],
            entry["kind"],
            entry["text"],
            entry.get("answer", ""),
            tuple(entry.get("pause", ())) or None,
        )
        for entry in json.loads((folder / "index.json").read_text())
    }


def clips_of(kind: str, folder: Path = FOLDER) -> list[Clip]:
    return [clip for clip in load_clips(folder).values() if clip.kind == kind]


def words(text: str) -> list[str]:
    return re.findall(r"[\w']+", text.lower())


def word_edits(expected: Sequence[str], heard: Sequence[str]) -> int:
    row = list(range(len(heard) + 1))
    for count, word in enumerate(expected, 1):
        above, row = row, [count]
        for index, other in enumerate(heard):
            row.append(min(above[index] + (word != other), above[index + 1] + 1, row[-1] + 1))
    return row[-1]
