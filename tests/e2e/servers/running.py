"""Real Ollama and llama.cpp on loopback, from where `make test-servers` installs them."""

import asyncio
import contextlib
import os
import re
import shutil
import socket
import subprocess
import time
import urllib.request
from dataclasses import dataclass
from pathlib import Path

import psutil

from duplex.runtime.hub import fetch
from tests.e2e.checkpoints import TEXT_MODEL

CONTEXT = 2048
INSTALLED = Path(__file__).parents[3] / ".servers"
_START_S = 120


@dataclass
class Server:
    address: str
    folder: Path
    process: psutil.Popen
    environment: dict
    small_gguf: str = ""

    @property
    def url(self):
        return f"http://{self.address}/v1"

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    async def is_busy(self):
        def used():
            return sum(
                each.cpu_times().user for each in [self.process, *self.process.children(recursive=True)]
            )

        before = used()
        await asyncio.sleep(0.5)
        return used() - before > 0.05

    def create(self, name, modelfile):
        (file := self.folder / "Modelfile").write_text(modelfile)
        self._ollama("create", name, "--file", file)

    def import_small_model(self):
        """Ollama converts the checkpoint, and llama.cpp can serve the file that it makes."""
        shutil.copytree(fetch(TEXT_MODEL), checkpoint := self.folder / "checkpoint")
        self.create("small", f"FROM {checkpoint}")
        self.small_gguf = re.search(r"^FROM (.+)", self._ollama("show", "small", "--modelfile"), re.M)[1]

    def _ollama(self, *arguments):
        command = [INSTALLED / "ollama/bin/ollama", *arguments]
        return subprocess.run(
            command, env=self.environment, check=True, capture_output=True, text=True
        ).stdout


def ollama(folder, context=None):
    address = _free_address()
    variables = {"OLLAMA_HOST": address, "OLLAMA_NO_CLOUD": "1", "HOME": str(folder)}
    variables |= {"OLLAMA_CONTEXT_LENGTH": str(context)} if context else {}
    return _running([INSTALLED / "ollama/bin/ollama", "serve"], address, folder, variables)


def llama_cpp(folder, gguf, context, threads):
    address = _free_address()
    flags = [
        "--model",
        gguf,
        "--port",
        address.partition(":")[2],
        "--ctx-size",
        str(context),
        "--threads",
        str(threads),
    ]
    return _running([INSTALLED / "llama.cpp/bin/llama-server", *flags], address, folder, {})


def _free_address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


@contextlib.contextmanager
def _running(command, address, folder, variables):
    environment = os.environ | variables
    with (folder / "log").open("w") as log:
        process = psutil.Popen(command, env=environment, stdout=log, stderr=log)
    server = Server(address, folder, process, environment)
    try:
        deadline = time.monotonic() + _START_S
        while not _answers(f"{server.url}/models"):
            assert process.poll() is None and time.monotonic() < deadline, server.log
            time.sleep(0.2)
        yield server
    finally:
        for each in [*process.children(recursive=True), process] if process.poll() is None else []:
            with contextlib.suppress(psutil.NoSuchProcess):
                each.kill()
        process.wait()


def _answers(url):
    with contextlib.suppress(OSError), urllib.request.urlopen(url, timeout=5):
        return True
    return False
