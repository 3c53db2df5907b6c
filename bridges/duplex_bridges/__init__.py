"""Places to send slow work: a stronger model, a function, a JSON endpoint or an MCP server."""

from duplex_bridges.chat import ChatBridge
from duplex_bridges.function import FunctionBridge, read_only
from duplex_bridges.http import HttpBridge
from duplex_bridges.mcp import McpBridge

__all__ = ["ChatBridge", "FunctionBridge", "HttpBridge", "McpBridge", "read_only"]
