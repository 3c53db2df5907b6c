"""Finds the agent in a user's file."""

from duplex.agent.agent import Agent
from duplex.errors import SetupError
from duplex.runtime.modules import load_module


def load_agent(spec: str) -> Agent:
    """`spec` is FILE.py or a module, and may end in :NAME. Raises SetupError."""
    place, _, name = spec.rpartition(":")
    if not (place and name.isidentifier()):
        place, name = spec, ""
    agents = {key: value for key, value in vars(load_module(place)).items() if isinstance(value, Agent)}
    if agent := agents.get(name or "agent") or (
        not name and len(agents) == 1 and next(iter(agents.values()))
    ):
        return agent
    if not agents:
        raise SetupError(f"'{place}' has no agent: write agent = Agent(...) at its top level")
    raise SetupError(
        f"say which agent in '{place}' takes calls, as in {place}:NAME: it has {', '.join(agents)}"
    )
