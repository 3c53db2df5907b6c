"""Choosing the parts that calls share."""

import pytest

from duplex import Models, SetupError
from duplex.models import DEFAULT_LLM, choose_adapter, choose_bridges, choose_engine
from duplex_adapters.qwen2_audio import Qwen2AudioAdapter


@pytest.mark.parametrize(
    ("adapter", "named", "chosen"),
    [
        ("qwen2-audio", DEFAULT_LLM, DEFAULT_LLM),
        ("qwen2-audio", None, Qwen2AudioAdapter.default_llm),
        ("cascade", None, DEFAULT_LLM),
    ],
)
async def test_a_model_that_is_named_is_never_replaced(adapter, named, chosen, monkeypatch):
    monkeypatch.setattr("duplex.models.TorchEngine", lambda name, **_: name)
    models = Models(adapter=adapter, llm=named, engine="torch")
    assert await choose_engine(models, choose_adapter(models)) == chosen


async def test_each_bridge_gets_only_its_own_key(model_server):
    specs = [f"chat:{model_server.url}"] * 2
    for bridge in choose_bridges(Models(bridge=specs, bridge_args={"2.api_key": "second"})):
        async with bridge:
            pass
    assert [request["headers"].get("Authorization") for request in model_server.requests] == [
        None,
        "Bearer second",
    ]
    for unaddressed in (
        {"bridge_key": "key"},
        {"bridge_args": {"model": "m"}},
        {"bridge_args": {"3.model": "m"}},
    ):
        with pytest.raises(SetupError, match="which bridge"):
            choose_bridges(Models(bridge=specs, **unaddressed))
