"""Pipecat's own environment, which is made on first use."""

import subprocess
import sys
import venv
from pathlib import Path

from benchmarks.calls.bench import Command
from duplex.runtime.hub import cache_folder

REQUIREMENTS = ("pipecat-ai[openai,websocket]==1.15.0", "uvicorn==0.58.0")


def pipecat_command() -> Command:
    folder = cache_folder() / "pipecat"
    python, installed = str(folder / "bin" / "python"), folder / "installed.txt"
    if not installed.exists() or tuple(installed.read_text().split()) != REQUIREMENTS:
        print(f"Installing Pipecat, once, into {folder}", file=sys.stderr)
        venv.create(folder, clear=True, symlinks=True, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *REQUIREMENTS], check=True)
        installed.write_text("\n".join(REQUIREMENTS))
    return lambda models: (python, "-I", str(Path(__file__).with_name("pipecat_server.py")), models)
