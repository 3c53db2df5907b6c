"""Agents and instructions in files, as people save them."""

import pytest

from duplex import SetupError
from duplex.agent.files import load_agent
from duplex.settings import Settings

HEAD = "from duplex import Agent\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_byte_order_mark_and_line_ends_make_no_difference(tmp_path, encoding, newline):
    (file := tmp_path / "my agent.py").write_text(HEAD + 'rosa = Agent("Café")\n', encoding, newline=newline)
    assert load_agent(str(file)).instructions == "Café"
    (file := tmp_path / "persona.txt").write_text("Café\nOpen\n", encoding, newline=newline)
    assert Settings.read({"instructions_file": file}).models().config.instructions == "Café\nOpen"


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("agent = Agent(\n", "line 2: SyntaxError"),
        ("\nagent = Agnet()\n", "line 3: NameError"),
        ("agent = Agent(greting='Hi')\n", "line 2: TypeError.*greting"),
        ("import no_such_module\n", "line 2: ModuleNotFoundError"),
        ("agent = Agent()\n@agent.tool(confirm='{x}?')\ndef f(y): ...\n", r"line 3: the question of f"),
        ("raise SystemExit\n", "line 2"),
        ("", "has no agent"),
        ("a, b = Agent(), Agent()\n", "say which agent.*a, b"),
    ],
)
def test_a_mistake_gets_one_message_with_its_line(tmp_path, code, message):
    (file := tmp_path / "mistaken.py").write_text(HEAD + code)
    with pytest.raises(SetupError, match=message) as caught:
        load_agent(str(file))
    assert "\n" not in str(caught.value)


def test_a_name_chooses_among_several(tmp_path):
    (file := tmp_path / "two.py").write_text(HEAD + "agent, other = Agent('A'), Agent('B')\n")
    assert [load_agent(f"{file}{name}").instructions for name in ("", ":other")] == ["A", "B"]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named(tmp_path, encoding):
    (file := tmp_path / "agent.py").write_text(HEAD + 'agent = Agent("Café")\n', encoding)
    with pytest.raises(SetupError, match="UTF-8"):
        load_agent(str(file))
    with pytest.raises(SetupError, match="UTF-8"):
        Settings.read({"instructions_file": file}).models()


@pytest.mark.parametrize("name", ["persona.txt", "./prompts/rosa", "My Persona.md", r"C:\agents\rosa.docx"])
def test_a_files_name_never_becomes_the_prompt(name):
    with pytest.raises(SetupError, match="--instructions-file"):
        Settings.read({"instructions": name}, as_flags=True).models()


@pytest.mark.parametrize("text", ["Be brief.", "You answer questions about the file setup.py", "Use and/or."])
def test_a_prompt_is_not_taken_for_a_files_name(text):
    assert Settings.read({"instructions": text}).models().config.instructions == text
