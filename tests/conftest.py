import numpy as np
import pytest
from PIL import Image, ImageDraw

from duplex import Audio, Frame
from tests.support.hosting import udp_unusable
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


@pytest.fixture
def silence(tmp_path):
    """For the page's microphone."""
    (file := tmp_path / "silence.wav").write_bytes(Audio(np.zeros(48_000), 48_000).wav())
    return file


@pytest.fixture(params=["WebRTC", "WebSocket"])
def link(request, monkeypatch):
    """What the page will call by."""
    if request.param == "WebSocket":
        udp_unusable(monkeypatch)
    return request.param
