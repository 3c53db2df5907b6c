"""All of a server's calls: letting them in, finding them again, and ending them."""

import asyncio

from duplex.errors import DuplexError, describe
from duplex.logs import log_failure
from duplex.models import Models
from duplex.runtime.memory import release_memory
from duplex.server.call import Call, Caller, logger, no_such_call
from duplex.server.limits import CallLimits
from duplex.server.metrics import Metrics
from duplex.transports.carrier import Carrier, Ending

RELEASE_AFTER_S = 10.0  # someone who hangs up may call again at once


class Calls:
    def __init__(self, models: Models, limits: CallLimits, metrics: Metrics) -> None:
        self.draining = False
        self._models = models
        self._limits = limits
        self._metrics = metrics
        self._held: set[Call] = set()
        self._release: asyncio.TimerHandle | None = None
        metrics.calls.set_function(lambda: len(self._held))

    def find(self, resume_token: str) -> Call:
        if call := next((call for call in self._held if call.answers_to(resume_token)), None):
            return call
        raise no_such_call()

    async def connect(self, carrier: Carrier, caller: Caller) -> Call:
        """Opens `carrier` to a new call, or to the one that the caller resumes. Raises DuplexError."""
        try:
            if caller.resume_token:
                await (call := self.find(caller.resume_token)).resume(carrier, caller)
            else:
                await (call := self._new_call(caller)).open(carrier, caller)
        except BaseException as error:
            await carrier.close(Ending.FAILED)
            if isinstance(error, DuplexError) or not isinstance(error, Exception):
                raise
            log_failure(logger, "a call could not begin", error)
            raise DuplexError(f"the server failed: {describe(error)}") from error
        return call

    async def hang_up(self, call_id: str) -> None:
        if (call := next((call for call in self._held if call.id == call_id), None)) is None:
            raise no_such_call()
        call.end(Ending.HUNG_UP)
        await asyncio.wait([call.gone])

    async def drain(self, seconds: float) -> None:
        self.draining = True
        if self._held and seconds:
            logger.info("Waiting up to %g s for calls to end: %d", seconds, len(self._held))
            await asyncio.wait([call.gone for call in self._held], timeout=seconds)
        for call in self._held:
            call.end(Ending.SHUTDOWN)
        if self._held:
            await asyncio.wait([call.gone for call in self._held])
        self._cancel_release()

    def _new_call(self, caller: Caller) -> Call:
        if self.draining:
            raise DuplexError("the server is stopping, and takes no new calls", code="server_stopping")
        if len(self._held) >= (most := self._limits.max_calls):
            message = f"the server is at its limit of calls ({most}): try again"
            raise DuplexError(message, code="too_many_calls")
        self._held.add(call := Call(self._models.session(caller=caller.details), self._limits, self._metrics))
        call.gone.add_done_callback(lambda _: self._forget(call))
        self._cancel_release()
        return call

    def _forget(self, call: Call) -> None:
        self._held.remove(call)
        if not self._held:
            self._release = asyncio.get_running_loop().call_later(RELEASE_AFTER_S, release_memory)

    def _cancel_release(self) -> None:
        if self._release:
            self._release.cancel()
