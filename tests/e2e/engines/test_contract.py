"""What every engine must do.

`make test` runs torch, `make test-vllm` vLLM in process and at a URL, and `make test-servers` Ollama and
llama.cpp. Those two run a model that cannot see, and Ollama's tokens cannot be steered.
"""

import asyncio
import contextlib
import math
from dataclasses import replace

import pytest
from PIL import Image

from benchmarks.clips import load_clips
from duplex import (
    Audio,
    ContextOverflowError,
    Frame,
    MediaLimitError,
    Message,
    Models,
    Request,
    Sampling,
    Tool,
    ToolCall,
    as_engine,
)
from duplex.client import RealtimeClient
from duplex.server.run import serving
from tests.e2e.checkpoints import VISION_MODEL
from tests.support.fakes import tone

pytestmark = pytest.mark.asyncio(loop_scope="module")

CONTEXT = 2048
ARGUMENTS = {
    "max_model_len": CONTEXT,
    "limit_mm_per_prompt": {"image": 2, "video": 0},
    "mm_processor_kwargs": {"do_image_splitting": False},
}
FRANCE = [Message("user", "What is the capital of France?")]
COUNTING = [Message("user", "Go on counting, up to 5000: " + ", ".join(map(str, range(1, 30))) + ",")]
END_OF_UTTERANCE = 49279
ENDLESS = Sampling(max_tokens=1900, logit_bias={END_OF_UTTERANCE: -100, 2: -100})


@pytest.fixture(scope="module")
def model():
    return VISION_MODEL


ENGINES = [
    pytest.param("in_torch", marks=pytest.mark.models),
    pytest.param("in_vllm", marks=pytest.mark.vllm),
    pytest.param("at_a_vllm_server", marks=pytest.mark.vllm),
    pytest.param("at_llama_cpp", marks=pytest.mark.servers),
    pytest.param("at_ollama", marks=pytest.mark.servers),
]


@pytest.fixture(scope="module", params=ENGINES)
def running(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def steerable(engine):
    """It runs the vision model, whose token ids and pictures the test counts on."""
    if engine.profile.server in ("Ollama", "llama.cpp"):
        pytest.skip("it runs the text model")
    return engine


async def run(engine, messages, **sampling):
    return [delta async for delta in engine(Request(messages, Sampling(**{"max_tokens": 16} | sampling)))]


def text_of(deltas):
    return "".join(delta.text for delta in deltas)


async def test_it_streams_text_and_then_its_usage(engine):
    deltas = await run(engine, FRANCE, max_tokens=7)
    assert text_of(deltas).strip() == "The capital of France is Paris."
    assert [delta.usage for delta in deltas[:-1]] == [None] * (len(deltas) - 1)
    assert deltas[-1].usage.prompt_tokens == {"Ollama": 16, "llama.cpp": 37}.get(engine.profile.server, 15)


async def test_it_knows_what_its_model_can_do(engine):
    profile = engine.profile
    assert (profile.context_tokens, profile.tools, bool(profile.thinks)) == (CONTEXT, False, False)
    assert profile.images is not None and bool(profile.images) == (profile.server in (None, "vLLM"))


async def test_an_answer_has_no_limit_but_the_context(engine):
    count = 0
    async with contextlib.aclosing(engine(Request(COUNTING, replace(ENDLESS, max_tokens=None)))) as deltas:
        async for delta in deltas:
            if (count := count + bool(delta.text)) > 260:
                break
    assert count > 260


@pytest.mark.usefixtures("steerable")
async def test_it_stops_at_the_models_end_token(engine):
    deltas = await run(engine, FRANCE, logit_bias={END_OF_UTTERANCE: 100})
    assert (text_of(deltas), deltas[-1].usage.hit_max_tokens) == ("", False)


async def test_it_stops_at_the_token_limit(engine):
    deltas = await run(engine, COUNTING, max_tokens=20, logit_bias=ENDLESS.logit_bias)
    assert (deltas[-1].usage.output_tokens, deltas[-1].usage.hit_max_tokens) == (20, True)
    assert sum(bool(delta.text) for delta in deltas) > 1


async def test_it_scores_the_likely_tokens(engine):
    deltas = await run(engine, FRANCE, max_tokens=1, top_logprobs=5)
    (scores,) = [delta.scores for delta in deltas if delta.scores]
    assert len(scores) == 5 and max(scores, key=scores.get) == text_of(deltas)
    assert 0.5 < sum(map(math.exp, scores.values())) <= 1.001


@pytest.mark.usefixtures("steerable")
async def test_it_shows_special_tokens_only_when_asked(engine):
    special = {"max_tokens": 1, "logit_bias": {1: 100}}
    assert text_of(await run(engine, FRANCE, **special)) == ""
    assert text_of(await run(engine, FRANCE, **special, skip_special_tokens=False)) == "<|im_start|>"


@pytest.mark.usefixtures("steerable")
async def test_it_tells_apart_two_pictures_in_the_same_prompt(engine):
    for color in ("red", "blue"):
        question = [Frame(Image.new("RGB", (320, 240), color)), "What color is this?"]
        assert color in text_of(await run(engine, [Message("user", question)])).lower()


async def test_it_reuses_a_prefix_without_changing_the_answer(engine):
    talk = [Message("user", "Here is a list of fruit. " + "Apples, pears and plums. " * 30)]
    talk += [Message("assistant", "Noted."), *FRANCE]
    first, again = await run(engine, talk), await run(engine, talk)
    if engine.profile.server != "Ollama":  # which does not tell
        assert first[-1].usage.cached_tokens < 128 <= again[-1].usage.cached_tokens
    assert text_of(first) == text_of(again)


@pytest.mark.usefixtures("steerable")
async def test_it_samples_from_the_top_k(engine):
    assert text_of(await run(engine, FRANCE, temperature=2, top_k=1)) == text_of(await run(engine, FRANCE))


async def test_it_takes_tools_and_their_results_whatever_the_models_template(engine):
    call = ToolCall("look_up", '{"what": "the secret word"}')
    talk = [Message("user", "What is the secret word?"), Message("assistant", None, calls=[call])]
    talk += [Message("tool", "The secret word is pelican.", call_id=call.id)]
    usages = []
    for tools in ([], [Tool("look_up", "Looks things up.")]):
        deltas = [
            delta async for delta in engine(Request(talk, Sampling(max_tokens=4), tools=tools, priority=5))
        ]
        usages.append(deltas[-1].usage)
    assert usages[1].prompt_tokens > usages[0].prompt_tokens + 50


@pytest.mark.parametrize(
    "odd",
    [{"type": "string", "pattern": "(?<=a)\\1["}, {"type": "nonsense"}, {"$ref": "#/nowhere"}, {"enum": []}],
)
async def test_a_schema_that_no_grammar_can_express_fails_no_turn(engine, odd):
    tool = Tool("look_up", "Looks things up.", {"type": "object", "properties": {"what": odd}})
    request = Request(
        [Message("user", "Look up cats.")], Sampling(max_tokens=24), tools=[tool], must_call=True
    )
    assert [delta async for delta in engine(request)][-1].usage.output_tokens


async def test_requests_at_once_do_not_mix(engine):
    italy = [Message("user", "What is the capital of Italy?")]
    paris, rome = await asyncio.gather(run(engine, FRANCE), run(engine, italy))
    assert "Paris" in text_of(paris) and "Rome" in text_of(rome)


@pytest.mark.parametrize("how", ["closing", "cancelling"])
async def test_an_abandoned_request_is_aborted(running, how):
    async def read():
        async with contextlib.aclosing(engine(Request(COUNTING, ENDLESS))) as deltas:
            async for _ in deltas:
                if enough.is_set():
                    break

    (engine, busy), enough = running, asyncio.Event()
    reading = asyncio.create_task(read())
    async with asyncio.timeout(120):
        while not await busy():
            await asyncio.sleep(0.1)
    enough.set() if how == "closing" else reading.cancel()
    await asyncio.wait([reading])
    async with asyncio.timeout(15):  # left alone, it would run for minutes
        while await busy():
            await asyncio.sleep(0.1)


async def test_it_refuses_too_long_a_prompt_and_goes_on(engine):
    if engine.profile.server == "Ollama":
        pytest.skip("it cuts the prompt, so the adapter keeps within the context that it states")
    with pytest.raises(ContextOverflowError):
        await run(engine, [Message("user", "word " * CONTEXT)])
    assert "Paris" in text_of(await run(engine, FRANCE))


async def test_it_refuses_media_that_the_model_cannot_take(engine):
    with pytest.raises(MediaLimitError):
        await run(engine, [Message("user", [Audio(tone(1, 16_000), 16_000), "What is this?"])])


@pytest.mark.usefixtures("steerable")
async def test_it_holds_a_spoken_call_with_more_pictures_than_a_prompt_takes(engine, picture):
    async def borrowed(request):  # so that the server does not close the shared engine
        async with contextlib.aclosing(engine(request)) as deltas:
            async for delta in deltas:
                yield delta

    async with serving(Models(llm=as_engine(borrowed)), "127.0.0.1", 0) as url, RealtimeClient(url) as client:
        await client.update_session(max_output_tokens=12)
        await client.send_audio(load_clips()["quiz_04"].audio)
        reply = await client.reply()
        assert "Tokyo" in reply.text and reply.audio.seconds > 0.3
        for _ in range(3):
            await client.send_image(picture)
        await client.send_text("What color is the circle?")
        assert "red" in (await client.ask()).text.lower()
