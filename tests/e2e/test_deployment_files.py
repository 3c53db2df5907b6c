"""No image is built here, so the files that describe one are checked against the code."""

import asyncio
import json
import os
import re
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from yarl import URL

from duplex.cli.serve import serve
from duplex.server import CallLimits, create_app
from duplex.server.metrics import Metrics
from duplex.settings import ServerSettings
from tests.support.fakes import fake_models
from tests.support.hosting import hosting

ROOT = Path(__file__).parents[2]
DOCKERFILE, COMPOSE, PAGE = (
    (ROOT / name).read_text() for name in ("Dockerfile", "compose.yaml", "docs/deployment.md")
)
GATEWAY = yaml.safe_load(COMPOSE)["services"]["gateway"]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
OTHER_PROGRAMS = re.compile(
    r"docker build.*|`(ray start|vllm serve|--routing-|--scheduling-|--enable-prompt-)[^`]*`"
)


@pytest.mark.parametrize("text", [DOCKERFILE, COMPOSE, PAGE], ids=["Dockerfile", "compose", "page"])
def test_every_variable_exists(text):
    assert set() < set(re.findall(r"DUPLEX_[A-Z_]+", text)) <= {option.envvar for option in serve.params}


def test_every_flag_and_metric_on_the_page_exists():
    flags = set(re.findall(r"(?<![\w-])--[a-z][a-z-]+", OTHER_PROGRAMS.sub("", PAGE)))
    assert set() < flags <= {flag for option in serve.params for flag in option.opts}
    samples = {sample.name for family in Metrics().registry.collect() for sample in family.samples}
    assert set() < set(re.findall(r"duplex_[a-z_]+", PAGE)) <= samples


def test_the_config_for_ray_has_a_port_for_each_call(monkeypatch):
    monkeypatch.setenv("DUPLEX_API_KEY", "key")
    (application,) = yaml.safe_load((ROOT / "examples/ray.yaml").read_text())["applications"]
    settings, replicas = (
        ServerSettings.read(application["args"]),
        application["deployments"][0]["num_replicas"],
    )
    assert len(settings.udp_ports) >= settings.max_calls * replicas


def test_compose_publishes_the_images_ports_and_waits_for_the_drain():
    port, udp = (re.search(rf"DUPLEX_{name}=(\S+)", DOCKERFILE)[1] for name in ("PORT", "UDP_PORTS"))
    assert GATEWAY["ports"] == [f"127.0.0.1:{port}:{port}", f"{udp}:{udp}/udp"]
    assert int(GATEWAY["stop_grace_period"].removesuffix("s")) > CallLimits.drain_timeout


def test_a_build_gets_all_that_the_package_is_made_from():
    let_in = set(re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.M))
    packages = {
        Path(each).parts[0] for each in PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    }
    assert packages | {"pyproject.toml", PROJECT["project"]["readme"], "constraints.txt"} <= let_in
    assert re.search(r"ARG EXTRAS=(\w+)", DOCKERFILE)[1] in PROJECT["project"]["optional-dependencies"]


async def test_the_health_check_passes_until_the_server_drains():
    async def check():
        variables = os.environ | {"DUPLEX_PORT": str(URL(address).port)}
        return await (await asyncio.create_subprocess_exec(sys.executable, *arguments, env=variables)).wait()

    _, *arguments = json.loads(re.search(r"HEALTHCHECK .*?CMD (\[.*?\])$", DOCKERFILE, re.S | re.M)[1])
    async with create_app(fake_models()) as app, hosting(app) as address:
        assert await check() == 0
        await app.drain()
        assert await check() == 1
