"""What users may rely on is listed in public_api.txt. Lines may be added to it, and never taken away.

After adding something public: python -m tests.test_public_api > tests/public_api.txt
"""

import dataclasses
import enum
import importlib
import inspect
import re
from importlib.metadata import entry_points
from pathlib import Path
from typing import get_args

import click

from duplex import events
from duplex.cli import duplex as command
from duplex.realtime.schema import ClientEvent
from duplex.server import create_app

ROOT = Path(__file__).parents[1]
PACKAGES = """
    duplex duplex.client duplex.engines duplex.logs duplex.ray duplex.server duplex.speech duplex.testing
    duplex_adapters.audio_chat duplex_adapters.cascade duplex_adapters.joyvl duplex_adapters.kimi_audio
    duplex_adapters.qwen2_audio duplex_bridges
""".split()
PROTOCOLS = ("__aenter__", "__aiter__", "__call__")


def is_ours(value):
    return getattr(value, "__module__", "").startswith("duplex")


def describe_callable(name, function):
    """A line for each argument, so that a new one changes no old line."""
    yield f"{name}()" + " async" * inspect.iscoroutinefunction(function)
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for place, parameter in enumerate(parameters):
        is_positional = parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
        stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "")
        is_optional = parameter.default is not parameter.empty
        yield f"{name}({stars}{parameter.name}{'=' * is_optional})" + f" at {place}" * is_positional


def describe_class(name, kind):
    yield from (f"{name} is {base.__name__}" for base in kind.__mro__[1:] if issubclass(base, Exception))
    if issubclass(kind, enum.Enum):
        yield from (f"{name}.{member.name}" for member in kind)
        return
    yield from describe_callable(name, kind) if is_ours(kind.__init__) else [name]
    members = {member for base in kind.__mro__ if is_ours(base) for member in vars(base)}
    members |= {field.name for field in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else set()
    for member in members:
        if not member.startswith("_") or member in PROTOCOLS:
            value = getattr(kind, member, None)
            is_method = inspect.isfunction(value) or inspect.ismethod(value)
            yield from describe_callable(f"{name}.{member}", value) if is_method else [f"{name}.{member}"]


def describe_python():
    public = {f"duplex.events.{kind.__name__}": kind for kind in get_args(events.SessionEvent)}
    for package in PACKAGES:
        module = importlib.import_module(package)
        public |= {f"{package}.{name}": getattr(module, name) for name in module.__all__}
    for name, value in public.items():
        if inspect.isclass(value):
            yield from describe_class(name, value)
        else:
            yield from describe_callable(name, value) if inspect.isfunction(value) else [name]


def describe_commands():
    context = click.Context(command)
    for name in command.list_commands(context):
        for parameter in command.get_command(context, name).params:
            yield f"command: duplex {name} {parameter.opts[0]} {parameter.envvar or ''}".rstrip()
    for group in ("adapters", "bridges", "recipes"):
        ours = (
            point for point in entry_points(group=f"duplex.{group}") if point.dist.name == "duplex-agents"
        )
        yield from (f"entry point: duplex.{group} {point.name}" for point in ours)


def describe_server():
    app = create_app()
    for route in app.routes:
        yield from (f"route: {route.path} {how}" for how in getattr(route, "methods", [type(route).__name__]))
    for event in get_args(ClientEvent):
        yield f"client event: {get_args(event.model_fields['type'].annotation)[0]}"
    writer = (ROOT / "duplex/realtime/writer.py").read_text()
    yield from (f"server event: {kind}" for kind in re.findall(r'"type": "(duplex\.[\w.]+)"', writer))
    families = app._metrics.registry.collect()
    yield from (f"metric: {family.name}" for family in families if "_process_" not in family.name)


def describe():
    return sorted({*describe_python(), *describe_commands(), *describe_server()})


def test_nothing_that_was_promised_is_gone_and_nothing_new_is_promised_by_accident():
    promised, offered = (
        set(Path(__file__).with_name("public_api.txt").read_text().splitlines()),
        set(describe()),
    )
    assert not promised - offered, "programs that use these would break"
    assert not offered - promised, "make these private, or list them"


def test_every_flag_in_the_docs_exists_and_every_flag_is_in_the_docs():
    text = "".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    flags = {line.split()[3] for line in describe_commands() if " --" in line}
    used = {
        flag
        for line in re.findall(r"\bduplex \w+ [^`#\n]*", text)
        for flag in re.findall(r" (--[\w-]+)", line)
    }
    assert not used - flags - {"--help"}
    assert not {flag for flag in flags if flag not in text}


def test_every_link_in_the_docs_leads_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
            assert not anchor or anchor in anchors, (page.name, path, anchor)


if __name__ == "__main__":
    print(*describe(), sep="\n")
