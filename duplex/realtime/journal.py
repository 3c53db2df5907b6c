"""The events that were last sent, for a client that comes back without some of them."""

import json
from collections import defaultdict, deque
from collections.abc import Collection, Iterator

from duplex.realtime.settings import Json

_MOST_CHARACTERS = 2 << 20
_TAKEN_BACK = {
    "status": "cancelled",
    "status_details": {"type": "cancelled", "reason": "client_cancelled"},
    "output": [],
}


def is_worth_keeping(event: Json) -> bool:
    return event["type"] not in ("response.output_audio.delta", "session.created")


class Journal:
    def __init__(self) -> None:
        self._sent: deque[tuple[int, str]] = deque()
        self._characters = 0

    def note(self, number: int, message: str) -> None:
        if len(message) < _MOST_CHARACTERS // 2:
            self._sent.append((number, message))
            self._characters += len(message)
            while self._characters > _MOST_CHARACTERS:
                self._characters -= len(self._sent.popleft()[1])

    def take_after(self, last_received: int) -> list[Json]:
        """Empties the journal: what is sent again is noted again."""
        missed = [json.loads(message) for number, message in self._sent if number > last_received]
        self._sent.clear()
        self._characters = 0
        return missed


def unheard_replies(missed: list[Json], cut: Collection[str]) -> Iterator[str]:
    """Those of which the client got no word, and which their events cannot make up for.

    Their sound is lost, or they were `cut` by the drop.
    """
    unheard = set(_unheard_items(missed))
    for response in (event["response"] for event in missed if event["type"] == "response.done"):
        was_spoken = response["output"] and response["output_modalities"] == ["audio"]
        is_lost = response["id"] in cut or (was_spoken and response["status"] in ("completed", "incomplete"))
        if is_lost and unheard.issuperset(item["id"] for item in response["output"]):
            yield response["id"]


def _unheard_items(missed: list[Json]) -> Iterator[str]:
    """Those that the client never saw, and those that it saw begin but whose words it all missed."""
    words: defaultdict[str, str] = defaultdict(str)
    was_cut: set[str] = set()
    for event in missed:
        match event:
            case {"type": "response.output_item.added", "item": {"id": item_id}}:
                yield item_id
            case {"type": "response.output_audio_transcript.delta" | "response.output_text.delta"}:
                words[event["item_id"]] += event["delta"]
            case {"type": "duplex.response.unheard", "item_id": item_id}:
                was_cut.add(item_id)
            case {"item_id": item_id, "transcript": whole} | {"item_id": item_id, "text": whole}:
                has_words = whole or item_id in was_cut  # a sound with no words may have been heard
                if has_words and words[item_id].strip() == whole.strip():
                    yield item_id


def without(missed: list[Json], gone: set[str]) -> Iterator[Json]:
    """`gone` holds the ids of replies and items. A client that saw one begin is told that it has ended."""
    unseen = {event["response"]["id"] for event in missed if event["type"] == "response.created"}
    before: dict[object, str | None] = {}  # each item that is gone, and what it followed
    for event in missed:
        subject = (event.get("response") or event.get("item") or {}).get("id")
        if event.get("previous_item_id") in before:
            event["previous_item_id"] = before[event["previous_item_id"]]
        if gone.isdisjoint((subject, event.get("response_id"), event.get("item_id"))):
            yield event
        elif event["type"] == "conversation.item.added":
            before[subject] = event["previous_item_id"]
        elif event["type"] == "conversation.item.done" and subject not in before:
            before[subject] = event["previous_item_id"]
            yield {"type": "conversation.item.deleted", "item_id": subject}
        elif event["type"] == "response.done" and subject not in unseen:
            yield event | {"response": event["response"] | _TAKEN_BACK}
