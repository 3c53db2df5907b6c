"""Replies that do not follow from the conversation, or do not join it."""

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import replace

from duplex.adapter import DuplexAdapter, DuplexCapability, OutputChunk, SessionView
from duplex.chat import Usage
from duplex.conversation import new_id
from duplex.errors import InputError
from duplex.events import AsideEnded, AsideStarted
from duplex.session.chunks import call_in, reading
from duplex.session.config import ReplyOptions
from duplex.session.log import EventLog
from duplex.session.tasks import Tasks

_MOST_AT_ONCE = 4
_MOST_RETOLD = 256
_LONGEST_TEXT = 100_000

Look = Callable[[], Awaitable[SessionView]]


class Bystander(DuplexAdapter):
    """Has each reply made by a new adapter, so that the call's own remembers nothing of it."""

    def __init__(self, new_adapter: Callable[[], DuplexAdapter] | None, capability: DuplexCapability) -> None:
        self._new_adapter, self._capability = new_adapter, capability

    def check(self) -> None:
        if self._new_adapter is None:
            raise InputError("this needs a session that Models made", code="unsupported_parameter")

    def capabilities(self) -> DuplexCapability:
        return self._capability

    async def respond(self, session: SessionView) -> AsyncIterator[OutputChunk]:
        assert self._new_adapter
        adapter, items = self._new_adapter(), session.items
        for place in range(len(items))[-_MOST_RETOLD:]:
            await adapter.on_input(replace(session, items=items[: place + 1]), items[place])
        async with reading(adapter.respond(session), math.inf) as chunks:
            async for chunk in chunks:
                yield chunk


class Asides:
    """Written ones need no floor: they run beside the talk, and are reported whole."""

    def __init__(
        self,
        new_adapter: Callable[[], DuplexAdapter] | None,
        capability: DuplexCapability,
        log: EventLog,
        tasks: Tasks,
    ) -> None:
        self.adapter, self._log, self._tasks = Bystander(new_adapter, capability), log, tasks
        self._running: dict[str, tuple[AsideEnded, asyncio.Task[None]]] = {}

    def start(self, options: ReplyOptions, look: Look, patience: float) -> None:
        if len(self._running) >= _MOST_AT_ONCE:
            message = f"{_MOST_AT_ONCE} responses are running outside the conversation, which is the most"
            raise InputError(message, code="rate_limit_exceeded")
        cancelled = AsideEnded(
            aside_id := new_id("resp"), options.metadata, "cancelled", "", (), Usage(), None
        )
        self._log.append(AsideStarted(aside_id, options.metadata))
        self._running[aside_id] = (cancelled, self._tasks.spawn(self._write(cancelled, look, patience)))

    def cancel(self, aside_id: str | None) -> bool:
        if running := self._running.pop(aside_id or "", None):
            running[1].cancel()
            self._log.append(running[0])
        return running is not None

    def cancel_all(self) -> None:
        for aside_id in list(self._running):
            self.cancel(aside_id)

    async def _write(self, cancelled: AsideEnded, look: Look, patience: float) -> None:
        view = await look()
        ended, offered = replace(cancelled, status="completed"), {tool.name for tool in view.tools}
        try:
            async with reading(self.adapter.respond(view), patience) as chunks:
                async for chunk in chunks:
                    calls = (call,) if (call := call_in(chunk)) and call.name in offered else ()
                    text, usage = ended.text + chunk.text, chunk.usage or ended.usage
                    ended = replace(ended, text=text, calls=ended.calls + calls, usage=usage)
                    if len(text) > _LONGEST_TEXT:
                        ended = replace(ended, usage=replace(usage, hit_max_tokens=True))
                        break
        except Exception as error:
            ended = replace(ended, status="failed", calls=(), error=self._log.fail("the reply", error))
        if self._running.pop(ended.aside_id, None):
            self._log.append(ended)
