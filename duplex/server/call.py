"""A call on the server: one session, carried by one connection after another."""

import asyncio
import contextlib
import logging
import secrets
from collections.abc import Callable
from dataclasses import dataclass

from duplex import events
from duplex.conversation import new_id
from duplex.errors import DuplexError, InputError
from duplex.logs import SESSION_ID, fields, log_failure
from duplex.realtime.call import Caller, RealtimeCall
from duplex.server.limits import CallLimits
from duplex.server.metrics import Metrics
from duplex.session.session import DuplexSession
from duplex.transports.connection import Connection, Ending

logger = logging.getLogger("duplex.calls")

_CHECK_S = 1.0
_LAST_EVENTS_S = 1.0
_UNMEANT = (Ending.LOST, Ending.SLOW_READER)


def no_such_call() -> InputError:
    return InputError("there is no such call on this server, or it has ended", code="call_not_found")


@dataclass(frozen=True)
class _Return:
    connection: Connection
    caller: Caller


class Call:
    """Only the task in `hold` touches its connections. Others leave word with `resume` and `end`."""

    def __init__(self, session: DuplexSession, caller: Caller, limits: CallLimits, metrics: Metrics) -> None:
        self.id = new_id("rtc")  # lets its holder hang up, so it is not the session's, which is logged
        self.session = session
        self._caller = caller
        self._limits = limits
        self._metrics = metrics
        self._resumable = caller.extensions and limits.resume_timeout > 0
        self._token = self._used_token = secrets.token_urlsafe(24)
        self._clock = asyncio.get_running_loop().time
        self._began = self._last_active = self._clock()
        self._frames_counted = 0
        self._word: asyncio.Queue[_Return | Ending] = asyncio.Queue()
        self._connection: Connection | None = None
        self._is_over = False
        self._wire: RealtimeCall | None = None

    def answers_to(self, token: str) -> bool:
        """A used token holds until the client is heard again, in case the new one never reached it."""
        if not (self._resumable and self._wire) or self._is_over:
            return False
        valid = [self._token] if self._wire.has_heard_client else [self._token, self._used_token]
        return any(secrets.compare_digest(token.encode(errors="replace"), each.encode()) for each in valid)

    def resume(self, connection: Connection, caller: Caller) -> None:
        if not (caller.resume and self.answers_to(caller.resume)):
            raise no_such_call()
        self._word.put_nowait(_Return(connection, caller))

    def end(self, ending: Ending) -> None:
        self._word.put_nowait(ending)

    def stop_waiting(self) -> None:
        """The server is going, so a client that has dropped is no longer waited for."""
        self._resumable = False
        if self._wire and self._connection is None:
            self.end(Ending.SHUTDOWN)

    async def hold(self, connection: Connection, on_open: Callable[[], None]) -> None:
        """Returns when nothing of the call is left. Raises DuplexError only before `on_open`."""
        SESSION_ID.set(self.session.id)
        self._connection, ending = connection, Ending.FAILED
        try:
            async with self.session:
                wire = RealtimeCall(
                    self.session, connection.send, self._caller, connection.speaker, self._see
                )
                await connection.open(self.session)
                self._wire = wire
                self._offer_resume(wire)
                on_open()
                self._metrics.started.labels(connection.transport).inc()
                logger.info("Call by %s", connection.transport, extra=fields(transport=connection.transport))
                try:
                    ending = await self._converse(wire)
                except Exception as error:
                    log_failure(logger, "the call failed", error)
                self._is_over = True
                self._report(ending)
                await self._take_leave(wire, ending)
        finally:
            self._is_over = True
            await self._close_connection(ending)
            while not self._word.empty():
                if isinstance(late := self._word.get_nowait(), _Return):
                    await late.connection.close(ending)

    async def _converse(self, wire: RealtimeCall) -> Ending:
        while True:
            assert self._connection
            word = await self._carry(self._connection, wire)
            if isinstance(word, Ending) and word in _UNMEANT and self._resumable:
                word = await self._wait_for_return(wire, word)
            if isinstance(word, Ending):
                return word
            await self._go_on(wire, word)

    async def _carry(self, connection: Connection, wire: RealtimeCall) -> _Return | Ending:
        works = (self._word.get(), connection.read(wire), self._keep_watch(wire), self._relay(wire))
        tasks = [asyncio.create_task(work) for work in works]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        word: _Return | Ending = next(task for task in tasks if not task.cancelled()).result()
        return word

    async def _relay(self, wire: RealtimeCall) -> Ending:
        try:
            await wire.relay_events()
        except DuplexError:  # too many were left unread, and some are lost
            self._resumable = False
        return Ending.SLOW_READER

    async def _keep_watch(self, wire: RealtimeCall) -> Ending:
        while wire.blocked_for < self._limits.peer_timeout:
            await asyncio.sleep(_CHECK_S)
            self._count_frames()
            if self.session.watch_instruction:
                self._last_active = self._clock()
            if self._clock() - self._last_active >= self._limits.idle_timeout:
                return Ending.IDLE
        return Ending.SLOW_READER

    async def _wait_for_return(self, wire: RealtimeCall, cause: Ending) -> _Return | Ending:
        wire.disconnect()
        await self._close_connection(cause)
        logger.info("Dropped (%s), and kept to be resumed", cause.value, extra=fields(reason=cause.value))
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._limits.resume_timeout if self._resumable else 0):
                return await self._word.get()
        return cause

    async def _go_on(self, wire: RealtimeCall, back: _Return) -> None:
        replaced, self._connection = self._connection, back.connection
        wire.disconnect()
        if replaced:  # the server had not noticed the drop yet
            await replaced.close(Ending.REPLACED)
        wire.reconnect(back.connection.send, back.caller, back.connection.speaker)
        self._used_token, self._token = back.caller.resume or "", secrets.token_urlsafe(24)
        self._offer_resume(wire)
        self._metrics.resumed.inc()
        transport = back.connection.transport
        logger.info("Resumed by %s", transport, extra=fields(transport=transport))

    def _offer_resume(self, wire: RealtimeCall) -> None:
        if self._resumable:
            wire.offer_resume(self._token, self._limits.resume_timeout)

    async def _take_leave(self, wire: RealtimeCall, ending: Ending) -> None:
        """Ends the reply that is under way, and tells a client that is still there why the call ends."""
        await self.session.aclose()
        with contextlib.suppress(TimeoutError, DuplexError):
            async with asyncio.timeout(_LAST_EVENTS_S):
                await wire.relay_events()
                if ending is Ending.IDLE:
                    message = f"the call was idle for {self._limits.idle_timeout:g} s"
                    await wire.report(InputError(message, code="session_expired"))
                elif ending is Ending.SHUTDOWN:
                    await wire.report(DuplexError("the server is stopping", code="server_stopping"))

    async def _close_connection(self, ending: Ending) -> None:
        connection, self._connection = self._connection, None
        if connection:
            await connection.close(ending)

    def _see(self, event: events.SessionEvent) -> None:
        self._metrics.observe(event)
        if isinstance(event, events.ItemAdded | events.SpeechStarted):
            self._last_active = self._clock()

    def _count_frames(self) -> None:
        if new := self.session.frames_dropped - self._frames_counted:
            self._frames_counted += new
            self._metrics.frames_dropped.inc(new)

    def _report(self, ending: Ending) -> None:
        self._count_frames()
        self._metrics.ended.labels(ending.value).inc()
        seconds = round(self._clock() - self._began, 1)
        extra = fields(reason=ending.value, seconds=seconds)
        logger.info("Ended (%s) after %g s", ending.value, seconds, extra=extra)
