"""`duplex doctor`, with each part broken in turn."""

import re
import socket

import numpy as np
import pytest

from duplex import Audio
from tests.cli.test_commands import at, without
from tests.support.command import run
from tests.support.model_server import STALL, ModelServer, call_answer, chat_answer, json_answer

KEY = "sk-a-long-secret-key"
PARTS = {
    "chat model": ("--llm", "chat/completions"),
    "recognizer": ("--stt", "audio/transcriptions"),
    "voice": ("--tts", "audio/speech"),
}


async def doctor(server, *arguments, **options):
    """The line of each part, by verdict. A later flag replaces an earlier one."""
    status, out, err = await run("doctor", *at(server), *arguments, **options)
    assert "Traceback" not in err and KEY not in out + err
    lines = {"ok": {}, "skipped": {}, "BROKEN": {}}
    for line in out.splitlines():
        part, verdict, detail = re.fullmatch(r"(.+?) +(ok|skipped|BROKEN) +(.+)", line).groups()
        lines[verdict][part] = detail
    more = re.findall(r"-(fallback|agent|eyes|detector|embedder) ", " ".join(arguments))
    assert len(out.splitlines()) == 10 + len(more) and status == bool(lines["BROKEN"])
    assert not status or err.endswith(f"duplex: error: broken: {', '.join(lines['BROKEN'])}\n")
    return lines


def assert_only_broken(lines, part, *words):
    assert list(lines["BROKEN"]) == [part]
    assert set(lines["skipped"]) <= {"profile", "bridge", "tool call", "whole turn"}
    assert all(word in lines["BROKEN"][part] for word in words), lines["BROKEN"]


async def test_sound_parts_are_each_run_and_then_hold_a_turn(model_server, tmp_path):
    (tools := tmp_path / "tools.py").write_text("print('loading')\ndef ask(question: str): return 'Yes'")
    usual, bridge = model_server.script["chat/completions"], ("--bridge", f"function:{tools}:ask")
    assert_only_broken(await doctor(model_server, *bridge), "tool call", "did not call", "Hello there.")
    model_server.script["chat/completions"] = lambda body: (
        call_answer({"function": {"name": body["tools"][0]["function"]["name"]}})
        if "tools" in body
        else usual
    )
    lines = await doctor(model_server, *bridge)
    assert len(lines["ok"]) == 10 and "context: 4,096 tokens; images: unknown" in lines["ok"]["profile"]
    assert 'heard "Good morning.", and answered "Hello there."' in lines["ok"]["whole turn"]


async def test_parts_that_are_off_are_skipped_and_the_turn_is_typed(model_server):
    lines = await doctor(model_server, "--stt", "none", "--tts", "none")
    assert list(lines["skipped"]) == ["recognizer", "voice", "bridge", "tool call"]
    assert "Hello there." in lines["ok"]["whole turn"]


@pytest.mark.parametrize("part", PARTS)
@pytest.mark.parametrize(
    ("answer", "cause", "cure"),
    [
        (json_answer({"error": {"message": f"Wrong key: {KEY}"}}, 401), "401", "{}-key"),
        (json_answer({"error": {"message": "No such model"}}, 404), "No such model", "{}-model"),
        (json_answer({"error": {"message": "Busy\x1b"}}, 503), "503", "read its log"),
        ((200, "text/plain", [STALL]), "sent nothing", "--timeout"),
    ],
    ids=["key", "name", "busy", "hang"],
)
async def test_a_server_that_lists_models_and_then_fails_is_named(model_server, part, answer, cause, cure):
    flag, path = PARTS[part]
    async with ModelServer() as bad:
        bad.script[path] = answer
        lines = await doctor(model_server, flag, bad.url, f"{flag}-key", KEY, "--timeout", "3")
    assert_only_broken(lines, part, cause, cure.format(flag))


async def test_dead_servers_are_all_named_without_the_secrets_in_their_urls(model_server):
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unlistening.getsockname()[1]}"
        lines = await doctor(
            model_server,
            *("--llm", f"http://me:{KEY}@{address}", "--stt", f"http://{address}/v1?key={KEY}"),
            *("--tts", f"http://{address}", "--bridge", f"mcp:http://{address}/{KEY}", "--bridge-key", KEY),
        )
    assert list(lines["BROKEN"]) == [*PARTS, "bridge"]
    assert all("cannot connect" in lines["BROKEN"][part] for part in PARTS)


@pytest.mark.parametrize(
    ("arguments", "part", "cause"),
    [
        (["--adapter", "nope"], "adapter", "cascade"),
        (["--adapter-arg", "speed=1"], "adapter", "speed"),
        (["--adapter", "joyvl", "--adapter-arg", "persona=nope"], "adapter", "nope"),
        (["--llm", "./nope"], "chat model", "./nope"),
        (["--llm", "./nope", "--engine", "torch", "--engine-arg", "speed=1"], "chat model", "max_model_len"),
        (["--stt", "tests"], "recognizer", "Whisper"),
        (["--tts", "nope.onnx"], "voice", "nope.onnx"),
        (["--bridge", "nope"], "bridge", "KIND:TARGET"),
        (["--bridge", "function:nope.py:ask"], "bridge", "nope.py"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_mistake_is_laid_on_its_part(model_server, arguments, part, cause):
    lines = await doctor(model_server, *arguments)
    assert_only_broken(lines, part, cause)
    assert ("whole turn" in lines["ok"]) == (part == "bridge")


@pytest.mark.parametrize(
    ("module", "arguments", "part", "cure"),
    [
        ("torch", ["--llm", "a/b", "--engine", "torch"], "chat model", "[local]"),
        ("piper", ["--tts", "a/b"], "voice", "[local]"),
        ("mcp", ["--bridge", "mcp:true"], "bridge", "[mcp]"),
        ("onnxruntime", [], "voice detector", "onnxruntime"),
    ],
)
async def test_a_missing_package_is_laid_on_its_part(model_server, module, arguments, part, cure):
    assert_only_broken(await doctor(model_server, *arguments, python=without(module)), part, cure)


async def test_a_mute_voice_and_a_deaf_recognizer_are_found(model_server):
    model_server.script["audio/transcriptions"] = json_answer({"text": ""})
    assert_only_broken(await doctor(model_server), "whole turn", "no words")
    model_server.script["audio/speech"] = 200, "audio/wav", [Audio(np.zeros(8000), 8000).wav()]
    assert_only_broken(await doctor(model_server), "voice", "no sound")


async def test_an_answer_that_trickles_for_ever_is_given_up(model_server):
    model_server.script["audio/transcriptions"] = 200, "application/json", [b" "] * 100_000
    assert_only_broken(await doctor(model_server, "--timeout", "2"), "recognizer", "--timeout")


async def test_a_model_that_says_nothing_fails_the_doctor_and_a_question(model_server):
    model_server.script["chat/completions"] = chat_answer(" ")
    assert_only_broken(await doctor(model_server), "chat model", "answered with nothing")
    status, out, err = await run("talk", *at(model_server), "--text", "Hello")
    assert (status, out) == (1, "") and "answered with nothing" in err


@pytest.mark.parametrize("part", PARTS)
async def test_a_fallback_is_tried_by_itself(model_server, part):
    flag, path = PARTS[part]
    async with ModelServer() as bad:
        bad.script[path] = json_answer({"error": "Wrong key"}, 401)
        lines = await doctor(model_server, f"{flag}-fallback", bad.url)
    ((name, detail),) = lines["BROKEN"].items()
    assert "fallback" in name and f"{flag}-fallback-key" in detail and "whole turn" in lines["ok"]


@pytest.mark.parametrize("part", ["agent", "eyes", "detector", "embedder"])
async def test_a_part_that_only_some_calls_have_is_named_too(model_server, tmp_path, part):
    assert_only_broken(await doctor(model_server, f"--{part}", str(tmp_path)), part, "Check ")
