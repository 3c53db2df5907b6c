"""Who may open recordings, and which files."""

import shutil

import aiohttp
import httpx2
import pytest
from yarl import URL

from duplex.server import create_app
from duplex.server.run import serving, serving_app
from tests.support.fakes import fake_models
from tests.support.network import Line, fetch
from tests.support.recorded import SAMPLE

KEY = "a-key-that-is-long-enough"
PATHS = [f"/v1/recordings{rest}" for rest in ("", "/call", "/call/call.wav", "/call/image-0001.jpg")]


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SAMPLE, tmp_path / "calls" / "call").parent


async def statuses(address, paths=PATHS, method="POST", **headers):
    found = set()
    for path in paths:
        async with aiohttp.request(method, URL(address + path, encoded=True), headers=headers) as reply:
            await reply.read()
            found.add(reply.status)
    return found


async def test_only_the_key_itself_opens_them_and_no_credential_is_stored(folder):
    app = create_app(fake_models(record=folder), api_keys=[KEY])
    async with serving_app(app, "127.0.0.1", 0, None) as address:
        async with Line(address, secret := app.create_secret(), duplex=1) as line:
            await line.ask()
            others = ["wrong", secret, line.way_back["key"]]
            for credential in ["", *others]:
                assert await statuses(address, Authorization=f"Bearer {credential}") == {401}
        assert await statuses(address, Authorization=f"Bearer {KEY}") == {200}
    stored = "".join(log.read_text() for log in folder.glob("*/events.jsonl"))
    assert "Here is the answer." in stored and not any(each in stored for each in (KEY, *others))


async def test_with_no_key_another_sites_page_is_refused(folder):
    async with serving(fake_models(record=folder), "127.0.0.1", 0) as address:
        assert await statuses(address, Origin=address) == {200}
        assert await statuses(address, Origin="https://example.com") == {403}
        assert await statuses(address, Origin="http://example.com", Host="example.com") == {403}
        assert await statuses(address, method="GET", Host="example.com") == {405}  # which has no Origin


async def test_nothing_but_a_recordings_own_files_is_served(folder):
    outside = shutil.copytree(SAMPLE, folder.parent, dirs_exist_ok=True)
    (folder / "link").symlink_to(outside)
    (folder / "call" / "image-0009.jpg").symlink_to(outside / "image-0001.jpg")
    (folder / "call" / "notes.txt").touch()
    paths = "%2e%2e %2e%2e/call.wav call/..%2f..%2fcall.wav link link/call.wav call/image-0009.jpg"
    paths += f" call/notes.txt call/image-0008.jpg call/image-{'1' * 300}.jpg %00 call/%00 {'a' * 300}"
    async with serving(fake_models(record=folder), "127.0.0.1", 0) as address:
        assert await statuses(address, [f"/v1/recordings/{path}" for path in paths.split()]) == {404}
        assert [each["name"] for each in (await fetch("POST", address + PATHS[0]))[1]["data"]] == ["call"]


async def test_the_list_comes_in_pages_and_a_newer_recording_says_why_it_does_not_open(folder):
    for number in range(100):
        (folder / f"z{number:03}").mkdir()
        (folder / f"z{number:03}" / "events.jsonl").write_text(
            '{"format": "duplex-recording", "version": 2}\n'
        )
    async with serving(fake_models(record=folder), "127.0.0.1", 0) as address:
        _, first = await fetch("POST", f"{address}/v1/recordings")
        _, rest = await fetch("POST", f"{address}/v1/recordings?before={first['data'][-1]['name']}")
        status, refusal = await fetch("POST", f"{address}/v1/recordings/z000")
    assert (first["data"][0]["name"], first["has_more"], rest["has_more"]) == ("z099", True, False)
    assert [(each["name"], each["seconds"] > 1) for each in rest["data"]] == [("call", True)]
    assert status == 400 and "version 2" in refusal["error"]["message"]


async def test_a_server_that_does_not_record_says_so():
    async with serving(fake_models(), "127.0.0.1", 0) as address, Line(address) as line:
        status, refusal = await fetch("POST", f"{address}/v1/recordings")
    assert status == 400 and "--record" in refusal["error"]["message"]
    assert "recording" not in line.events[0]["session"]


@pytest.mark.parametrize(
    ("peer", "headers"),
    [
        ("192.0.2.7", {}),
        ("127.0.0.1", {"X-Forwarded-For": "192.0.2.7"}),
        ("::1", {"Forwarded": "for=192.0.2.7"}),
    ],
)
async def test_with_no_key_they_do_not_open_from_another_machine(folder, peer, headers):
    transport = httpx2.ASGITransport(
        create_app(fake_models(record=folder), allow_anyone=True), client=(peer, 1)
    )
    async with httpx2.AsyncClient(
        transport=transport, base_url="http://127.0.0.1", headers=headers
    ) as client:
        assert {(await client.post(path)).status_code for path in PATHS} == {401}
