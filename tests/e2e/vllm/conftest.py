import pytest


@pytest.fixture(scope="module", params=["in_vllm", "at_a_vllm_server"])
def engine(request):
    return request.getfixturevalue(request.param)[0]
