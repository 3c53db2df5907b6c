"""The events that were last sent, for a client that comes back without some of them."""

import json
from collections import deque

from duplex.realtime.settings import Json

_MOST_CHARACTERS = 2 << 20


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


def without_unseen_replies(missed: list[Json]) -> tuple[list[Json], list[str]]:
    """Leaves out each reply that the client knows nothing of, and returns the ids of their items too.

    Their sound is lost, so they are better made again. One that calls a function is kept, for the call.
    """
    begun = {event["response"]["id"] for event in missed if event["type"] == "response.created"}
    outputs = [event for event in missed if event["type"] == "response.output_item.added"]
    unseen = begun - {event["response_id"] for event in outputs if event["item"]["type"] == "function_call"}
    item_ids = [event["item"]["id"] for event in outputs if event["response_id"] in unseen]
    gone = unseen.union(item_ids)
    kept = []
    before: dict[object, str | None] = {}  # each item that is gone, and what it followed
    for event in missed:
        subject = (event.get("response") or event.get("item") or {}).get("id")
        if event.get("previous_item_id") in before:
            event["previous_item_id"] = before[event["previous_item_id"]]
        if gone.isdisjoint((subject, event.get("response_id"), event.get("item_id"))):
            kept.append(event)
        elif event["type"] == "conversation.item.added":
            before[subject] = event["previous_item_id"]
    return kept, item_ids
