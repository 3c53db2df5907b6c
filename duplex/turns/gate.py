"""From the detector's probabilities to the moments when a voice starts and stops."""

from collections import deque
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
_GUESSED_STOP_S = 0.024

# Where talk never stops, some of it is not the user's: theirs is the loudest.
_CROWD_WINDOWS = 125
_CROWDED_SHARE = 0.8
_BACKGROUND_POWER = 10**-1.3
_USERS_DECAY = 0.998  # for each window of talk: about a quarter of a dB a second
_STOP_IN_A_CROWD_S = 0.2


class VoiceGate:
    def __init__(self, detect: Callable[[Samples], float]) -> None:
        self._detect = detect
        self._peak_power = self._users_power = 0.0
        self._talk: deque[bool] = deque(maxlen=_CROWD_WINDOWS)
        self._voice_ends = 0.0
        self.voiced = False
        self.guessing = False  # the first hint of silence counts as a stop

    def judge(self, window: Samples, ends: float, threshold: float) -> VoiceStarted | VoiceStopped | None:
        """Takes each window in turn, with the time at which it ends."""
        probability = self._detect(window)
        begins = ends - len(window) / SPEECH_RATE
        self._peak_power *= _PEAK_DECAY
        self._talk.append(probability >= threshold * _HYSTERESIS)
        if probability >= threshold * (_HYSTERESIS if self.voiced else 1):
            powers = np.square(window).reshape(-1, _BLOCK).sum(axis=1)
            power = float(powers.sum()) / len(powers)
            self._peak_power = max(self._peak_power, power)
            self._users_power = max(self._users_power * _USERS_DECAY, power)
            is_background = power < self._users_power * _BACKGROUND_POWER and self._is_crowded
            if not is_background and len(loud := np.flatnonzero(powers > self._peak_power * _QUIET_POWER)):
                self._voice_ends = begins + (int(loud[-1]) + 1) * _BLOCK / SPEECH_RATE
                if not self.voiced:
                    self.voiced = True
                    return VoiceStarted(begins)
        if self.voiced and ends - self._voice_ends >= self._patience(probability) - 1e-6:
            self.voiced = False
            return VoiceStopped(self._voice_ends)
        return None

    @property
    def _is_crowded(self) -> bool:
        return sum(self._talk) > _CROWDED_SHARE * _CROWD_WINDOWS

    def _patience(self, probability: float) -> float:
        if self._is_crowded:
            return _STOP_IN_A_CROWD_S
        if self.guessing:
            return _GUESSED_STOP_S
        return _STOP_WHILE_SURE_S if probability >= _SURE else _STOP_S
