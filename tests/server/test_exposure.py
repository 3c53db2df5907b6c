"""The defaults of a server that faces the public."""

import asyncio
import json
import time

import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus

from duplex import SetupError
from duplex.server import CallLimits, WebRtcConfig, create_app, guesses
from duplex.server.run import serving
from tests.server.test_access import KEY, OTHER_KEY, guarded, make_secret
from tests.support.fakes import FakeRecognizer, fake_models
from tests.support.hosting import hosting
from tests.support.network import Line, fetch, refusal_in, until_metric


async def refusal(address, key=None, **options):
    with pytest.raises(InvalidStatus) as caught:
        await Line(address, key, **options).__aenter__()
    return refusal_in(caught)


@pytest.mark.parametrize("header", ["Forwarded", "X-Forwarded-For", "X-Forwarded-Proto", "X-Real-IP", "Via"])
@pytest.mark.parametrize("allow_anyone", [False, True])
async def test_behind_a_proxy_a_server_with_no_key_is_closed_unless_it_is_meant_to_be_open(
    header, allow_anyone
):
    posts = ("realtime/calls", "realtime/calls/a/hangup", "realtime/client_secrets", "live/sessions")
    routes = [
        *(("GET", path) for path in ("metrics", "ice-servers", "voices")),
        *(("POST", f"v1/{p}") for p in posts),
    ]
    headers = {header: "192.0.2.7"}
    async with guarded(keys=(), allow_anyone=allow_anyone) as address:
        for secret in (None, await make_secret(address, None)):
            for method, path in routes:
                status, body = await fetch(method, f"{address}/{path}", secret, headers)
                assert (status == 403) != allow_anyone
                assert allow_anyone or "--allow-anyone" in body["error"]["message"]
        assert (await fetch("GET", f"{address}/health", headers=headers))[0] == 200
        if not allow_anyone:
            assert await refusal(address, headers=headers) == (403, "proxy_needs_key")


@pytest.mark.parametrize(("wish", "most"), [({}, 1), ({"max_calls": 3}, 3)])
async def test_a_secret_holds_only_its_share_even_in_a_rush(wish, most):
    async with guarded(limits=CallLimits(max_calls=20)) as address:
        secret, twin = [await make_secret(address, **wish) for _ in range(2)]
        tries = await asyncio.gather(
            *(Line(address, secret).__aenter__() for _ in range(20)), return_exceptions=True
        )
        lines = [each for each in tries if isinstance(each, Line)]
        assert len(lines) == most
        assert await refusal(address, secret) == (429, "quota_exceeded")
        async with Line(address, KEY), Line(address, twin):
            for line in lines:
                await line.__aexit__()
        async with Line(address, secret) as again:
            assert again.of("session.created")


async def test_a_secrets_new_call_takes_the_place_of_the_one_that_it_dropped(caplog):
    caplog.set_level("INFO")
    async with guarded(limits=CallLimits(max_calls=1)) as address:
        async with Line(address, secret := await make_secret(address), duplex=1) as dropped:
            dropped.socket.transport.abort()
        while "Dropped" not in caplog.text:
            await asyncio.sleep(0.02)
        async with Line(address, secret) as line:
            assert line.of("session.created")
            assert await refusal(address, **dropped.way_back) == (404, "call_not_found")


async def test_each_key_has_its_quota_which_its_secrets_share():
    async with (
        guarded(limits=CallLimits(max_calls_per_key=[2, 1])) as address,
        Line(address, KEY),
        Line(address, await make_secret(address)),
        Line(address, OTHER_KEY),
    ):
        for credential in (KEY, OTHER_KEY, await make_secret(address)):
            assert await refusal(address, credential) == (429, "quota_exceeded")
    for keys in ([], ["a", "b", "c"]):
        with pytest.raises(SetupError, match="one for each"):
            create_app(api_keys=keys, limits=CallLimits(max_calls_per_key=[2, 1]))


async def test_guessing_is_slowed_on_every_route_and_shuts_out_only_the_guesser(monkeypatch):
    async def status(key, source="2001:db8::1", path="metrics"):
        return (await fetch("GET", f"{address}/{path}", key, {"X-Forwarded-For": source}))[0]

    async with guarded() as address:
        secret = await make_secret(address)
        assert {await status(key) for key in ["stale", "older", None] * 20} == {401}
        tries = [
            await status(f"guess-{n}", f"2001:db8::{n}", ("metrics", "voices")[n % 2]) for n in range(20)
        ]
        assert tries == [401] * (guesses.AT_ONCE - 2) + [429] * (22 - guesses.AT_ONCE)
        assert [await status(KEY), await status(KEY, "192.0.2.7"), await status(secret, path="voices")] == [
            429,
            200,
            200,
        ]
        later = time.monotonic() + guesses.EVERY_S
        monkeypatch.setattr(guesses, "time", type("Clock", (), {"monotonic": lambda: later}))
        assert await status(KEY) == 200


async def test_keys_cannot_be_guessed_by_sealing_secrets_with_them():
    async with guarded() as address:
        right = await make_secret(address)
        tries = [*(f"{right[:-9]}{n:09}" for n in range(guesses.AT_ONCE)), right, KEY]
        statuses = [(await fetch("GET", f"{address}/voices", each))[0] for each in tries]
    assert statuses == [*[401] * guesses.AT_ONCE, 429, 200]


async def test_a_live_socket_counts_before_it_starts_and_only_its_own_key_hangs_it_up():
    async with guarded() as address:
        headers = {"Authorization": f"Bearer {await make_secret(address)}"}
        url = f"ws{address[4:]}/v1/live/sessions"
        async with connect(url, additional_headers=headers, proxy=None) as first, Line(address, KEY) as other:
            with pytest.raises(InvalidStatus, match="429"):
                await connect(url, additional_headers=headers, proxy=None)
            await first.send('{"type": "session.start", "session": {}}')
            live, realtime = json.loads(await first.recv())["session"]["id"], other.events[0]["session"]["id"]
            for session_id, key, status in ((live, OTHER_KEY, 404), (realtime, KEY, 404), (live, KEY, 200)):
                assert (await fetch("POST", f"{address}/v1/live/sessions/{session_id}/hangup", key))[
                    0
                ] == status


async def test_no_lasting_turn_password_reaches_a_client():
    servers = ["turn:user:hunter2@127.0.0.1:9", "turns:user:hunter2@127.0.0.1:9", "turn:127.0.0.1:9"]
    async with guarded(webrtc=WebRtcConfig(ice_servers=servers, turn_secret="hunter2")) as address:
        first, second = [(await fetch("GET", f"{address}/ice-servers", KEY))[1] for _ in range(2)]
    assert first[0] == {"urls": "stun:127.0.0.1:9"} and "hunter2" not in str(first)
    (relay,) = first[1:]
    assert 0 < int(relay["username"].partition(":")[0]) - time.time() <= 3600 and relay != second[1]


class OnTheCores(FakeRecognizer):
    uses_cpu = True


@pytest.mark.parametrize(
    ("stt", "given", "most"), [(FakeRecognizer, None, 100), (OnTheCores, None, 3), (OnTheCores, 50, 50)]
)
async def test_the_limit_of_calls_fits_the_models(stt, given, most, monkeypatch):
    monkeypatch.setattr("duplex.server.limits.model_threads", lambda: 2)
    async with create_app(fake_models(stt=stt()), limits=CallLimits(max_calls=given)) as app:
        assert app.max_calls == most
        if most == 3:
            async with hosting(app) as address, Line(address), Line(address), Line(address):
                assert await refusal(address) == (503, "too_many_calls")


async def test_a_beta_client_is_told_so_at_the_handshake():
    async with serving(fake_models(), "127.0.0.1", 0) as address:
        assert await refusal(address, headers={"OpenAI-Beta": "realtime=v1"}) == (400, "beta_not_supported")
        browser = {"subprotocols": ["realtime", "openai-beta.realtime-v1"], "origin": address}
        async with Line(address, options=browser) as line:
            assert line.error_codes == ["beta_not_supported"]
        for path in ("realtime?model=any", "realtime/sessions"):
            assert (await fetch("POST", f"{address}/v1/{path}"))[1]["error"]["code"] == "beta_not_supported"
        await until_metric(address, "duplex_calls", 0)
