"""Finds out whether a call has echo, and only then takes it out of the microphone's sound."""

import numpy as np

from duplex.media import SPEECH_RATE, Audio
from duplex.media.audio import NO_SAMPLES, Floats, Samples, join
from duplex.turns.echo.played import Played
from duplex.turns.echo.room import (
    FRAME,
    HOP,
    REACH,
    WINDOW,
    Room,
    excess,
    find_delay,
    fit_room,
    spectra,
    speech_power,
)

_KEPT = 2 * SPEECH_RATE
_SAMPLE_BYTES = 4
_SHORTEST_CHECK = round(0.4 * SPEECH_RATE)
_RECHECK = SPEECH_RATE // 2
# The share of a stretch's power that may be over the ceiling, if it is all echo. Once the room is known,
# a louder stretch is more likely the user's soft voice than a louder loudspeaker.
_UNEXPLAINED = (0.15, 0.02)
_FITS_TO_KNOW = 4
_USERS_SHARE = 0.2  # of a frame's power, for the frame to be let through
_LEAK = 0.003


class EchoRejector:
    """Until it has found echo, it only keeps what was played and heard."""

    def __init__(self) -> None:
        self._played = Played()
        self._heard = bytearray()
        self._end = 0  # of the microphone's sound
        self._room: Room | None = None
        self._checked = self._fits = 0
        self._held = NO_SAMPLES
        self._overlap = np.zeros(HOP, np.float32)

    def play(self, audio: Audio, ahead: float) -> None:
        """`ahead` is how many seconds ago the microphone's newest sound came."""
        self._played.add(audio, self._end + ahead * SPEECH_RATE)

    def filter(self, samples: Samples) -> Samples:
        """With echo, the stream comes out up to 32 ms behind."""
        self._end += len(samples)
        self._heard += samples[-_KEPT:].tobytes()
        del self._heard[: -_KEPT * _SAMPLE_BYTES]
        if self._room is None:
            return samples
        if self._end >= self._checked + _RECHECK:
            self.is_all_echo(since=self._checked / SPEECH_RATE)  # follows the delay and the volume
        self._held = join([self._held, samples])
        if (frames := len(self._held) // HOP - 1) < 1:
            return NO_SAMPLES
        first, ready = self._end - len(self._held), self._held[: (frames + 1) * HOP]
        self._held = self._held[frames * HOP :]
        halves = self._clean(self._room, ready, first, frames).reshape(frames, 2, HOP)
        cleaned: Samples = halves[:, 0] + np.vstack([self._overlap, halves[:-1, 1]])
        self._overlap = halves[-1, 1]
        return cleaned.ravel()

    def is_all_echo(self, since: float) -> bool:
        """Whether the sound from then to now is the agent's own. If it is, this learns the room from it."""
        length = max(self._end - round(since * SPEECH_RATE), _SHORTEST_CHECK)
        samples = np.frombuffer(self._heard[-length * _SAMPLE_BYTES :], np.float32)
        first, self._checked = self._end - len(samples), self._end
        if len(samples) < FRAME or not self._played.sounds_after(first - REACH):
            return False
        heard = np.abs(spectra(samples)) ** 2
        delay = find_delay(self._played, samples, first)
        if delay is None or (room := fit_room(self._played, delay, heard, first)) is None:
            self._notice_if_gone(heard, first)
            return False
        unexplained = excess(heard, room.ceiling(self._played, first, len(heard)))
        is_known = self._fits >= _FITS_TO_KNOW
        if speech_power(unexplained).sum() > _UNEXPLAINED[is_known] * speech_power(heard).sum():
            return False
        earlier = self._room.gains if self._room else room.gains
        usual = (room.gains + 3 * earlier) / 4
        self._room = Room(delay, usual if is_known else np.maximum(room.gains, usual))
        self._fits += 1
        return True

    def _notice_if_gone(self, heard: Floats, first: int) -> None:
        """As when headphones are plugged in."""
        if room := self._room:
            expected = speech_power(room.ceiling(self._played, first, len(heard))).sum()
            if speech_power(heard).sum() < expected / 100:
                self._room = Room(room.delay, room.gains / 10)

    def _clean(self, room: Room, samples: Samples, first: int, frames: int) -> Samples:
        spectrum = spectra(samples)
        if self._played.sounds_after(first - REACH):
            heard, ceiling = np.abs(spectrum) ** 2, room.ceiling(self._played, first, frames)
            users = excess(heard, ceiling)
            has_user = speech_power(users) > _USERS_SHARE * speech_power(heard)
            spectrum *= np.maximum(np.sqrt(users / (heard + 1e-12)) * has_user[:, None], _LEAK)
        cleaned: Samples = (np.fft.irfft(spectrum) * WINDOW).astype(np.float32)
        return cleaned
