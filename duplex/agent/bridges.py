"""Agents' bridges, which all of a server's calls share."""

import asyncio
import contextlib

from duplex.agent.agent import Agent
from duplex.runtime.resource import Resource
from duplex.tools import Toolset


class AgentBridges(Resource):
    """Those of an agent that calls are handed to start when the first one is."""

    def __init__(self, first: Agent) -> None:
        self._first = first
        self._started: set[Toolset] = set()
        self._starting = asyncio.Lock()
        self._cleanup = contextlib.AsyncExitStack()

    async def start(self) -> None:
        await self.of(self._first)

    async def aclose(self) -> None:
        await self._cleanup.aclose()

    async def of(self, agent: Agent) -> list[Toolset]:
        """Raises SetupError."""
        for each in (each for each in agent.bridges if each not in self._started):
            async with self._starting:
                if each not in self._started:
                    await self._cleanup.enter_async_context(each)
                    self._started.add(each)
        return agent.bridges
