"""Stands between a session and an adapter, and notes what passes."""

import contextlib
import contextvars
import inspect
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine, Iterator
from typing import Any

from duplex.adapter import DuplexAdapter, DuplexCapability, OutputChunk, Overlap, SessionView
from duplex.conversation import Item
from duplex.media import Audio, Frame
from duplex.testing.rules import BrokenRuleError, Rule

_MOST_CHUNKS = 20_000  # a stream that never awaits would stop the clock, and so never time out

METHOD = contextvars.ContextVar("method", default="")  # the one that began the work that is running


def _noted(method: str) -> Callable[..., Coroutine[Any, Any, Any]]:
    """A method of Observer that awaits the adapter's own."""

    async def call(self: "Observer", *arguments: object) -> Any:
        with self._inside(method):
            return await getattr(self._adapter, method)(*arguments)

    return call


class Observer(DuplexAdapter):
    view: SessionView  # the newest that `on_input` got

    def __init__(self, adapter: DuplexAdapter) -> None:
        self._adapter = adapter
        self.bridge = adapter.bridge
        self.running: list[str] = []
        self.calls = 0
        self.chunks: list[OutputChunk] = []
        self.broken: BrokenRuleError | None = None

    def capabilities(self) -> DuplexCapability:
        return self._adapter.capabilities()

    def should_respond(self, session: SessionView) -> bool:
        return self._adapter.should_respond(session)

    def should_barge_in(self, session: SessionView, overlap: Overlap) -> bool:
        return self._adapter.should_barge_in(session, overlap)

    async def on_input(self, session: SessionView, item: Item | Frame) -> None:
        self.view = session
        with self._inside("on_input"):
            await self._adapter.on_input(session, item)

    on_partial = _noted("on_partial")
    on_transcript = _noted("on_transcript")
    on_barge_in = _noted("on_barge_in")
    on_reply_end = _noted("on_reply_end")
    transcribe = _noted("transcribe")

    def respond(self, session: SessionView) -> AsyncGenerator[OutputChunk, None]:
        return self._follow("respond", session)

    def watch(self, session: SessionView) -> AsyncGenerator[OutputChunk, None]:
        return self._follow("watch", session)

    def listen(self, session: SessionView, sound: Audio) -> AsyncGenerator[OutputChunk, None]:
        return self._follow("listen", session, sound)

    @contextlib.contextmanager
    def _inside(self, method: str) -> Iterator[None]:
        METHOD.set(method)
        self.calls += 1
        self.running.append(method)
        try:
            yield
        except BrokenRuleError as broken:
            self.broken = self.broken or broken
        finally:
            self.running.remove(method)

    async def _follow(
        self, method: str, session: SessionView, *more: Audio
    ) -> AsyncGenerator[OutputChunk, None]:
        with self._inside(method):
            stream, most = getattr(self._adapter, method)(session, *more), len(self.chunks) + _MOST_CHUNKS
            if not isinstance(stream, AsyncIterator):
                if inspect.iscoroutine(stream):
                    stream.close()
                raise BrokenRuleError(Rule.YIELDS_WHAT_IT_MAY, f"{method} is not an async generator")
            try:
                async for chunk in stream:
                    if fault := self._fault_in(chunk, session):
                        raise BrokenRuleError(Rule.YIELDS_WHAT_IT_MAY, f"{method} yielded {fault}")
                    if len(self.chunks) >= most:
                        raise BrokenRuleError(Rule.ENDS, f"{method} yielded over {_MOST_CHUNKS:,} chunks")
                    self.chunks.append(chunk)
                    yield chunk
            finally:
                if isinstance(stream, AsyncGenerator):
                    await stream.aclose()

    def _fault_in(self, chunk: object, session: SessionView) -> str | None:
        if not isinstance(chunk, OutputChunk):
            return f"a {type(chunk).__name__}, not an OutputChunk"
        if not (isinstance(chunk.text, str) and isinstance(chunk.audio, Audio | None)):
            return "a chunk whose text is not a str, or whose audio is not an Audio"
        if chunk.audio and not self.capabilities().audio_out:
            return "audio, without audio_out"
        if chunk.call and all(tool.name != chunk.call.name for tool in session.tools):
            return f"a call of {chunk.call.name!r}, which is not among session.tools"
        return None
