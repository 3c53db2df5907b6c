"""Takes back replies that never reached the user, so that they can be made again."""

from collections import deque
from dataclasses import dataclass, replace

from duplex.session.config import ReplyOptions
from duplex.session.history import History
from duplex.session.remarks import Remark, Remarks
from duplex.session.reply import Reply

_MOST_REMEMBERED = 32


@dataclass(frozen=True)
class Ended:
    id: str
    item_id: str | None
    request: ReplyOptions | None
    remark: Remark | None


class Retractions:
    """Any recent remark can be said again, but only the last answer: the talk has built on the rest."""

    def __init__(self, history: History, remarks: Remarks) -> None:
        self._history, self._waiting = history, remarks
        self._remarks: deque[Ended] = deque(maxlen=_MOST_REMEMBERED)
        self._answer: Ended | None = None

    def note(self, reply: Reply) -> None:
        """A tool must not run twice, so an answer is made again only from results that the history holds."""
        request, tools = reply.request, reply.tools
        if request and tools.runs:
            request = replace(request, tool_choice="auto")
        ended = Ended(reply.id, reply.item.id if reply.item else None, request, reply.remark)
        if reply.started and reply.remark is None:
            self._answer = None if tools.has_handed_on else ended
        elif reply.started and not (tools.runs or tools.for_client):
            self._remarks.append(ended)

    def retract(self, reply_id: str, is_answering: bool) -> Ended | None:
        """A remark waits for a gap again. An answer is the caller's to ask for."""
        if (answer := self._answer) and answer.id == reply_id and not is_answering:
            self._answer = None
            self._forget(answer.item_id)
            return answer
        for ended in self._remarks:
            if ended.id == reply_id and (remark := ended.remark):
                self._remarks.remove(ended)
                self._forget(ended.item_id)
                self._forget(remark.result.id if remark.result else None)
                self._waiting.add(remark)
                return ended
        return None

    def _forget(self, item_id: str | None) -> None:
        if item_id and item_id in self._history:
            self._history.delete(item_id)
