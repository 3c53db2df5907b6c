"""`duplex watch`."""

from duplex.cli.watch.command import watch

__all__ = ["watch"]
