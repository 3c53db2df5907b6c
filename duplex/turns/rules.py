"""The settings of turn-taking."""

from collections.abc import Callable
from dataclasses import dataclass

from duplex.conversation import UserSpeech
from duplex.errors import InputError
from duplex.turns.judges import sounds_finished

LONGEST_TURN_S = 60.0
LONGEST_WAIT_S = 10.0


@dataclass(frozen=True, kw_only=True)
class TurnDetection:
    """How the session finds the user's turns. Times are seconds."""

    threshold: float = 0.4  # the voice detector's probability that counts as speech
    pre_roll: float = 0.5  # kept from before the detector noticed, as it is late on soft sounds
    silence: float = 0.35  # ends a turn whose words sound finished
    unfinished_silence: float = 1.2  # ends any other turn
    is_finished: Callable[[UserSpeech], bool] = sounds_finished
    respond: bool = True  # a turn gets a reply without being asked
    interrupt: bool = True  # the user can stop a reply

    def __post_init__(self) -> None:
        if not 0 <= self.threshold <= 1:
            raise InputError(f"threshold must be from 0 to 1, not {self.threshold}")
        for name in ("pre_roll", "silence", "unfinished_silence"):
            if not 0 <= getattr(self, name) <= LONGEST_WAIT_S:
                raise InputError(f"{name} must be from 0 to {LONGEST_WAIT_S:g} seconds")
