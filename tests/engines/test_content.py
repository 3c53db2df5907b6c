"""Messages and chat templates, as all engines take them."""

import base64
import json

import pytest

from duplex import Audio, InputError, MediaLimitError, Message, Request, SetupError, Tool
from duplex.engines import as_engine
from duplex.engines.content import to_openai, to_template_parts, to_template_strings
from duplex.engines.templates import load_chat_template
from tests.support.fakes import FakeModel, tone

TEMPLATE = "{% for m in messages %}é{{ m.content }}{% endfor %}"
SOUND = Audio(tone(1, 16_000), 16_000)


async def test_openai_content_is_a_string_unless_it_has_media(picture):
    empty, plain, mixed = await to_openai(
        [Message("system", None), Message("user", ["a", "b"]), Message("user", ["a", picture, SOUND])]
    )
    assert (empty["content"], plain["content"]) == ("", "a\nb")
    assert [part["type"] for part in mixed["content"]] == ["text", "image_url", "input_audio"]
    assert Audio.read(base64.b64decode(mixed["content"][2]["input_audio"]["data"])).seconds == 1


def test_a_placeholder_goes_first_unless_the_text_has_it(picture):
    messages = [Message("user", ["a", picture, "b"]), Message("user", ["a <i> b", picture, picture])]
    contents = [message["content"] for message in to_template_strings(messages, {"image": "<i>"})]
    assert contents == ["<i>\na\nb", "<i>\na <i> b"]
    with pytest.raises(MediaLimitError, match="no audio"):
        to_template_strings([Message("user", [SOUND])], {"image": "<i>"})


def test_a_template_that_walks_parts_gets_them_in_order(picture):
    (message,) = to_template_parts([Message("user", ["a", "b", picture])])
    assert message["content"] == [{"type": "text", "text": "a\nb"}, {"type": "image"}]


@pytest.mark.parametrize(("role", "content"), [("robot", "a"), ("user", [{"type": "video"}]), ("user", [7])])
def test_an_unknown_role_or_part_is_an_error(role, content):
    with pytest.raises(InputError):
        Message(role, content)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", [TEMPLATE, json.dumps({"chat_template": TEMPLATE})])
async def test_a_template_is_read_from_a_file(tmp_path, text, encoding):
    (file := tmp_path / "my template").write_text(text, encoding)
    assert await load_chat_template(str(file)) == TEMPLATE


async def test_a_template_is_literal_or_at_a_url(model_server):
    model_server.script["t.jinja"] = (200, "text/plain", [TEMPLATE.encode()])
    assert await load_chat_template(TEMPLATE) == await load_chat_template(f"{model_server.url}/t.jinja")
    with pytest.raises(SetupError, match="404"):
        await load_chat_template(f"{model_server.url}/other.jinja")


async def test_a_template_file_that_is_missing_or_plain_says_so(tmp_path):
    with pytest.raises(SetupError, match="looks like a path"):
        await load_chat_template(str(tmp_path / "t.jinja"))
    (tmp_path / "t.jinja").write_text("words")
    with pytest.raises(SetupError, match="no Jinja"):
        await load_chat_template(str(tmp_path / "t.jinja"))


CALL = '{"name": "f", "arguments": {"x": "<1>"}}'


@pytest.mark.parametrize("pieces", [".", ".+"])
@pytest.mark.parametrize(
    ("answer", "text", "calls"),
    [
        (f"Wait. <tool_call>\n{CALL}\n</tool_call><tool_call>{CALL}", "Wait. ", 2),
        (f"<tool_call>[{CALL}, {CALL}]</tool_call>Done.", "Done.", 2),
        (CALL, "", 1),
        (f"```json\n{CALL}\n```", "", 1),
        ('{"name": "Alice", "age": 30}', '{"name": "Alice", "age": 30}', 0),
        ("[Laughs] No, 1 < 2.", "[Laughs] No, 1 < 2.", 0),
        (f"It looks like {CALL}", f"It looks like {CALL}", 0),
    ],
)
async def test_calls_are_read_from_text_and_never_spoken(answer, text, calls, pieces):
    model = FakeModel(answer, pieces, first_delay=0, step=0)
    deltas = [d async for d in as_engine(model)(Request([Message("user", "Go")], tools=[Tool("f")]))]
    assert "".join(delta.text for delta in deltas) == text and deltas[-1].usage
    assert [(d.call.name, d.call.arguments) for d in deltas if d.call] == [("f", '{"x": "<1>"}')] * calls
