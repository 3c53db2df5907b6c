"""From the detector's probabilities to the moments when a voice starts and stops."""

from collections.abc import Callable

import numpy as np

from duplex.media import SPEECH_RATE
from duplex.media.audio import Samples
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


class VoiceGate:
    def __init__(self, detect: Callable[[Samples], float]) -> None:
        self._detect = detect
        self._peak_power = 0.0
        self._voice_ends = 0.0
        self.voiced = False

    def judge(self, window: Samples, ends: float, threshold: float) -> VoiceStarted | VoiceStopped | None:
        """Takes each window in turn, with the time at which it ends."""
        probability = self._detect(window)
        begins = ends - len(window) / SPEECH_RATE
        self._peak_power *= _PEAK_DECAY
        if probability >= threshold * (_HYSTERESIS if self.voiced else 1):
            powers = np.square(window).reshape(-1, _BLOCK).mean(axis=1)
            self._peak_power = max(self._peak_power, float(powers.mean()))
            if len(loud := np.flatnonzero(powers > self._peak_power * _QUIET_POWER)):
                self._voice_ends = begins + (int(loud[-1]) + 1) * _BLOCK / SPEECH_RATE
                was_voiced, self.voiced = self.voiced, True
                return None if was_voiced else VoiceStarted(begins)
        if self.voiced and ends - self._voice_ends >= (
            _STOP_WHILE_SURE_S if probability >= _SURE else _STOP_S
        ):
            self.voiced = False
            return VoiceStopped(self._voice_ends)
        return None
