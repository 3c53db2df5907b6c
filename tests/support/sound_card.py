"""A sound card with no hardware: a PulseAudio of its own, which PortAudio reaches through ALSA."""

import asyncio
import contextlib
import os
import tempfile
from asyncio.subprocess import DEVNULL, PIPE
from pathlib import Path

import numpy as np

from tests.support.hosting import eventually

RATE = 48_000

_DEVICES = """
pcm.default { type asym capture.pcm "desk_mic" playback.pcm "headphones" }
pcm.desk_mic { type asym capture.pcm { type pulse device room.monitor } }
pcm.headphones { type asym playback.pcm { type pulse device ear } }
"""


class SoundCard:
    """A process with `variables` hears what is given to `say`, and what it plays shows in `heard`."""

    async def __aenter__(self):
        async with contextlib.AsyncExitStack() as self._stack:
            # Not pytest's folder, whose path can be too long for a socket.
            folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory()))
            self.config, socket = folder / "alsa.conf", folder / "socket"
            self.config.write_text(_DEVICES)
            self.variables = {"ALSA_CONFIG_PATH": str(self.config), "PULSE_SERVER": f"unix:{socket}"}
            homes = dict.fromkeys(("HOME", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME"), str(folder))
            self._environment = {"PATH": os.environ["PATH"], **homes, **self.variables}
            sink = f"--load=module-null-sink norewinds=1 rate={RATE} channels=1 sink_name="
            self.daemon = await self._start(
                *("pulseaudio", "-n", "--exit-idle-time=-1", "--use-pid-file=no", "--disable-shm"),
                *(sink + "room", sink + "ear"),
                f"--load=module-native-protocol-unix auth-anonymous=1 socket={socket}",
            )
            await eventually(socket.exists)
            recorder = await self._stream("--record", "ear.monitor", stdout=PIPE)
            self._recorded = bytearray()
            self._stack.callback(asyncio.create_task(self._record(recorder.stdout)).cancel)
            await eventually(lambda: self._recorded)
            self._stack = self._stack.pop_all()
        return self

    async def __aexit__(self, *_):
        await self._stack.aclose()

    @property
    def heard(self):
        return np.frombuffer(self._recorded[: len(self._recorded) // 2 * 2], "<i2") / 32768

    async def say(self, audio):
        player = await self._stream("--playback", "room", stdin=PIPE)
        await player.communicate(audio.resampled(RATE).pcm16())

    async def _record(self, stream):
        while data := await stream.read(1 << 16):
            self._recorded += data

    async def _stream(self, direction, device, **pipes):
        layout = "--raw", "--format=s16le", "--channels=1", f"--rate={RATE}", "--latency-msec=100"
        return await self._start("pacat", direction, f"--device={device}", *layout, **pipes)

    async def _start(self, *command, **pipes):
        process = await asyncio.create_subprocess_exec(
            *command, env=self._environment, stderr=DEVNULL, **pipes
        )
        self._stack.push_async_callback(end, process)
        return process


async def end(process):
    with contextlib.suppress(ProcessLookupError):
        process.kill()
    await process.wait()
