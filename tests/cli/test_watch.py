"""`duplex watch`, with a stand-in vision model at a URL."""

import asyncio
import base64
import json
import signal
from pathlib import Path

import av
import numpy as np
import pytest
from starlette.staticfiles import StaticFiles

from duplex import Frame
from tests.support.command import finish, run, start
from tests.support.hosting import hosting
from tests.support.model_server import chat_answer, json_answer
from tests.support.rtsp_camera import PASSWORD, RtspCamera
from tests.support.scenes import ENTERS, has_visitor, record, restated, room


def sees_visitor(body):
    content = body["messages"][-1]["content"]
    urls = [] if isinstance(content, str) else [p["image_url"]["url"] for p in content if "image_url" in p]
    return any(has_visitor(Frame(base64.b64decode(url.partition(",")[2]))) for url in urls)


def lookout_answer(body):
    if "Restate" in str(body["messages"][0]):
        return chat_answer(restated(body["messages"][-1]["content"]))
    return chat_answer("Yes" if sees_visitor(body) else "No")


@pytest.fixture
def llm(model_server):
    model_server.script["chat/completions"] = lookout_answer
    return ("--llm", model_server.url)


@pytest.fixture
def video(tmp_path):
    return record(tmp_path / "hall.mp4", lambda t: room(2 <= t < 4 or 9 <= t < 11), np.arange(0, 12, 0.25))


def lines_of(output):
    return [json.loads(line) for line in output.splitlines()]


async def test_a_file_gives_alerts_with_their_frames_and_posts_them(llm, video, model_server, tmp_path):
    answers = iter([json_answer({}, 503), json_answer({}), json_answer({})])
    model_server.script["hook"] = lambda body: next(answers)
    outputs = ("--save-frames", str(tmp_path / "new" / "frames"), "--webhook", f"{model_server.url}/hook")
    status, out, err = await run("watch", video, ENTERS, "--json", *outputs, *llm)
    alerts = lines_of(out)
    assert status == 0 and "100%" in err and "Frames: 12. Shown to the model: 2. Alerts: 2." in err
    assert [(alert["type"], alert["time"]) for alert in alerts] == [("alert", 2), ("alert", 9)]
    assert all(has_visitor(Frame(Path(alert["frame"]).read_bytes())) for alert in alerts)
    posted = [request["body"] for request in model_server.requests if "image" in request["body"]]
    assert [body["time"] for body in posted] == [2, 2, 9] and posted[0]["text"] == "Someone comes in."


@pytest.mark.parametrize("name", ["hall.mp4", "no-duration.mjpeg"])
async def test_a_recording_at_a_url_is_a_file(llm, video, name):
    pictures = (Frame(room(2 <= t < 4 or 9 <= t < 11)).jpeg for t in np.arange(0, 12, 1 / 25))
    Path(video).with_name("no-duration.mjpeg").write_bytes(b"".join(pictures))
    async with hosting(StaticFiles(directory=Path(video).parent)) as address:
        status, out, _ = await run("watch", f"{address}/{name}", ENTERS, "--frame-seconds", "2", *llm)
    assert (status, out) == (0, "00:00:02  Someone comes in.\n00:00:10  Someone comes in.\n")


async def test_realtime_is_no_quicker_than_the_recording(llm, tmp_path):
    video = record(tmp_path / "a.mp4", lambda t: room(t in (0, 3)), [0, 1, 2, 3, 3.5])
    process, clock = await start("watch", video, ENTERS, "--realtime", *llm), asyncio.get_running_loop().time
    began = clock()
    status, out, _ = await finish(process)
    assert status == 0 and out.endswith("00:00:03  Someone comes in.\n") and clock() - began > 3


async def test_joyvl_gets_every_tick_and_its_last_task_is_awaited(llm, video, model_server):
    def answer(body):
        last = "<11.0 seconds>" in str(body["messages"][-1])
        return chat_answer("</response> Hm.\x1b[2J </delegation> who left" if last else "</silence>")

    model_server.script["chat/completions"] = answer
    joyvl = (
        "--adapter",
        "joyvl",
        "--adapter-arg",
        "persona=talkative",
        "--bridge",
        "function:string:capwords",
    )
    status, out, err = await run("watch", video, ENTERS, *joyvl, *llm)
    assert status == 0 and "Shown to the model: 12." in err
    assert sorted(out.splitlines()) == ["00:00:11  Hm.[2J", "Task done: Who Left", "Task running: who left"]


async def test_a_file_is_not_watched_past_a_models_failure(llm, video, model_server):
    model_server.script["chat/completions"] = lambda body: (
        json_answer({"error": "out of memory"}, 500) if sees_visitor(body) else lookout_answer(body)
    )
    status, out, err = await run("watch", video, ENTERS, *llm)
    assert (status, out) == (1, "") and "out of memory" in err.splitlines()[-1] and "Traceback" not in err


async def test_a_passing_failure_of_the_model_skips_no_frame(llm, video, model_server):
    usual, failures = model_server.script["chat/completions"], [json_answer({}, 503)] * 2
    model_server.script["chat/completions"] = lambda body: (
        failures.pop() if failures and sees_visitor(body) else usual(body)
    )
    status, out, _ = await run("watch", video, ENTERS, "--json", *llm)
    assert (status, [alert["time"] for alert in lines_of(out)]) == (0, [2, 9])


@pytest.mark.parametrize("refusal", [301, 404])
async def test_an_alert_that_the_webhook_refuses_is_still_printed(llm, video, model_server, refusal):
    model_server.script["hidden"] = json_answer({}, refusal)
    status, out, err = await run("watch", video, ENTERS, "--webhook", f"{model_server.url}/hidden", *llm)
    assert (status, len(out.splitlines())) == (1, 2) and f"answered {refusal}" in err and "hidden" not in err


async def test_a_camera_that_drops_is_reported_and_watching_resumes(llm):
    async def next_line():
        return json.loads(await asyncio.wait_for(process.stdout.readline(), 60))

    async with RtspCamera(room(1)) as camera:
        process = await start("watch", camera.url, "Tell me when someone leaves", "--json", "--verbose", *llm)
        try:
            while b"Watching" not in await asyncio.wait_for(process.stderr.readline(), 60):
                assert process.returncode is None
            await asyncio.sleep(4)
            camera.stalled = True
            await asyncio.sleep(10)
            camera.stalled, camera.picture = False, room()
            lost, back, alert = [await next_line() for _ in range(3)]
        finally:
            process.send_signal(signal.SIGINT)
            status, _, err = await finish(process)
    assert [line["type"] for line in (lost, back, alert)] == ["source_lost", "source_back", "alert"]
    assert (
        alert["time"] >= 14 and status == 130 and "was lost" in err and PASSWORD not in err + lost["reason"]
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda url: url.replace("admin", "nobody"), "401 Unauthorized"),
        (lambda url: url.rpartition(":")[0] + ":9/live", "Connection refused"),
        (lambda url: url.replace("://", ":/"), "must begin with"),
    ],
)
async def test_a_stream_that_cannot_be_opened_gets_one_line_with_no_password(llm, change, cause):
    async with RtspCamera(room()) as camera:
        status, out, err = await run("watch", change(camera.url), ENTERS, "--verbose", *llm)
    assert (status, out, err.count("\n")) == (1, "", 1) and cause in err and PASSWORD not in err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--adapter-arg", "persona=silent"), "no argument 'persona'"),
        (("--adapter-arg", "frame_seconds=often"), "frame_seconds"),
        (("--adapter-arg", "max_images=0"), "cannot watch"),
        (("--adapter-arg", "sampling=3"), "sampling"),
        (("--webhook", "example"), "not an http"),
        (("--mqtt", "mqtt://127.0.0.1:9"), "cannot connect to the MQTT broker at 127.0.0.1:9"),
        (("--bridge", "carrier:pigeon"), "no bridge 'carrier'"),
    ],
)
async def test_a_wrong_flag_is_named(llm, video, flags, cause):
    status, out, err = await run("watch", video, ENTERS, *flags, *llm)
    assert (status, out) == (1, "") and cause in err.splitlines()[-1] and "Traceback" not in err


async def test_a_recording_takes_several_instructions_and_questions_and_saves_clips(llm, video, tmp_path):
    asked = ("--ask", "when; person", "--ask", "ago; 5 minutes")
    saved = ("--save-frames", str(tmp_path / "frames"), "--save-clips", str(tmp_path / "clips"))
    status, out, _ = await run(
        "watch", video, ENTERS, "Tell me when someone leaves", "--json", *asked, *saved, *llm
    )
    alerts, clips, (seen, unseen) = (
        [line for line in lines_of(out) if line["type"] == kind] for kind in ("alert", "clip", "answer")
    )
    assert status == 0 and [(each["watch"], each["time"]) for each in alerts] == [
        ("1", 2),
        ("2", 4),
        ("1", 9),
        ("2", 11),
    ]
    assert [each["time"] for each in clips] == [2, 4, 9, 11]
    with av.open(clips[2]["clip"]) as clip:
        assert next(each.time for each in clip.decode() if has_visitor(Frame(each))) == pytest.approx(4)
    assert seen["time"] == 9 and has_visitor(Frame(Path(seen["frame"]).read_bytes()))
    assert unseen["time"] is None and unseen["text"].startswith("I did not see that")


async def test_dead_cameras_in_a_list_stop_no_other(llm, tmp_path):
    record(tmp_path / "a.mp4", lambda t: room(t >= 3), range(5))
    sources = {
        "hall": "a.mp4",
        "yard": "a.mp4",
        "lost": "gone.mp4",
        "dead": f"rtsp://a:{PASSWORD}@127.0.0.1:9/x",
    }
    text = "".join(
        f'[{name}]\nsource = "{source}"\nwatch.in = "1 person; is there"\n'
        for name, source in sources.items()
    )
    (tmp_path / "cameras.toml").write_text(text)
    process = await start("watch", str(tmp_path / "cameras.toml"), "--json", *llm)
    try:
        lines = [json.loads(await asyncio.wait_for(process.stdout.readline(), 60)) for _ in range(3)]
    finally:
        process.send_signal(signal.SIGINT)
        _, _, err = await finish(process)
    told = {(line["camera"], line["type"], line.get("watch")) for line in lines}
    assert told == {("hall", "alert", "in"), ("yard", "alert", "in"), ("dead", "source_lost", None)}
    assert "lost: cannot open" in err and PASSWORD not in err + str(lines)
