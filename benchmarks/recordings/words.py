"""Word error, delay and CPU of a recognizer, on recordings with their text in a .txt beside each."""

import re
import time
from pathlib import Path
from statistics import median

from benchmarks.clips import word_edits
from benchmarks.recordings.hearing import pauses_in, read, recordings_in
from duplex.media import SPEECH_RATE
from duplex.speech import Recognizer
from duplex.turns.phrases import words_in

_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
sixteen seventeen eighteen nineteen""".split()
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()
_NUMBERS = {word: str(n) for n, word in enumerate(_SMALL)} | {"oh": "0", "mister": "mr", "missus": "mrs"}


def plain(text: str) -> list[str]:
    """Each digit is a word, however it was written, so that "52" is no error for "fifty two"."""
    text = " ".join(words_in(text))
    for digit, word in enumerate(_TENS, 2):
        text = re.sub(rf"\b{word}\b(?= (?:{'|'.join(_SMALL[1:10])})\b)", str(digit), text)
        text = re.sub(rf"\b{word}\b", f"{digit}0", text)
    return re.findall(r"\d|[^\s\d]+", " ".join(_NUMBERS.get(word, word) for word in text.split()))


async def measure(folder: Path, recognizer: Recognizer, language: str | None) -> dict[str, float]:
    wrong, total, delays, seconds, cpu = [0, 0], [0, 0], [], 0.0, time.process_time()
    for file in recordings_in(folder):
        samples, said = read(file, peak=0.4), plain(file.with_suffix(".txt").read_text("utf-8-sig"))
        last = (await pauses_in(samples, recognizer, language))[-1:]
        heard = plain(" ".join(pause.turn.transcript or "" for pause in last))
        for kind, (expected, got) in enumerate([(said, heard), ("".join(said), "".join(heard))]):
            wrong[kind] += word_edits(expected, got)
            total[kind] += len(expected)
        delays += [pause.ready - pause.began for pause in last]
        seconds += len(samples) / SPEECH_RATE
    return {
        "word error %": 100 * wrong[0] / total[0],
        "letter error %": 100 * wrong[1] / total[1],  # fairer to spellings, which may be written as one word
        "last sound to words, median ms": 1000 * median(delays),
        "CPU ms for a second of speech": 1000 * (time.process_time() - cpu) / seconds,
    }
