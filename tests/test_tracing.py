"""Spans, as a collector gets them."""

import asyncio

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from duplex import Agent, events, tool_call
from tests.support.fakes import FakeModel, fake_models

WORDS = ("my question", "the argument", "its result", "an answer")


async def find(name: str):
    return "its result"


@pytest.mark.parametrize("trace", ["on", "words"])
async def test_a_call_holds_its_turns_and_they_their_tools_with_words_only_if_asked(trace, monkeypatch):
    bodies = []

    async def collect(request):
        bodies.append(await request.read())
        return web.Response()

    (collector := web.Application()).router.add_post("/v1/traces", collect)
    model = FakeModel(["Warm.", tool_call("find", name="the argument"), "an answer"], first_delay=0)
    async with TestServer(collector, host="127.0.0.1") as server, asyncio.timeout(60):
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", str(server.make_url("")))
        async with (
            fake_models(model, agent=Agent(tools=[find]), trace=trace) as models,
            models.session() as session,
        ):
            session.push_text("my question")
            await anext(event async for event in session if isinstance(event, events.ReplyEnded))
    sent = ExportTraceServiceRequest.FromString(b"".join(bodies))
    spans = [span for each in sent.resource_spans for scope in each.scope_spans for span in scope.spans]
    names = {span.span_id: span.name for span in spans}
    parents = [(span.name, names.get(span.parent_span_id)) for span in spans]
    assert parents == [("execute_tool find", "turn"), ("turn", "call"), ("call", None)]
    assert [words in str(sent) for words in WORDS] == [trace == "words"] * len(WORDS)
