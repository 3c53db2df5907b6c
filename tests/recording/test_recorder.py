"""What is stored, who is told, and what a kill or a bad disk costs."""

import asyncio
import json
import shutil
import stat
import wave

import numpy as np
import pytest

from duplex import Audio, Frame, Item, SessionConfig, SetupError, events
from duplex.recording import Recorder
from duplex.recording.transcript import transcript_of
from duplex.recording.wav import RATE
from duplex.runtime.lanes import Lane
from duplex_bridges import FunctionBridge
from tests.session.test_toolbox import RESULT, Delegator, Slow
from tests.support import command
from tests.support.call import Call
from tests.support.fakes import STORY, FakeModel, fake_models
from tests.support.recorded import forecaster, only_recording, recorded, records, weather
from tests.support.scenes import lookout, room
from tests.support.virtual_time import in_virtual_time, now
from tests.support.wire import Wire

ENDLESS_CALL = """
import asyncio, sys
from duplex import SessionConfig
from tests.support.call import Call
from tests.support.fakes import STORY
from tests.support.recorded import recorded

async def main():
    async with recorded(Call(STORY, config=SessionConfig(turn_detection=None)), sys.argv[1]) as call:
        call.session.push_text("Go.")
        await asyncio.sleep(3)
        print(flush=True)
        await asyncio.sleep(60)

asyncio.run(main())
"""


@in_virtual_time
async def test_the_log_holds_items_tools_and_pictures_in_private_files(tmp_path, picture):
    folder = tmp_path / "calls"
    async with recorded(Call(forecaster(), bridge=FunctionBridge(weather)), folder) as call:
        call.session.add_item(shown := Item("user", ("Half an emoji: \ud83d", picture)))
        call.session.push_text("The weather?")
        await call.until(events.ReplyEnded)
        call.session.delete_item(shown.id)
    recording = only_recording(folder)
    lines = transcript_of(recording.records)
    assert [[part.type for part in line.item.content] for line in lines] == [
        ["text", "image"],
        ["text"],
        ["tool_call"],
        ["tool_result"],
        ["speech"],
    ]
    assert (lines[0].is_deleted, lines[-1].item.text, recording.is_complete) == (True, "It is wet.", True)
    assert recording.image(lines[0].item.content[1].file).size == picture.size
    assert "synthesis" in records(recording, "reply_timed")[0].stages
    assert recording.header.session_id == call.session.id
    modes = {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in [folder, *folder.rglob("*")]}
    assert modes == {(True, 0o700), (False, 0o600)}


@in_virtual_time
async def test_an_alert_keeps_its_whole_frame(tmp_path):
    async with recorded(Call(lookout()), tmp_path) as call:
        call.session.set_watch("1 person; is there")
        for _ in range(5):
            call.session.push_frame(frame := Frame(room(1)))
            await asyncio.sleep(1)
    (alert,) = records(recording := only_recording(tmp_path), "alert")
    assert (alert.text, alert.t) == ("I see someone.", pytest.approx(call.times(events.Alert)[0], abs=0.03))
    assert (recording.folder / alert.file).read_bytes() == frame.jpeg


@in_virtual_time
async def test_tasks_and_failures_are_logged(tmp_path):
    async with recorded(Call(adapter=Delegator(Slow())), tmp_path) as call:
        call.session.push_text("Find it.")
        await call.until(events.ReplyEnded, 2)
        call.session.log.fail("the adapter", ValueError("no"))
    recording = only_recording(tmp_path)
    assert [(t.state, t.result) for t in records(recording, "task_changed")] == [
        ("running", None),
        ("done", RESULT),
    ]
    assert records(recording, "failure")[0].error.message == "the adapter failed: no"


@in_virtual_time
async def test_a_protocols_messages_are_left_out(tmp_path):
    async with recorded(Call(), tmp_path) as call:
        call.session.log.append(events.Answered({"resume": {"token": "duplex-resume-abc"}}))
    assert "abc" not in (only_recording(tmp_path).folder / "events.jsonl").read_text().partition("\n")[2]


@in_virtual_time
async def test_the_files_are_never_a_second_behind(tmp_path):
    async with recorded(Call(STORY), tmp_path) as call:
        call.session.push_text("Go.")
        await asyncio.sleep(1.5)
        for _ in range(30):
            await asyncio.sleep(0.13)
            recording = only_recording(tmp_path)
            assert recording.seconds > now() - 0.6
            assert len(records(recording, "reply_text")) >= sum(
                t < now() - 0.6 for t in call.times(events.ReplyText)
            )


async def test_a_killed_process_leaves_files_that_open(tmp_path):
    process = await command.start(tmp_path, python=("-c", ENDLESS_CALL))
    try:
        assert await process.stdout.readline()
    finally:
        process.kill()
        await process.communicate()
    recording = only_recording(tmp_path)
    assert not recording.is_complete and transcript_of(recording.records)[-1].item.text.startswith("This is")
    with wave.open(str(file := recording.folder / "call.wav")) as sound:
        assert sound.getnframes() > 0 and len(sound.readframes(-1)) == 4 * sound.getnframes()
    assert Audio.read(file).level > 0.01


def fill_the_disk(folder):
    (log,) = folder.glob("*/events.jsonl")
    log.unlink()
    log.symlink_to("/dev/full")


@pytest.mark.parametrize(
    ("mishap", "cause"), [(fill_the_disk, "No space left on device"), (shutil.rmtree, "No such file")]
)
@pytest.mark.parametrize("extensions", [False, True])
@in_virtual_time
async def test_a_bad_disk_stops_the_recording_says_so_and_spares_the_call(
    tmp_path, caplog, mishap, cause, extensions
):
    async with recorded(Wire(extensions=extensions), folder := tmp_path / "calls") as wire:
        assert wire.events[0]["session"]["recording"] and (await wire.update())["recording"]
        await asyncio.sleep(1)
        mishap(folder)
        for count in (1, 2):
            await wire.ask()
            assert (await wire.until("response.done", count))["response"]["status"] == "completed"
    assert ["recording" in each["session"] for each in wire.of("session.updated")] == [True, False]
    assert [each["recording"] for each in wire.of("duplex.recording.updated")] == [True, False] * extensions
    assert not wire.errors
    (line,) = caplog.messages
    assert "stopped" in line and cause in line


@in_virtual_time
async def test_a_disk_that_hangs_holds_up_no_reply(tmp_path, caplog):
    async def hang(*_):
        await asyncio.Event().wait()

    async with recorded(Call(), tmp_path) as call:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Lane, "run", hang)
            await asyncio.sleep(1)
            call.session.push_text("Hello.")
            await call.until(events.ReplyEnded)
            assert call.session.is_recorded
            await call.until(events.RecordingChanged, 2)
    assert call.statuses == ["completed"] and not call.session.is_recorded
    (line,) = caplog.messages
    assert "the disk took over 10 s" in line


@in_virtual_time
async def test_more_than_the_queue_holds_stops_the_recording(tmp_path, caplog):
    async with recorded(Call(config=SessionConfig(turn_detection=None)), tmp_path) as call:
        for _ in range(12):
            call.session.push_audio(np.zeros(300 * RATE, np.float32), rate=RATE)
            call.session.clear_audio()
        await call.until(events.RecordingChanged, 2)
    assert "256 MiB were waiting" in caplog.text


@pytest.mark.parametrize(("name", "cause"), [("file", "it is a file"), ("file/calls", "Not a directory")])
async def test_a_folder_that_cannot_be_used_fails_at_the_start(tmp_path, name, cause):
    (tmp_path / "file").touch()
    with pytest.raises(SetupError, match=f"cannot record to .*{name}': {cause}"):
        await Recorder(tmp_path / name).start()


@pytest.mark.parametrize("is_asked", [False, True])
@in_virtual_time
async def test_models_record_their_calls_only_if_asked_and_never_the_warm_up(tmp_path, is_asked):
    async with (
        fake_models(FakeModel(), record=tmp_path if is_asked else None) as models,
        models.session() as session,
    ):
        assert session.is_recorded == is_asked
    logs = [json.loads(log.read_text().partition("\n")[0]) for log in tmp_path.glob("*/events.jsonl")]
    assert [(log["version"], log["session_id"]) for log in logs] == [(1, session.id)] * is_asked
