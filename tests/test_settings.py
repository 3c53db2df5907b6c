"""What the builder for Ray Serve takes. tests/e2e/ray runs it."""

import sys
import traceback

import pytest

from duplex import SessionConfig, SetupError
from duplex.ray import build
from duplex.ray.board import MetricsBoard
from duplex.server import CallLimits, WebRtcConfig
from duplex.server.metrics import Metrics
from duplex.settings import ServerSettings
from tests.support.fakes import fake_models


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    monkeypatch.setenv("DUPLEX_API_KEY", "old-key new-key")
    monkeypatch.setenv("DUPLEX_LLM_KEY", "models-key")


@pytest.mark.parametrize(
    "args",
    [
        {"max_calls": 7, "stt": None, "engine_args": {"seed": 1}, "allowed_origins": ["*"], "timeout": 2},
        {
            "max_calls": "7",
            "stt": "none",
            "engine_args": '{"seed": 1}',
            "allowed_origins": "*",
            "timeout": "2",
        },
    ],
    ids=["from YAML", "from a command line"],
)
def test_each_setting_reaches_its_part(args):
    settings = ServerSettings.read(args | {"udp_ports": "5000-5009", "instructions": "{none}"})
    models = settings.models()
    assert (models.stt, models.engine_args, models.timeout) == (None, {"seed": 1}, 2)
    assert (models.config.instructions, models.llm_key) == ("{none}", "models-key")
    assert (settings.limits(), settings.webrtc()) == (
        CallLimits(max_calls=7),
        WebRtcConfig(udp_ports=range(5000, 5010)),
    )
    assert (settings.api_keys, settings.allowed_origins) == (["old-key", "new-key"], ["*"])
    assert "-key" not in repr(settings)


def test_objects_are_taken_as_they_are():
    given = fake_models(config=SessionConfig(max_tasks=2))
    args = {name: getattr(given, name) for name in ("llm", "stt", "tts", "config")}
    settings = ServerSettings.read(
        args | {"udp_ports": range(5000, 5002), "api_keys": ["own"], "language": "de"}
    )
    models = settings.models()
    assert (models.llm, models.stt, models.tts) == (given.llm, given.stt, given.tts)
    assert (models.config.max_tasks, models.config.language, settings.api_keys) == (2, "de", ["own"])
    assert settings.webrtc().udp_ports == range(5000, 5002)


@pytest.mark.parametrize(
    ("args", "complaint"),
    [
        ({"max_call": 1}, "no setting 'max_call': did you mean 'max_calls'"),
        ({7: 1}, "no setting '7': choose from adapter, "),
        ({"max_calls": "lots"}, "'max_calls' is wrong: .*integer"),
        ({"max_calls": 0}, "max_calls must be a number over 0"),
        ({"lead": 0}, "lead must be at least"),
        ({"engine": "fast"}, "'engine' is wrong: .*'vllm'"),
        ({"engine_args": "seed"}, "'engine_args' is wrong"),
        ({"llm": []}, "'llm' is wrong"),
        ({"config": {"lead": 1}}, "'config' is wrong: .*SessionConfig"),
        ({"udp_ports": "low"}, "a range such as 50000-50099"),
        ({"udp_ports": [1, 2]}, "'udp_ports' is wrong"),
        ({"advertised_address": "example.com"}, "must be one IP address"),
        ({"allow_anyone": "perhaps"}, "'allow_anyone' is wrong"),
        ({"api_keys": []}, "set DUPLEX_API_KEY"),
        ({"api_keys": [], "allow_anyone": "false"}, "set DUPLEX_API_KEY"),
    ],
)
def test_a_wrong_setting_is_named(args, complaint):
    with pytest.raises(SetupError, match=complaint):
        build(args)


def test_a_wrong_key_is_not_quoted():
    keys = {"name": "hush"}
    with pytest.raises(SetupError, match="'api_keys' is wrong") as refusal:
        build({"api_keys": keys})
    assert "hush" not in "".join(traceback.format_exception(refusal.value))


def test_running_with_no_key_must_be_asked_for(monkeypatch):
    monkeypatch.delenv("DUPLEX_API_KEY")
    with pytest.raises(SetupError, match="anyone who can reach"):
        build({})
    assert not ServerSettings.read({"allow_anyone": "true"}).api_keys


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(SetupError, match=r'pip install ".\[ray\]"'):
        build({})


async def test_the_board_labels_each_replicas_metrics_and_forgets_a_silent_one(monkeypatch):
    async def post(replica, calls):
        (metrics := Metrics()).calls.set(calls)
        await board.post(replica, list(metrics.registry.collect()))

    async def lines():
        return [line for line in (await board.read()).decode().splitlines() if "duplex_calls{" in line]

    board, now = MetricsBoard(), 0
    monkeypatch.setattr("duplex.ray.board.monotonic", lambda: now)
    await post("a", 1)
    now = 6
    await post("b", 2)
    assert await lines() == ['duplex_calls{replica="a"} 1.0', 'duplex_calls{replica="b"} 2.0']
    assert (await board.read()).count(b"# TYPE duplex_calls gauge") == 1
    now = 12
    assert await lines() == ['duplex_calls{replica="b"} 2.0']
