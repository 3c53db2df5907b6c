"""A tool's choices, narrowed to those that were mentioned."""

import pytest

from duplex import Tool
from duplex.engines.torch.grounding import grounded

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
