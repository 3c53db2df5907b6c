"""A call on the server: one session, carried by one connection after another."""

import asyncio
import contextlib
import logging
from dataclasses import dataclass, field
from typing import Any

from duplex import events
from duplex.conversation import new_id
from duplex.endings import Ending
from duplex.errors import DuplexError, InputError
from duplex.logs import SESSION_ID, fields, log_failure
from duplex.protocols.base import Handshake, Protocol, ResumeOffer
from duplex.server.access import Credential, is_same, new_resume_token
from duplex.server.exchange import Exchange
from duplex.server.limits import CallLimits
from duplex.server.metrics import Metrics
from duplex.session.session import DuplexSession
from duplex.transports.carrier import Carrier

logger = logging.getLogger("duplex.calls")

_CHECK_S = 1.0
_LAST_EVENTS_S = 1.0
_SETTLING_S = 0.4  # for a client to choose its audio format, before a greeting
_UNMEANT = (Ending.LOST, Ending.SLOW_READER)


def no_such_call() -> InputError:
    return InputError("there is no such call on this server, or it has ended", code="call_not_found")


@dataclass(frozen=True)
class Caller:
    """Who has been admitted: to a new call in `protocol`, or with `resume_token` back to their own."""

    protocol: type[Protocol[Any]]
    handshake: Handshake
    resume_token: str | None = field(default=None, repr=False)
    credential: Credential | None = None  # a telephone has none

    @property
    def key(self) -> str:
        return self.credential.key if self.credential else ""


@dataclass(frozen=True)
class _Return:
    carrier: Carrier
    caller: Caller


class Call:
    """Once it is open, only its own task carries it. `resume` and `end` queue an order for that task."""

    def __init__(self, session: DuplexSession, caller: Caller, limits: CallLimits, metrics: Metrics) -> None:
        self.id = new_id("rtc")  # lets its holder hang up, so it is not the session's, which is logged
        self.gone: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.session, self.caller = session, caller
        self.is_left = False  # by its client, or it is ending
        self._limits = limits
        self._metrics = metrics
        self._resumable = False
        self._token = self._used_token = new_resume_token()
        self._clock = asyncio.get_running_loop().time
        self._began = self._last_active = self._clock()
        self._frames_counted = 0
        self._orders: asyncio.Queue[_Return | Ending] = asyncio.Queue()
        self._carrier: Carrier | None = None
        self._arriving: dict[Carrier, asyncio.Task[None]] = {}
        self._exchange: Exchange

    async def open(self, carrier: Carrier) -> None:
        """Raises DuplexError, and then the call is gone."""
        SESSION_ID.set(self.session.id)
        async with contextlib.AsyncExitStack() as undo:
            undo.callback(self.gone.set_result, None)
            session = await undo.enter_async_context(self.session)
            session.hold_remarks(True)
            session.log.listen(self._observe)
            self._exchange = Exchange(protocol := self.caller.protocol(session, self.caller.handshake))
            await carrier.open(session.can_see)
            undo.pop_all()
        self._carrier, self._resumable = carrier, protocol.can_resume and self._limits.resume_timeout > 0
        self._exchange.connect(carrier, self._offer())
        self._metrics.started.labels(carrier.transport).inc()
        named = {"transport": carrier.transport, "protocol": type(protocol).__name__}
        logger.info("Call by %s, in %s", *named.values(), extra=fields(**named))
        self._holding = asyncio.create_task(self._hold())
        self._holding.add_done_callback(lambda _: self.gone.set_result(None))

    def answers_to(self, token: str) -> bool:
        """A used token holds until the client is heard again, in case the new one never reached it."""
        return self._resumable and (
            is_same(token, self._token)
            or (not self._exchange.has_heard_client and is_same(token, self._used_token))
        )

    async def resume(self, carrier: Carrier, caller: Caller) -> None:
        """The call moves over only once `carrier` is up, so an attempt that fails costs nothing."""
        self._exchange.throttle.admit_return()
        await carrier.open(self.session.can_see)
        if not self._resumable:
            raise no_such_call()
        for earlier in self._arriving:
            earlier.give_up()
        self._arriving[carrier] = asyncio.create_task(self._arrive(_Return(carrier, caller)))

    def end(self, ending: Ending) -> None:
        self._orders.put_nowait(ending)

    async def _arrive(self, back: _Return) -> None:
        try:
            if await back.carrier.comes_up():
                self._orders.put_nowait(back)
            else:
                await back.carrier.close(Ending.NEVER_CONNECTED)
        finally:
            del self._arriving[back.carrier]

    async def _hold(self) -> None:
        ending = Ending.FAILED
        try:
            ending = await self._converse()
        except Exception as error:
            log_failure(logger, "the call failed", error)
        finally:
            self._resumable, self.is_left = False, True
            self._report(ending)
            await self._turn_away_returns(ending)
            await self._close_session(ending)
            await self._close_carrier(ending)

    async def _converse(self) -> Ending:
        while True:
            assert self._carrier
            order = await self._carry(self._carrier)
            if isinstance(order, Ending) and order in _UNMEANT and self._resumable:
                order = await self._wait_for_return(order)
            if isinstance(order, Ending):
                return order
            await self._go_on(order)

    async def _carry(self, carrier: Carrier) -> _Return | Ending:
        own = (self._orders.get(), self._exchange.ended(), self._keep_watch(carrier), self._relay())
        tasks = [asyncio.create_task(work) for work in (*own, carrier.read(self._exchange))]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        order: _Return | Ending = next(task for task in tasks if not task.cancelled()).result()
        return order

    async def _relay(self) -> Ending:
        with contextlib.suppress(DuplexError):
            await self._exchange.relay()
        self._resumable = False  # so many events were left unread that some are lost
        return Ending.SLOW_READER

    async def _keep_watch(self, carrier: Carrier) -> Ending:
        if await carrier.comes_up():
            await asyncio.sleep(_SETTLING_S)
            self.session.hold_remarks(False)
        while self._exchange.blocked_for < self._limits.peer_timeout:
            await asyncio.sleep(_CHECK_S)
            self._count_frames()
            if self.session.watches:
                self._last_active = self._clock()
            if self._clock() - self._last_active >= self._limits.idle_timeout:
                return Ending.IDLE
        return Ending.SLOW_READER

    async def _wait_for_return(self, cause: Ending) -> _Return | Ending:
        self.is_left = True
        self._exchange.disconnect()
        await self._close_carrier(cause)
        logger.info("Dropped (%s), and kept to be resumed", cause.value, extra=fields(reason=cause.value))
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._limits.resume_timeout):
                return await self._orders.get()
        return cause

    async def _go_on(self, back: _Return) -> None:
        replaced, self._carrier, self.is_left = self._carrier, back.carrier, False
        self._exchange.disconnect()
        if replaced:  # the server had not noticed the drop yet
            await replaced.close(Ending.REPLACED)
        self._used_token, self._token = back.caller.resume_token or "", new_resume_token()
        self._exchange.reconnect(
            back.carrier, self._offer(), back.caller.handshake.query.get("last_event_id", "")
        )
        self._metrics.resumed.inc()
        transport = back.carrier.transport
        logger.info("Resumed by %s", transport, extra=fields(transport=transport))

    def _offer(self) -> ResumeOffer | None:
        return ResumeOffer(self._token, self._limits.resume_timeout) if self._resumable else None

    async def _turn_away_returns(self, ending: Ending) -> None:
        for carrier in self._arriving:
            carrier.give_up()
        await asyncio.gather(*self._arriving.values(), return_exceptions=True)
        while not self._orders.empty():
            if isinstance(late := self._orders.get_nowait(), _Return):
                await late.carrier.close(ending)

    async def _close_session(self, ending: Ending) -> None:
        """Ends the reply that is under way, and tells a client that is still there why the call ends."""
        await self.session.aclose()
        if ending is Ending.IDLE:
            message = f"the call was idle for {self._limits.idle_timeout:g} s"
            self._exchange.report(InputError(message, code="session_expired"))
        elif ending is Ending.SHUTDOWN:
            self._exchange.report(DuplexError("the server is stopping", code="server_stopping"))
        with contextlib.suppress(TimeoutError, DuplexError):
            await asyncio.wait_for(self._exchange.finish(ending), _LAST_EVENTS_S)

    async def _close_carrier(self, ending: Ending) -> None:
        carrier, self._carrier = self._carrier, None
        if carrier:
            await carrier.close(ending)

    def _observe(self, event: events.SessionEvent) -> None:
        self._metrics.observe(event)
        if isinstance(event, events.ItemAdded | events.SpeechStarted):
            self._last_active = self._clock()

    def _count_frames(self) -> None:
        if new := self.session.frames_dropped + self._exchange.throttle.frames_dropped - self._frames_counted:
            self._frames_counted += new
            self._metrics.frames_dropped.inc(new)

    def _report(self, ending: Ending) -> None:
        self._count_frames()
        self._metrics.ended.labels(ending.value).inc()
        seconds = round(self._clock() - self._began, 1)
        extra = fields(reason=ending.value, seconds=seconds)
        logger.info("Ended (%s) after %g s", ending.value, seconds, extra=extra)
