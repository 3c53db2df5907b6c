import pytest


@pytest.fixture(
    scope="module",
    params=[
        pytest.param("in_torch", marks=pytest.mark.models),
        pytest.param("in_vllm", marks=pytest.mark.vllm),
        pytest.param("at_a_vllm_server", marks=pytest.mark.vllm),
    ],
)
def running(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def engine(running):
    return running[0]


@pytest.fixture
def reuse_no_prefixes(monkeypatch):
    """A torch engine that starts after this is called reads each prompt whole, as it must for some models."""
    return lambda: monkeypatch.setattr(
        "duplex.engines.torch.network.can_reuse_prefixes", lambda *_, **__: False
    )
