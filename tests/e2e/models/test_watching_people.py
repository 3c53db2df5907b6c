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
def test_each_entry_gets_one_alert_and_is_counted_and_few_frames_reach_the_vision_model():
    command = [sys.executable, "-m", "duplex", "watch", VIDEO, "Tell me when someone comes in", "--json"]
    command += ["--ask", "How many people came in?"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=1200, check=True)
    *alerts, answer = map(json.loads, done.stdout.splitlines())
    assert [alert["time"] for alert in alerts] == pytest.approx(ENTRIES, abs=3) and "6 people" in answer[
        "text"
    ]
    frames, shown = map(int, re.search(r"Frames: (\d+)\. Shown to the model: (\d+)", done.stderr).groups())
    assert frames == 140 and shown <= 0.2 * frames
