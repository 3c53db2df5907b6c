"""Any chat or vision model, between the session's recognizer and its voice."""

from duplex_adapters.cascade.adapter import CascadeAdapter

__all__ = ["CascadeAdapter"]
