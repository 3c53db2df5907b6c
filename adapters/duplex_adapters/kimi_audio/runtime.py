"""Kimi-Audio on a runtime of the user's that takes both streams, and can speak."""

import contextlib
from collections.abc import AsyncGenerator, Callable, Sequence
from dataclasses import dataclass, replace

from duplex import Audio, Delta, OutputChunk, Request, Sampling
from duplex.runtime.lanes import GPU_LANE
from duplex.speech.timing import word_marks
from duplex_adapters.kimi_audio.messages import to_kimi
from duplex_adapters.kimi_audio.prompt import KimiPrompt, Output, build_prompt


@dataclass(frozen=True, kw_only=True)
class KimiRuntime:
    """`generate` yields text and, if the prompt's output is "both", audio. Closing it must stop the model.

    The tokenizers may block: they run on a worker thread.
    """

    generate: Callable[[KimiPrompt, Sampling], AsyncGenerator[OutputChunk, None]]
    tokenize_text: Callable[[str], Sequence[int]]
    tokenize_audio: Callable[[Audio], Sequence[int]]


async def write(runtime: KimiRuntime, request: Request) -> AsyncGenerator[Delta, None]:
    async with contextlib.aclosing(await _start(runtime, request, "text")) as chunks:
        async for chunk in chunks:
            yield Delta(chunk.text, usage=chunk.usage)


async def speak(runtime: KimiRuntime, request: Request) -> AsyncGenerator[OutputChunk, None]:
    """The model's text runs far ahead of its voice, and history must hold only what was heard.

    So words wait for the sound that they would fill at an ordinary pace.
    """
    text, told, seconds = "", 0, 0.0
    async with contextlib.aclosing(await _start(runtime, request, "both")) as chunks:
        async for chunk in chunks:
            text += chunk.text
            seconds += chunk.audio.seconds if chunk.audio else 0.0
            reached = max([told, *(end for middle, end in word_marks(text, None) if middle <= seconds)])
            yield replace(chunk, text=text[told:reached])
            told = reached
    yield OutputChunk(text[told:])


async def _start(runtime: KimiRuntime, request: Request, output: Output) -> AsyncGenerator[OutputChunk, None]:
    def build() -> KimiPrompt:
        messages = to_kimi(request.messages)
        return build_prompt(messages, runtime.tokenize_text, runtime.tokenize_audio, output=output)

    return runtime.generate(await GPU_LANE.run(build, request.priority), request.sampling)
