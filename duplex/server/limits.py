"""What a server allows its calls."""

from dataclasses import dataclass

from duplex.errors import SetupError


@dataclass(frozen=True, kw_only=True)
class CallLimits:
    """Times are seconds."""

    max_calls: int = 100  # at once, with those that wait to be resumed
    idle_timeout: float = 3600.0  # for a call that adds nothing to its history and watches nothing
    peer_timeout: float = 30.0  # for a WebSocket's client that is out of reach, or not reading
    resume_timeout: float = 30.0  # for a dropped client to come back
    drain_timeout: float = 25.0  # for calls to end before the server stops

    def __post_init__(self) -> None:
        for name in ("max_calls", "idle_timeout", "peer_timeout"):
            if not (isinstance(value := getattr(self, name), int | float) and value > 0):
                raise SetupError(f"{name} must be a number over 0, not {value!r}")
        for name in ("peer_timeout", "resume_timeout", "drain_timeout"):
            if not (isinstance(value := getattr(self, name), int | float) and 0 <= value <= 86_400):
                raise SetupError(f"{name} must be a number from 0 to 86400, not {value!r}")
