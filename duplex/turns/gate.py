"""From the detector's probabilities to the moments when a voice starts and stops."""

from collections.abc import Callable

import numpy as np

from duplex.media import SPEECH_RATE
from duplex.media.audio import Samples
from duplex.turns.crowd import Crowd
from duplex.turns.signals import VoiceStarted, VoiceStopped

_HYSTERESIS = 0.6  # of the threshold, for a voice that has started

# The detector stays high for a while after a word, so the end is found by level: 28 dB under
# the voice's recent peak, measured in blocks of 8 ms.
_BLOCK = 128
_QUIET_POWER = 10**-2.8
_PEAK_DECAY = 0.96  # for each window: about 5 dB a second

# Gaps inside words are as quiet, but the detector stays sure through them.
_SURE = 0.7
_STOP_S = 0.06
_STOP_WHILE_SURE_S = 0.12
_GUESSED_STOP_S = 0.024
_STOP_IN_A_CROWD_S = 0.2  # only the user's louder sounds count there


class VoiceGate:
    def __init__(self, detect: Callable[[Samples], float]) -> None:
        self._detect = detect
        self._peak_power = 0.0
        self._crowd = Crowd()
        self._voice_ends = 0.0
        self.voiced = False
        self.guessing = False  # the first hint of silence counts as a stop
        self.least_quiet = 0.0  # seconds; any shorter gap is no stop
        self._probabilities = self._windows = 0.0

    @property
    def clarity(self) -> float:
        """The detector's mean probability for the voice since `forget_clarity`. A cough's is low."""
        return self._probabilities / self._windows if self._windows else 0.0

    def forget_clarity(self) -> None:
        self._probabilities = self._windows = 0.0

    def judge(self, window: Samples, ends: float, threshold: float) -> VoiceStarted | VoiceStopped | None:
        """Takes each window in turn, with the time at which it ends."""
        probability = self._detect(window)
        begins = ends - len(window) / SPEECH_RATE
        self._peak_power *= _PEAK_DECAY
        power = float(np.dot(window, window)) / len(window) if probability >= threshold * _HYSTERESIS else 0.0
        self._crowd.note(power)
        if probability >= threshold * (_HYSTERESIS if self.voiced else 1) and power > self._crowd.ceiling:
            powers = np.square(window).reshape(-1, _BLOCK).mean(axis=1)
            self._peak_power = max(self._peak_power, power)
            if len(loud := np.flatnonzero(powers > self._peak_power * _QUIET_POWER)):
                self._voice_ends = begins + (int(loud[-1]) + 1) * _BLOCK / SPEECH_RATE
                self._probabilities, self._windows = self._probabilities + probability, self._windows + 1
                if not self.voiced:
                    self.voiced = True
                    return VoiceStarted(begins)
        if (
            self.voiced
            and ends - self._voice_ends >= max(self._patience(probability), self.least_quiet) - 1e-6
        ):
            self.voiced = False
            return VoiceStopped(self._voice_ends)
        return None

    def _patience(self, probability: float) -> float:
        if self._crowd.ceiling:
            return _STOP_IN_A_CROWD_S
        if self.guessing:
            return _GUESSED_STOP_S
        return _STOP_WHILE_SURE_S if probability >= _SURE else _STOP_S
