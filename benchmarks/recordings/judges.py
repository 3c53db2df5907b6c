"""Other ways to judge a turn's end, to compare with the default."""

import functools
import math
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from duplex import SmartTurn
from duplex.turns.ending import Turn, WordsAndVoice

Judge = Callable[[Turn], Awaitable[float]]

_SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def judges(smart_turn: str | None) -> dict[str, Judge]:
    async def default(turn: Turn) -> float:
        return WordsAndVoice()(turn)

    async def words_alone(turn: Turn) -> float:
        return WordsAndVoice()(Turn(None, turn.transcript))

    async def recognizer_alone(turn: Turn) -> float:
        return 0.5 if turn.sentence_end is None else turn.sentence_end

    async def without_recognizer(turn: Turn) -> float:
        return WordsAndVoice()(replace(turn, sentence_end=None))

    async def timer(turn: Turn) -> float:
        return 0.5

    found: dict[str, Judge] = {
        "default": default,
        "a fixed wait": timer,
        "word rules": words_alone,
        "word rules and voice": without_recognizer,
        "the recognizer's full stop": recognizer_alone,
        "language model": _language_model,
        "default and language model": _together(default, _language_model),
    }
    if smart_turn:
        found |= {
            "smart-turn": (sound := SmartTurn(smart_turn)),
            "default and smart-turn": _together(default, sound),
        }
    return found


def _together(main: Judge, other: Judge) -> Judge:
    async def judge(turn: Turn) -> float:
        chances = [min(max(await each(turn), 0.01), 0.99) for each in (main, other)]
        first, second = (math.log(chance / (1 - chance)) for chance in chances)
        return 1 / (1 + math.exp(-first - second / 4))

    return judge


async def _language_model(turn: Turn) -> float:
    """Its chance that the user's message, or at least its sentence, ends here."""
    tokenizer, model = _loaded()
    prompt = tokenizer(f"<|im_start|>user\n{(turn.transcript or '').rstrip('.?!')}", return_tensors="pt")
    chances = model(**prompt).logits[0, -1].softmax(-1)
    return float(chances[tokenizer.convert_tokens_to_ids([".", "?", "!", "<|im_end|>"])].sum())


@functools.cache
def _loaded() -> tuple[Any, Any]:
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(_SMALL_MODEL, dtype="float32")
    return transformers.AutoTokenizer.from_pretrained(_SMALL_MODEL), model.requires_grad_(False)
