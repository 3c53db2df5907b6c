"""The events that were last sent, for a client that comes back without some of them."""

import json
from collections import deque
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
    """Those of which the client got no output, and which their events cannot make up for.

    Their sound is lost, or they were `cut` by the drop.
    """
    unseen_items = {event["item"]["id"] for event in missed if event["type"] == "response.output_item.added"}
    for response in (event["response"] for event in missed if event["type"] == "response.done"):
        was_spoken = response["output"] and response["output_modalities"] == ["audio"]
        is_lost = response["id"] in cut or (was_spoken and response["status"] in ("completed", "incomplete"))
        if is_lost and unseen_items.issuperset(item["id"] for item in response["output"]):
            yield response["id"]


def without(missed: list[Json], gone: set[str]) -> Iterator[Json]:
    """`gone` holds the ids of replies and items. Of a reply that the client saw begin, its end is kept."""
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
        elif event["type"] == "response.done" and subject not in unseen:
            yield event | {"response": event["response"] | _TAKEN_BACK}
