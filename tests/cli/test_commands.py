"""The `duplex` command, as a process."""

import asyncio
import signal
import socket

import pytest

from benchmarks.clips import load_clips
from duplex import Audio
from duplex.cli import duplex
from duplex.client import RealtimeClient
from tests.support.command import finish, run, start
from tests.support.model_server import STALL, says

CLIP = str(load_clips()["quiz_00"].path)
NO_SPEECH = ("--stt", "none", "--tts", "none")


def at(server):
    return "--llm", server.url, "--stt", server.url, "--tts", server.url


def assert_fails_in_one_line(result, cause):
    status, out, err = result
    assert status != 0 and out == ""
    assert err.startswith("duplex: error: ") and err.count("\n") == 1 and cause in err


async def test_talk_prints_the_reply_alone_and_saves_its_sound(model_server, tmp_path, picture):
    (image := tmp_path / "a picture.jpg").write_bytes(picture.jpeg)
    status, out, err = await run(
        "talk", CLIP, "--image", image, "--out", tmp_path / "a.wav", *at(model_server)
    )
    assert (status, out) == (0, "Hello there.\n") and "Heard: Good morning." in err
    assert Audio.read(tmp_path / "a.wav").seconds == pytest.approx(0.3, abs=0.01)
    assert "image_url" in str(model_server.requests[-2]["body"])


async def test_talk_keeps_control_characters_from_the_terminal(model_server):
    model_server.script["chat/completions"][2][0] = says("\x1b]0;Hello\x07")
    assert (await run("talk", "--text", "Hi", DUPLEX_LLM=model_server.url))[:2] == (0, "]0;Hello there.\n")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
async def test_serve_answers_talk_and_stops_cleanly_in_mid_call(model_server, stop):
    keys = {"DUPLEX_API_KEY": "a-key-that-is-long-enough"}
    server = await start("serve", "--port", "0", "--drain-timeout", "1", *at(model_server), **keys)
    try:
        url = await anext(line.split()[-1].decode() async for line in server.stderr if b"Ready" in line)
        assert_fails_in_one_line(await run("talk", "--text", "Hi", "--url", url), "key")
        assert (await run("talk", "--text", "Hi", "--url", url, **keys))[:2] == (0, "Hello there.\n")
        model_server.script["chat/completions"][2].insert(1, STALL)
        async with RealtimeClient(url, api_key=keys["DUPLEX_API_KEY"]) as client:
            await client.send("response.create")
            await anext(event async for event in client if event["type"] == "response.created")
            server.send_signal(stop)
            await asyncio.wait_for(server.wait(), 60)
    finally:
        if server.returncode is None:
            server.kill()
    status, out, err = await finish(server)
    assert (status, out) == (0, "") and "Ended (shutdown)" in err and "Traceback" not in err


async def test_ctrl_c_while_the_models_load_exits_cleanly(model_server):
    model_server.script["models"] = (200, "application/json", [STALL])
    server = await start("serve", "--port", "0", *at(model_server))
    while not model_server.requests and server.returncode is None:
        await asyncio.sleep(0.05)
    server.send_signal(signal.SIGINT)
    assert await finish(server) == (0, "", "")


@pytest.mark.parametrize("module", ["click", "aiortc", "uvloop"])
async def test_ctrl_c_while_the_command_is_imported_prints_nothing(module):
    interrupt = f"lambda name, *_: signal.raise_signal(signal.SIGINT) if name == {module!r} else None"
    program = (
        "import duplex, signal, sys, types; signal.signal(signal.SIGINT, signal.default_int_handler);"
        f"sys.meta_path.insert(0, types.SimpleNamespace(find_spec={interrupt}));"
        "import duplex.cli; duplex.cli.main()"
    )
    assert await run("talk", "--text", "Hi", python=("-c", program)) == (130, "", "")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["serve", "--prot", "1"], "--prot"),
        (["serve", "--port", "99999"], "--port"),
        (["serve", "--port", "0", "--adapter", "nope"], "cascade"),
        (["serve", "--port", "0", "--llm", "./nope"], "./nope"),
        (["serve", "--port", "0", "--llm", "nobody/nothing"], "nobody/nothing"),
        (["serve", "--port", "0", "--llm", "ftp://127.0.0.1"], "ftp://127.0.0.1"),
        (["serve", "--port", "0", "--stt", "tests"], "Whisper"),
        (["serve", "--port", "0", "--tts", "nope.onnx"], "nope.onnx"),
        (["serve", "--port", "0", "--engine", "torch", "--engine-arg", "speed=1"], "speed"),
        (["serve", "--port", "0", "--chat-template", "nope.jinja", *NO_SPEECH], "looks like a path"),
        (["serve", "--engine-arg", "a={"], "JSON"),
        (["serve", "--port", "0", "--llm", "127.0.0.1:1/v1"], "http://"),
        (["serve", "--host", "0.0.0.0", "--tls-key", "LICENSE"], "--allow-anyone"),
        (["serve", "--port", "0", "--allow-origin", "example.test"], "https://"),
        (["serve", "--udp-ports", "many"], "50000-50099"),
        (["serve", "--udp-ports", "9-1"], "UDP ports"),
        (["serve", "--advertised-address", "example.test"], "IP address"),
        (["serve", "--ice-server", "turn:127.0.0.1"], "USER:PASSWORD"),
        (["serve", "--tls-cert", "LICENSE"], "PEM"),
        (["serve", "--tls-key", "LICENSE"], "--tls-cert"),
        (["serve", "--turn-judge", "smart"], "smart-turn"),
        (["serve", "--port", "0", "--turn-judge", "smart-turn:nope.onnx"], "nope.onnx"),
        (["serve", "--phrases", "LICENSE"], "TOML"),
        (["serve", "--port", "0", "--adapter", "kimi-audio", "--engine", "torch"], "vLLM"),
        (["talk", "--text", " "], "empty"),
        (["talk", "--out", "a.wav"], "FILE or --text"),
        (["talk", "--stt", "none"], "recognizer"),
        (["talk", "--text", "Hi", "--input-device", "0"], "live call"),
        (["talk", "--text", "Hi", "--api-key", "k"], "--url"),
        (["talk", "--text", "Hi", "--url", "ws://127.0.0.1:1", "--api-key", "a\x1bb"], "ASCII"),
        (["talk", "What is it? " * 40], "--text"),
        (["talk", CLIP, "--stt", "none"], "recognizer"),
        (["talk", "--text", "Hi", "--out", "a.mp3"], "WAV"),
        (["talk", "nope.wav"], "nope.wav"),
        (["talk", "LICENSE"], "LICENSE"),
        (["talk", "--text", "Hi", "--image", CLIP], "JPEG"),
        (["talk", "--text", "Hi", "--out", "nope/a.wav"], "nope"),
        (["talk", "--text", "Hi", "--url", "ftp://127.0.0.1"], "ws://"),
        (["talk", "--text", "Hi", "--url", "ws://127.0.0.1", "--llm", "x"], "--llm"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_mistake_gets_one_line_and_a_failing_status(arguments, cause):
    assert_fails_in_one_line(await run(*arguments), cause)


async def test_a_busy_port_and_an_absent_server_get_one_line():
    with socket.create_server(("127.0.0.1", 0)) as busy, socket.socket() as unlistening:
        assert_fails_in_one_line(await run("serve", "--port", str(busy.getsockname()[1])), "in use")
        unlistening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unlistening.getsockname()[1]}"
        assert_fails_in_one_line(await run("talk", "--text", "Hi", "--url", url), "cannot connect")
        assert_fails_in_one_line(await run("talk", "--text", "Hi", "--llm", url), "cannot connect")


def without(*modules):
    return (
        "-c",
        f"import sys; sys.modules.update(dict.fromkeys({modules})); import duplex.cli; duplex.cli.main()",
    )


@pytest.mark.parametrize(("arguments", "extra"), [((), "[local]"), (("--engine", "vllm"), "[vllm]")])
async def test_a_missing_extra_is_named(arguments, extra):
    result = await run("serve", "--port", "0", *arguments, python=without("torch", "vllm"))
    assert_fails_in_one_line(result, extra)


async def test_remote_models_need_no_extra(model_server):
    result = await run("talk", CLIP, *at(model_server), python=without("torch", "transformers", "piper"))
    assert result[:2] == (0, "Hello there.\n")


async def test_help_loads_no_model_runtime():
    runtimes = without("torch", "transformers", "onnxruntime", "ctranslate2", "piper", "vllm")
    status, out, _ = await run("serve", "--help", python=runtimes)
    assert status == 0 and "--llm" in out


def test_every_flag_has_a_variable():
    for command in duplex.commands.values():
        for flag in (param for param in command.params if param.opts[0].startswith("--")):
            assert flag.envvar == "DUPLEX_" + flag.opts[0][2:].upper().replace("-", "_")
