"""All of a server's calls: letting them in, finding them again, and ending them."""

import asyncio
import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from duplex.endings import Ending
from duplex.errors import DuplexError, InputError, describe
from duplex.logs import log_failure
from duplex.models import Models
from duplex.protocols.base import Protocol
from duplex.runtime.memory import release_memory
from duplex.server.access import Credential
from duplex.server.call import Call, Caller, logger, no_such_call
from duplex.server.client_secrets import calls_allowed
from duplex.server.limits import CallLimits
from duplex.server.metrics import Metrics
from duplex.transports.carrier import Carrier

RELEASE_AFTER_S = 10.0  # someone who hangs up may call again at once


class Calls:
    def __init__(self, models: Models, limits: CallLimits, keys: Sequence[str], metrics: Metrics) -> None:
        self.draining = False
        self._models = models
        self._limits = limits
        self._quotas = limits.quotas_of(keys)
        self._metrics = metrics
        self._held: set[Call] = set()
        self._starting: list[Credential | None] = []
        self._release: asyncio.TimerHandle | None = None
        metrics.calls.set_function(lambda: len(self._held))

    @property
    def most(self) -> int:
        return self._limits.most_calls(self._models.uses_cpu)

    def find(self, resume_token: str, protocol: type[Protocol[Any]]) -> Call:
        for call in self._held:
            if call.answers_to(resume_token) and call.caller.protocol is protocol:
                return call
        raise no_such_call()

    def check_room(self, expected: int = 0) -> None:
        """Raises DuplexError. `expected` calls have been promised a place."""
        if self.draining:
            raise DuplexError("the server is stopping, and takes no new calls", code="server_stopping")
        if len(self._held) + expected >= self.most:
            message = f"the server is at its limit of calls ({self.most}): try again"
            raise DuplexError(message, code="too_many_calls")

    @contextlib.contextmanager
    def awaiting_start(self, caller: Caller) -> Iterator[None]:
        """A client that has yet to start its call holds no place, but it counts against its secret."""
        own = self._of_secret(caller)
        self._check_secret(caller, sum(not call.is_left for call in own))
        if not own:
            self._check_key(caller)
            self.check_room()
        self._starting.append(caller.credential)
        try:
            yield
        finally:
            self._starting.remove(caller.credential)

    async def connect(self, carrier: Carrier, caller: Caller) -> Call:
        """Opens `carrier` to a new call, or to the one that the caller resumes. Raises DuplexError."""
        try:
            if caller.resume_token:
                await (call := self.find(caller.resume_token, caller.protocol)).resume(carrier, caller)
            else:
                await self._make_room(caller)
                await (call := self._new_call(caller)).open(carrier)
        except DuplexError:
            raise
        except Exception as error:
            log_failure(logger, "a call could not begin", error)
            raise DuplexError(f"the server failed: {describe(error)}") from error
        return call

    async def hang_up(self, is_meant: Callable[[Call], bool]) -> None:
        if (call := next(filter(is_meant, self._held), None)) is None:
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

    async def _make_room(self, caller: Caller) -> None:
        """A secret's holder who calls anew gives up the call that they dropped."""
        while len(own := self._of_secret(caller)) >= (calls_allowed(caller.credential) or math.inf):
            if (left := next((call for call in own if call.is_left), None)) is None:
                break
            left.end(Ending.REPLACED)
            await asyncio.wait([left.gone])
        self._check_secret(caller, len(own))
        self._check_key(caller)
        self.check_room()

    def _of_secret(self, caller: Caller) -> list[Call]:
        is_limited = calls_allowed(caller.credential) is not None
        return [call for call in self._held if is_limited and call.caller.credential == caller.credential]

    def _check_secret(self, caller: Caller, held: int) -> None:
        most = calls_allowed(caller.credential)
        if most and held + self._starting.count(caller.credential) >= most:
            raise InputError(f"this client secret is at its limit of calls ({most})", code="quota_exceeded")

    def _check_key(self, caller: Caller) -> None:
        most = self._quotas.get(caller.key)
        if most and sum(call.caller.key == caller.key for call in self._held) >= most:
            raise InputError(f"this API key is at its limit of calls ({most})", code="quota_exceeded")

    def _new_call(self, caller: Caller) -> Call:
        session = self._models.session(caller=caller.handshake.caller)
        session.can_transfer = caller.protocol.can_transfer
        self._held.add(call := Call(session, caller, self._limits, self._metrics))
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
