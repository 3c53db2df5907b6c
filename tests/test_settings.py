"""The settings behind flags, variables and Ray. tests/e2e/ray runs a cluster with them."""

import sys
import traceback

import click
import pytest

from duplex import SessionConfig, SetupError, SmartTurn
from duplex.cli.options import read_settings
from duplex.cli.serve import serve
from duplex.ray import build
from duplex.ray.board import MetricsBoard
from duplex.server import CallLimits, WebRtcConfig
from duplex.server.metrics import Metrics
from duplex.settings import ServerSettings, variable_for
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
        ({"max_calls": 0}, "'max_calls' is wrong"),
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


EVERY_WAY = [
    ("--lead-ms", ["120"], "lead", 0.12),
    ("--overlap", ["duck"], "overlap", "duck"),
    ("--stt", ["None"], "stt", None),
    ("--idle-timeout", ["inf"], "idle_timeout", float("inf")),
    ("--udp-ports", [" 5000 : 5001"], "udp_ports", range(5000, 5002)),
    ("--allow-origin", ["https://a.example", "*"], "allowed_origins", ["https://a.example", "*"]),
    ("--engine-arg", ["max-len=8", "note=two words"], "engine_args", {"max_len": 8, "note": "two words"}),
    ("--bridge", ["mcp:npx a server", "chat:URL"], "bridge", ("mcp:npx a server", "chat:URL")),
    ("--bridge-arg", ["2.model=m", "1.shared=True"], "bridge_args", {"2.model": "m", "1.shared": True}),
]


def from_flags(*flags):
    with serve.make_context("serve", list(flags)) as context:
        values = {name: context.params[name] for name in ServerSettings.flags()}
        return read_settings(ServerSettings, values)


@pytest.mark.parametrize(("flag", "texts", "name", "value"), EVERY_WAY)
def test_a_flag_a_variable_and_an_argument_of_ray_give_the_same(flag, texts, name, value, monkeypatch):
    ways = [from_flags(*(f"{flag}={text}" for text in texts)), ServerSettings.read({name: value})]
    monkeypatch.setenv(ServerSettings.flags()[name].variable, "\n".join(texts))
    ways += [from_flags(), ServerSettings.read({})]
    assert [getattr(settings, name) for settings in ways] == [value] * 4


def test_a_config_that_is_given_beats_a_variable_and_no_password_is_shown(monkeypatch):
    monkeypatch.setenv("DUPLEX_INSTRUCTIONS", "theirs")
    settings = ServerSettings.read(
        {"config": SessionConfig(instructions="mine"), "llm": "http://me:hush@host"}
    )
    assert settings.models().config.instructions == "mine" and "hush" not in f"{settings} {settings!r}"


def test_a_variable_is_split_only_between_its_values(monkeypatch):
    monkeypatch.setenv("DUPLEX_BRIDGE", "\nmcp:python shop.py\n  --quiet\n\nchat:URL\n")
    monkeypatch.setenv("DUPLEX_ADAPTER_ARG", "system=see docs.x=1")
    settings = ServerSettings.read({})
    assert settings.bridge == ("mcp:python shop.py\n  --quiet", "chat:URL")
    assert settings.adapter_args == {"system": "see docs.x=1"}


def test_settings_reach_the_rules_of_turn_taking_and_a_flag_beats_its_variable(monkeypatch, tmp_path):
    (phrases := tmp_path / "it.toml").write_text('stops = "basta"')
    monkeypatch.setenv("DUPLEX_OVERLAP", "never")
    flags = ["--overlap=duck", "--max-guesses=0", "--turn-judge=smart-turn", f"--phrases={phrases}"]
    config = from_flags(*flags, "--idle-timeout=9", "--voice=john").models().config
    rules = config.turn_detection
    assert (rules.overlap, rules.max_guesses, type(rules.is_finished)) == ("duck", 0, SmartTurn)
    assert ("basta",) in rules.phrases.everywhere.stops
    assert (rules.idle_timeout, config.voice) == (None, SessionConfig().voice), "these only share a name"


@pytest.mark.parametrize(
    "wrong",
    ["--lead-ms=soon", "--lead-ms=80000", "--lead-ms=0.08", "--timeout=0", "--engine=fast", "--max-calls=0"],
)
def test_a_wrong_value_is_named_as_it_was_typed(wrong, monkeypatch):
    flag, value = wrong.split("=")
    with pytest.raises(click.UsageError, match=f"'{flag}' is wrong"):
        from_flags(wrong)
    monkeypatch.setenv(variable_for(flag), value)
    with pytest.raises(click.UsageError, match=f"'{variable_for(flag)}' is wrong"):
        from_flags()
