"""Metrics, logs, and stopping."""

import asyncio
import json
import logging
import signal

import pytest
from websockets.exceptions import InvalidStatus

from benchmarks.clips import load_clips
from duplex import BridgeError, Delta, DuplexAdapter, DuplexCapability, ModelError, OutputChunk, Usage
from duplex.logs import JsonFormatter
from duplex.server.run import serving
from tests.support import command
from tests.support.fakes import STORY, FakeModel, FakeRecognizer, fake_models
from tests.support.model_server import json_answer
from tests.support.network import Line, fetch, metrics, refusal_in, until_metric
from tests.support.wire import b64, text_message

KEY, PRIVATE = "key-of-the-callers", "my PIN is 4821"


async def serve(model_server, *flags):
    models = ("--llm", model_server.url, "--stt", model_server.url, "--tts", model_server.url)
    process = await command.start("serve", "--port", "0", *models, *flags)
    return process, await command.address_of(process)


@pytest.fixture
def log_lines():
    class Collector(logging.Handler):
        def emit(self, record):
            lines.append(json.loads(self.format(record)))

    lines, handler, logger = [], Collector(), logging.getLogger("duplex")
    handler.setFormatter(JsonFormatter())
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    yield lines
    logger.removeHandler(handler)
    logger.setLevel(level)


async def test_metrics_follow_what_calls_do():
    async def model(request):
        if "Fail" in request.messages[-1].text:
            raise ModelError("out of memory")
        yield Delta(STORY if "story" in request.messages[-1].text else "Yes.")
        yield Delta(usage=Usage(prompt_tokens=100, cached_tokens=64, output_tokens=5))

    async with serving(fake_models(model), "127.0.0.1", 0) as address:
        async with Line(address) as call:
            await call.send("conversation.item.create", item=text_message("A story."))
            await call.send("response.create")
            await call.until("response.output_audio.delta")
            await call.send("input_audio_buffer.append", audio=b64(load_clips()["barge_02"].audio.pcm16()))
            await call.until("response.done", 2)
            await call.send("conversation.item.create", item=text_message("Fail."))
            await call.send("response.create")
            await call.until("response.done", 3)
            assert (await metrics(address))["duplex_calls"] == 1
        await until_metric(address, "duplex_calls", 0)
        counted = await metrics(address)
    expected = {
        "duplex_calls_started_total websocket": 1,
        "duplex_calls_ended_total hung_up": 1,
        "duplex_interruptions_total": 1,
        "duplex_replies_total completed": 1,
        "duplex_failures_total model_error": 1,
        "duplex_reply_delay_seconds_count": 2,
        "duplex_reply_stage_seconds_count first_token": 2,
        "duplex_reply_stage_seconds_count recognition": 1,
    }
    assert {name: counted.get(name) for name in expected} == expected
    assert counted["duplex_cached_tokens_total"] / counted["duplex_prompt_tokens_total"] == 0.64
    assert counted["duplex_loop_lag_seconds_count"] > 0 and all(
        name.startswith("duplex_") for name in counted
    )


async def test_frames_that_a_slow_model_skips_are_counted(picture):
    class Slow(DuplexAdapter):
        def capabilities(self):
            return DuplexCapability(video_in=True, proactive=True)

        async def respond(self, session):
            yield OutputChunk("Hi.")

        async def watch(self, session):
            looking.set()
            await asyncio.Event().wait()
            yield OutputChunk()

    looking = asyncio.Event()
    async with (
        serving(fake_models(adapter=lambda _: Slow()), "127.0.0.1", 0) as address,
        Line(address) as call,
    ):
        for _ in range(10):
            await call.send("duplex.video.append", image=b64(picture.jpeg))
            await looking.wait()
        await until_metric(address, "duplex_frames_dropped_total", 8)  # one is looked at, and one is next


@pytest.mark.parametrize(
    "error",
    [ModelError(f"it refused: {PRIVATE}"), KeyError(PRIVATE), ExceptionGroup("", [BridgeError(PRIVATE)])],
)
async def test_a_failure_is_logged_under_its_own_call_and_without_the_words(error, log_lines):
    """The second call's turn is found in the tick, which the first call started."""

    def answer(request):
        if PRIVATE in request.messages[-1].text:
            raise error
        return "Fine."

    models = fake_models(FakeModel(answer), FakeRecognizer(PRIVATE))
    async with serving(models, "127.0.0.1", 0) as address, Line(address), Line(address) as call:
        await call.send("input_audio_buffer.append", audio=b64(load_clips()["turn_00"].audio.pcm16()))
        await call.until("error")
    (failure,) = (line for line in log_lines if "failed" in line["message"])
    assert failure["session_id"] == call.events[0]["session"]["id"] and failure["code"] == call.error_codes[0]
    assert PRIVATE not in str(log_lines)


@pytest.mark.parametrize("verbose", [False, True])
async def test_the_commands_log_is_json_and_holds_no_key_and_speech_only_if_verbose(verbose, model_server):
    flags = [
        "--log-format",
        "json",
        "--api-key",
        KEY,
        "--llm-key",
        "key-of-the-model",
        *["--verbose"] * verbose,
    ]
    process, address = await serve(model_server, *flags)
    try:
        async with Line(address, KEY, duplex=1) as call:
            await call.ask(PRIVATE)
            model_server.script["chat/completions"] = lambda body: json_answer(
                {"error": str(body)[-200:]}, 400
            )
            await call.send("conversation.item.create", item=text_message(PRIVATE))
            await call.send("response.create")
            await call.until("error")
            async with Line(address, **call.way_back):
                await fetch("GET", f"{address}/metrics", "key-that-is-wrong")
    finally:
        process.terminate()
        _, _, log = await command.finish(process)
    lines = [json.loads(line) for line in log.splitlines()]
    own = [
        line["message"].split()[0] for line in lines if line["session_id"] == call.events[0]["session"]["id"]
    ]
    assert own == ["Call", "the", "Resumed", "Ended"] and (PRIVATE in log) == verbose
    assert "key-" not in log and call.way_back["key"] not in log


async def test_sigterm_refuses_new_calls_and_lets_the_others_come_back_and_finish(model_server):
    process, address = await serve(model_server, "--drain-timeout", "3600")
    try:
        async with Line(address, duplex=1) as dropped:
            dropped.socket.transport.abort()
        process.terminate()
        await process.stderr.readuntil(b"Waiting up to 3600 s")
        async with Line(address, **dropped.way_back) as call:
            assert await fetch("GET", f"{address}/health") == (503, {"status": "draining"})
            with pytest.raises(InvalidStatus) as caught:
                await Line(address).__aenter__()
            assert refusal_in(caught) == (503, "server_stopping")
            assert await call.ask() == "Hello there."
    finally:
        status, _, log = await command.finish(process)
    assert status == 0 and "Traceback" not in log and not call.error_codes


@pytest.mark.parametrize(
    ("seconds", "signals"),
    [("0.5", [signal.SIGTERM]), ("3600", [signal.SIGTERM] * 2), ("3600", [signal.SIGINT])],
    ids=["the time is up", "a second SIGTERM", "Ctrl-C"],
)
async def test_calls_that_are_cut_short_end_their_reply_and_are_told(seconds, signals, model_server):
    process, address = await serve(model_server, "--drain-timeout", seconds)
    try:
        model_server.script["chat/completions"] = (200, "text/event-stream", ["stall"])
        async with Line(address) as call:
            await call.send("response.create")
            await call.until("response.created")
            for number, each in enumerate(signals):
                while number and (await fetch("GET", f"{address}/health"))[0] == 200:
                    await asyncio.sleep(0.05)
                process.send_signal(each)
            await call.reading
    finally:
        status, _, log = await command.finish(process)
    assert [event["type"] for event in call.events[-2:]] == ["response.done", "error"]
    assert (call.error_codes, call.socket.close_code) == (["server_stopping"], 1012)
    assert status == 0 and "Traceback" not in log


@pytest.mark.parametrize(("flags", "complaint"), [((), "--api-key"), (("--api-key", KEY), "--tls-key needs")])
async def test_beyond_loopback_it_needs_a_key_or_the_flag(flags, complaint):
    """The next check fails too, so that nothing ever listens there."""
    status, _, log = await command.run("serve", "--host", "0.0.0.0", "--tls-key", __file__, *flags)
    assert status == 2 and complaint in log


async def test_health_shows_a_part_that_is_in_trouble_until_it_is_over():
    class Ailing(FakeRecognizer):
        trouble = None

    async with serving(fake_models(stt=(stt := Ailing())), "127.0.0.1", 0) as address:
        stt.trouble = "it is reloading"
        assert await fetch("GET", f"{address}/health") == (
            503,
            {"status": "unavailable", "error": stt.trouble},
        )
        stt.trouble = None
        assert await fetch("GET", f"{address}/health") == (200, {"status": "ok"})


@pytest.mark.parametrize("value", ["", " \n"])
async def test_a_key_that_came_out_empty_does_not_leave_the_server_open(value):
    status, _, log = await command.run("serve", "--port", "0", DUPLEX_API_KEY=value)
    assert status == 2 and "DUPLEX_API_KEY is empty" in log
