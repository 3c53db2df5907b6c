"""Streamed text into speakable pieces."""

import random

import pytest

from duplex.speech.clauses import ClauseSplitter
from duplex.speech.timing import word_marks


def split(chunks):
    splitter = ClauseSplitter()
    return [piece for chunk in chunks for piece in splitter.feed(chunk)] + splitter.flush()


@pytest.mark.parametrize(
    ("text", "pieces"),
    [
        ("Hello there. How are you?", ["Hello there.", " How are you?"]),
        ("Well, as it happens, yes, I can.", ["Well, as it happens,", " yes, I can."]),
        ("Mrs. Ng, e.g. is in the U.S. now.", ["Mrs. Ng, e.g. is in the U.S. now."]),
        ("It costs 3.50 or 1,200.", ["It costs 3.50 or 1,200."]),
        ('He said "stop." Then left.', ['He said "stop."', " Then left."]),
        ("你好。今天很好！", ["你好。", "今天很好！"]),
        ("नमस्ते। आप कैसे हैं?", ["नमस्ते।", " आप कैसे हैं?"]),
        ("# Title\n* one\n* two\n---\n", ["Title", " one", " two"]),
        ("See https://www.example.com/a/b?c=1.", ["See example.com."]),
        ("So 2*3 is 6 👍🏽!", ["So 2×3 is 6!"]),
        ("```python\nrun it\n```", ["run it"]),
        ("It is -5 degrees", ["It is -5 degrees"]),
        ("Is 2 * 3 six?", ["Is 2 × 3 six?"]),
        *((f"{mark}Well done!{mark} Go on.", ["Well done!", " Go on."]) for mark in ("*", "**", "_", "`")),
        ("", []),
        ("See https://example.com/help/faq.", ["See example.com/help/faq."]),
        ("Write to john.lee_4@example.org.", ["Write to john.lee_4@example.org."]),
        ("Mail **a\\_b@c.de** or [<x_y@c.de>](mailto:x_y@c.de).", ["Mail a_b@c.de or x_y@c.de."]),
        ("Dial * and then 2.", ["Dial * and then 2."]),
        ("Press 9 * or *67 or `*` or (*).", ["Press 9 * or *67 or * or (*)."]),
        ("It has *5 stars* and *2*.", ["It has 5 stars and 2."]),
        ("*smiles* Hello. [Laughs softly] Yes. (sighs) No.", ["Hello.", " Yes.", " No."]),
        ("*Clears throat*. Well *sighs* fine. *lacht*", ["Well fine."]),
        ("She *smiles* a *lot* (taking turns) [sic].", ["She smiles a lot (taking turns) sic."]),
        ("*Jaws* is on. [see here](http://a.b) now.", ["Jaws is on.", " see here now."]),
        ("It is number 8. Sit down.", ["It is number 8.", " Sit down."]),
        ("Steps: 1. Sit.\n2. Wait.", ["Steps: 1. Sit.", " 2. Wait."]),
        ("Er kommt am 3. Mai.", ["Er kommt am 3. Mai."]),
        ("It opens on Jan. 5, 2025 at 9:30a.m. sharp.", ["It opens on Jan. 5, 2025 at 9:30a.m. sharp."]),
    ],
)
def test_pieces_are_the_same_however_the_text_arrives(text, pieces):
    assert split([text]) == split(text) == pieces


def test_no_word_is_lost_and_no_piece_is_long_for_any_text_and_chunking():
    vocabulary = "dragon Dr. 3.5 1,000 **bold** _soft_ `code` [link](http://a.b/c) 好。 ok, end. 🎉 \n".split(
        " "
    )
    spoken = {"[link](http://a.b/c)": "link", "🎉": ""}
    for seed in range(500):
        chance = random.Random(seed)
        words = chance.choices(vocabulary, [chance.random() ** 4 for _ in vocabulary], k=chance.randrange(90))
        text = " ".join(words)
        cuts = sorted(chance.choices(range(len(text) + 1), k=20))
        pieces = split(text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True))
        assert "".join(pieces).split() == " ".join(spoken.get(w, w).strip("*_`") for w in words).split(), seed
        assert all(len(piece) < 200 for piece in pieces), seed


@pytest.mark.parametrize(
    "text",
    [
        "You should avoid *taking ibuprofen with alcohol*.",
        "Open it. *never* mix bleach and ammonia.",
        "The flight *takes three hours* in total.",
        "*iPhone 15* it is. *sudo* helps. *Taking Lives* is a film. *Coughing blood* is serious.",
        "*gracias*",
        "Click [Pause] to stop.",
        "Watch for symptoms (coughing) at night.",
    ],
)
def test_words_that_are_only_stressed_or_set_apart_are_kept(text):
    assert "".join(split(text)) == text.translate(dict.fromkeys(map(ord, "*[]")))


def test_a_sentence_that_ends_in_a_number_is_given_out_at_its_space():
    assert ClauseSplitter().feed("Your seat is number 8. ") == ["Your seat is number 8."]
    assert ClauseSplitter("da").feed("Vi ses 8. ") == []


@pytest.mark.parametrize(
    "whole", ["$5 million", "3:30 p.m.", "+1 (415) 555 0132", "March 3rd 2025", "USD 40"]
)
def test_a_hurried_clause_does_not_end_inside_a_quantity(whole):
    splitter, pieces = ClauseSplitter(), []
    for word in f"Well it was then {whole} or so".split():
        pieces += splitter.feed(f"{word} ") or splitter.hurry()
    assert any(whole in piece for piece in pieces + splitter.flush())


def test_any_marks_give_the_same_pieces_however_they_arrive_and_keep_the_words_outside_them():
    parts = [*"*[]()_`@#\\.\n    ", "**", "smiles", "Dial", "8", "a@b.de", "http://a.b/c"]
    for seed in range(500):
        chance = random.Random(seed)
        text = f"Go on. {''.join(chance.choices(parts, k=chance.randrange(20)))}\nThe end."
        assert split(text) == split([text]), text
        assert split(text)[-1].endswith("The end."), text


def test_text_with_no_spaces_or_stops_is_still_cut():
    assert max(map(len, split("好" * 1000))) <= 160


def test_word_marks_cover_the_text_in_order_inside_its_sound():
    marks = word_marks(text := "Pay 1999 now, 好吗？", 3.0)
    assert [text[:end].split()[-1] for _, end in marks] == ["Pay", "1999", "now,", "好", "好吗？"]
    assert marks == sorted(marks) and marks[0][0] > 0 and marks[-1][0] < 3
