"""Qwen2-Audio: the language model's linear layers. vLLM runs the audio encoder only at full precision."""

from typing import Any

from duplex import Audio, literal
from duplex.quantize.recipe import Recipe, Sample


class Qwen2AudioRecipe(Recipe):
    architecture = "Qwen2AudioForConditionalGeneration"
    blocks = ("Qwen2DecoderLayer",)
    ignore = ("re:.*audio_tower.*", "re:.*multi_modal_projector.*", "re:.*lm_head")

    @property
    def calibrated(self) -> Any:
        """Without the head, which stays as it is, and whose forward llm-compressor cannot trace."""
        return self.network.base_model

    def sample(self, audio: Audio, transcript: str | None) -> Sample:
        """The model drops the padded frames itself, before they reach the language model."""
        question = [{"type": "audio", "audio": ""}]
        chat: list[dict[str, object]] = [{"role": "user", "content": question}]
        if transcript:
            question.append({"type": "text", "text": "Transcribe this."})
            chat.append({"role": "assistant", "content": literal(transcript)})
        text = self.processor.apply_chat_template(chat, add_generation_prompt=not transcript, tokenize=False)
        inputs = self.processor(
            text=text, audio=[audio.samples], sampling_rate=audio.rate, return_tensors="pt"
        )
        return Sample({name: inputs[name] for name in self.processor.model_input_names})
