"""What the floor is told (events), and what it asks for (effects)."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any


@dataclass(frozen=True)
class VoiceStarted:
    at: float


@dataclass(frozen=True)
class VoiceStopped:
    at: float


@dataclass(frozen=True)
class ReplyFinished:
    """It played to its end, failed, or had nothing to say."""

    reply: int


@dataclass(frozen=True)
class ReplyWanted:
    """`cause` comes back in StartReply. With none, it is the answer to what the user has said."""

    cause: Any = None


@dataclass(frozen=True)
class ReplyLost(ReplyWanted):
    """An answer never reached the user. It is made again after any hold, unless another comes first."""


class Verdict(Enum):
    """The answer to Recognize, where there is no request to wait for."""

    NO_TURN = auto()  # a noise, or an acknowledgment over a reply
    HUSH = auto()  # an interruption that needs no answer, such as "stop"


@dataclass(frozen=True)
class Ending:
    """The answer to Recognize for any other words."""

    chance: float  # that the turn is over


class Cue(Enum):
    TIME_PASSED = auto()
    BARGE_IN = auto()  # the speech over the reply is meant to stop it
    CARRY_ON = auto()  # it is not
    USER_ACTED = auto()  # typed, or sent a recording
    CONTEXT_CHANGED = auto()  # the history or the settings, so a held reply is out of date
    TURN_WITHDRAWN = auto()  # the client committed or cleared the audio itself, or it was echo
    HOLD = auto()  # of all that nobody is waiting for
    HOLD_ENDED = auto()
    REQUEST_WITHDRAWN = auto()  # the cause that waits for its reply
    STOP_WANTED = auto()  # of this reply; a turn that waits behind it is still answered
    CANCEL_WANTED = auto()  # of this reply, and any that is owed


Event = VoiceStarted | VoiceStopped | ReplyFinished | ReplyWanted | Verdict | Ending | Cue


@dataclass(frozen=True)
class AnnounceTurn:
    """The sound is the user's speech. Stock clients drop their unplayed audio when told."""

    began: float


@dataclass(frozen=True)
class Recognize:
    """Transcribe the turn so far, and answer with a Verdict or an Ending."""

    began: float
    ended: float
    spoken: float


@dataclass(frozen=True)
class JudgeOverlap:
    """The user is still speaking over the reply: answer with BARGE_IN or CARRY_ON, or be asked again."""

    began: float
    spoken: float


@dataclass(frozen=True)
class CloseTurn:
    commit: bool  # whether it joins the history
    sounds_unfinished: bool = False


@dataclass(frozen=True)
class StartReply:
    """Produce a reply, and let nothing of it out yet."""

    reply: int
    cause: Any


@dataclass(frozen=True)
class PlayReply:
    reply: int


@dataclass(frozen=True)
class PauseReply:
    reply: int


@dataclass(frozen=True)
class CancelReply:
    reply: int
    by_user_turn: bool


Effect = (
    AnnounceTurn | Recognize | JudgeOverlap | CloseTurn | StartReply | PlayReply | PauseReply | CancelReply
)
