"""Takes back replies that never reached the user, so that they can be made again."""

from collections import deque
from dataclasses import dataclass

from duplex.session.config import ReplyOptions
from duplex.session.remarks import Remark
from duplex.session.reply import Reply
from duplex.session.state import CallState

_MOST_REMEMBERED = 32


@dataclass(frozen=True)
class Ended:
    id: str
    item_id: str | None
    request: ReplyOptions | None
    remark: Remark | None


class Retractions:
    def __init__(self, state: CallState) -> None:
        self._state = state
        self._ended: deque[Ended] = deque(maxlen=_MOST_REMEMBERED)
        self._owed: Ended | None = None

    def note(self, reply: Reply) -> None:
        """A reply that called a tool has had its effect, and would have it again."""
        if reply.started and not reply.has_called:
            item_id = reply.item.id if reply.item else None
            self._ended.append(Ended(reply.id, item_id, reply.request, reply.remark))

    def retract(self, reply_id: str) -> bool:
        if (ended := next((each for each in self._ended if each.id == reply_id), None)) is None:
            return False
        self._ended.remove(ended)
        conversation, remark = self._state.conversation, ended.remark
        for item_id in (ended.item_id, remark and remark.result and remark.result.id):
            if item_id and item_id in conversation:
                conversation.delete(item_id)
        if remark:
            self._state.remarks.add(remark)
        else:
            self._owed = ended  # one answer does for all the turns before it
        return True

    def take_owed(self) -> Ended | None:
        if self._state.remarks.held:
            return None
        owed, self._owed = self._owed, None
        return owed
