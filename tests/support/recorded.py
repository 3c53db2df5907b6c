"""Calls that are recorded, and what their folders hold."""

import contextlib
import json
from pathlib import Path

import numpy as np

from duplex import Delta, ToolCall
from duplex.recording import Recorder, Recording
from duplex.recording.wav import RATE

SAMPLE = Path(__file__).parents[1] / "recording" / "version_1"


@contextlib.asynccontextmanager
async def recorded(call, folder):
    """`call` is a Call or a Wire."""
    async with Recorder(folder) as recorder, recorder(call.session), call:
        yield call


def only_recording(folder):
    (each,) = folder.iterdir()
    return Recording.read(each)


def records(recording, kind):
    return [record for record in recording.records if record.type == kind]


def sounds(recording, channel):
    """The start and end of each stretch of sound."""
    loud = np.flatnonzero(np.abs(recording.sound[:, channel].astype(int)) > 1500) / RATE
    stretches = np.split(loud, np.flatnonzero(np.diff(loud) > 0.015) + 1)
    return np.array([(each[0], each[-1]) for each in stretches if len(each)])


def forecaster(city="Paris"):
    """Calls `weather` when it is asked for that, and then tells the result."""

    async def generate(request):
        last = request.messages[-1] if request.messages else None
        if last and last.role == "tool":
            yield Delta(f"It is {last.text}.")
        elif last and "weather" in last.text:
            yield Delta(call=ToolCall("weather", json.dumps({"city": city})))
        else:
            yield Delta("Hello.")

    return generate


async def weather(city: str):
    """The weather in a city."""
    return "wet"
