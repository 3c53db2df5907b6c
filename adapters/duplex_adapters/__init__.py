"""The adapters that ship with Duplex."""
