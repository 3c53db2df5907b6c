"""The Kimi-Audio adapter."""

import functools
from collections.abc import AsyncGenerator
from dataclasses import replace

from duplex import DuplexCapability, Engine, InputError, OutputChunk, Request, Sampling, SetupError
from duplex_adapters.audio_chat import AudioChatAdapter, AudioChatPolicy
from duplex_adapters.kimi_audio.port import Port
from duplex_adapters.kimi_audio.prompt import Output
from duplex_adapters.kimi_audio.runtime import KimiRuntime, speak, write


class KimiAudioAdapter(AudioChatAdapter):
    """`model` is a vLLM engine, or a runtime that takes both streams.

    `output` is "text", or "both" for the model's own voice. That needs a runtime, and is its default.
    """

    default_llm = "moonshotai/Kimi-Audio-7B-Instruct"
    needs_vllm = True
    max_clips = 5  # vLLM's port takes one
    clip_seconds = 30.0
    tokens_per_second = 13.0  # the model's 12.5, which the port rounds up
    context_tokens = 8192

    def __init__(
        self,
        model: Engine | KimiRuntime,
        *,
        output: Output | None = None,
        max_clips: int | None = None,
        context_tokens: int | None = None,
        noises: bool = True,
        sampling: Sampling | None = None,
        policy: AudioChatPolicy | None = None,
    ) -> None:
        if output not in (None, "text", "both"):
            raise InputError(f"output is 'text', or 'both' for text with speech, not {output!r}")
        if not isinstance(model, Engine | KimiRuntime):
            raise InputError(f"Kimi-Audio takes a vLLM engine or a KimiRuntime, not {type(model).__name__}")
        if output == "both" and isinstance(model, Engine):
            raise SetupError(
                "vLLM's Kimi-Audio gives text only, so it cannot speak in its own voice: "
                "leave the output as text, and --tts speaks it"
            )
        self._has_runtime = isinstance(model, KimiRuntime)
        self._voice = model if isinstance(model, KimiRuntime) and output != "text" else None
        super().__init__(
            Port(model) if isinstance(model, Engine) else functools.partial(write, model),
            max_clips=max_clips,
            context_tokens=context_tokens,
            noises=noises,
            sampling=sampling,
            policy=policy,
        )

    def capabilities(self) -> DuplexCapability:
        return replace(super().capabilities(), audio_out=self._voice is not None)

    def _ask(self, request: Request) -> AsyncGenerator[OutputChunk, None]:
        if self._has_runtime and not request.sampling.max_tokens:  # a runtime knows no context to stop at
            request = replace(request, sampling=replace(request.sampling, max_tokens=self.context_tokens))
        return speak(self._voice, request) if self._voice else super()._ask(request)
