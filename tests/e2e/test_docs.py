"""The docs are the public API: their code runs, and what they name exists."""

import ast
import asyncio
import contextlib
import importlib.util
import inspect
import json
import pkgutil
import re
import runpy
import shlex
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import click
import pytest

from duplex import (
    Delegation,
    DelegationBridge,
    DuplexAdapter,
    DuplexSession,
    Models,
    Phrasebook,
    ToolContext,
    Toolset,
    events,
    tool_call,
)
from duplex.agent.files import load_agent
from duplex.cli import duplex
from duplex.server import create_app
from duplex.settings import ServerSettings
from duplex.testing import Caller, check_adapter
from tests.support import command
from tests.support.fakes import FakeModel, fake_models
from tests.support.hosting import eventually, hosting
from tests.support.network import Line, fetch

ROOT = Path(__file__).parents[2]
PAGES = {
    str(page.relative_to(ROOT)): page.read_text()
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
EVERYTHING = "\n".join(PAGES.values())
EXAMPLES = {
    str(file.relative_to(ROOT / "examples")): file.read_text()
    for pattern in ("*.py", "*.yaml")
    for file in (ROOT / "examples").rglob(pattern)
    if "build" not in file.relative_to(ROOT).parts  # which `pip install` leaves in a package's folder
}
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.M | re.S)


@dataclass(frozen=True)
class Block:
    page: str
    heading: str
    language: str
    code: str

    def __str__(self):
        return f"{self.page}#{self.heading}"


def anchor_of(heading):
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def anchors_in(text):
    return [anchor_of(heading) for heading in re.findall(r"^#+ (.*)", FENCED.sub("", text), re.M)]


BLOCKS = [
    Block(page, anchors_in(text[: found.start()])[-1], found[1], textwrap.dedent(found[2]))
    for page, text in PAGES.items()
    for found in FENCED.finditer(text)
]
SPANS = re.findall(r"`([^`\n]+)`", FENCED.sub("", EVERYTHING))


def first_column(page, title):
    """The code in the first column of the page's tables with that title."""
    tables = re.findall(rf"^\| {re.escape(title)} \|.*\n((?:\|.*\n)+)", PAGES[page], re.M)
    cells = [row.split("|")[1] for table in tables for row in table.splitlines()]
    spans = re.findall(r"`([^`]+)`", " ".join(cells))
    assert spans, f"{page} has no table of {title}"
    return spans


@pytest.fixture
async def address():
    """Of a server whose model always says "Hello there.", as `model_server` does."""
    async with create_app(fake_models(FakeModel("Hello there."))) as app, hosting(app) as address:
        yield address


# Python blocks. Each is of one kind, and each kind has a test, so a new block is never left out.

PRINTS = {  # a program that is not listed must print nothing
    "README.md#embed-it": r"You said: Hello\n",
    "docs/embedding.md#sessions": r"Hello there\.\n",
    "docs/embedding.md#the-client": r"Hello there\. 0\.[1-9]\d*\n",
    "docs/live.md#openai-live": r"Hello there\.",
    "docs/protocol.md#protocol": r"Hello there\.\n",
}


def kind_of(block):
    statements = ast.parse(block.code).body
    if not any(isinstance(each, ast.Import | ast.ImportFrom) for each in statements):
        return "excerpt"
    if "from ray import" in block.code:
        return "ray"
    only_classes = all(isinstance(each, ast.Import | ast.ImportFrom | ast.ClassDef) for each in statements)
    return "classes" if only_classes else "program"


def uses_embedded_models(block):
    return re.search(r"\b(DuplexSession|Models)\(", block.code) and "tts=" not in block.code


def python_blocks(kind):
    blocks = [block for block in BLOCKS if block.language == "python" and kind_of(block) == kind]
    return [
        pytest.param(block, id=str(block), marks=[pytest.mark.models] if uses_embedded_models(block) else [])
        for block in blocks
    ]


def test_no_block_escapes_by_its_label():
    assert {block.language for block in BLOCKS} <= {
        "python",
        "sh",
        "console",
        "toml",
        "json",
        "csv",
        "caddyfile",
        "ini",
        "",
    }
    assert [
        str(each) for each in BLOCKS if not each.language and re.search(r"import |duplex \w", each.code)
    ] == []
    assert 2 * len(BLOCKS) == len(re.findall(r"```|~~~", EVERYTHING))


@pytest.mark.parametrize("block", python_blocks("excerpt"))
def test_a_block_without_imports_is_an_excerpt_of_an_example(block):
    assert any(block.code in example for example in EXAMPLES.values())


@pytest.mark.parametrize("block", python_blocks("program"))
async def test_a_program_runs(block, address, model_server, tmp_path):
    code = block.code.replace("127.0.0.1:8000", address.removeprefix("http://"))
    (file := tmp_path / "program.py").write_text(code.replace("http://127.0.0.1:8001/v1", model_server.url))
    offline = "0" if uses_embedded_models(block) else "1"
    status, out, err = await command.run(python=[file], HF_HUB_OFFLINE=offline)
    assert status == 0, err
    assert re.fullmatch(PRINTS.get(str(block), ""), out)


@pytest.mark.parametrize("block", python_blocks("classes"))
def test_a_class_keeps_its_contract(block, tmp_path):
    (file := tmp_path / "classes.py").write_text(block.code)
    names = runpy.run_path(str(file))
    for name in re.findall(r"^class (\w+)", block.code, re.M):
        if issubclass(kind := names[name], DuplexAdapter):
            check_adapter(kind)
        elif issubclass(kind, DelegationBridge):
            assert asyncio.run(kind()(Delegation("Who wrote Emma?"))).strip()
        elif issubclass(kind, Toolset):
            assert asyncio.run(first_result(toolset := kind())) == asyncio.run(first_result(toolset))
        else:
            pytest.fail(f"nothing here tries a class like {name}")


async def first_result(toolset):
    async with toolset.open("sess_test") as own:
        return await own.run(own.tools[0], {}, ToolContext("sess_test"))


@pytest.mark.parametrize("block", python_blocks("ray"))
def test_the_settings_of_a_ray_program_are_valid(block, monkeypatch):
    """Ray has an environment of its own, so `serve.run(build(...))` itself is left to tests/e2e/ray."""
    monkeypatch.setenv("DUPLEX_API_KEY", "key")
    given = ast.literal_eval(re.search(r"build\((\{.*\})\)", block.code, re.S)[1])
    assert given.items() <= vars(ServerSettings.read(given).models()).items()


# Commands.

OTHER_PROGRAMS_FLAGS = {
    "docker": "--build-arg --tag",
    "llama.cpp": "--ctx-size --model --outfile",
    "ollama": "--file",
    "ray": "--address --head",
    "uvicorn": "--ws-max-size --ws-ping-interval",
    "vllm": """--data-parallel-size --enable-auto-tool-choice --enable-prompt-tokens-details
        --enable-scale-out --limit-mm-per-prompt --max-model-len --max-num-seqs --scheduling-policy
        --tensor-parallel-size --tool-call-parser --trust-remote-code""",
    "vllm's router": "--routing-logic --session-key",
}


def shell_lines():
    yield from SPANS
    for block in BLOCKS:
        if block.language == "sh":
            yield from block.code.replace("\\\n", " ").splitlines()
        elif block.language == "console":
            yield from re.findall(r"^\$ (.*)", block.code, re.M)


def arguments_after(program):
    """Of each line that runs it. `make run` stands for `duplex serve`."""
    lines = (re.sub(r'^make run ARGS="(.*)"', r"duplex serve \1", line) for line in shell_lines())
    found = (re.fullmatch(rf"(?:\w+=\S+ )*(?:\S+/)?{program} (.*?)(?: &)?", line) for line in lines)
    return sorted({tuple(shlex.split(each[1], comments=True)) for each in found if each})


def subcommand(name):
    return duplex.get_command(click.Context(duplex), name)


def options():
    commands = map(subcommand, duplex.list_commands(click.Context(duplex)))
    return [option for each in commands for option in each.params if isinstance(option, click.Option)]


@pytest.fixture
def files_in_the_docs(tmp_path, monkeypatch):
    """A block whose first line is a file's name, as a comment, is that file in the working directory."""
    monkeypatch.chdir(tmp_path)
    for block in BLOCKS:
        if name := re.match(r"# (\w+\.\w+)\n", block.code):
            Path(name[1]).write_text(block.code)


@pytest.mark.parametrize("arguments", arguments_after("duplex"), ids=" ".join)
def test_a_command_line_parses(arguments, files_in_the_docs):
    name, *rest = arguments
    assert subcommand(name)
    with contextlib.suppress(click.exceptions.Exit):  # after --help
        subcommand(name).make_context(name, rest or ["--help"])


def test_the_readmes_agent_takes_an_order(files_in_the_docs, capsys):
    model = FakeModel([tool_call("order", drink="latte", size="small")])
    with Caller(load_agent("cafe.py"), model) as caller:
        assert caller.speak("A small latte.") == "One small latte. Is that right?"
        caller.speak("Yes.")
    assert caller.hung_up and capsys.readouterr().out == "New order: small latte\n"


@pytest.mark.models
def test_the_readmes_agent_works_on_the_embedded_model(files_in_the_docs):
    with Caller(load_agent("cafe.py"), Models(eyes=None, stt=None, tts=None)) as caller:
        caller.type("A large latte, please.")
        caller.type("Yes, it is.")
    caller.assert_ran("order", drink="latte", size="large")


def test_the_telephone_menu_transfers(files_in_the_docs):
    with Caller(load_agent("menu.py"), FakeModel()) as caller:
        assert caller.press("0") == "Putting you through."
    assert caller.transferred_to == "+15550100"


def test_the_phrases_file_adds_its_phrases(files_in_the_docs):
    assert ("aspetta",) in Phrasebook("it.toml").everywhere.stops
    assert ("aspetta",) not in Phrasebook().everywhere.stops


def test_the_settings_on_rays_command_line_are_valid(monkeypatch):
    monkeypatch.setenv("DUPLEX_API_KEY", "key")
    (pairs,) = arguments_after("serve run duplex.ray:build")
    given = dict(pair.split("=", 1) for pair in pairs)
    assert json.loads(given.pop("deployment")) == {"num_replicas": 2}
    assert ServerSettings.read(given).stt is None


def test_the_docs_name_every_flag_and_no_other():
    text = re.sub(r"python -m benchmarks[^`\n]*", "", EVERYTHING)
    named = set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text))
    others = {"--help", *" ".join(OTHER_PROGRAMS_FLAGS.values()).split()}
    assert named - others == {option.opts[0] for option in options()}


def test_every_variable_exists():
    assert set() < set(re.findall(r"DUPLEX_[A-Z_]+", EVERYTHING)) <= {option.envvar for option in options()}


def test_every_make_target_and_benchmark_exists():
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.M)
    assert set() < {target for target, *_ in arguments_after("make")} <= set(targets)
    modules = [module for module, *_ in arguments_after("python -m")]
    assert modules and [module for module in modules if not importlib.util.find_spec(module)] == []


# The server.

OTHER_PATHS = {
    "a model's server": "/v1/audio/speech /v1/audio/transcriptions /v1/models",
    "llama.cpp": "/apply-template /props",
    "lm studio": "/api/v1/models",
    "ollama": "/api/ps /api/show",
    "vllm": "/inference/v1/generate /tokenize",
    "examples/fastapi_app.py": "/talk /voice",
    "not routes": "/dev/video0 /home/duplex/.cache /realtime /v1",
}


async def test_every_route_exists(address):
    paths = {found[1] for span in SPANS if (found := re.fullmatch(r"(?:GET |POST )?(/[\w./-]*)", span))}
    paths |= set(re.findall(r"127\.0\.0\.1:8000(/[\w/-]+)", EVERYTHING))
    paths -= set(" ".join(OTHER_PATHS.values()).split())
    paths.remove("/v1/realtime")
    async with Line(address) as line:
        assert line.of("session.created")
    statuses = {path: (await fetch("GET", address + path))[0] for path in paths}
    assert {
        path for path, status in statuses.items() if status not in (200, 405)
    } == set()  # 405 takes a POST


async def test_the_docs_name_every_metric_and_no_other(address):
    _, text = await fetch("GET", f"{address}/metrics")
    served = set(re.findall(r"^# TYPE (duplex_(?!process_)\w+)(?<!_created) ", text, re.M))
    named = {
        span for span in SPANS if re.fullmatch(r"duplex_\w+", span) and not importlib.util.find_spec(span)
    }
    assert named == served == set(first_column("docs/operations.md", "Metric")) - {"duplex_process_*"}


async def test_the_server_knows_every_client_event(address):
    """Most are refused for a missing field, and only an unknown one for its type."""
    async with Line(address, duplex=1) as line:
        for kind in [*first_column("docs/protocol.md", "Client event"), "no.such.event"]:
            await line.send(kind, event_id=kind)
        await eventually(lambda: "no.such.event" in [each["error"]["event_id"] for each in line.of("error")])
    errors = [event["error"] for event in line.of("error")]
    assert [error["event_id"] for error in errors if error["param"] == "type"] == ["no.such.event"]


# Python names.


@pytest.mark.parametrize(
    ("page", "title", "owner"),
    [
        ("docs/embedding.md", "Session method", DuplexSession),
        ("docs/embedding.md", "On the app", type(create_app())),
        ("docs/adapters.md", "Method", DuplexAdapter),
        ("docs/adapters.md", "In `duplex.testing`", importlib.import_module("duplex.testing")),
    ],
)
def test_what_a_table_lists_exists_with_those_parameters(page, title, owner):
    for span in first_column(page, title):
        awaited, name, arguments = re.fullmatch(r"(await )?@?(\w+)(?:\((.*)\))?", span).groups()
        member = getattr(owner, name)
        assert not awaited or inspect.iscoroutinefunction(member), span
        if arguments:
            named = {argument.partition("=")[0] for argument in arguments.split(", ")}
            assert named <= set(inspect.signature(member).parameters), span


def test_the_docs_name_every_event_and_no_other():
    named = first_column("docs/embedding.md", "In `duplex.events`")
    assert {getattr(events, name) for name in named} == set(get_args(events.SessionEvent))


def test_every_dotted_name_of_a_class_or_a_setting_exists():
    classes = {found[0] for span in SPANS if (found := re.match(r"duplex\w*(\.[a-z_]+)*\.[A-Z]\w+", span))}
    assert classes and all(inspect.isclass(pkgutil.resolve_name(name)) for name in classes)
    settings = re.findall(r"`(SessionConfig|TurnDetection)\.(\w+)`", EVERYTHING)
    assert settings
    for owner, name in settings:
        assert name in inspect.signature(pkgutil.resolve_name(f"duplex.{owner}")).parameters


# Links and examples.


@pytest.mark.parametrize(
    "page",
    sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("benchmarks/**/*.md")]),
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_every_relative_link_resolves(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_in(target.read_text()), f"{path}#{anchor}"


def test_the_readme_links_every_page():
    assert set(re.findall(r"\]\((docs/[\w-]+\.md)", PAGES["README.md"])) == set(PAGES) - {"README.md"}


RUN_ELSEWHERE = {  # the file under tests/e2e, and the words with which it names the example
    "adapter_package/duplex_interpreter.py": (
        "install/test_adapter_package.py",
        '"--adapter", "interpreter"',
    ),
    "adapter_package/test_interpreter.py": ("install/test_adapter_package.py", '"test_interpreter.py"'),
    "clients/caller.py": ("clients/test_examples.py", "_call.py"),  # those import it
    "clients/livekit_call.py": ("clients/test_examples.py", '"livekit"'),
    "clients/openai_call.py": ("clients/test_examples.py", '"openai"'),
    "clients/pipecat_call.py": ("clients/test_examples.py", '"pipecat"'),
    "ray.yaml": ("ray/cluster.py", '"ray.yaml"'),
}


@pytest.mark.parametrize("example", sorted(EXAMPLES))
def test_an_example_is_run_by_a_test(example):
    usual = ("models/test_examples.py", f"def test_{Path(example).stem}(")
    file, words = RUN_ELSEWHERE.get(example, usual)
    assert words in (ROOT / "tests/e2e" / file).read_text()
