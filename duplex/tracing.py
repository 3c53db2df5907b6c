"""OpenTelemetry spans for a call, its turns and its tools, made from its events."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Any

from duplex import events
from duplex.conversation import Item
from duplex.runtime.extras import require
from duplex.runtime.resource import Resource
from duplex.session.session import DuplexSession

if TYPE_CHECKING:
    from opentelemetry.trace import Span, Tracer

_MOST_OPEN_TOOLS = 256  # a client may never answer its calls


class Tracing(Resource):
    """Uses the program's own tracer provider, or else exports by OTLP, as the OTEL_ variables say.

    Only `with_words` do spans hold what was said, and the tools' arguments and results.
    """

    def __init__(self, with_words: bool) -> None:
        require("otel", "tracing", "opentelemetry", "opentelemetry.sdk", "opentelemetry.exporter")
        self._with_words = with_words
        self._own_provider: Any = None

    async def start(self) -> None:
        from opentelemetry import trace
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import OTELResourceDetector, Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
            service = Resource.create({"service.name": "duplex"}).merge(OTELResourceDetector().detect())
            self._own_provider = TracerProvider(resource=service)
            self._own_provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = trace.get_tracer("duplex", tracer_provider=self._own_provider)

    async def aclose(self) -> None:
        if self._own_provider:
            await asyncio.to_thread(self._own_provider.shutdown)

    @contextlib.asynccontextmanager
    async def __call__(self, session: DuplexSession) -> AsyncIterator[None]:
        spans = _CallSpans(self._tracer, session.id, self._with_words)
        session.log.listen(spans.note)
        try:
            yield
        finally:
            spans.close()


class _CallSpans:
    """A turn runs from the user's first sound, or from a reply that nobody asked for, to that reply's end."""

    def __init__(self, tracer: "Tracer", session_id: str, with_words: bool) -> None:
        self._tracer, self._with_words = tracer, with_words
        self._call = tracer.start_span("call", attributes={"gen_ai.conversation.id": session_id})
        self._asked: Span | None = None  # a turn whose reply has not begun
        self._answered: Span | None = None
        self._tools: dict[str, Span] = {}

    def note(self, event: events.SessionEvent) -> None:
        match event:
            case events.SpeechStarted():
                self._asked = self._asked or self._begin("turn", self._call)
            case events.ItemAdded(item) if item.role == "user":
                self._asked = self._asked or self._begin("turn", self._call)
                self._words(self._asked, "duplex.user.text", item.text)
            case events.Transcribed(text=text) if self._asked:
                self._words(self._asked, "duplex.user.text", text)
            case events.ItemAdded(item) if item.call:
                self._begin_tool(item)
            case events.ItemAdded(item) if item.result:
                self._end_tool(item.result.call_id, item.status == "completed", item.result.text)
            case events.TaskChanged(task_id, _, state, result) if state != "running":
                self._end_tool(task_id, state == "done", result or "")
            case events.ReplyStarted():
                self._answered, self._asked = self._asked or self._begin("turn", self._call), None
            case events.ReplyTimed(_, stages) if self._answered:
                self._answered.set_attributes({f"duplex.delay.{stage}": stages[stage] for stage in stages})
            case events.ReplyEnded() if self._answered:
                self._end_turn(self._answered, event)
                self._answered = None
            case events.Failure(error):
                self._call.add_event("failure", {"error.type": error.code})

    def close(self) -> None:
        for span in filter(None, (*self._tools.values(), self._answered, self._asked, self._call)):
            span.end()

    def _begin(self, name: str, parent: "Span") -> "Span":
        from opentelemetry import trace

        return self._tracer.start_span(name, trace.set_span_in_context(parent))

    def _begin_tool(self, item: Item) -> None:
        assert item.call
        if len(self._tools) >= _MOST_OPEN_TOOLS:
            self._tools.pop(next(iter(self._tools))).end()
        span = self._begin(f"execute_tool {item.call.name}", self._answered or self._asked or self._call)
        span.set_attributes({"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": item.call.name})
        self._words(span, "gen_ai.tool.call.arguments", item.call.arguments)
        self._tools[item.call.id] = span

    def _end_tool(self, call_id: str, is_done: bool, result: str) -> None:
        if span := self._tools.pop(call_id, None):
            span.set_attribute("duplex.tool.done", is_done)
            self._words(span, "gen_ai.tool.call.result", result)
            span.end()

    def _end_turn(self, span: "Span", ended: events.ReplyEnded) -> None:
        from opentelemetry.trace import StatusCode

        usage = {"input_tokens": ended.usage.prompt_tokens, "output_tokens": ended.usage.output_tokens}
        span.set_attributes({f"gen_ai.usage.{name}": count for name, count in usage.items()})
        span.set_attribute("duplex.reply.status", ended.status)
        if ended.error:
            span.set_attribute("error.type", ended.error.code)
            span.set_status(StatusCode.ERROR)
        self._words(span, "duplex.agent.text", ended.item.text if ended.item else "")
        span.end()

    def _words(self, span: "Span", name: str, text: str) -> None:
        if self._with_words and text:
            span.set_attribute(name, text)
