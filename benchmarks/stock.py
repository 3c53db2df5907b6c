"""Whisper base, the chat model and the voice as their own libraries run them, with no tuning."""

import torch
import transformers
from piper import PiperVoice

from duplex import Audio
from duplex.models import DEFAULT_LLM
from duplex.runtime.hub import fetch
from duplex.speech import DEFAULT_TTS
from duplex.speech.piper import DEFAULT_VOICE
from duplex.speech.whisper import WHISPER_BASE
from duplex_adapters.cascade.adapter import DEFAULT_INSTRUCTIONS

transformers.logging.set_verbosity_error()


class StockWhisper:
    def __init__(self) -> None:
        self._processor = transformers.AutoProcessor.from_pretrained(folder := fetch(WHISPER_BASE))
        self._model = transformers.WhisperForConditionalGeneration.from_pretrained(folder)

    def transcribe(self, audio: Audio) -> str:
        inputs = self._processor(audio.resampled(16_000).samples, sampling_rate=16_000, return_tensors="pt")
        tokens = self._model.generate(**inputs, language="en")
        return str(self._processor.decode(tokens[0], skip_special_tokens=True)).strip()


class StockChat:
    def __init__(self) -> None:
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(folder := fetch(DEFAULT_LLM))
        self._model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        vocabulary = self._tokenizer.get_vocab()
        self._stops = [self._model.generation_config.eos_token_id, *(vocabulary[mark] for mark in ".?!")]

    def first_sentence(self, question: str) -> str:
        turns = (("system", DEFAULT_INSTRUCTIONS), ("user", question))
        messages = [{"role": role, "content": text} for role, text in turns]
        inputs = self._tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_tensors="pt"
        )
        tokens = self._model.generate(**inputs, max_new_tokens=60, eos_token_id=self._stops, use_cache=True)
        return str(
            self._tokenizer.decode(tokens[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
        )


def load_stock_voice() -> PiperVoice:
    folder = fetch(DEFAULT_TTS, (f"*{DEFAULT_VOICE}.onnx*",))
    return PiperVoice.load(next(folder.rglob(f"{DEFAULT_VOICE}.onnx")))
