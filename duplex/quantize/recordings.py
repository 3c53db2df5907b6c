"""A folder of recordings, as clips to calibrate on."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn, TypeVar

import numpy as np
from tqdm import tqdm

from duplex.errors import InputError
from duplex.media import SPEECH_RATE, Audio
from duplex.media.pauses import split_at_pauses

logger = logging.getLogger(__name__)

T = TypeVar("T")

AUDIO_SUFFIXES = frozenset(
    ".3gp .aac .ac3 .aif .aifc .aiff .amr .ape .au .caf .flac .m4a .m4b .mka .mkv .mov .mp2 .mp3 .mp4 "
    ".mpga .oga .ogg .opus .sph .spx .w64 .wav .wave .webm .wma .wv".split()
)
_SHORTEST_S = 0.1
_MOST_NAMED = 5


@dataclass(frozen=True)
class Clip:
    file: Path
    audio: Audio
    transcript: str | None


def find_recordings(folder: Path) -> list[Path]:
    """The audio files in `folder` and below it."""
    files = sorted(_visible_files(folder))
    recordings = [file for file in files if file.suffix.lower() in AUDIO_SUFFIXES]
    if not recordings:
        raise InputError(f"'{folder}' holds no audio files, such as .wav, .flac, .mp3, .m4a or .ogg")
    if others := [file for file in files if file.suffix.lower() not in AUDIO_SUFFIXES]:
        logger.info("Not read as audio: %s", some_of([f"'{file}'" for file in others]))
    return recordings


def read_clips(
    recordings: Sequence[Path], transcripts: Mapping[Path, str], longest_s: float, most: int
) -> list[Clip]:
    """At most `most` clips, spread over the recordings. Only those that are used are decoded."""
    # Small files go first, so that long ones know how many clips are left for them.
    chosen = sorted(_spread(recordings, most), key=lambda file: file.stat().st_size if file.exists() else 0)
    longest = int(longest_s * SPEECH_RATE)
    clips: list[Clip] = []
    failures, unaligned = [], []
    for done, file in enumerate(tqdm(chosen, desc="Reading recordings", unit="file")):
        try:
            audio = _read(file)
        except InputError as error:
            failures.append(str(error))
            continue
        parts = list(split_at_pauses(audio.samples, longest // 2, longest))
        if len(parts) > 1 and file in transcripts:
            unaligned.append(f"'{file}'")
        transcript = transcripts.get(file) if len(parts) == 1 else None
        share = (most - len(clips)) // (len(chosen) - done)
        clips += [Clip(file, Audio(part.copy(), SPEECH_RATE), transcript) for part in _spread(parts, share)]
    if failures:
        raise InputError(some_of(sorted(failures), "; "))
    if unaligned:
        logger.warning(
            "Longer than %g s, so used in parts and without the transcript: %s", longest_s, some_of(unaligned)
        )
    return clips


def some_of(names: Sequence[str], separator: str = ", ") -> str:
    more = len(names) - _MOST_NAMED
    return separator.join(names[:_MOST_NAMED]) + (f"{separator}and {more} more" if more > 0 else "")


def _visible_files(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> NoReturn:
        raise InputError(f"cannot read the folder '{error.filename}': {error.strerror}") from error

    seen = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := Path(parent).resolve()) in seen:  # links may lead in a circle
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in names if not name.startswith("."))


def _read(file: Path) -> Audio:
    audio = Audio.read(file)
    if audio.seconds < _SHORTEST_S:
        raise InputError(f"'{file}' is too short to hold speech")
    if not np.isfinite(audio.samples).all():
        raise InputError(f"'{file}' holds samples that are not numbers")
    return audio.resampled(SPEECH_RATE)


def _spread(items: Sequence[T], most: int) -> list[T]:
    count = min(most, len(items))
    return [items[place * len(items) // count] for place in range(count)]
