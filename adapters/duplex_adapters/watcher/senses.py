"""The models that a watcher has, and what they tell of one picture."""

import contextlib
import re
import weakref
from collections.abc import Sequence

from duplex import Engine, Frame, Message, Request, Sampling, Usage, literal
from duplex.runtime.lanes import LOOK_PRIORITY, MEDIA_LANE
from duplex.vision import Box, Detector, Embedder
from duplex_adapters.watcher.english import a, is_there, noun_in
from duplex_adapters.watcher.tracks import PERSON, Track
from duplex_adapters.yes_no import YesNoQuestion

LIKELY, SURE, SURE_OF_ACTION = 0.5, 1.2, 2.0  # log-odds; a small model leans to yes
WHAT_HAPPENS = "Say in one short sentence what is happening."

_PEOPLE = re.compile(
    r"person|\w*man|child|kid|boy|girl|baby|toddler|guy|lady|dad|m[ou]m|father|mother|son|daughter|grand[mp]a"
    r"|worker|driver|courier|carrier|cyclist|rider|runner|jogger|shopper|guest|stranger|intruder|patient"
)
_VEHICLES = {"car", "truck", "bus", "motorcycle"}
_KINDS = {
    "vehicle": _VEHICLES,
    "car": {"car", "truck"},
    "van": {"car", "truck"},
    "bike": {"bicycle", "motorcycle"},
}
_MARGIN, _LEAST_CROP = 0.15, 0.2
_SAMPLING = Sampling(max_tokens=48)
_MOST_FRAMES = 4


class Senses:
    def __init__(self, seer: Engine, detector: Detector | None, embedder: Embedder | None) -> None:
        self.detector, self.embedder = detector, embedder
        self.session_id = ""
        self.used: list[Usage] = []  # of the vision model, until the watcher has reported them
        # A model that works ahead is in this process, and takes seconds for each picture.
        self.most_frames = min(2 if seer.works_ahead else _MOST_FRAMES, seer.profile.images or _MOST_FRAMES)
        self.seer = seer
        self._verdicts: weakref.WeakKeyDictionary[Track, dict[str, bool]] = weakref.WeakKeyDictionary()

    def question(self, text: str) -> YesNoQuestion:
        return YesNoQuestion(self.seer, text, self.session_id)

    async def score(self, question: YesNoQuestion | str, *frames: Frame) -> float:
        score, usage = await (self.question(question) if isinstance(question, str) else question).ask(*frames)
        self.used.append(usage)
        return score

    async def describe(self, request: str, frames: Sequence[Frame]) -> str:
        """Its first sentence, as a small model then drifts."""
        message = Message("user", [*frames, literal(request)])
        asked = Request([message], _SAMPLING, priority=LOOK_PRIORITY, affinity=f"{self.session_id}-watch")
        text, usage = "", Usage()
        async with contextlib.aclosing(self.seer(asked)) as deltas:
            async for delta in deltas:
                text, usage = text + delta.text, delta.usage or usage
                if ". " in text:
                    break
        self.used.append(usage)
        return "".join(text.strip().partition(". ")[:2]).strip()

    def labels_for(self, thing: str) -> set[str]:
        """Those that the detector would give it. With none, it cannot be tracked."""
        noun = noun_in(thing)
        labels = {PERSON} if _PEOPLE.fullmatch(noun) else _KINDS.get(noun, {noun, thing})
        return labels & set(self.detector.labels if self.detector else ())

    def plainly(self, label: str, has_moved: bool, thing: str) -> bool | None:
        """Whether a track is such a thing, or None if it takes a look: from above, a car may be a "phone"."""
        labels = self.labels_for(thing)
        if label in labels:
            is_plain = " " not in thing and noun_in(thing) in (*labels, "vehicle")
            return (is_plain and label in (PERSON, *_VEHICLES)) or None
        return None if has_moved and PERSON not in (label, *labels) else False

    async def is_a(self, track: Track, thing: str, frame: Frame) -> bool:
        """The vision model is asked once for each track, when its box is in `frame`."""
        if (verdict := self.plainly(track.label, track.has_moved, thing)) is not None:
            return verdict
        verdicts = self._verdicts.setdefault(track, {})
        if thing not in verdicts and not track.misses:
            verdicts[thing] = await self.shows(await crop(frame, track.box), thing, LIKELY)
        return verdicts.get(thing, False)

    async def shows(self, part: Frame, thing: str, enough: float) -> bool:
        """Of a small crop the vision model is seldom sure. A weak yes to "red car" counts if the embedder
        also finds it more like that than like any car."""
        score, noun = await self.score(is_there(thing), part), noun_in(thing)
        if not (0 < score < enough and self.embedder and " " in thing):
            return score >= enough
        picture = await self.embedder.embed(part)
        such, plain = [await self.embedder.embed(f"a photo of {a(each)}.") for each in (thing, noun)]
        return bool(picture @ such > picture @ plain)

    async def find(self, thing: str, frame: Frame) -> Box | None:
        """Roughly where it is: first the likeliest of five strips, and then of three parts of that."""

        async def likeliest(boxes: list[Box]) -> Box:
            crops = [await crop(frame, box, margin=0) for box in boxes]
            if not self.embedder:
                scores = [await self.score(is_there(thing), each) for each in crops]
            else:
                words = await self.embedder.embed(f"a photo of {a(thing)}.")
                scores = [float(await self.embedder.embed(each) @ words) for each in crops]
            return boxes[scores.index(max(scores))]

        strip = await likeliest([Box(n / 6, 0, (n + 2) / 6, 1) for n in range(5)])
        box = await likeliest([strip._replace(top=n / 4, bottom=(n + 2) / 4) for n in range(3)])
        return box if await self.score(is_there(thing), await crop(frame, box)) > 0 else None


async def crop(frame: Frame, box: Box, margin: float = _MARGIN) -> Frame:
    def cut() -> Frame:
        width, height = frame.size
        least = _LEAST_CROP * min(width, height)
        across, down = (
            max(side * (1 + 2 * margin), least) / 2 for side in (box.width * width, box.height * height)
        )
        x, y = box.x * width, box.y * height
        left, top = (
            int(min(max(0, near), side - 1)) for near, side in ((x - across, width), (y - down, height))
        )
        edges = (left, top, min(width, int(x + across) + 1), min(height, int(y + down) + 1))
        return Frame(frame.image.crop(edges), frame.time)

    return await MEDIA_LANE.run(cut)
