"""A text model that talks, and a vision model that sees for it."""

import pytest

from duplex import Item, SessionConfig, Tool, as_engine, events, tool_call
from duplex.engines.content import media_of
from duplex.session.role import Role
from duplex_adapters.cascade import CascadeAdapter
from tests.support.call import Call
from tests.support.fakes import FakeModel
from tests.support.virtual_time import in_virtual_time


@pytest.mark.parametrize("comes_by", ["camera", "message"])
@in_virtual_time
async def test_only_the_eyes_get_pictures_and_only_when_they_are_asked_about(picture, comes_by):
    talker = FakeModel(
        lambda request: tool_call("look") if "siehst" in request.messages[-1].text else "Rome."
    )
    eyes = FakeModel("A red circle.")
    async with Call(adapter=CascadeAdapter(talker, eyes=as_engine(eyes))) as call:
        if comes_by == "camera":
            call.session.push_frame(picture)
        else:
            call.session.add_item(Item("user", (picture,)))
        for count, text in enumerate(["What do you see?", "Name a city.", "Was siehst du?"], 1):
            call.session.push_text(text)
            await call.until(events.ReplyEnded, count)
    assert [end.item.text for end in call.of(events.ReplyEnded)] == [
        "A red circle.",
        "Rome.",
        "A red circle.",
    ]
    assert [list(media_of(request.messages)) for request in eyes.requests] == [[picture]] * 2
    assert not any(list(media_of(request.messages)) for request in talker.requests)


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        *((text, "Seen.") for text in ("What’s this?", "What color is my hat?", "What am I holding?")),
        *((text, "Said.") for text in ("Can you see if a table is free?", "What is this charge for?")),
        *((text, "Said.") for text in ("Remind me at six to turn on the camera.", "What color is a banana?")),
    ],
)
@in_virtual_time
async def test_a_plain_question_about_the_view_goes_to_the_eyes_of_an_agent_that_looks(picture, text, answer):
    for examples in ([("See me?", tool_call("look"))], []):
        adapter = CascadeAdapter(FakeModel("Said."), eyes=as_engine(FakeModel("Seen.")))
        async with Call(adapter=adapter, config=SessionConfig(tools=[Tool("book", "")])) as call:
            call.session.take_role(Role("", (), examples))
            call.session.push_frame(picture)
            call.session.push_text(text)
            assert (await call.until(events.ReplyEnded)).item.text == (answer if examples else "Said.")


@pytest.mark.parametrize(("language", "name"), [("de", "German"), ("pt-BR", "Portuguese"), ("en-US", None)])
@in_virtual_time
async def test_the_model_is_told_the_calls_language(language, name):
    async with Call(config=SessionConfig(language=language)) as call:
        call.session.push_text("Hallo")
        await call.until(events.ReplyEnded)
    system = call.model.last_prompt[0][1]
    assert f"answer in {name}" in system if name else "answer in" not in system
