"""Written English into spoken English."""

import itertools
import random
import re

import pytest

from duplex.speech.english import normalize
from duplex.speech.rewrites import spoken_form

CASES = """
$5 million | five million dollars
$1, $0.99 or $2.5M | one dollar, ninety-nine cents or two point five million dollars
£3.01 | three pounds and one penny
1,200 € | one thousand two hundred euros
$5-$10/month | five to ten dollars per month
a $5 bill | a five dollar bill
-$20 | minus twenty dollars
at 3:30 p.m. on Friday | at three thirty PM on Friday
at 9 a.m. See you. | at nine AM. See you.
10:00, 14:05 or 9am-5pm | ten o'clock, fourteen oh five or nine AM to five PM
2025-01-09 | January ninth, twenty twenty-five
03/04/2025 | March fourth, twenty twenty-five
25/12/1999 | December twenty-fifth, nineteen ninety-nine
Jan. 5, 2004 | January fifth, two thousand four
on the 3rd of May | on the third of May
Mon-Fri | Monday to Friday
your 401k | your four oh one K
ETA 1h 30m | ETA one hour thirty minutes
wait 5m or run 5m | wait five minutes or run five meters
after 10s | after ten seconds
it expires 12/25 | it expires December twenty-fifth
120/80 mmHg | one hundred twenty over eighty millimeters of mercury
in 1984, for 1984 people | in nineteen eighty-four, for one thousand nine hundred eighty-four people
1914-1918 and the 1990s | nineteen fourteen to nineteen eighteen and the nineteen nineties
-3°C | minus three degrees Celsius
1 kg at 60 km/h | one kilogram at sixty kilometers per hour
1 1/2 tsp | one and a half teaspoons
1 million kg | one million kilograms
12 sq ft | twelve square feet
5'11" | five foot eleven
10-20% | ten to twenty percent
21st, 4.5/5 | twenty-first, four point five out of five
(415) 555-0132 | four one five, five five five, zero one three two
+44 20 7946 0958 | plus four four, two zero, seven nine four six, zero nine five eight
1-800-FLOWERS | one, eight hundred, Flowers
Call 911. | Call nine one one.
AB12CD | A, B, one two, C D
Your PIN is 1984. | Your PIN is one nine eight four.
flight UA 1205, seat 14A. | flight UA twelve oh five, seat fourteen A.
Order #48213 | Order number four eight two one three
jo.lee_4@example.org | jo dot lee underscore four at example dot org
bbc.co.uk/news | B B C dot co dot U K slash news
221B Baker St., Apt 4 | two twenty-one B Baker Street, apartment 4
Austin, TX 78701 | Austin, Texas, seven eight seven zero one
on Elm St. near St. Louis | on Elm Street near Saint Louis
Dial * and then 2, or *67, then #. | Dial star and then 2, or star six seven, then pound.
R&D, e.g. ~5 | R and D, for example about 5
"""
UNCHANGED = [
    "I won 3 in a row.",
    "COVID-19 and C# are not codes.",
    "You may 2 or 3 times, OK?",
    "Thanks, OK. It is apt.",
    "No. 5 is too many.",
    "A 10-minute walk.",
]
PARTS = (
    "1 07 2024 1,000 3.5 0 $ € % ° - – / : . , ( ) + # * @ _ A Z a km m s am St May Jan. PIN call ½ ٣ ² é com"
)


def spoken(text, before=""):
    return spoken_form(text, normalize(text, before))


@pytest.mark.parametrize(("written", "said"), [line.split(" | ") for line in CASES.strip().splitlines()])
def test_it_is_said_as_a_person_would(written, said):
    assert spoken(written) == said


@pytest.mark.parametrize("text", UNCHANGED)
def test_what_only_looks_like_a_unit_or_a_code_is_left_alone(text):
    assert spoken(text) == text


def test_the_clause_before_tells_a_code_from_a_year_and_goes_on_with_an_address():
    assert spoken(" 1984.", before="Your PIN is,") == "one nine eight four."
    assert spoken("com is it.", before="Amazon.") == "dot com is it."


def test_any_text_gives_rewrites_that_are_in_order_and_lose_no_plain_word():
    for seed in range(3000):
        chance = random.Random(seed)
        jumbles = (
            "".join(chance.choices([*PARTS.split(), *"    "], k=chance.randrange(12))) for _ in range(3)
        )
        text = " dragon ".join(jumbles)
        rewrites = normalize(text)
        assert all(0 <= start < end <= len(text) for start, end, _ in rewrites), text
        assert all(first.end <= second.start for first, second in itertools.pairwise(rewrites)), text
        assert len(re.findall("dragon", spoken_form(text, rewrites))) == 2, text


@pytest.mark.parametrize("part", ["1", "1 ", "1,", "1-", "a.", "A1", "a@", "$", "Elm "])
def test_long_input_gives_output_in_proportion(part):
    """A rule that backtracked over the whole text would not end."""
    assert len(spoken(part * 5000)) < 20 * len(part) * 5000
