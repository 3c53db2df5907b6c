"""`duplex watch` on real footage, with the embedded model."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

VIDEO = Path(__file__).parents[4] / "shared" / "data" / "video" / "people.mp4"
ENTRIES = [6, 23, 50, 75, 92, 124]


@pytest.mark.models
@pytest.mark.skipif(not VIDEO.exists(), reason="the footage is not part of the project, and is not beside it")
def test_each_entry_gets_one_alert_and_most_frames_are_skipped():
    command = [sys.executable, "-m", "duplex", "watch", VIDEO, "Tell me when someone comes in", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=1200, check=True)
    assert [json.loads(line)["time"] for line in done.stdout.splitlines()] == pytest.approx(ENTRIES, abs=3)
    frames, shown = map(int, re.search(r"Frames: (\d+)\. Shown to the model: (\d+)", done.stderr).groups())
    assert frames == 140 and shown <= 0.4 * frames
