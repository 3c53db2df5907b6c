"""Models that are too large for CI. GGUFS names a folder with smollm2.gguf (1.7B) and smollm3.gguf."""

import contextlib
import os
from pathlib import Path

import pytest

from duplex import DuplexSession, Models, events
from duplex.runtime.lanes import model_threads
from duplex_bridges import FunctionBridge
from tests.e2e.servers import running

GGUFS = Path(os.environ.get("GGUFS", ""))
CHECKPOINTS = {"smollm2": "HuggingFaceTB/SmolLM2-1.7B-Instruct", "smollm3": "HuggingFaceTB/SmolLM3-3B"}
MODELFILES = {
    "smollm2": "FROM ./smollm2.gguf\nPARAMETER repeat_penalty 1",
    "smollm3": (Path(__file__).parents[3] / "examples/ollama/smollm3.Modelfile").read_text(),
}

pytestmark = [pytest.mark.servers, pytest.mark.skipif("GGUFS" not in os.environ, reason="GGUFS is not set")]


@contextlib.contextmanager
def llm_on(runner, model, folder):
    if runner == "torch":
        yield CHECKPOINTS[model]
    elif runner == "llama_cpp":
        with running.llama_cpp(folder, GGUFS / f"{model}.gguf", 4096, model_threads()) as server:
            yield server.url
    else:
        with running.ollama(folder) as server:
            server.create(model, MODELFILES[model].replace("./", f"{GGUFS.absolute()}/"))
            yield server.url


async def answer(session: DuplexSession, question):
    session.push_text(question)
    async for event in session:
        assert not isinstance(event, events.Failure), event
        if isinstance(event, events.ReplyEnded) and event.item:
            return event
    raise AssertionError("the call ended")


@pytest.mark.parametrize("model", CHECKPOINTS)
@pytest.mark.parametrize("runner", ["ollama", "llama_cpp", "torch"])
async def test_a_tool_is_called_and_its_result_is_told(runner, model, tmp_path):
    def get_weather(city: str) -> str:
        """The weather in a city right now."""
        cities.append(city)
        return "Snow, and 17 degrees below zero."

    cities = []
    with llm_on(runner, model, tmp_path) as llm:
        models = Models(llm=llm, stt=None, tts=None, bridge=FunctionBridge([get_weather]), timeout=900)
        async with models, models.session() as session:
            text = (await answer(session, "What is the weather in Oslo?")).item.text
    assert cities == ["Oslo"] and "17" in text and not {"<", "{"} & set(text)


@pytest.mark.parametrize("runner", ["ollama", "llama_cpp", "torch"])
async def test_thinking_is_off_unless_asked_for_and_never_shown(runner, tmp_path):
    thought = {}
    with llm_on(runner, "smollm3", tmp_path) as llm:
        for thinking in (False, True):
            models = Models(llm=llm, stt=None, tts=None, thinking=thinking, timeout=900)
            async with models, models.session() as session:
                ended = await answer(session, "What is 6 times 7?")
            assert "42" in ended.item.text and "think" not in ended.item.text and len(ended.item.text) < 200
            thought[thinking] = ended.usage.output_tokens - len(ended.item.text) // 2
    assert thought[True] > 20 > thought[False]
