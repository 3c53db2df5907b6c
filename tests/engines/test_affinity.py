"""Each call keeps to the data-parallel rank that has its prompt cached."""

import collections

import pytest

from duplex import Message, Models, Request, SetupError
from duplex.engines import HttpEngine
from duplex.engines.affinity import rank_for
from duplex.events import ReplyEnded
from tests.support.model_server import chat_answer, sse

RANK = "X-data-parallel-rank"


async def answer(engine, affinity):
    request = Request([Message("user", "Hello")], affinity=affinity)
    return "".join([delta.text async for delta in engine(request)])


def test_ranks_are_spread_evenly_and_are_the_same_in_every_process():
    counts = collections.Counter(rank_for(f"sess_{number}", 3) for number in range(3000))
    assert sorted(counts) == [0, 1, 2] and min(counts.values()) > 900
    assert rank_for("abc", 256) == 0xAD  # the last byte of its SHA-256


@pytest.mark.parametrize("adapter", ["cascade", "joyvl", "audio-chat"])
async def test_all_of_a_calls_replies_go_to_one_rank(model_server, adapter):
    model_server.script["chat/completions"] = chat_answer("</response> Hello.")
    options = {"adapter": adapter, "stt": None, "tts": None, "engine_args": {"data_parallel_size": 4}}
    async with Models(llm=model_server.url, **options) as models, models.session() as session:
        model_server.requests.clear()
        for text in ("Hello.", "And now?", "Goodbye."):
            session.push_text(text)
            await anext(event async for event in session if isinstance(event, ReplyEnded))
    sent = [(each["headers"]["X-Session-ID"], each["headers"][RANK]) for each in model_server.requests]
    assert len(sent) >= 3 and set(sent) == {(session.id, str(rank_for(session.id, 4)))}
    assert not any("data_parallel_size" in each["body"] for each in model_server.requests)


@pytest.mark.parametrize(("ranks", "affinity"), [(1, "call"), (4, None)])
async def test_with_one_rank_or_no_call_the_server_chooses(model_server, ranks, affinity):
    async with HttpEngine(model_server.url, data_parallel_size=ranks) as engine:
        await answer(engine, affinity)
    assert RANK not in model_server.requests[-1]["headers"]


async def test_a_server_with_fewer_ranks_still_answers_every_call(model_server, caplog):
    def refuse_ranks(_):
        rank = model_server.requests[-1]["headers"].get(RANK)
        refusal = sse({"error": f"data_parallel_rank {rank} is out of range [0, 0)."})
        return (200, "text/event-stream", [refusal]) if rank else chat_answer("Hello.")

    model_server.script["chat/completions"] = refuse_ranks
    caplog.set_level("INFO")
    async with HttpEngine(model_server.url, data_parallel_size=4) as engine:
        assert [await answer(engine, call) for call in "ab"] == ["Hello."] * 2
    assert caplog.text.count(f"with no {RANK}") == 1


@pytest.mark.parametrize("ranks", [0, -1, 2.5, "two", True])
def test_a_size_that_is_no_count_is_refused(ranks):
    with pytest.raises(SetupError, match="data_parallel_size must be a whole number"):
        HttpEngine("http://127.0.0.1:1", extra_body={"data_parallel_size": ranks})
