"""Holds the microphone's recent sound, and finds where the voice starts and stops."""

from collections.abc import Callable, Iterator

import numpy as np

from duplex.errors import InputError
from duplex.media import SPEECH_RATE, Audio
from duplex.media.audio import Resampler, Samples, join
from duplex.turns.echo import EchoRejector
from duplex.turns.gate import VoiceGate
from duplex.turns.noise import NoiseFloor
from duplex.turns.signals import VoiceStarted, VoiceStopped
from duplex.turns.vad import WINDOW

MOST_BUFFERED_S = 360.0

_SAMPLE_BYTES = 4
_WINDOWS_PER_STEP = 16  # a file sent at once must not hold up the other calls' tick
_STALL_S = 0.4
_NETWORK_STALL_S = 2.5
_RECORDING_LEAD_S = 0.5
_MOST_RAW_S = 0.2


class Listener:
    """Its times are seconds of sound, so a late or bunched delivery is not mistaken for a pause."""

    def __init__(
        self, detect: Callable[[Samples], float], on_samples: Callable[[Samples], None] | None
    ) -> None:
        self._on_samples = on_samples
        self.gate = VoiceGate(detect)
        self._echo = EchoRejector()
        self._pushed_at = 0.0
        self._resampler = Resampler(SPEECH_RATE)
        # Converted in the tick: a few packets at once, and one call after another, is several times cheaper.
        self._raw: list[Audio] = []
        self._raw_seconds = 0.0
        self._raw_noise = NoiseFloor()
        self._has_news = False
        self._buffer = bytearray()
        self._first = 0  # the index of the buffer's first sample
        self._judged = 0
        self._next_due = 0.0
        self._is_padding = self._is_live = False
        self._sent_until: float | None = None  # when the sound so far would end, if played as it came
        self.padded = 0.0  # seconds of silence that stand in for sound that never came

    @property
    def now(self) -> float:
        """How far the sound has been judged."""
        return self._judged / SPEECH_RATE

    @property
    def start(self) -> float:
        return self._first / SPEECH_RATE

    @property
    def end(self) -> float:
        self._convert()
        return self._converted / SPEECH_RATE

    def push(self, audio: Audio, clock: float) -> None:
        if self._converted / SPEECH_RATE + self._raw_seconds + audio.seconds - self.start > MOST_BUFFERED_S:
            raise InputError(
                f"the input buffer holds at most {MOST_BUFFERED_S:g} s of audio: commit or clear it",
                code="input_audio_buffer_full",
            )
        if self._raw and self._raw[0].rate != audio.rate:
            self._convert()
        self._raw.append(audio)
        self._raw_seconds += audio.seconds
        if self._raw_seconds > _MOST_RAW_S or not audio.seconds:
            self._convert()
        elif not self._raw_noise.covers(audio.samples, may_rise=not self.gate.voiced):
            self._has_news = True
        # Held packets catch up with the clock, and only a recording gets ahead of it.
        begins = clock if self._sent_until is None else max(self._sent_until, clock - _NETWORK_STALL_S)
        self._is_live = begins - clock < _RECORDING_LEAD_S and audio.seconds < _NETWORK_STALL_S
        self._sent_until = min(begins + audio.seconds, clock + _NETWORK_STALL_S)
        self._next_due, self._is_padding = clock + min(audio.seconds, 2.0), False
        self._pushed_at = clock

    def note_played(self, audio: Audio, clock: float) -> None:
        if (ahead := clock - self._pushed_at) < _STALL_S:  # a microphone that is off hears no echo
            self._echo.play(audio, ahead + self._raw_seconds)

    def is_all_echo(self, since: float) -> bool:
        return self._echo.is_all_echo(since)

    def pad_if_stalled(self, clock: float, sounds_over: bool) -> None:
        """A microphone that was muted, or a file that ends on its last word, must still end its turn.

        But live sound that breaks off in mid-sentence is more likely held up in the network.
        """
        patience = _NETWORK_STALL_S if self._is_live and not sounds_over else _STALL_S
        if (gap := clock - self._next_due) > (0 if self._is_padding else patience):
            self._convert()
            self._append(np.zeros(round(gap * SPEECH_RATE), np.float32))
            self._next_due, self._is_padding, self.padded = clock, True, self.padded + gap

    @property
    def is_waiting(self) -> bool:
        """Whether it has only noise that it is letting gather, or less than a window."""
        return not self._has_news and self._judged + WINDOW > self._converted

    def step(self, threshold: float, is_urgent: bool) -> Iterator[VoiceStarted | VoiceStopped | None]:
        """Judges the windows that are waiting, and yields for each what changed, if anything.

        Unless it `is_urgent`, mere noise is left to gather for a while.
        """
        fills_a_window = self._converted + self._raw_seconds * SPEECH_RATE >= self._judged + WINDOW
        if fills_a_window and (is_urgent or self._has_news):
            self._convert()
        for _ in range(_WINDOWS_PER_STEP):
            if self._judged + WINDOW > self._converted:
                return
            window = self._samples(self._judged, self._judged + WINDOW)
            self._judged += WINDOW
            yield self.gate.judge(window, self.now, threshold)

    def clip(self, start: float, end: float) -> Audio:
        """The sound between two times. What is not held, at the start, is silence."""
        first, last = round(start * SPEECH_RATE), round(end * SPEECH_RATE)
        held = self._samples(max(first, self._first), last)
        return Audio(np.pad(held, (self._first - first, 0)) if first < self._first else held, SPEECH_RATE)

    def forget_before(self, time: float) -> None:
        if (count := min(round(time * SPEECH_RATE), self._converted) - self._first) > 0:
            del self._buffer[: count * _SAMPLE_BYTES]
            self._first += count
            self._judged = max(self._judged, self._first)

    @property
    def _converted(self) -> int:
        return self._first + len(self._buffer) // _SAMPLE_BYTES

    def _convert(self) -> None:
        if raw := self._raw:
            self._raw, self._raw_seconds, self._has_news = [], 0.0, False
            whole = raw[0] if len(raw) == 1 else Audio(join(each.samples for each in raw), raw[0].rate)
            self._append(self._resampler.push(whole))

    def _append(self, samples: Samples) -> None:
        samples = self._echo.filter(samples)
        self._buffer += samples.tobytes()
        if self._on_samples:
            self._on_samples(samples)

    def _samples(self, first: int, last: int) -> Samples:
        span = slice((first - self._first) * _SAMPLE_BYTES, max(0, last - self._first) * _SAMPLE_BYTES)
        return np.frombuffer(self._buffer[span], np.float32)
