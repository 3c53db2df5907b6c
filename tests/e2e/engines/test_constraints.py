"""Whatever a model's scores are, its tool calls fit their schemas."""

import json

import jsonschema
import pytest

from duplex import Message, Request, Tool
from duplex.engines.tools import CLOSE_CALL, OPEN_CALL
from duplex.runtime.hub import fetch
from tests.e2e.checkpoints import TEXT_MODEL
from tests.engines.test_grounding import PIZZA

pytestmark = pytest.mark.models

SEAT = {"type": "object", "properties": {"row": {"enum": ["a", "é"]}}, "additionalProperties": False}
BOOK = {
    "properties": {
        "guests": {"type": "integer", "minimum": 1, "maximum": 9},
        "code": {"type": "string", "pattern": "^[A-C]{2}$"},
        "seats": {"type": "array", "items": {"$ref": "#/$defs/seat"}, "maxItems": 2},
    },
    "required": ["code", "guests"],
    "$defs": {"seat": SEAT},
}
TOOLS = {"book": Tool("book", "", BOOK), "bye": Tool("bye", "", {"type": "object", "properties": {}})}


@pytest.fixture(scope="module")
def vocabulary():
    from transformers import AutoTokenizer

    from duplex.engines.torch.constraints import Vocabulary

    return Vocabulary(AutoTokenizer.from_pretrained(fetch(TEXT_MODEL)))


def written(vocabulary, tools, scores, talk="Hi", must_call=True):
    """`scores` is a function of the text so far."""
    from duplex.engines.torch.constraints import CallConstraint

    constraint = CallConstraint(vocabulary, Request([Message("user", talk)], tools=tools), must_call)
    ids = constraint.opening(scores(""))
    while not (text := vocabulary.tokenizer.decode(ids)).endswith(CLOSE_CALL):
        assert len(ids) < 200, text
        ids += constraint.take(int(constraint.mask(scores(text)).argmax()))
    return json.loads(text.removeprefix(OPEN_CALL).removesuffix(CLOSE_CALL))


@pytest.mark.parametrize("seed", range(20))
def test_a_model_that_writes_at_random(vocabulary, seed):
    import torch

    torch.manual_seed(seed)
    call = written(vocabulary, [*TOOLS.values()], lambda _: torch.randn(len(vocabulary.tokenizer)))
    jsonschema.validate(call["arguments"], TOOLS[call["name"]].parameters)


def test_one_choice_that_it_insists_on_does_not_free_the_rest(vocabulary):
    """It begins with bare JSON, too."""
    import torch

    sure = f'{OPEN_CALL}\n{{"name": "pizza", "arguments": {{"top": "ham", "size": "medium"'
    wish = sure + ', "crust": "thin"}}'

    def scores(text):
        logits = torch.zeros(len(vocabulary.tokenizer))
        if rest := wish.removeprefix(text) if text else '{"':
            logits[vocabulary.ids(rest)[0]] = 20 if len(text) < len(sure) - 1 else 4
        logits[vocabulary.ids('"}}')[0]] += 2
        return logits

    tool = Tool(
        "pizza",
        "",
        {"properties": {name: PIZZA.parameters["properties"][name] for name in ("top", "size", "crust")}},
    )
    assert written(vocabulary, [tool], scores, "Ham.", False)["arguments"] == {"top": "ham", "size": "medium"}
