"""Whisper: the encoder's and the decoder's linear layers."""

import math
from typing import Any

from duplex import Audio, literal
from duplex.errors import InputError
from duplex.quantize.recipe import Recipe, Sample

_SAMPLES_A_FRAME = 320
_READS_FRAMES = r"\.encoder\.|\.encoder_attn\.[kv]_proj$"
_MOST_TOKENS_A_SECOND = 16


class WhisperRecipe(Recipe):
    architecture = "WhisperForConditionalGeneration"
    blocks = ("WhisperEncoderLayer", "WhisperDecoderLayer")
    ignore = ("proj_out",)  # it shares its weights with the token embeddings

    def __init__(self, network: Any, processor: Any) -> None:
        import torch

        # Making a sample runs the model.
        super().__init__(network.to("cuda" if torch.cuda.is_available() else "cpu"), processor)

    def sample(self, audio: Audio, transcript: str | None) -> Sample:
        import torch

        heard = self.processor.feature_extractor(audio.samples, sampling_rate=audio.rate, return_tensors="pt")
        features = heard.input_features.to(self.network.device, self.network.dtype)
        with torch.no_grad():
            encoded = self.network.model.encoder(features)
            prompt = self._prompt(encoded)
            room = self.network.config.max_target_positions - len(prompt)
            if transcript:
                words = self.processor.tokenizer.encode(" " + literal(transcript), add_special_tokens=False)
            else:
                most = min(room, math.ceil(_MOST_TOKENS_A_SECOND * audio.seconds))
                words = self._transcribe(encoded, torch.tensor([prompt], device=features.device), most)
        if len(words) > room:
            raise InputError(f"its transcript is {len(words)} tokens long, and Whisper takes {room}")
        return Sample(
            {"input_features": features.cpu(), "decoder_input_ids": torch.tensor([prompt + words])},
            unpadded={_READS_FRAMES: math.ceil(len(audio.samples) / _SAMPLES_A_FRAME)},
        )

    def _prompt(self, encoded: Any) -> list[int]:
        settings = self.network.generation_config
        task = []
        if getattr(settings, "is_multilingual", False):
            language = self.network.detect_language(encoder_outputs=encoded)
            task = [int(language[0]), settings.task_to_id["transcribe"]]
        no_times = self.processor.tokenizer.convert_tokens_to_ids("<|notimestamps|>")
        return [self.network.config.decoder_start_token_id, *task, no_times]

    def _transcribe(self, encoded: Any, prompt: Any, most_tokens: int) -> list[int]:
        from transformers import GenerationMixin

        # Whisper's own generate would make a prompt again, and go on to further windows.
        tokens = GenerationMixin.generate(
            self.network, encoder_outputs=encoded, decoder_input_ids=prompt, max_new_tokens=most_tokens
        )
        end = self.processor.tokenizer.eos_token_id
        return [token for token in tokens[0, prompt.shape[1] :].tolist() if token != end]
