"""A call on the server: one session, carried by one connection after another."""

import asyncio
import contextlib
import logging
from dataclasses import dataclass

from duplex import events
from duplex.conversation import new_id
from duplex.errors import DuplexError, InputError
from duplex.logs import SESSION_ID, fields, log_failure
from duplex.realtime.call import Caller, RealtimeCall
from duplex.server.access import is_same, new_resume_token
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
    """Once it is open, only its own task carries it. Others leave word, with `resume` and `end`."""

    def __init__(self, session: DuplexSession, limits: CallLimits, metrics: Metrics) -> None:
        self.id = new_id("rtc")  # lets its holder hang up, so it is not the session's, which is logged
        self.gone: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._session = session
        self._limits = limits
        self._metrics = metrics
        self._resumable = False
        self._token = self._used_token = new_resume_token()
        self._clock = asyncio.get_running_loop().time
        self._began = self._last_active = self._clock()
        self._frames_counted = 0
        self._word: asyncio.Queue[_Return | Ending] = asyncio.Queue()
        self._connection: Connection | None = None
        self._arriving: dict[Connection, asyncio.Task[None]] = {}
        self._wire: RealtimeCall

    async def open(self, connection: Connection, caller: Caller) -> None:
        """Raises DuplexError, and then the call is gone."""
        SESSION_ID.set(self._session.id)
        async with contextlib.AsyncExitStack() as undo:
            undo.callback(self.gone.set_result, None)
            session = await undo.enter_async_context(self._session)
            self._wire = RealtimeCall(session, connection.send, caller, connection.speaker, self._see)
            await connection.open(session)
            undo.pop_all()
        self._connection, self._resumable = connection, caller.extensions and self._limits.resume_timeout > 0
        self._offer_resume()
        self._metrics.started.labels(connection.transport).inc()
        logger.info("Call by %s", connection.transport, extra=fields(transport=connection.transport))
        self._holding = asyncio.create_task(self._hold())
        self._holding.add_done_callback(lambda _: self.gone.set_result(None))

    def answers_to(self, token: str) -> bool:
        """A used token holds until the client is heard again, in case the new one never reached it."""
        return self._resumable and (
            is_same(token, self._token)
            or (not self._wire.has_heard_client and is_same(token, self._used_token))
        )

    async def resume(self, connection: Connection, caller: Caller) -> None:
        """The call moves over only once `connection` is up, so an attempt that fails costs nothing."""
        self._wire.throttle.admit_return()
        await connection.open(self._session)
        if not self._resumable:
            raise no_such_call()
        for earlier in self._arriving:
            earlier.give_up()
        self._arriving[connection] = asyncio.create_task(self._arrive(_Return(connection, caller)))

    def end(self, ending: Ending) -> None:
        self._word.put_nowait(ending)

    async def _arrive(self, back: _Return) -> None:
        try:
            if await back.connection.comes_up():
                self._word.put_nowait(back)
            else:
                await back.connection.close(Ending.NEVER_CONNECTED)
        finally:
            del self._arriving[back.connection]

    async def _hold(self) -> None:
        ending = Ending.FAILED
        try:
            ending = await self._converse()
        except Exception as error:
            log_failure(logger, "the call failed", error)
        finally:
            self._resumable = False
            self._report(ending)
            await self._turn_away_returns(ending)
            await self._take_leave(ending)
            await self._close_connection(ending)

    async def _converse(self) -> Ending:
        while True:
            assert self._connection
            word = await self._carry(self._connection)
            if isinstance(word, Ending) and word in _UNMEANT and self._resumable:
                word = await self._wait_for_return(word)
            if isinstance(word, Ending):
                return word
            await self._go_on(word)

    async def _carry(self, connection: Connection) -> _Return | Ending:
        works = (self._word.get(), connection.read(self._wire), self._keep_watch(), self._relay())
        tasks = [asyncio.create_task(work) for work in works]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        word: _Return | Ending = next(task for task in tasks if not task.cancelled()).result()
        return word

    async def _relay(self) -> Ending:
        with contextlib.suppress(DuplexError):
            await self._wire.relay_events()
        self._resumable = False  # so many events were left unread that some are lost
        return Ending.SLOW_READER

    async def _keep_watch(self) -> Ending:
        while self._wire.blocked_for < self._limits.peer_timeout:
            await asyncio.sleep(_CHECK_S)
            self._count_frames()
            if self._session.watch_instruction:
                self._last_active = self._clock()
            if self._clock() - self._last_active >= self._limits.idle_timeout:
                return Ending.IDLE
        return Ending.SLOW_READER

    async def _wait_for_return(self, cause: Ending) -> _Return | Ending:
        self._wire.disconnect()
        await self._close_connection(cause)
        logger.info("Dropped (%s), and kept to be resumed", cause.value, extra=fields(reason=cause.value))
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._limits.resume_timeout):
                return await self._word.get()
        return cause

    async def _go_on(self, back: _Return) -> None:
        replaced, self._connection = self._connection, back.connection
        self._wire.disconnect()
        if replaced:  # the server had not noticed the drop yet
            await replaced.close(Ending.REPLACED)
        self._wire.reconnect(back.connection.send, back.caller, back.connection.speaker)
        self._used_token, self._token = back.caller.resume_token or "", new_resume_token()
        self._offer_resume()
        self._metrics.resumed.inc()
        transport = back.connection.transport
        logger.info("Resumed by %s", transport, extra=fields(transport=transport))

    def _offer_resume(self) -> None:
        if self._resumable:
            self._wire.offer_resume(self._token, self._limits.resume_timeout)

    async def _turn_away_returns(self, ending: Ending) -> None:
        for connection in self._arriving:
            connection.give_up()
        await asyncio.gather(*self._arriving.values(), return_exceptions=True)
        while not self._word.empty():
            if isinstance(late := self._word.get_nowait(), _Return):
                await late.connection.close(ending)

    async def _take_leave(self, ending: Ending) -> None:
        """Ends the reply that is under way, and tells a client that is still there why the call ends."""
        await self._session.aclose()
        with contextlib.suppress(TimeoutError, DuplexError):
            async with asyncio.timeout(_LAST_EVENTS_S):
                await self._wire.relay_events()
                if ending is Ending.IDLE:
                    message = f"the call was idle for {self._limits.idle_timeout:g} s"
                    await self._wire.report(InputError(message, code="session_expired"))
                elif ending is Ending.SHUTDOWN:
                    await self._wire.report(DuplexError("the server is stopping", code="server_stopping"))

    async def _close_connection(self, ending: Ending) -> None:
        connection, self._connection = self._connection, None
        if connection:
            await connection.close(ending)

    def _see(self, event: events.SessionEvent) -> None:
        self._metrics.observe(event)
        if isinstance(event, events.ItemAdded | events.SpeechStarted):
            self._last_active = self._clock()

    def _count_frames(self) -> None:
        if new := self._session.frames_dropped + self._wire.throttle.frames_dropped - self._frames_counted:
            self._frames_counted += new
            self._metrics.frames_dropped.inc(new)

    def _report(self, ending: Ending) -> None:
        self._count_frames()
        self._metrics.ended.labels(ending.value).inc()
        seconds = round(self._clock() - self._began, 1)
        extra = fields(reason=ending.value, seconds=seconds)
        logger.info("Ended (%s) after %g s", ending.value, seconds, extra=extra)
