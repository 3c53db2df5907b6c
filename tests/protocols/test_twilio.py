import asyncio

import pytest

from benchmarks.telephones import TwilioPhone
from duplex import Agent, Call, tool_call
from tests.support.fakes import STORY, FakeModel, fake_models
from tests.support.phones import calling, history, speak, until_quiet
from tests.support.virtual_time import in_virtual_time, now


async def words_kept(lag, cut):
    phone, models = TwilioPhone(lag), fake_models(FakeModel(STORY))
    async with calling(phone, models) as session:
        await speak(phone, models, "opener_00")
        await asyncio.sleep(6)
        await (speak(phone, models, "barge_05") if cut == "voice" else getattr(phone, cut[0])(*cut[1:]))
        await asyncio.sleep(1.5)
    story = history(session)[1][1]
    assert STORY.startswith(story)
    return len(story.split()), phone


@pytest.mark.parametrize("cut", ["voice", ("press", "1"), ("hang_up",)])
@in_virtual_time
async def test_the_history_holds_what_the_marks_say_was_played(cut):
    (prompt, _), (late, phone) = await words_kept(0, cut), await words_kept(2.5, cut)
    assert 6 <= prompt - late <= 12  # a word takes about a quarter of a second
    assert phone.of("clear") or cut == ("hang_up",)


@in_virtual_time
async def test_a_yes_to_a_question_that_has_not_played_confirms_nothing():
    agent, runs = Agent(), []

    @agent.tool(confirm="That is a hundred pounds, which I will take from your card. Shall I go ahead?")
    def pay():
        """Pays."""
        runs.append(1)

    phone = TwilioPhone(lag=4)
    models = fake_models(FakeModel(["Warm.", tool_call("pay"), "Sorry?"]), agent=agent)
    async with calling(phone, models):
        await until_quiet(phone, await speak(phone, models, "turn_01"))
        await until_quiet(phone, await speak(phone, models, "back_06", "Yes."))
    assert not runs and phone.of("clear")


@pytest.mark.parametrize(("lag", "wait"), [(0, 0.4), (1.5, 1.65), (60, 6.3)])
@in_virtual_time
async def test_an_agent_hangs_up_once_its_goodbye_has_played_or_never_will(lag, wait):
    agent = Agent()

    @agent.on_start
    async def leave(call: Call):
        call.say("We are closed.")
        call.hang_up()

    async with calling(phone := TwilioPhone(lag), fake_models(agent=agent)):
        await phone.ended.wait()
        assert now() - phone.sounds()[-1] == pytest.approx(wait, abs=0.15)


@pytest.mark.parametrize("sound", ["nod", "key"])
@in_virtual_time
async def test_a_reply_that_twilio_is_still_playing_survives_a_nod_and_stops_for_a_key(sound):
    phone, models = TwilioPhone(lag=2.5), fake_models(FakeModel(STORY))
    async with calling(phone, models) as session:
        await until_quiet(phone, await speak(phone, models, "opener_00"), quiet=0.3)
        await (phone.press("1") if sound == "key" else speak(phone, models, "back_02", "Mm-hm."))
        await asyncio.sleep(0.5 if sound == "key" else 5)
        assert (history(session)[1:] == [("assistant", STORY)]) == (sound == "nod") != bool(phone.of("clear"))
