import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.browser


def test_the_state_model_passes_its_tests_in_node():
    files = sorted(Path(__file__).parent.glob("model/*.test.mjs"))
    run = subprocess.run(["node", "--test", *files], capture_output=True, text=True, timeout=120)
    assert files and run.returncode == 0, run.stdout + run.stderr
