"""An MCP server made with the official SDK. Run as a script, it serves on standard input and output."""

import asyncio
import os

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations


def make_server():
    server = MCPServer("shop")

    @server.tool()
    def add(a: int, b: int) -> int:
        """Adds two numbers."""
        return a + b

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    def search(query: str) -> str:
        return f"Found {query}{os.environ.get('SUFFIX', '')}."

    @server.tool()
    def refuse() -> str:
        raise ToolError("out of stock")

    @server.tool()
    async def stall() -> str:
        await asyncio.sleep(60)

    @server.tool()
    def crash() -> str:
        os._exit(1)

    cart = []

    @server.tool()
    def buy(thing: str) -> str:
        cart.append(thing)
        return ", ".join(cart)

    return server


if __name__ == "__main__":
    make_server().run()
