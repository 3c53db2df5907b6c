"""All that was said in a call, in the order in which it came, with the last word on each item."""

from collections.abc import Iterable

from pydantic import BaseModel

from duplex.recording import format as stored


class Line(BaseModel):
    """Unlike the session's history, a transcript keeps what was deleted."""

    start: float
    end: float
    item: stored.Item
    source: stored.Source
    is_deleted: bool = False
    is_retracted: bool = False  # a reply that was deleted before anything followed it: it was never heard


def transcript_of(records: Iterable[stored.Record]) -> list[Line]:
    lines: list[Line] = []
    by_id: dict[str, Line] = {}
    spoken: dict[str, tuple[float, float]] = {}
    playing: Line | None = None
    for record in records:
        match record:
            case stored.SpeechStarted():
                spoken[record.item_id] = record.at, record.t
            case stored.SpeechStopped() if record.item_id in spoken:
                spoken[record.item_id] = spoken[record.item_id][0], record.at
            case stored.ItemAdded(item=item):
                start, end = record.sound or spoken.get(item.id, (record.t, record.t))
                lines.append(line := Line(start=start, end=end, item=item, source=record.source))
                by_id[item.id] = line
                playing = line if item.status == "in_progress" else playing
            case stored.ReplyText() if playing:  # all that is left of a reply if a kill comes before its end
                content = [stored.Text(text=playing.item.text + record.text)]
                playing.item, playing.end = playing.item.model_copy(update={"content": content}), record.t
            case stored.ReplyEnded() if playing:
                playing.end, playing = record.t, None
            case stored.ItemChanged(item=item) if item.id in by_id:
                if _images_in(item) >= _images_in(by_id[item.id].item):  # else the history only forgot one
                    by_id[item.id].item = item
            case stored.ItemDeleted() if record.item_id in by_id:
                line = by_id.pop(record.item_id)
                line.is_deleted, line.is_retracted = True, line.source == "agent" and line is lines[-1]
    return lines


def _images_in(item: stored.Item) -> int:
    return sum(isinstance(part, stored.Image) for part in item.content)
