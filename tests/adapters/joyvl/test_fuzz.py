"""Seeded fuzzing of JoyVL's output: in the parser, and through a call to the voice."""

import asyncio
import itertools
import random

import pytest

from duplex import DuplexSession, events
from duplex.testing import ScriptedModel, in_virtual_time
from duplex_adapters.joyvl import JoyVLDuplexAdapter
from duplex_adapters.joyvl.output import write_output
from tests.adapters.joyvl.test_output import parse
from tests.support.fakes import FakeVoice
from tests.support.fuzzing import SEEDS

DELEGATIONS = ["</delegation>", "<delegation>"]
MARKERS = ["</silence>", "</response>", *DELEGATIONS, "<|im_end|>", "<|im_start|>", "<|endoftext|>"]
TEXTS = ["word", "Two words.", " ", "\n", "<", "</", ">", "|", "猫", "\0", "[User Query]"]
SECRET = "zqx"


def any_output(chance):
    """Markers whole, in part, and inside one another. All that follows a delegation's holds the secret."""
    pieces = []
    for _ in range(chance.randint(0, 8)):
        marker = chance.choice(MARKERS)
        cut = chance.randrange(1, len(marker))
        nested = marker[:cut] + chance.choice(MARKERS) + marker[cut:]
        choices = [chance.choice(TEXTS), "</response>", marker, marker[:cut], marker[cut:], nested]
        pieces += chance.choices(choices, [6, 2, 2, 1, 1, 1])
    text = "".join(pieces)
    for marker in DELEGATIONS:
        text = text.replace(marker, marker + SECRET)
    return text


def any_split(text, chance):
    cuts = sorted(chance.choices(range(len(text) + 1), k=chance.randint(1, 12)))
    return [text[start:end] for start, end in itertools.pairwise([0, *cuts, len(text)])]


def hidden_in(speech):
    return [hidden for hidden in (*MARKERS, SECRET) if hidden in speech]


@pytest.mark.parametrize("seed", SEEDS)
def test_any_split_reads_the_same_and_nothing_hidden_is_speech(seed):
    chance = random.Random(seed)
    for _ in range(1000):
        text = any_output(chance)
        _, speech, _ = whole = parse(text)
        assert parse(*any_split(text, chance)) == parse(*text) == whole, text
        assert not hidden_in(speech), text


@pytest.mark.parametrize("seed", SEEDS)
def test_any_words_written_into_the_history_read_back_as_words(seed):
    chance = random.Random(seed)
    for _ in range(300):
        said, asked = (any_output(chance).strip() for _ in range(2))
        _, *read = parse(write_output(said, asked) + "<|im_end|>")
        assert [text.replace("\u200b", "") for text in read] == [said, asked]


@pytest.mark.parametrize("seed", SEEDS)
@in_virtual_time
async def test_no_marker_or_question_reaches_the_voice(seed, picture):
    chance, voice, log = random.Random(seed), FakeVoice(), []
    model = ScriptedModel(lambda _: any_output(chance), pieces=f".{{1,{1 + seed % 7}}}", step=0.005)
    async with DuplexSession(JoyVLDuplexAdapter(model), stt=None, tts=voice) as session:
        session.set_watch("Tell me what happens.")
        for _ in range(40):
            session.push_frame(picture)
            if chance.random() < 0.5:
                session.push_text("What now?")
            await asyncio.sleep(chance.choice([0.3, 2]))
            log += session.poll()
    told = [event.text for event in log if isinstance(event, events.Alert)]
    told += [event.item.text for event in log if isinstance(event, events.ReplyEnded) and event.item]
    assert voice.texts and not hidden_in("\n".join([*voice.texts, *told]))
    assert {event.error.code for event in log if isinstance(event, events.Failure)} <= {"empty_answer"}
