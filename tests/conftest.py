import pytest
from PIL import Image, ImageDraw

from duplex import Frame
from tests.support.model_server import ModelServer


@pytest.fixture
def picture():
    """A red circle on white."""
    image = Image.new("RGB", (320, 240), "white")
    ImageDraw.Draw(image).ellipse((70, 30, 250, 210), fill="red")
    return Frame(image)


@pytest.fixture
async def model_server():
    async with ModelServer() as server:
        yield server


@pytest.fixture(autouse=True)
def media_stays_on_loopback(monkeypatch):
    monkeypatch.setattr("duplex.transports.webrtc.ice.own_addresses", list)
