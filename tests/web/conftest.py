import contextlib

import pytest
import pytest_asyncio

from duplex.server.run import serving
from tests.support.browser import DEVICES, NO_WEBRTC, chromium, opened
from tests.support.fakes import fake_models
from tests.support.model_server import ModelServer


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def browser():
    async with chromium() as browser:
        yield browser


@pytest_asyncio.fixture(loop_scope="session")
async def model_server():
    async with ModelServer() as server:
        yield server


@pytest.fixture(params=["WebRTC", "WebSocket"])
def link(request):
    return request.param


@pytest.fixture
def visit(browser):
    """Opens the page at an address, to call by `link`."""

    def visit(address, link="WebRTC", **options):
        return opened(browser, address, DEVICES, NO_WEBRTC * (link == "WebSocket"), **options)

    return visit


@pytest.fixture
def calling(visit):
    """Opens the page of a new server."""

    @contextlib.asynccontextmanager
    async def calling(models=None, link="WebRTC", clock=False, **options):
        server = serving(models or fake_models(), "127.0.0.1", 0, **options)
        async with server as address, visit(address, link, clock=clock) as page:
            yield page

    return calling
