"""A recording as a call would hear it, but as fast as the recognizer allows."""

import contextlib
import math
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from duplex import Audio, TurnDetection
from duplex.media import SPEECH_RATE
from duplex.media.audio import Samples
from duplex.speech import Recognizer
from duplex.turns.ending import Turn
from duplex.turns.gate import VoiceGate
from duplex.turns.vad import WINDOW, SileroDetector

_ROOM_NOISE = 10 ** (-65 / 20)
_SHORTEST_PAUSE_S = 0.25  # no reply comes sooner
_PARTIAL_S = 1.0


@dataclass(frozen=True)
class Pause:
    began: float
    ready: float  # when its words were known
    ended: float  # when the voice was noticed again; infinite for the last
    turn: Turn


def recordings_in(folder: Path) -> list[Path]:
    files = sorted(file for file in folder.iterdir() if file.suffix in (".wav", ".flac", ".mp3", ".ogg"))
    if not files:
        raise SystemExit(f"{folder} holds no WAV, FLAC, MP3 or Ogg file")
    return files


def in_a_room(samples: Samples) -> Samples:
    noise = np.random.default_rng(len(samples)).normal(0, _ROOM_NOISE, len(samples))
    return (samples + noise).astype(np.float32)


def read(file: Path, peak: float | None = None) -> Samples:
    samples = Audio.read(file).resampled(SPEECH_RATE).samples
    return samples if peak is None else samples * np.float32(peak / np.abs(samples).max())


async def pauses_in(samples: Samples, recognizer: Recognizer, language: str | None) -> list[Pause]:
    """All of the sound counts as one turn."""
    rules, gate = TurnDetection(), VoiceGate(SileroDetector())
    samples = in_a_room(np.pad(samples, (SPEECH_RATE, SPEECH_RATE)))
    changes = [
        (change.at - 1, end)
        for end in range(WINDOW, len(samples), WINDOW)
        if (change := gate.judge(samples[end - WINDOW : end], end / SPEECH_RATE, rules.threshold))
    ]
    if not changes:
        return []
    first = taken = round((changes[0][0] + 1 - rules.pre_roll) * SPEECH_RATE)
    returns, pauses = [end / SPEECH_RATE - 1 for _, end in changes[2::2]] + [math.inf], []
    with contextlib.closing(recognizer.stream(language, lambda _: None)) as stream:
        for (stopped, end), returned in zip(changes[1::2], returns, strict=False):
            while stream.is_cheap and end - taken > (step := round(_PARTIAL_S * SPEECH_RATE)):
                stream.push(Audio(samples[taken : (taken := taken + step)], SPEECH_RATE))
                await stream.flush()
            if stream.is_cheap or returned - stopped >= _SHORTEST_PAUSE_S:
                stream.push(Audio(samples[taken : (taken := end)], SPEECH_RATE))
                began = time.perf_counter()
                words = await stream.flush()
                ready = end / SPEECH_RATE - 1 + time.perf_counter() - began
                turn = Turn(Audio(samples[first:end], SPEECH_RATE), words.text, (), words.sentence_end)
                pauses.append(Pause(stopped, ready, returned, turn))
    return [pause for pause in pauses if pause.ended - pause.began >= _SHORTEST_PAUSE_S]
