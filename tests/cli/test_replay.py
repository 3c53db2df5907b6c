"""`duplex replay`, as a process."""

from tests.support.command import run
from tests.support.model_server import chat_answer


async def test_it_prints_what_changed_and_its_status_says_whether_anything_did(model_server, tmp_path):
    flags = "--llm", model_server.url, "--stt", "none", "--tts", "none"
    assert (await run("talk", "--text", "Hi", "--record", tmp_path, *flags))[0] == 0
    (folder,) = tmp_path.iterdir()
    same = "Turn 1, at 0:00: same\n  sent: Hi\n  said: Hello there.\nChanged turns: 0 of 1\n"
    assert (await run("replay", folder, *flags))[:2] == (0, same)
    model_server.script["chat/completions"] = chat_answer("Go \x1baway.")
    status, out, _ = await run("replay", folder, *flags)
    assert status == 1
    assert out.splitlines()[2:] == ["- said: Hello there.", "+ said: Go away.", "Changed turns: 1 of 1"]


async def test_what_is_no_recording_fails_in_one_line_before_any_model_loads(tmp_path):
    status, out, err = await run("replay", tmp_path)
    assert (status, out, err.count("\n")) == (2, "", 1) and "holds no events.jsonl" in err
