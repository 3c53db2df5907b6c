"""A Realtime call over WebRTC, on aiortc. Start with call.py."""
