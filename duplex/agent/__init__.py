"""What an agent says and does, apart from how its model is asked and how its caller is connected."""

from duplex.agent.agent import Agent
from duplex.agent.call import Call

__all__ = ["Agent", "Call"]
