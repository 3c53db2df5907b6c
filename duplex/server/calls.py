"""All of a server's calls: letting them in, finding them again, and ending them."""

import asyncio
import logging

from duplex.errors import DuplexError, describe
from duplex.logs import log_failure
from duplex.models import Models
from duplex.realtime.call import Caller
from duplex.server.call import Call, no_such_call
from duplex.server.limits import CallLimits
from duplex.server.metrics import Metrics
from duplex.transports.connection import Connection, Ending

logger = logging.getLogger("duplex.calls")


class Calls:
    def __init__(self, models: Models, limits: CallLimits, metrics: Metrics) -> None:
        self.draining = False
        self._models = models
        self._limits = limits
        self._metrics = metrics
        self._held: dict[Call, asyncio.Task[None]] = {}
        metrics.calls.set_function(lambda: len(self._held))

    def find(self, resume_token: str) -> Call:
        if call := next((call for call in self._held if call.answers_to(resume_token)), None):
            return call
        raise no_such_call()

    async def connect(self, connection: Connection, caller: Caller) -> Call:
        """Opens `connection` to a new call, or to the one that the caller resumes. Raises DuplexError."""
        if caller.resume is None:
            return await self._begin(connection, caller)
        try:
            call = self.find(caller.resume)
            await connection.open(call.session)
            call.resume(connection, caller)
        except BaseException:
            await connection.close(Ending.FAILED)
            raise
        return call

    async def hang_up(self, call_id: str) -> None:
        if (call := next((call for call in self._held if call.id == call_id), None)) is None:
            raise no_such_call()
        call.end(Ending.HUNG_UP)
        await asyncio.wait([self._held[call]])

    async def drain(self, seconds: float) -> None:
        self.draining = True
        for call in self._held:
            call.stop_waiting()
        if self._held and seconds:
            logger.info("Waiting up to %g s for calls to end: %d", seconds, len(self._held))
            await asyncio.wait(self._held.values(), timeout=seconds)
        for call in self._held:
            call.end(Ending.SHUTDOWN)
        if self._held:
            await asyncio.wait(self._held.values())

    async def _begin(self, connection: Connection, caller: Caller) -> Call:
        try:
            call = self._new_call(caller)
        except DuplexError:
            await connection.close(Ending.FAILED)
            raise
        opened: asyncio.Future[DuplexError | None] = asyncio.get_running_loop().create_future()

        async def hold() -> None:
            try:
                await call.hold(connection, lambda: opened.set_result(None))
            except Exception as error:
                if opened.done() or not isinstance(error, DuplexError):
                    log_failure(logger, "the call failed", error)
                if not opened.done():
                    opened.set_result(_as_ours(error))
            finally:
                opened.cancel()
                del self._held[call]

        self._held[call] = asyncio.create_task(hold())
        if refusal := await asyncio.shield(opened):
            raise refusal
        return call

    def _new_call(self, caller: Caller) -> Call:
        if self.draining:
            raise DuplexError("the server is stopping, and takes no new calls", code="server_stopping")
        if len(self._held) >= (most := self._limits.max_calls):
            raise DuplexError(
                f"the server is at its limit of calls ({most}): try again", code="too_many_calls"
            )
        try:
            session = self._models.session()
        except Exception as error:
            log_failure(logger, "the adapter could not be made", error)
            raise _as_ours(error) from error
        return Call(session, caller, self._limits, self._metrics)


def _as_ours(error: Exception) -> DuplexError:
    return error if isinstance(error, DuplexError) else DuplexError(f"the server failed: {describe(error)}")
