"""The builder's arguments, which come as text from a command line, as YAML values, or as objects."""

import contextlib
import difflib
import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self, get_origin, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError

from duplex.errors import InputError, SetupError
from duplex.models import Models
from duplex.server import CallLimits, WebRtcConfig
from duplex.session.config import SessionConfig

_FROM_VARIABLES = ("llm_key", "stt_key", "tts_key", "bridge_key")
_SESSION_SETTINGS = ("instructions", "language", "lead", "task_timeout")
_VALIDATION = ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True)


@dataclass(frozen=True, kw_only=True)
class Settings:
    models: Mapping[str, Any] = field(repr=False)
    webrtc: WebRtcConfig
    limits: CallLimits
    api_keys: Sequence[str] = field(default=(), repr=False)
    allow_anyone: bool = False
    allowed_origins: Sequence[str] = ()
    deployment: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not (self.api_keys or self.allow_anyone):
            raise SetupError(
                "anyone who can reach Ray's proxy could call: set DUPLEX_API_KEY where Ray is started, "
                "or allow_anyone if that is meant"
            )

    @classmethod
    def parse(cls, args: Mapping[str, Any]) -> Self:
        """Raises SetupError."""
        given = _from_variables() | dict(args)
        kinds = {
            Models: _hints(Models),
            SessionConfig: {name: _hints(SessionConfig)[name] for name in _SESSION_SETTINGS},
            WebRtcConfig: _hints(WebRtcConfig),
            CallLimits: _hints(CallLimits),
            cls: {n: hint for n, hint in _hints(cls).items() if n not in ("models", "webrtc", "limits")},
        }
        _check_names(given, [name for hints in kinds.values() for name in hints])
        models, session, webrtc, limits, own = (
            {name: _convert(name, given[name], hint) for name, hint in hints.items() if name in given}
            for hints in kinds.values()
        )
        try:
            models["config"] = replace(models.get("config", SessionConfig()), **session)
        except InputError as error:
            raise SetupError(str(error)) from None
        return cls(models=models, webrtc=WebRtcConfig(**webrtc), limits=CallLimits(**limits), **own)


def _from_variables() -> dict[str, Any]:
    keys = {name: os.environ.get(f"DUPLEX_{name.upper()}") for name in _FROM_VARIABLES}
    return {name: key for name, key in keys.items() if key} | {
        "api_keys": os.environ.get("DUPLEX_API_KEY", "").split()
    }


def _hints(owner: type[Any]) -> dict[str, Any]:
    hints = get_type_hints(owner)
    return {each.name: hints[each.name] for each in fields(owner)}


def _check_names(given: Mapping[str, Any], known: Sequence[str]) -> None:
    for name in given:
        if name not in known:
            close = difflib.get_close_matches(str(name), known, 1)
            advice = f"did you mean '{close[0]}'?" if close else f"choose from {', '.join(sorted(known))}"
            raise SetupError(f"there is no setting '{name}': {advice}")


def _convert(name: str, value: Any, hint: Any) -> Any:
    if name == "config":
        if not isinstance(value, SessionConfig):
            raise SetupError(f"'config' must be a SessionConfig: or set {', '.join(_SESSION_SETTINGS)}")
        return value
    if name == "udp_ports" and isinstance(value, str | int):
        if not (ports := re.fullmatch(r"([0-9]{1,5})(?:-([0-9]{1,5}))?", str(value))):
            raise SetupError(f"'udp_ports' must be a range such as 50000-50099, not {value!r}")
        return range(int(ports[1]), int(ports[2] or ports[1]) + 1)
    if isinstance(value, str):
        if name in ("stt", "tts") and value.lower() == "none":
            return None
        if get_origin(hint) is Sequence:
            value = value.split()
        elif get_origin(hint) is Mapping:
            with contextlib.suppress(ValueError):
                value = json.loads(value)
    try:
        return TypeAdapter(hint, config=_VALIDATION).validate_python(value)
    except ValidationError as error:
        # Its own text would quote the value, which may be a key.
        raise SetupError(f"the setting '{name}' is wrong: {error.errors()[0]['msg'].lower()}") from None
