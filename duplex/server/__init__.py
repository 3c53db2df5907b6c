"""The ASGI application."""

from duplex.server.app import create_app
from duplex.transports.webrtc.config import WebRtcConfig

__all__ = ["WebRtcConfig", "create_app"]
