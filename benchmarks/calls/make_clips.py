"""Synthesizes each sentence of the two sets that has no clip yet. Needs `pip install onnx`.

A take is kept once Whisper small reads it back. That is not the model that the benchmark runs.
"""

import asyncio
import difflib
import functools
import itertools
import json
import re
import sys
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from piper import PiperVoice, SynthesisConfig

from benchmarks.clips import SETS, loudness, voiced_span
from duplex import Audio
from duplex.media import SPEECH_RATE
from duplex.media.audio import Samples, join
from duplex.runtime.hub import fetch
from duplex.speech import DEFAULT_TTS, Recognizer, WhisperRecognizer

READER = "openai/whisper-small"
TAKES_PER_SPEAKER = 4
LEAST_LIKENESS = 0.97
LONGEST_COMMA_S = 0.25  # Piper's own can last over a second
PAUSES_S = (0.5, 0.6, 0.7, 0.8, 0.9)
# As text, Piper would spell these out.
HUMS = {"Mm-hmm.": "ˈʌmm hˈʌmm?", "Mhm.": "ˈʌmhˈʌmm?", "Mm.": "ˈʌmmm.", "Hmm.": "hˈʌmmm.", "Hm.": "hˈmmm."}

_DIGITS = "zero one two three four five six seven eight nine".split()
_MARGIN_S = 0.05
_FADE = SPEECH_RATE * 15 // 1000
_STEP = 8  # three bits that lie under any room's noise, and would be a third of each file


@dataclass(frozen=True)
class Speaker:
    voice: str
    shift: float  # of pitch and formants
    pace: float
    level_db: float


_CORI, _JOHN, _LINDA = "en_GB-cori-high", "en_US-john-medium", "en_US-ljspeech-medium"
SPEAKERS = {
    "tuning": (
        Speaker(_CORI, 1.0, 1.0, -21),
        Speaker(_JOHN, 1.16, 1.1, -24),
        Speaker(_CORI, 0.85, 0.92, -26),
        Speaker(_LINDA, 0.84, 1.08, -22),
        Speaker(_CORI, 1.1, 1.1, -23),
        Speaker(_JOHN, 0.92, 0.95, -20),
    ),
    "held_out": (
        Speaker(_CORI, 0.95, 1.06, -21),
        Speaker(_JOHN, 0.88, 1.1, -23),
        Speaker(_CORI, 1.14, 0.94, -25),
        Speaker(_LINDA, 1.1, 0.95, -22),
        Speaker(_CORI, 0.8, 1.12, -26),
        Speaker(_JOHN, 1.22, 1.0, -20),
    ),
}


@functools.cache
def _load(voice: str) -> PiperVoice:
    folder = fetch(DEFAULT_TTS, (f"*{voice}.onnx*",))
    return PiperVoice.load(next(folder.rglob(f"{voice}.onnx")), include_alignments=True)


def _synthesize(sentence: str, speaker: Speaker) -> list[Audio]:
    """Spoken in one breath, then cut at the bar, so that the first part keeps its unfinished melody."""
    piper = _load(speaker.voice)
    parts = [
        HUMS.get(part) or " ".join(map("".join, piper.phonemize(part))).strip()
        for part in sentence.split(" | ")
    ]
    config = SynthesisConfig(length_scale=piper.config.length_scale * speaker.shift / speaker.pace)
    ids = piper.phonemes_to_ids(list(" ".join(parts)))
    samples, lengths = piper.phoneme_ids_to_audio(ids, config, include_alignments=True)
    if lengths is None:
        raise SystemExit("Piper needs the onnx package to tell where a word ends")
    cuts = [lengths[: len(piper.phonemes_to_ids(list(part))) - 1].sum() for part in parts[:-1]]
    rate = round(piper.config.sample_rate * speaker.shift)
    return [Audio(piece, rate).resampled(SPEECH_RATE) for piece in np.split(samples, cuts)]


def _muffled(samples: Samples) -> Samples:
    """As through closed lips."""
    hertz = np.fft.rfftfreq(len(samples), 1 / SPEECH_RATE)
    spectrum = np.fft.rfft(samples) * (0.03 + 1 / (1 + (hertz / 350) ** 4))
    return np.fft.irfft(spectrum, len(samples)).astype(np.float32)


def _tightened(audio: Audio) -> Audio:
    """Without the middle of any long silence."""
    levels, reach = loudness(audio), round(LONGEST_COMMA_S * 100)
    near_voice = np.convolve(np.square(levels) > levels.max() ** 2 / 1000, np.ones(reach))[reach // 2 :]
    kept = np.repeat(near_voice[: len(levels)] > 0, audio.rate // 100)
    return Audio(audio.samples[: len(kept)][kept], audio.rate)


def _trimmed(audio: Audio) -> Samples:
    start, end = (round(moment * SPEECH_RATE) for moment in voiced_span(audio))
    samples = audio.samples[max(0, start - _FADE) : end + _FADE].copy()
    samples[:_FADE] *= np.linspace(0, 1, _FADE)
    samples[-_FADE:] *= np.linspace(1, 0, _FADE)
    return samples


def _silence(seconds: float) -> Samples:
    return np.zeros(round(seconds * SPEECH_RATE), np.float32)


def _take(sentence: str, speaker: Speaker, pause_s: float) -> tuple[Audio, list[float]]:
    """The sound, and when its pause starts and ends if it has one."""
    first, *rest = (_trimmed(_tightened(part)) for part in _synthesize(sentence, speaker))
    if sentence in HUMS:
        first = _muffled(first)
    voice = Audio(join([first, *rest]), SPEECH_RATE)
    gain = min(10 ** (speaker.level_db / 20) / voice.level, 0.9 / float(np.abs(voice.samples).max()))
    pieces, pause = [_silence(_MARGIN_S), first], []
    if rest:
        pieces += [_silence(pause_s - 2 * _FADE / SPEECH_RATE), *rest]
        stops = _MARGIN_S + (len(first) - _FADE) / SPEECH_RATE
        pause = [round(stops, 3), round(stops + pause_s, 3)]
    return Audio(gain * join([*pieces, _silence(_MARGIN_S)]), SPEECH_RATE), pause


def _letters(text: str) -> str:
    spelled = re.sub(r"\d", lambda digit: _DIGITS[int(digit[0])], text.lower())
    letters = re.sub(r"\b(um|uh|ah|er)\b|[^a-z]", "", spelled)
    return "".join(letter for letter, _ in itertools.groupby(letters))


def _intelligible(text: str, heard: str) -> bool:
    if text in HUMS:  # any spelling will do, but not a word
        return bool(re.fullmatch(r"[uhm\W]+", heard.lower()))
    likeness = difflib.SequenceMatcher(None, _letters(text), _letters(heard), autojunk=False).ratio()
    return likeness >= LEAST_LIKENESS


def _write(audio: Audio, path: Path) -> None:
    pcm = (np.rint(audio.samples * 32768 / _STEP) * _STEP).astype(np.int16)
    frame = av.AudioFrame.from_ndarray(pcm[None], "s16", "mono")
    frame.sample_rate = audio.rate
    with av.open(str(path), "w") as file:
        stream = file.add_stream("flac", audio.rate, layout="mono")
        assert isinstance(stream, av.AudioStream)
        file.mux([*stream.encode(frame), *stream.encode(None)])


async def _make(
    path: Path, sentence: str, speakers: Sequence[Speaker], pause_s: float, reader: Recognizer
) -> dict[str, object]:
    """Its entry in the index, or nothing. What one speaker cannot say intelligibly, the next one tries."""
    text = sentence.replace(" | ", " ")
    for speaker, _ in itertools.product(speakers, range(TAKES_PER_SPEAKER)):
        audio, pause = _take(sentence, speaker, pause_s)
        if pause:  # the cut must not take a sound from the next word, or leave one to it
            first = Audio(audio.samples[: round((pause[1] - _MARGIN_S) * SPEECH_RATE)], SPEECH_RATE)
            if not _intelligible(sentence.split(" | ")[0], await reader.transcribe(first, "en")):
                continue
        heard = await reader.transcribe(audio, "en")
        if _intelligible(text, heard):
            _write(audio, path)
            voice = f"{speaker.voice}, pitch {speaker.shift:g}, pace {speaker.pace:g}"
            return {"text": text, "read_back": heard, "voice": voice} | ({"pause": pause} if pause else {})
    print(f"{path.parent.name}/{path.stem} is not intelligible", file=sys.stderr)
    return {}


async def main() -> bool:
    reader, complete = WhisperRecognizer(READER), True
    for name, folder in SETS.items():
        index = folder / "index.json"
        entries = {entry["file"]: entry for entry in json.loads(index.read_text())} if index.exists() else {}
        for kind, sentences in tomllib.loads((folder / "sentences.toml").read_text()).items():
            for number, sentence in enumerate(sentences):
                if (path := folder / f"{kind}_{number:02}.flac").exists():
                    continue
                first = number % len(SPEAKERS[name])
                speakers = SPEAKERS[name][first:] + SPEAKERS[name][:first]
                if entry := await _make(path, sentence, speakers, PAUSES_S[number % len(PAUSES_S)], reader):
                    entries[path.name] = {"file": path.name, "kind": kind} | entry
                    lines = (json.dumps(entries[file]) for file in sorted(entries))
                    index.write_text("[\n" + ",\n".join(lines) + "\n]\n")
                else:
                    complete = False
    return complete


if __name__ == "__main__":
    sys.exit(not asyncio.run(main()))
