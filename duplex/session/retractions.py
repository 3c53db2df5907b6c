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
    """Any recent remark can be said again, but only the last answer: the talk has built on the rest."""

    def __init__(self, state: CallState) -> None:
        self._state = state
        self._remarks: deque[Ended] = deque(maxlen=_MOST_REMEMBERED)
        self._answer: Ended | None = None
        self._owed: Ended | None = None

    def note(self, reply: Reply) -> None:
        """A reply that called a tool has had its effect, and would have it again."""
        ended = Ended(reply.id, reply.item.id if reply.item else None, reply.request, reply.remark)
        if reply.started and reply.remark is None:
            self._answer, self._owed = None if reply.has_called else ended, None
        elif reply.started and not reply.has_called:
            self._remarks.append(ended)

    def retract(self, reply_id: str, is_answering: bool) -> bool:
        if self._answer and self._answer.id == reply_id and not is_answering:
            self._forget(self._answer.item_id)
            self._answer, self._owed = None, self._answer
            return True
        for ended in self._remarks:
            if ended.id == reply_id and (remark := ended.remark):
                self._remarks.remove(ended)
                self._forget(ended.item_id)
                self._forget(remark.result.id if remark.result else None)
                self._state.remarks.add(remark)
                return True
        return False

    def take_owed(self) -> Ended | None:
        owed, self._owed = self._owed, None
        return owed

    def _forget(self, item_id: str | None) -> None:
        if item_id and item_id in self._state.conversation:
            self._state.conversation.delete(item_id)
