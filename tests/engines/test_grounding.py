"""A tool's choices, narrowed to those that were mentioned."""

import pytest

from duplex import Message, Request, Tool
from duplex.engines.torch.grounding import grounded, names_a_harmless_tool

CHOICES = {"size": ["medium", "twelve inch"], "crust": ["thin", "medium thick"], "top": ["anchovies", "ham"]}
PIZZA = Tool(
    "pizza",
    "",
    {
        "properties": {name: {"enum": each} for name, each in CHOICES.items()} | {"note": {}},
        "required": ["top"],
    },
)


@pytest.mark.parametrize(
    ("talk", "kept"),
    [
        ("A pizza, please.", {"top": ["anchovies", "ham"]}),
        ("Thin, with HAM.", {"crust": ["thin"], "top": ["ham"]}),
        ("A 12-inch one with anchovis", {"size": ["twelve inch"], "top": ["anchovies"]}),
        ("Medium thick, with ham", {"crust": ["medium thick"], "top": ["ham"]}),
    ],
)
def test_only_what_was_mentioned_is_left(talk, kept):
    properties = grounded(PIZZA, talk).parameters["properties"]
    assert properties == {name: {"enum": each} for name, each in kept.items()} | {"note": {}}


@pytest.mark.parametrize(
    ("words", "is_named"), [("What time is it?", True), ("Get me a cab.", False), ("Book it.", False)]
)
def test_only_a_read_only_tool_is_helped_by_being_named(words, is_named):
    tools = [Tool("get_time", "", read_only=True), Tool("book", "")]
    assert names_a_harmless_tool(Request([Message("user", words)], tools=tools)) == is_named


def test_the_word_that_sets_a_required_choice_apart_is_a_mention():
    book = Tool("book", "", {"properties": {"at": {"enum": ["6 pm", "7 pm", "8 pm"]}}, "required": ["at"]})
    narrowed = grounded(book, "We have 7 pm. Eight o'clock, please.")
    assert narrowed.parameters["properties"] == {"at": {"enum": ["7 pm", "8 pm"]}}
