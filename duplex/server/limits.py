"""What a server allows its calls."""

from collections.abc import Sequence
from dataclasses import dataclass

from duplex.errors import SetupError
from duplex.runtime.lanes import model_threads

USUAL_MAX_CALLS = 100


@dataclass(frozen=True, kw_only=True)
class CallLimits:
    """Times are seconds."""

    max_calls: int | None = None  # at once, with those that wait to be resumed; None fits it to the models
    max_calls_per_key: Sequence[int] = ()  # with its secrets' calls: one number for all keys, or one for each
    idle_timeout: float = 3600.0  # for a call that adds nothing to its history and watches nothing
    peer_timeout: float = 30.0  # for a WebSocket's client that is out of reach, or not reading
    resume_timeout: float = 30.0  # for a dropped client to come back
    drain_timeout: float = 25.0  # for calls to end before the server stops

    def __post_init__(self) -> None:
        quotas = self.max_calls_per_key
        if not (isinstance(quotas, list | tuple) and all(type(each) is int and each > 0 for each in quotas)):
            raise SetupError(f"max_calls_per_key must be a list of whole numbers over 0, not {quotas!r}")
        for name in (*["max_calls"] * (self.max_calls is not None), "idle_timeout", "peer_timeout"):
            if not (isinstance(value := getattr(self, name), int | float) and value > 0):
                raise SetupError(f"{name} must be a number over 0, not {value!r}")
        for name in ("peer_timeout", "resume_timeout", "drain_timeout"):
            if not (isinstance(value := getattr(self, name), int | float) and 0 <= value <= 86_400):
                raise SetupError(f"{name} must be a number from 0 to 86400, not {value!r}")

    def most_calls(self, models_use_cpu: bool) -> int:
        """Models on the CPU take turns on one thread, and two cores keep up with about three calls."""
        return self.max_calls or (1 + model_threads() if models_use_cpu else USUAL_MAX_CALLS)

    def quotas_of(self, keys: Sequence[str]) -> dict[str, int]:
        """Raises SetupError."""
        quotas = list(self.max_calls_per_key)
        if quotas and (not keys or len(quotas) not in (1, len(keys))):
            raise SetupError(f"give one quota for all the API keys, or one for each: there are {len(keys)}")
        return dict(zip(keys, quotas * len(keys), strict=False))
