"""The ASGI application."""

from duplex.server.app import create_app

__all__ = ["create_app"]
