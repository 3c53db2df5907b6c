"""`duplex watch --mqtt`, with a real Mosquitto."""

import asyncio
import contextlib
import getpass
import json
import socket
import subprocess

import aiomqtt
import pytest

from duplex import Frame
from tests.cli.test_watch import lookout_answer
from tests.e2e.servers.running import INSTALLED
from tests.support.command import finish, run, start
from tests.support.rtsp_camera import RtspCamera
from tests.support.scenes import ENTERS, has_visitor, room

pytestmark = pytest.mark.servers

USER, PASSWORD = "duplex", "p@ss/word"


@contextlib.asynccontextmanager
async def mosquitto(folder, port):
    """Yields a client that is subscribed to everything."""
    passwords, config = folder / "passwords", folder / "mosquitto.conf"
    subprocess.run(
        [INSTALLED / "mosquitto/bin/mosquitto_passwd", "-c", "-b", passwords, USER, PASSWORD], check=True
    )
    config.write_text(f"user {getpass.getuser()}\nlistener {port} 127.0.0.1\npassword_file {passwords}\n")
    broker = await asyncio.create_subprocess_exec(
        INSTALLED / "mosquitto/sbin/mosquitto", "-c", config, stderr=subprocess.PIPE
    )
    try:
        while b"running" not in (line := await broker.stderr.readline()):
            assert line
        async with aiomqtt.Client("127.0.0.1", port, username=USER, password=PASSWORD) as client:
            await client.subscribe("#", qos=1)
            yield client
    finally:
        broker.kill()
        await broker.wait()


async def read_until(client, seen, topic, payload=None):
    async with asyncio.timeout(60):
        while topic not in seen or payload not in (None, seen[topic]):
            message = await anext(client.messages)
            seen[message.topic.value] = message.payload


async def test_home_assistant_can_discover_the_alerts_also_after_the_broker_restarts(model_server, tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    model_server.script["chat/completions"] = lookout_answer
    config, process = "homeassistant/event/duplex_hall/visitor/config", None
    async with RtspCamera(room()) as camera:
        (cameras := tmp_path / "cameras.toml").write_text(
            f'[hall]\nsource = "{camera.url}"\nwatch.visitor = "{ENTERS}"'
        )
        command = ("watch", str(cameras), "--llm", model_server.url, "--mqtt")
        try:
            async with mosquitto(tmp_path, port) as client:
                status, _, err = await run(*command, f"mqtt://{USER}:mistaken@127.0.0.1:{port}")
                assert status == 1 and "Not authorized" in err and "mistaken" not in err
                process = await start(*command, f"mqtt://{USER}:p%40ss%2Fword@127.0.0.1:{port}")
                await read_until(client, {}, "duplex/hall/video", b"online")
            async with mosquitto(tmp_path, port) as client:
                await read_until(
                    client, seen := {}, image := "homeassistant/image/duplex_hall/last_alert/config"
                )
                entity, picture = json.loads(seen[config]), json.loads(seen[image])
                assert [seen[each["topic"]] for each in entity["availability"]] == [b"online"] * 2
                while not any(
                    "image_url" in str(request["body"]) and "Is there" in str(request["body"])
                    for request in model_server.requests
                ):
                    await asyncio.sleep(0.1)
                camera.picture = room(1)
                await read_until(client, seen, entity["state_topic"])
                alert = json.loads(seen[entity["state_topic"]])
                assert alert["event_type"] in entity["event_types"] and alert["text"] == "Someone comes in."
                assert (
                    has_visitor(Frame(seen[picture["image_topic"]])) and entity["device"] == picture["device"]
                )
                process.kill()
                await read_until(client, seen, entity["availability"][0]["topic"], b"offline")
        finally:
            if process:
                with contextlib.suppress(ProcessLookupError):
                    process.kill()
                await finish(process)
