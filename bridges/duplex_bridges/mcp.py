"""An MCP server's tools, through the official SDK."""

import asyncio
import contextlib
import copy
import json
import logging
import os
import shlex
from collections.abc import AsyncIterator, Mapping
from typing import TYPE_CHECKING, Any, Self

from duplex import BridgeError, DuplexError, SetupError, Tool, ToolContext
from duplex.errors import describe
from duplex.logs import log_failure
from duplex.runtime.endpoint import origin_of
from duplex.runtime.extras import require
from duplex_bridges.limits import START_TIMEOUT_S
from duplex_bridges.tools import ToolBridge

if TYPE_CHECKING:
    from mcp import Client

logger = logging.getLogger(__name__)


class McpBridge(ToolBridge):
    """`server` is a Streamable HTTP URL, or a command to run. Start it before use, to list its tools.

    A command inherits only the basic variables, such as PATH and HOME, and those in `env`.
    Each call gets its own session, or process, when it first uses a tool. With `shared`, all use one.
    A tool that does not declare itself read-only runs only on the caller's yes, unless `confirm` is false.
    """

    def __init__(
        self,
        server: str,
        *,
        api_key: str | None = None,
        env: Mapping[str, str] | None = None,
        question_tool: str | None = None,
        shared: bool = False,
        confirm: bool = True,
    ) -> None:
        require("mcp", "the mcp bridge", "mcp")
        if not isinstance(env or {}, Mapping):
            raise SetupError('env must be a JSON object, such as {"TOKEN": "..."}')
        if not (isinstance(shared, bool) and isinstance(confirm, bool)):
            raise SetupError("shared and confirm must be true or false")
        super().__init__(question_tool)
        self._shared, self._confirm = shared, confirm
        self._server, self._api_key, self._env = server, api_key, env
        self._is_url = server.startswith(("http://", "https://"))
        self._name = origin_of(server) if self._is_url else "".join(server.split()[:1]).rpartition("@")[2]
        self._keeper: asyncio.Task[None] | None = None
        self._connected: asyncio.Future[Client | Exception]

    async def start(self) -> None:
        tools: list[Tool] = []
        try:
            client, cursor = await self._client(), None
            async with asyncio.timeout(START_TIMEOUT_S):
                while cursor or not tools:
                    page = await client.list_tools(cursor=cursor)
                    tools += (_as_tool(tool, self._confirm) for tool in page.tools)
                    if not (cursor := page.next_cursor) and not tools:
                        raise BridgeError("it has no tools")
        except Exception as error:
            raise SetupError(f"cannot use the MCP server {self._name}: {describe(error)}") from error
        if not self._shared:
            await self.aclose()
        self.offer(tools)
        logger.info("MCP tools: %s", ", ".join(tool.name for tool in tools))

    async def aclose(self) -> None:
        if keeper := self._keeper:
            self._keeper = None
            keeper.cancel()
            await asyncio.wait([keeper])

    @contextlib.asynccontextmanager
    async def open(self, session_id: str) -> AsyncIterator[Self]:
        if self._shared:
            yield self
        else:
            async with contextlib.aclosing(copy.copy(self)) as own:
                yield own

    async def call(self, name: str, arguments: Mapping[str, Any], context: ToolContext) -> str:
        from mcp import SessionNotFoundError

        try:
            result = await self._call(name, arguments)
        except SessionNotFoundError:  # it has restarted, and so did not run the tool
            result = await self._call(name, arguments)
        text = "\n".join(map(_as_text, result.content))
        if result.is_error:
            raise BridgeError(f"{name} failed: {text.strip() or 'it gave no reason'}")
        return text or json.dumps(result.structured_content or "done", ensure_ascii=False)

    async def _call(self, name: str, arguments: Mapping[str, Any]) -> Any:
        from mcp import MCPError, SessionNotFoundError, types

        client, keeper = await self._client(), self._keeper
        try:
            return await client.call_tool(name, dict(arguments))
        except MCPError as error:
            is_gone = error.code in (types.CONNECTION_CLOSED, types.INVALID_REQUEST)
            if keeper is self._keeper and (is_gone or isinstance(error, SessionNotFoundError)):
                await self.aclose()  # so that the next call connects afresh
            raise

    async def _client(self) -> "Client":
        if self._keeper is None or self._keeper.done():
            self._connected = asyncio.get_running_loop().create_future()
            self._keeper = asyncio.create_task(self._keep(self._connected))
        try:
            client = await asyncio.wait_for(asyncio.shield(self._connected), START_TIMEOUT_S)
        except TimeoutError as error:
            await self.aclose()
            raise DuplexError(f"it did not answer in {START_TIMEOUT_S:g} s") from error
        if isinstance(client, Exception):
            raise DuplexError(f"the connection failed: {describe(client)}") from client
        return client

    async def _keep(self, connected: "asyncio.Future[Client | Exception]") -> None:
        """The SDK must be entered and left by one task, and it cancels that task when it fails."""
        try:
            async with self._connect() as client:
                connected.set_result(client)
                await asyncio.Event().wait()
        except Exception as error:
            if connected.done():
                log_failure(logger, f"the connection to the MCP server {self._name} ended", error)
            else:
                connected.set_result(error)

    @contextlib.asynccontextmanager
    async def _connect(self) -> AsyncIterator["Client"]:
        import httpx2
        from mcp import Client, StdioServerParameters
        from mcp.client.streamable_http import streamable_http_client

        if self._is_url:
            headers = {"Authorization": f"Bearer {self._api_key}"} if self._api_key else {}
            async with (
                httpx2.AsyncClient(headers=headers, timeout=httpx2.Timeout(30, read=None)) as http,
                Client(streamable_http_client(self._server, http_client=http)) as client,
            ):
                yield client
        else:
            command, *arguments = map(os.path.expanduser, shlex.split(self._server))
            env = {name: str(value) for name, value in dict(self._env or {}).items()}
            async with Client(StdioServerParameters(command=command, args=arguments, env=env)) as client:
                yield client


def _as_tool(tool: Any, confirm: bool) -> Tool:
    read_only = bool(tool.annotations and tool.annotations.read_only_hint)
    return Tool(
        tool.name,
        tool.description or "",
        tool.input_schema,
        read_only=read_only,
        asks_first=confirm and not read_only,
    )


def _as_text(part: Any) -> str:
    text = getattr(getattr(part, "resource", part), "text", getattr(part, "uri", None))
    return f"[{part.type} content, which cannot be read out]" if text is None else str(text)
