"""The settings of turn-taking."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Literal, get_args

from duplex.errors import InputError
from duplex.turns.ending import Turn, WordsAndVoice
from duplex.turns.phrases import Phrasebook

SHORTEST_SPEECH_S = 0.09  # less is a click or a tap
LONGEST_TURN_S = 60.0
LONGEST_WAIT_S = 10.0

Judge = Callable[[Turn], float | Awaitable[float | None] | None]  # the chance that it is over; None is 0.5
OverlapPolicy = Literal["pause", "duck", "never"]


@dataclass(frozen=True, kw_only=True)
class TurnDetection:
    """How the session finds the user's turns. Times are seconds."""

    threshold: float = 0.4  # the voice detector's probability that counts as speech
    pre_roll: float = 0.5  # kept from before the detector noticed, as it is late on soft sounds
    silence: float = 0.35  # ends a turn that is surely finished
    unfinished_silence: float = 1.7  # ends one that surely is not. See `wait_for`
    is_finished: Judge = field(default_factory=WordsAndVoice)
    respond: bool = True  # a turn gets a reply without being asked
    interrupt: bool = True  # False leaves it to the session's reader to stop a reply
    overlap: OverlapPolicy = "pause"  # what a reply does while a voice over it is judged; or it never yields
    phrases: Phrasebook = field(default_factory=Phrasebook.usual)
    max_guesses: int = 0  # of a turn's end, at its first hint. Each wrong one costs a recognition
    idle_timeout: float | None = None  # the agent speaks again after this much silence

    def __post_init__(self) -> None:
        if not 0 <= self.threshold <= 1:
            raise InputError(f"threshold must be from 0 to 1, not {self.threshold}")
        for name in ("pre_roll", "silence", "unfinished_silence"):
            if not 0 <= getattr(self, name) <= LONGEST_WAIT_S:
                raise InputError(f"{name} must be from 0 to {LONGEST_WAIT_S:g} seconds")
        if self.overlap not in get_args(OverlapPolicy):
            raise InputError(f"overlap must be pause, duck or never, not {self.overlap!r}")
        if self.idle_timeout is not None and not self.idle_timeout >= 1:
            raise InputError(f"idle_timeout must be at least a second, not {self.idle_timeout}")
        if isinstance(self.is_finished, WordsAndVoice):
            object.__setattr__(self, "is_finished", WordsAndVoice(self.phrases))

    def wait_for(self, chance: float) -> float:
        """The silence that ends a turn, given the `chance` that it is over.

        Most pauses are short, so a little doubt needs only a little more time.
        """
        return self.silence + max(0.0, self.unfinished_silence - self.silence) * (1 - chance) ** 2
