"""An HTTP server: its address, key, time limit and pooled connections."""

import asyncio
import base64
import contextlib
import json
import logging
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

import aiohttp
from yarl import URL

from duplex.errors import ModelError, SetupError
from duplex.runtime import bodies

logger = logging.getLogger(__name__)

DEFAULT_TIMEOUT_S = 60.0
_CONNECT_TIMEOUT_S = 10.0
_CLOSE_TIMEOUT_S = 1.0
_ERROR_BYTES = 8192
_BUSY = (429, 503)
_RETRY_PAUSES_S = (0.2, 0.6)
_RETRY_PATIENCE_S = 1.0  # in all, as a user is waiting
_SHORTEST_SECRET = 8
_UNKNOWN = "…"
_EMBEDDER = re.compile(r"embed|rerank|minilm|\bbge\b", re.I)
_ADVICE = {
    "http_401": " (give its key with --llm-key, --stt-key, --tts-key or --bridge-key)",
    "http_404": " (the URL usually ends in /v1)",
}


def is_url(model: str) -> bool:
    return "://" in model


def is_socket_url(model: str) -> bool:
    return model.lower().startswith(("ws://", "wss://"))


def origin_of(url: str) -> str:
    """Its scheme, host and port, which hold no secret; or less, where a password may have a / or ? in it."""
    scheme, slashes, rest = url.partition("://") if is_url(url) else ("", "", url)
    authority = re.split(r"[/?#]", rest)[0]
    return scheme + slashes + (_UNKNOWN if "@" in rest[len(authority) :] else authority.rpartition("@")[2])


@dataclass(frozen=True)
class ServedModel:
    name: str
    listing: Mapping[str, Any] = field(default_factory=dict)  # its entry in /v1/models


class Endpoint:
    """`timeout` bounds each silence from the server, not a whole streamed answer.

    `url` is the base of an OpenAI-compatible API or, with `is_whole`, the one address to call.
    A request to that may have effects, so it is never made twice or redirected. Its path may be a secret.
    """

    _schemes, _kind_of_url = ("http", "https"), "an http:// or https:// URL"

    def __init__(self, url: str, api_key: str | None, timeout: float, *, is_whole: bool = False) -> None:
        try:
            base = URL(url)
        except ValueError as error:
            raise SetupError(f"the URL '{origin_of(url)}' is not valid") from error
        self.name = origin_of(url)
        if base.host and not (is_whole or self.name.endswith(_UNKNOWN)):
            self.name += base.path.rstrip("/")
        if base.scheme not in self._schemes or not base.host:
            raise SetupError(f"'{self.name}' is not {self._kind_of_url}")
        if api_key and not api_key.strip().isprintable():
            raise SetupError(f"the key for {self.name} holds a line break or a control character")
        if api_key and base.user:
            raise SetupError(f"{self.name} has both a key and a password: give one")
        self._is_whole = is_whole
        self._base = base if is_whole or base.path.strip("/") else base.with_path("/v1", keep_query=True)
        self._headers = {"Authorization": f"Bearer {api_key.strip()}"} if api_key else {}
        self._secrets = _secrets(base, (api_key or "").strip(), is_whole)
        self.timeout = timeout
        self._pool: aiohttp.ClientSession | None = None

    async def find_model(self, name: str | None, hints: tuple[str, ...] = ()) -> ServedModel:
        """The model called `name`; else the first whose name has one of `hints`, or is not an embedder's."""
        try:
            listed = [ServedModel(str(entry["id"]), entry) for entry in (await self.ask("models"))["data"]]
        except bodies.MALFORMED:
            listed = []
        except ModelError as error:
            if name is None or error.code != "http_404":  # a server need not list its models
                raise setup_error(error) from error
            listed = []
        if name is not None:
            return next((model for model in listed if model.name == name), ServedModel(name))
        if not listed:
            raise SetupError(f"{self.name} lists no models: check the URL, or give the model's name")
        fitting = [model for model in listed if any(hint in model.name.lower() for hint in hints)]
        fitting = fitting or [model for model in listed if not _EMBEDDER.search(model.name)] or listed
        if len(fitting) > 1:
            logger.warning(
                "%s lists %d models, and none was named: taking the first", self.name, len(fitting)
            )
        return fitting[0]

    async def ask(self, path: str, body: object = None) -> Any:
        """The JSON at `path`, which `body` is posted to. Raises ModelError, or one of bodies.MALFORMED."""
        async with self.request("GET" if body is None else "POST", path, body=body) as response:
            return json.loads(await bodies.whole(response))

    @contextlib.asynccontextmanager
    async def request(
        self,
        method: str,
        path: str = "",
        *,
        body: object = None,
        form: Callable[[], aiohttp.FormData] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Yields a successful response. Leaving before its end hangs up, which aborts the work.

        Raises ModelError for every failure, also those met while reading the response.
        """
        pool, url = (
            self._connections(),
            (self._base / path).with_query(self._base.query) if path else self._base,
        )

        async def send() -> aiohttp.ClientResponse:
            async with asyncio.timeout(self.timeout):
                return await pool.request(
                    method,
                    url,
                    json=body,
                    data=form and form(),
                    headers=headers,
                    allow_redirects=not self._is_whole,
                )

        with self.explaining():
            async with await (send() if self._is_whole else _with_retries(send)) as response:
                if response.status >= 300:
                    asked = f" to /{path.removeprefix('../')}" if path else ""
                    raise ModelError(
                        f"{self.name} answered {response.status}{asked}: "
                        + self.complaint(await _error_body(response)),
                        code=f"http_{response.status}",
                    )
                yield response

    @contextlib.contextmanager
    def explaining(self) -> Iterator[None]:
        """Makes a failure to reach or read this server into a ModelError."""
        try:
            yield
        except bodies.EndlessBodyError as error:
            raise ModelError(f"{self.name} sent over {bodies.MOST_BODY_BYTES >> 20} MiB") from error
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise ModelError(f"cannot connect to {self.name}: is the server running there?") from error
        except TimeoutError as error:
            raise ModelError(f"{self.name} sent nothing for {self.timeout:g} s") from error
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError) as error:
            raise ModelError(f"the connection to {self.name} broke ({type(error).__name__})") from error

    def complaint(self, body: str) -> str:
        """The message in an error body, in any of the shapes that servers use, without our secrets.

        It may echo a prompt, so it belongs after the first ": " of an error, which is where logs stop.
        """
        with contextlib.suppress(*bodies.MALFORMED):
            detail = json.loads(body)
            for key in ("error", "detail", "message"):
                if isinstance(detail, dict):
                    detail = detail.get(key, detail)
            body = str(detail)
        for secret in self._secrets:
            # A dummy key such as "x" must not garble the words by which a refusal is told apart.
            pattern = r"(?<!\w){}(?!\w)" if len(secret) < _SHORTEST_SECRET else "{}"
            body = re.sub(pattern.format(re.escape(secret)), "***", body)
        return " ".join(body.split())[:400]

    async def aclose(self) -> None:
        if self._pool is not None:
            await self._pool.close()
            self._pool = None

    def _connections(self) -> aiohttp.ClientSession:
        if self._pool is None:
            self._pool = aiohttp.ClientSession(
                headers=self._headers,
                # Calls bound the connections, and a queue here would add delay.
                connector=aiohttp.TCPConnector(limit=0, force_close=self._is_whole),
                timeout=aiohttp.ClientTimeout(connect=_CONNECT_TIMEOUT_S, sock_read=self.timeout),
                read_bufsize=1 << 20,
            )
        return self._pool


class RealtimeEndpoint(Endpoint):
    """`url` is that of the API's WebSocket, such as ws://HOST/v1/realtime, or of its base."""

    _schemes, _kind_of_url = ("ws", "wss"), "a ws:// or wss:// URL"

    def __init__(self, url: str, api_key: str | None, timeout: float) -> None:
        super().__init__(url, api_key, timeout)
        path = self._base.path.rstrip("/").removesuffix("/realtime")
        self._base = self._base.with_path(path, keep_query=True)
        self.model_in_url = self._base.query.get("model")

    async def connect(self, query: Mapping[str, str]) -> aiohttp.ClientWebSocketResponse:
        """Raises ModelError. The caller bounds the server's silences, since a quiet user causes them too."""
        url = (self._base / "realtime").with_query(self._base.query).without_query_params("model")
        limits, pauses = aiohttp.ClientWSTimeout(ws_close=_CLOSE_TIMEOUT_S), list(_RETRY_PAUSES_S)
        with self.explaining():
            while True:
                try:
                    async with asyncio.timeout(self.timeout):
                        return await self._connections().ws_connect(url.update_query(query), timeout=limits)
                except aiohttp.WSServerHandshakeError as error:
                    if error.status not in _BUSY or not pauses:
                        refusal = f"{self.name} answered {error.status} to a WebSocket"
                        raise ModelError(refusal, code=f"http_{error.status}") from None  # it holds the URL
                await asyncio.sleep(pauses.pop(0))


def setup_error(error: ModelError) -> SetupError:
    return SetupError(str(error) + _ADVICE.get(error.code, ""))


async def _with_retries(send: Callable[[], Awaitable[aiohttp.ClientResponse]]) -> aiohttp.ClientResponse:
    async def connected() -> aiohttp.ClientResponse:
        try:
            return await send()
        except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError):
            return await send()  # the server may have just closed that pooled connection

    response, patience = await connected(), _RETRY_PATIENCE_S
    for usual in _RETRY_PAUSES_S:
        pause = max(usual, _retry_after(response))
        if response.status not in _BUSY or pause > patience:
            break
        response.release()
        await asyncio.sleep(pause)
        response, patience = await connected(), patience - pause
    return response


def _retry_after(response: aiohttp.ClientResponse) -> float:
    try:
        return float(response.headers.get("Retry-After", 0))
    except ValueError:
        return float("inf")  # a date, which nobody gives for a brief wait


async def _error_body(response: aiohttp.ClientResponse) -> str:
    try:
        body = await response.content.readexactly(_ERROR_BYTES)
    except asyncio.IncompleteReadError as shorter:
        body = shorter.partial
    return body.decode(errors="replace")


def _secrets(url: URL, key: str, is_whole: bool) -> list[str]:
    """Each way in which a server could echo them, longest first."""
    login = base64.b64encode(f"{url.user}:{url.password or ''}".encode()).decode() if url.user else ""
    in_url = [*url.query.values(), url.path if is_whole else ""]
    secrets = [key, login, url.password, *(part for part in in_url if len(part) >= _SHORTEST_SECRET)]
    forms = {form for secret in secrets if secret for form in (secret, quote(secret, safe=""))}
    return sorted(forms, key=len, reverse=True)
