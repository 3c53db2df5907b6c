"""Brings a client that dropped up to date, from the session's log alone."""

from dataclasses import replace

from duplex.conversation import AgentSpeech
from duplex.events import ItemAdded, ItemDeleted, ReplyEnded, ReplyStarted, ReplyText, SessionEvent
from duplex.session.log import Entry
from duplex.session.session import DuplexSession


class Resumption:
    """Sound is not kept. So a reply is cut to the words that came, or retracted if none did."""

    def __init__(self, session: DuplexSession) -> None:
        self._session, self._log = session, session.log
        self._playing: str | None = None
        self._cut: set[str] = set()  # replies, by the drop
        self._amendments: dict[int, SessionEvent | None] = {}
        self._log.listen(self._follow)

    def amended(self, entry: Entry) -> SessionEvent | None:
        """The event as the client should get it, if at all."""
        return self._amendments.get(entry[0], entry[1])

    def suspend(self) -> None:
        self._session.hold_remarks(True)
        self._session.clear_frame(has_camera=False)
        while self._playing:  # ending one may start another that was waiting
            self._cut.add(self._playing)
            self._session.cancel_reply(self._playing)
        self._log.drop_sound()

    def resume(self, last: int) -> None:
        """`last` is the number of the last event of which the client got anything."""
        entries = self._entries()
        seen = [event for number, event in entries if number <= last]
        ended = [event for number, event in entries if number > last and isinstance(event, ReplyEnded)]
        self._cut_to_what_came([entry for entry in entries if entry[0] > last], seen)
        before = self._log.last_number
        retracted = set(filter(self._session.retract_reply, self._unheard(ended, seen)))
        deleted = {e.item_id for n, e in self._entries() if n > before and isinstance(e, ItemDeleted)}
        self._withhold([entry for entry in self._entries() if entry[0] > last], retracted, deleted)
        self._cut.clear()
        starts = [number for number, event in entries if number <= last and isinstance(event, ReplyStarted)]
        self._log.rewind(max(starts, default=last))
        self._session.hold_remarks(False)

    def _entries(self) -> list[Entry]:
        entries = self._log.entries
        self._amendments = {n: self._amendments[n] for n, _ in entries if n in self._amendments}
        return [(entry[0], event) for entry in entries if (event := self.amended(entry))]

    def _cut_to_what_came(self, missed: list[Entry], seen: list[SessionEvent]) -> None:
        """Only one reply plays at a time, so the one that the drop fell into is the first to end after it."""
        number, ended = next(((n, e) for n, e in missed if isinstance(e, ReplyEnded)), (0, None))
        if ended is None or ended.item is None or ended.calls:
            return
        item, speech = ended.item, ended.item.content[0]
        lost = {n: e.text for n, e in missed if n < number and isinstance(e, ReplyText)}
        has_begun = any(isinstance(event, ReplyText) and event.reply_id == ended.reply_id for event in seen)
        if not (lost and has_begun and isinstance(speech, AgentSpeech) and item in self._session.items):
            return
        came = len(speech.transcript) - sum(map(len, lost.values()))
        self._session.truncate(item.id, max((at for at, end in speech.marks if end <= came), default=0.0))
        heard = self._session.item(item.id)
        self._amendments |= dict.fromkeys(lost)
        self._amendments[number] = replace(
            ended,
            status="cancelled" if ended.status == "completed" else ended.status,
            item=heard,
            unheard=speech.transcript[len(heard.text) :] + ended.unheard,
        )

    def _unheard(self, missed: list[ReplyEnded], seen: list[SessionEvent]) -> list[str]:
        with_words = {event.reply_id for event in seen if isinstance(event, ReplyText)}
        begun = {event.item.id for event in seen if isinstance(event, ItemAdded)}

        def is_unheard(ended: ReplyEnded) -> bool:
            item = ended.item
            if item and item.id in begun and not (item.text or ended.unheard):
                return False  # a sound with no words may have been heard
            was_spoken = (
                bool(item and isinstance(item.content[0], AgentSpeech)) and ended.status == "completed"
            )
            return (was_spoken or ended.reply_id in self._cut) and ended.reply_id not in with_words

        return [ended.reply_id for ended in missed if is_unheard(ended)]

    def _withhold(self, missed: list[Entry], replies: set[str], items: set[str]) -> None:
        """A client that saw one of these begin is still told that it has ended."""
        unseen = {event.reply_id for _, event in missed if isinstance(event, ReplyStarted)}
        followed: dict[str | None, str | None] = {}  # each withheld item, and what it came after
        for number, event in missed:
            match event:
                case ReplyEnded(reply_id) if reply_id in replies - unseen:
                    self._amendments[number] = replace(event, status="cancelled", item=None, unheard="")
                case ItemAdded(item, previous_id) if item.id in items:
                    self._amendments[number], followed[item.id] = None, followed.get(previous_id, previous_id)
                case ItemAdded(_, previous_id) if previous_id in followed:
                    self._amendments[number] = replace(event, previous_id=followed[previous_id])
                case ItemDeleted(item_id) if item_id in followed:
                    self._amendments[number] = None
                case _ if getattr(event, "reply_id", None) in replies:
                    self._amendments[number] = None

    def _follow(self, event: SessionEvent) -> None:
        if isinstance(event, ReplyStarted | ReplyEnded):
            self._playing = event.reply_id if isinstance(event, ReplyStarted) else None
