"""The labelled cases, and their footage."""

import itertools
import os
import subprocess
import tempfile
import tomllib
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from duplex import Frame
from duplex.transports.video.source import VideoSource

PERIOD_S = 0.25


class Excerpt(BaseModel, frozen=True):
    video: str
    start: float = 0.0
    end: float = float("inf")
    backwards: bool = False

    def frames(self) -> list[Frame]:
        repository, _, path = self.video.partition(":")
        clone = Path(os.environ["REPOSITORIES"], repository.replace("/", "+"), "repo")
        with tempfile.NamedTemporaryFile(suffix=Path(path).suffix) as file:
            subprocess.run(["git", "-C", clone, "show", f"HEAD:{path}"], stdout=file, check=True)
            (source := VideoSource(file.name)).open()
            early = itertools.takewhile(lambda frame: (frame.time or 0) <= self.end, source.sampled(PERIOD_S))
            pictures = [frame.image for frame in early if (frame.time or 0) >= self.start]
            source.close()
        return [Frame(each, n * PERIOD_S) for n, each in enumerate(pictures[:: -1 if self.backwards else 1])]


class WatchCase(BaseModel):
    """With no `due`, it is a look-alike, in which any alert is false."""

    kind: Literal["movement", "count", "duration", "fall"]
    instruction: str
    due: tuple[float, float] | None = None

    def is_met(self, alerts: list[float]) -> bool:
        return bool(alerts) and self.due[0] <= alerts[0] <= self.due[1] if self.due else not alerts


class QuestionCase(BaseModel):
    question: str
    time: tuple[float, float] | None = None
    count: int | None = None
    words: list[str] = []
    unseen: bool = False

    def is_met(self, text: str, time: float | None) -> bool:
        if self.unseen or time is None:
            return self.unseen and time is None
        if self.time:
            return self.time[0] <= time <= self.time[1]
        if self.count is not None:
            is_of_things = "how many times" in self.question.lower() and "cannot count" in text
            return text.startswith(f"I saw {self.count} ") and not is_of_things
        return any(word.lower() in text.lower() for word in self.words)


def load(name: str) -> dict[Excerpt, list[WatchCase | QuestionCase]]:
    listed = tomllib.loads((Path(__file__).parent / f"{name}.toml").read_text())
    cases: dict[Excerpt, list[WatchCase | QuestionCase]] = {}
    for each in (*listed["watch"], *listed["question"]):
        cases.setdefault(Excerpt(**each), []).append((WatchCase if "kind" in each else QuestionCase)(**each))
    return cases
