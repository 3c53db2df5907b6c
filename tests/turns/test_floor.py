"""The floor's promises, for any order of events."""

import random

import pytest

from duplex import TurnDetection
from duplex.turns import signals
from duplex.turns.floor import Floor
from duplex.turns.signals import Cue, Verdict


class Referee:
    """Follows the effects as a driver would, and fails on any that break a rule."""

    def __init__(self, rules):
        self.floor = Floor(rules)
        self.now = 0.0
        self.cause = None
        self.reply = self.last_number = 0  # 0: there is none
        self.released = self.playing = self.announced = self.voiced = False
        self.awaits_verdict = self.has_words = self.owes_reply = self.hushed = False

    def send(self, event):
        match event:
            case signals.VoiceStarted():
                self.voiced, self.awaits_verdict, self.has_words = True, False, False
            case signals.VoiceStopped():
                self.voiced = False
            case Verdict() | signals.Ending() if self.awaits_verdict:
                self.awaits_verdict, self.has_words = False, event is not Verdict.NO_TURN
                self.hushed = event is Verdict.HUSH
            case signals.ReplyFinished(number) if number == self.reply and self.released:
                self.reply, self.released, self.playing = 0, False, False
            case Cue.TURN_WITHDRAWN:
                self.has_words = False
            case signals.ReplyLost():
                pass
            case signals.ReplyWanted(None):
                self.owes_reply = True
            case signals.ReplyWanted(cause):
                self.cause = cause
            case Cue.REQUEST_WITHDRAWN:
                self.cause = None
            case Cue.CANCEL_WANTED:
                self.owes_reply, self.cause = False, None
        for effect in self.floor.handle(self.now, event):
            self._follow(effect)
        self.hushed &= not isinstance(event, signals.VoiceStarted)
        assert self.floor.deadline is None or self.floor.deadline > self.now, "time alone would spin it"

    def _follow(self, effect):
        match effect:
            case signals.StartReply(number, cause):
                assert cause is self.cause, "a reply is made for the cause that is waiting"
                assert not self.reply, "one reply at a time"
                assert number > self.last_number
                self.reply = self.last_number = number
            case signals.PlayReply(number):
                assert number == self.reply, "nothing is played after its end"
                assert not self.playing
                if not self.released:
                    self.owes_reply, self.cause = False, None
                self.released = self.playing = True
            case signals.PauseReply(number):
                assert number == self.reply and self.playing and self.floor.rules.overlap != "never"
                self.playing = False
            case signals.CancelReply(number):
                assert number == self.reply, "a reply ends once"
                self.reply, self.released, self.playing = 0, False, False
            case signals.Recognize():
                self.awaits_verdict = True
            case signals.AnnounceTurn():
                assert not self.announced
                self.announced = True
            case signals.CloseTurn(commit):
                assert commit or not self.has_words, "a turn with words was lost"
                assert self.announced or not commit
                self.owes_reply |= commit and self.floor.rules.respond and not self.hushed
                self.announced = self.awaits_verdict = self.has_words = self.hushed = False

    def let_it_end(self):
        """The user falls silent, every model answers, and time passes."""
        self.send(signals.VoiceStopped(self.now))
        self.send(signals.Ending(1.0))
        for _ in range(4):
            self.now += 2
            self.send(Cue.TIME_PASSED)
            assert self.playing or not self.reply or self.floor.contested, "a reply was left paused or held"
            self.send(signals.ReplyFinished(self.reply))


def random_event(chance, referee):
    voice = signals.VoiceStopped if referee.voiced else signals.VoiceStarted
    finished = signals.ReplyFinished(referee.last_number - chance.choice([0, 0, 1]))
    usual = [
        voice(referee.now),
        Cue.TIME_PASSED,
        chance.choice([*Verdict, *map(signals.Ending, (0, 1, chance.random()))]),
    ]
    asked = chance.choice([*Cue, signals.ReplyWanted(), signals.ReplyWanted(object()), signals.ReplyLost()])
    return chance.choice([*usual, *usual, finished, asked])


@pytest.mark.parametrize("yielding", [{}, {"interrupt": False}, {"overlap": "never"}])
@pytest.mark.parametrize("respond", [True, False])
def test_any_order_of_events_keeps_the_rules_and_comes_to_rest(respond, yielding):
    for seed in range(1000):
        chance, referee = random.Random(seed), Referee(TurnDetection(respond=respond, **yielding))
        for _ in range(chance.randrange(80)):
            referee.now += chance.choices([0, 0.03, 0.2, 0.5, 1.5, 61], [9, 9, 9, 9, 4, 1])[0]
            referee.send(random_event(chance, referee))
        referee.let_it_end()
        assert referee.floor.idle and not referee.reply, f"seed {seed}"
        assert not (referee.owes_reply or referee.cause), f"seed {seed}: a turn or a request got no reply"
