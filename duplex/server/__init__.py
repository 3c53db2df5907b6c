"""The ASGI application."""

from duplex.server.app import DuplexApp, create_app
from duplex.server.limits import CallLimits
from duplex.server.telephones import TelephoneConfig
from duplex.transports.webrtc.config import WebRtcConfig

__all__ = ["CallLimits", "DuplexApp", "TelephoneConfig", "WebRtcConfig", "create_app"]
