"""Whisper in this process, on CTranslate2 with 8-bit weights."""

import functools
import json
import re
from pathlib import Path

import numpy as np

from duplex.errors import InputError, ModelError, SetupError
from duplex.media import SPEECH_RATE, Audio
from duplex.media.audio import Samples
from duplex.media.pauses import TENTH, loudness, split_at_pauses
from duplex.runtime.extras import require
from duplex.runtime.failures import failing_as
from duplex.runtime.hub import WEIGHTS_AND_CONFIG, converted, fetch
from duplex.runtime.lanes import CPU_LANE, LOADING_LANE, SPEECH_PRIORITY, model_threads
from duplex.speech.base import Recognizer, primary_language

WHISPER_BASE = "openai/whisper-base"

# Whisper pads everything to 30 s, and its cost follows the padded length. Under 8 s, or
# under twice the sound's length, it begins to mishear and to skip sentences.
_SHORTEST_WINDOW = 8 * SPEECH_RATE
_LONGEST_WINDOW = 30 * SPEECH_RATE
_LONGEST_PART = _LONGEST_WINDOW - 2 * SPEECH_RATE  # it needs silence after the sound
_ENCODER_STEP = 320
_MOST_PASSES = 4
_LOUD = 0.2  # of the loudest tenth of a second
_FEWEST_LOUD_TENTHS = 3
_LONG_RECORDING_PRIORITY = 1
_MOST_TOKENS_A_SECOND = 16
_NO_SPEECH_PROBABILITY = 0.6
_SOUND_LABEL = re.compile(r"\[[^\]]*\]|\*[^*]*\*|^\s*\([^)]*\)\s*$|♪")


class WhisperRecognizer(Recognizer):
    """`model` is a Whisper checkpoint, converted on first use and cached, or a CTranslate2 one."""

    def __init__(self, model: str) -> None:
        require("local", "running Whisper in this process", "torch", "transformers")
        self._name = model
        self._whisper: _Whisper | None = None

    @property
    def uses_cpu(self) -> bool:
        return True

    async def start(self) -> None:
        await self._loaded()

    async def _loaded(self) -> "_Whisper":
        self._whisper = self._whisper or await LOADING_LANE.run(lambda: _load(self._name))
        return self._whisper

    async def transcribe(self, audio: Audio, language: str | None) -> str:
        read = functools.partial((await self._loaded()).read, language=language)
        # A long recording gives way to other calls' speech and tokens.
        parts = list(split_at_pauses(audio.resampled(SPEECH_RATE).samples, _LONGEST_PART // 2, _LONGEST_PART))
        priority = SPEECH_PRIORITY if len(parts) == 1 else _LONG_RECORDING_PRIORITY
        with failing_as(ModelError, f"'{self._name}' failed"):
            texts = [await CPU_LANE.run(functools.partial(read, part), priority) for part in parts]
        return " ".join(filter(None, texts))


class _Whisper:
    def __init__(self, folder: Path) -> None:
        import ctranslate2
        from faster_whisper.feature_extractor import FeatureExtractor
        from tokenizers import Tokenizer

        self._model = ctranslate2.models.Whisper(
            str(folder), compute_type="int8", intra_threads=model_threads()
        )
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        vocabulary = self._tokenizer.get_vocab()
        self._first_special: int = vocabulary["<|endoftext|>"]
        self._first_time: int = vocabulary["<|notimestamps|>"] + 1
        self._features = FeatureExtractor(feature_size=self._model.n_mels)
        self._as_storage = ctranslate2.StorageView.from_array

    def read(self, samples: Samples, language: str | None) -> str:
        """Whisper may stop at a pause, so it is given again whatever sound follows its last timestamp."""
        texts, loud = [], loudness(samples).max(initial=0) * _LOUD
        for _ in range(_MOST_PASSES):
            text, end = self._read_once(samples, language)
            texts.append(text)
            samples = samples[end:]
            if not (text and end) or np.count_nonzero(loudness(samples) > loud) < _FEWEST_LOUD_TENTHS:
                break
        return " ".join(" ".join(texts).split())

    def _read_once(self, samples: Samples, language: str | None) -> tuple[str, int]:
        """The words, and the sample at which they end."""
        CPU_LANE.give_way()
        window = min(max(2 * len(samples), _SHORTEST_WINDOW), _LONGEST_WINDOW)
        window += -window % _ENCODER_STEP
        features = self._features(np.pad(samples, (0, window - len(samples))), padding=0)
        encoded = self._model.encode(self._as_storage(np.ascontiguousarray(features[None])))
        CPU_LANE.give_way()
        # Timestamps stay on: in a short window, they are what stops Whisper from repeating itself.
        prompt = ["<|startoftranscript|>"]
        if self._model.is_multilingual:
            token = (
                self._language_token(language) if language else self._model.detect_language(encoded)[0][0][0]
            )
            prompt += [token, "<|transcribe|>"]
        most_tokens = 16 + _MOST_TOKENS_A_SECOND * len(samples) // SPEECH_RATE
        (result,) = self._model.generate(
            encoded, [prompt], beam_size=1, max_length=min(448, 2 * most_tokens), return_no_speech_prob=True
        )
        if result.no_speech_prob > _NO_SPEECH_PROBABILITY:
            return "", 0
        tokens, end = self._within(result.sequences_ids[0], len(samples))
        return _SOUND_LABEL.sub("", self._tokenizer.decode(tokens)), end

    def _within(self, tokens: list[int], length: int) -> tuple[list[int], int]:
        """What Whisper places after the end of the sound is a repeat, or invented."""
        kept, end = [], length
        for token in tokens:
            if token < self._first_special:
                kept.append(token)
                end = length
            elif (
                token >= self._first_time
                and (end := (token - self._first_time) * _ENCODER_STEP) > length - TENTH
            ):
                break
        return kept, end

    def _language_token(self, language: str) -> str:
        token = f"<|{primary_language(language)}|>"
        if self._tokenizer.token_to_id(token) is None:
            raise InputError(f"Whisper has no such language: {language!r} is not a code such as en or de")
        return token


@functools.cache
def _load(name: str) -> _Whisper:
    folder = fetch(name, (*WEIGHTS_AND_CONFIG, "model.bin"))
    with failing_as(SetupError, f"cannot load '{name}' as a Whisper model"):
        whisper = _Whisper(folder if (folder / "model.bin").exists() else _converted(folder))
    whisper.read(np.zeros(SPEECH_RATE, np.float32), None)
    return whisper


def _converted(source: Path) -> Path:
    config = json.loads((source / "config.json").read_text())
    if (kind := config.get("model_type")) != "whisper":
        raise ValueError(f"it is a '{kind}' model")
    if "quantization_config" in config:  # the converter would take its integers for weights
        raise ValueError("it is quantized: give the original, or serve this one with vLLM and give the URL")
    return converted(source, "whisper-int8", _convert)


def _convert(source: Path, target: Path) -> None:
    from ctranslate2.converters import TransformersConverter
    from transformers import AutoTokenizer

    TransformersConverter(str(source)).convert(str(target), quantization="int8")
    AutoTokenizer.from_pretrained(source).backend_tokenizer.save(str(target / "tokenizer.json"))
