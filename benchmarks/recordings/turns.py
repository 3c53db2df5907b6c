"""Cut-ins against delay, on recordings whose pauses are labelled.

The folder's labels.csv has the columns audio_file, pause_start and pause_end. A file's last row is its end.
"""

import collections
import csv
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, median

import numpy as np

from benchmarks.recordings.hearing import Pause, pauses_in, read
from benchmarks.recordings.judges import Judge
from duplex import TurnDetection
from duplex.speech import Recognizer

_COUNTED_S = (0.3, 1.5)  # after a longer pause, a person would speak too
_MODELS_S = 0.2  # from the words to a reply's first sound
_PLAYING_S = 0.04
_PATIENCE = np.linspace(0.5, 2.5, 41)  # times the usual waits


@dataclass(frozen=True)
class Recording:
    pauses: list[Pause]
    labelled: list[tuple[float, float]]
    end: float


@dataclass(frozen=True)
class Point:
    delay_ms: float
    cut_percent: float


async def hear(folder: Path, recognizer: Recognizer, language: str | None) -> list[Recording]:
    labels = collections.defaultdict(list)
    for row in csv.DictReader((folder / "labels.csv").read_text("utf-8-sig").splitlines()):
        labels[row["audio_file"]].append((float(row["pause_start"]), float(row["pause_end"])))
    return [
        Recording(
            await pauses_in(read(folder / name), recognizer, language),
            [
                (first, last)
                for first, last in pauses
                if _COUNTED_S[0] <= round(last - first, 2) <= _COUNTED_S[1]
            ],
            end,
        )
        for name, (*pauses, (end, _)) in labels.items()
    ]


async def curve(recordings: list[Recording], judge: Judge) -> dict[float, Point]:
    """By how much the usual waits are stretched."""
    waits = {
        id(pause): TurnDetection().wait_for(await judge(pause.turn))
        for each in recordings
        for pause in each.pauses
    }

    def point(patience: float) -> Point:
        return _score(recordings, lambda pause: patience * waits[id(pause)])

    return {round(float(patience), 2): point(patience) for patience in _PATIENCE}


def _score(recordings: list[Recording], wait: Callable[[Pause], float]) -> Point:
    cuts, delays = [], []
    for recording in recordings:
        replies = [
            (max(pause.began + wait(pause), pause.ready + _MODELS_S) + _PLAYING_S, pause.ended + _PLAYING_S)
            for pause in recording.pauses
        ]
        heard = [(begins, ends) for begins, ends in replies if begins < ends]
        cuts += [
            any(begins < last + 0.1 and ends > first for begins, ends in heard)
            for first, last in recording.labelled
        ]
        delays += [max(0.0, begins - recording.end) for begins, _ in heard[-1:]]
    return Point(1000 * median(delays), 100 * fmean(cuts))
