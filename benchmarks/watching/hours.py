"""Two hours of video on the embedded models: memory, and a question about the first minute.

Cars pass for half a minute, and then a film of people repeats. A picture that comes again gets the
detector's and the embedder's earlier result, so that this takes minutes.
"""

import asyncio
import gc
import hashlib
import itertools

import psutil

from benchmarks.watching.cases import Excerpt
from duplex import Frame, Models, events
from duplex.models import DEFAULT_LLM, DEFAULT_VLM
from duplex.runtime.memory import release_memory
from duplex.vision import DEFAULT_DETECTOR, DEFAULT_EMBEDDER, Detection, TorchDetector, TorchEmbedder, Vector

_SAMPLES = "intel-iot-devkit/sample-videos"
_PERIOD_S, _MINUTES = 0.5, (20, 70, 120)


def _key(subject: Frame | str) -> bytes | str:
    return hashlib.sha1(subject.image.tobytes()).digest() if isinstance(subject, Frame) else subject


class _Detector(TorchDetector):
    def __init__(self) -> None:
        super().__init__(DEFAULT_DETECTOR)
        self._known: dict[object, list[Detection]] = {}

    async def detect(self, frame: Frame) -> list[Detection]:
        if (key := _key(frame)) not in self._known:
            self._known[key] = await super().detect(frame)
        return self._known[key]


class _Embedder(TorchEmbedder):
    def __init__(self) -> None:
        super().__init__(DEFAULT_EMBEDDER)
        self._known: dict[object, Vector] = {}

    async def embed(self, subject: Frame | str) -> Vector:
        if (key := _key(subject)) not in self._known:
            self._known[key] = await super().embed(subject)
        return self._known[key]


async def main() -> None:
    names = ("car-detection.mp4", "one-by-one-person-detection.mp4")
    cars, people = (Excerpt(video=f"{_SAMPLES}:{name}").frames()[::2] for name in names)
    models = Models(
        llm=DEFAULT_LLM, eyes=DEFAULT_VLM, detector=_Detector(), embedder=_Embedder(), stt=None, tts=None
    )
    async with models, models.session() as session:
        session.hold_remarks(True)
        session.add_watch("Tell me when someone comes in")
        alerts = 0
        for count, frame in enumerate(itertools.chain(cars, itertools.cycle(people))):
            session.push_frame(Frame(frame.image, count * _PERIOD_S))
            await session.watched()
            alerts += sum(isinstance(event, events.Alert) for event in session.poll())
            if (minute := count * _PERIOD_S / 60) in _MINUTES:
                gc.collect()
                release_memory()
                print(
                    f"{minute:g} min: {psutil.Process().memory_info().rss >> 20} MiB, {alerts} alerts",
                    flush=True,
                )
            if minute == _MINUTES[-1]:
                break
        questions = ("When did the red car pass?", "How many people came in?", "When did the dog come by?")
        for question, answer in zip(
            questions, await asyncio.gather(*map(session.recall, questions)), strict=True
        ):
            print(question, answer.text)


if __name__ == "__main__":
    asyncio.run(main())
