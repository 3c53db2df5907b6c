"""Models in this process that raise, and the hub's progress bars."""

import asyncio
import contextlib
import io
import weakref
from unittest import mock

import pytest

from duplex import Audio, DuplexSession, Message, ModelError, Request, SessionConfig
from duplex.engines import TorchEngine
from duplex.events import Failure, ReplyEnded
from duplex.runtime.hub import fetch
from duplex.runtime.lanes import CPU_LANE
from duplex.speech import DEFAULT_TTS, PiperSynthesizer, Voice, WhisperRecognizer
from duplex.speech.whisper import WHISPER_BASE
from duplex_adapters.cascade import CascadeAdapter
from tests.e2e.checkpoints import TEXT_MODEL as MODEL
from tests.support.fakes import tone

pytestmark = pytest.mark.models


@contextlib.contextmanager
def running_out_of_memory(after_passes):
    """Once, halfway through the layers. Yields a list that gains a weak reference to that pass's tensor."""
    import torch

    tensors, countdown = [], iter(range(after_passes, -9999, -1))

    def hook(layer, arguments):
        if hasattr(layer, "self_attn") and layer.self_attn.layer_idx == 15 and next(countdown) == 0:
            tensors.append(weakref.ref(arguments[0]))
            raise torch.OutOfMemoryError("out of memory")

    with torch.nn.modules.module.register_module_forward_pre_hook(hook):
        yield tensors


@pytest.mark.parametrize(("after_passes", "reuses_prefixes"), [(0, True), (2, True), (2, False)])
async def test_a_pass_that_raises_fails_one_reply_and_frees_its_tensors(
    after_passes, reuses_prefixes, reuse_no_prefixes
):
    async def ask(text):
        session.push_text(text)
        while not isinstance(event := await anext(events), ReplyEnded):
            failures.extend([event.error] if isinstance(event, Failure) else [])
        return event

    if not reuses_prefixes:
        reuse_no_prefixes()
    failures, config = [], SessionConfig(spoken=False, max_output_tokens=12)
    async with (
        TorchEngine(MODEL, device="cpu") as engine,
        DuplexSession(CascadeAdapter(engine), stt=None, tts=None, config=config) as session,
        asyncio.timeout(300),
    ):
        events = aiter(session)
        with running_out_of_memory(after_passes) as tensors:
            assert (await ask("The capital of France is Paris.")).status == "failed"
        assert await CPU_LANE.run(tensors[0]) is None
        assert "Paris" in (await ask("What is the capital of France?")).item.text
    assert [str(error) for error in failures] == [f"'{MODEL}' failed: out of memory"]


async def test_reading_ahead_fails_as_a_model_does():
    """Adapters pass over a ModelError there, as the reply will meet it too."""
    async with TorchEngine(MODEL, device="cpu") as engine:
        with running_out_of_memory(0), pytest.raises(ModelError, match="out of memory"):
            await engine.prepare(Request([Message("user", "Hello")]))


async def test_a_recognizer_or_a_voice_that_raises_keeps_the_words_after_the_colon():
    fault = {"side_effect": RuntimeError("private words")}
    async with WhisperRecognizer(WHISPER_BASE) as stt, PiperSynthesizer(DEFAULT_TTS) as tts:
        with (
            mock.patch("faster_whisper.feature_extractor.FeatureExtractor.__call__", **fault),
            pytest.raises(ModelError) as hearing,
        ):
            await stt.transcribe(Audio(tone(1, 16_000), 16_000), None)
        with mock.patch("piper.PiperVoice.synthesize", **fault), pytest.raises(ModelError) as speaking:
            await anext(tts.synthesize("Hello.", Voice()))
    assert str(hearing.value) == f"'{WHISPER_BASE}' failed: private words"
    assert str(speaking.value) == f"'{DEFAULT_TTS}' failed: private words"


def test_a_cached_model_shows_no_progress_bar(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    fetch(MODEL)
    monkeypatch.setattr("sys.stderr", terminal := Terminal())
    assert (fetch(MODEL) / "config.json").exists()
    assert "%|" not in terminal.getvalue() and "\r" not in terminal.getvalue()
