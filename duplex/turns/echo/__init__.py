"""Keeps the agent's own voice out of the microphone, for clients with no canceller."""

from duplex.turns.echo.rejector import EchoRejector

__all__ = ["EchoRejector"]
