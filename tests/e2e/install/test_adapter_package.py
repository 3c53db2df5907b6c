"""examples/adapter_package, built and installed as a third party's would be."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import command

ROOT = Path(__file__).parents[3]
PACKAGE = ROOT / "examples" / "adapter_package"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder that holds the installed package. Its source is gone."""
    folder = tmp_path_factory.mktemp("adapter_package")
    source = shutil.copytree(PACKAGE, folder / "source")
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", folder / "site"]
    subprocess.run([*install, source], check=True, timeout=300)
    shutil.rmtree(source)
    return str(folder / "site")


async def test_the_command_finds_it_once_it_is_installed(site, model_server):
    talk = ["talk", "--adapter", "interpreter", "--llm", model_server.url, "--text", "Good morning."]
    status, _, err = await command.run(*talk)
    assert status != 0 and "interpreter" in err and "cascade" in err
    status, out, err = await command.run(*talk, "--adapter-arg", "language=Welsh", PYTHONPATH=site)
    assert (status, out) == (0, "Hello there.\n"), err
    task, turn = model_server.requests[-1]["body"]["messages"]
    assert "into Welsh" in task["content"] and turn["content"] == "Good morning."


@pytest.mark.parametrize("options", [[], ["-p", "no:asyncio"], ["--asyncio-mode", "auto"]], ids=" ".join)
async def test_its_own_tests_pass_with_or_without_pytest_asyncio(site, tmp_path, options):
    test = shutil.copy(PACKAGE / "test_interpreter.py", tmp_path)
    status, out, _ = await command.run(test, *options, python=("-m", "pytest"), PYTHONPATH=site)
    assert status == 0 and "2 passed" in out, out


@pytest.mark.parametrize("name", ["duplex_interpreter.py", "test_interpreter.py"])
def test_the_manual_shows_the_code_that_is_tested(name):
    code = (PACKAGE / name).read_text()
    assert code[code.index("\n\n\n") :].strip() in (ROOT / "docs" / "adapters.md").read_text()
