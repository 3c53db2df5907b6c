"""API keys, client secrets and origins."""

import random
import string
import time

import pytest
from openai import AsyncOpenAI, AuthenticationError
from websockets.exceptions import InvalidStatus

from benchmarks.callers import RtcCaller
from duplex import SetupError
from duplex.server import WebRtcConfig, create_app
from duplex.server.run import serving
from tests.support import command
from tests.support.fakes import FakeModel, FakeRecognizer, fake_models
from tests.support.hosting import hosting
from tests.support.network import Line, fetch, metrics, refusal_in

KEY, OTHER_KEY = "first-key", "second-key"


def guarded(model=None, keys=(KEY, OTHER_KEY), **options):
    return serving(fake_models(model), "127.0.0.1", 0, api_keys=keys, **options)


async def make_secret(address, key=KEY, **body):
    status, secret = await fetch("POST", f"{address}/v1/realtime/client_secrets", key, json=body)
    assert status == 200, secret
    return secret["value"]


@pytest.fixture
def free_guesses(monkeypatch):
    monkeypatch.setattr("duplex.server.guesses.AT_ONCE", 10_000)


async def test_each_route_takes_the_credentials_that_it_should(free_guesses):
    webrtc = WebRtcConfig(ice_servers=["turn:user:hunter2@127.0.0.1:9"])
    async with guarded(webrtc=webrtc) as address:
        secret = await make_secret(address)
        routes = {
            ("GET", "/"): "anyone",
            ("GET", "/health"): "anyone",
            ("GET", "/ice-servers"): "secret",
            ("POST", "/v1/realtime/calls"): "secret",
            ("POST", "/v1/realtime/calls/rtc_1/hangup"): "secret",
            ("POST", "/v1/live/sessions"): "secret",
            ("POST", "/v1/live/sessions/sess_1/hangup"): "key",
            ("GET", "/metrics"): "key",
            ("POST", "/v1/realtime/client_secrets"): "key",
        }
        wrong = [None, "wrong", KEY[:-1], KEY + "x", KEY.upper(), "ek_", "ek_é", secret[:-9], secret[3:]]
        for (method, path), needs in routes.items():
            admitted = {"key": [KEY, OTHER_KEY], "secret": [KEY, OTHER_KEY, secret]}.get(needs)
            for credential in [*wrong, secret, KEY, OTHER_KEY]:
                status, body = await fetch(method, address + path, credential)
                assert (status == 401) == (admitted is not None and credential not in admitted)
                if status == 401:
                    assert body["error"]["code"] == "invalid_api_key" and "hunter2" not in str(body)


@pytest.mark.parametrize("key", [None, "wrong"])
async def test_a_socket_without_the_key_is_refused_and_other_calls_go_on(key):
    async with guarded() as address, Line(address, KEY) as call:
        with pytest.raises(InvalidStatus) as caught:
            await Line(address, key).__aenter__()
        assert refusal_in(caught) == (401, "invalid_api_key")
        assert await call.ask() == "Here is the answer."
        assert (await metrics(address, KEY))["duplex_refusals_total invalid_api_key"] == 1


async def test_a_browser_gets_in_by_subprotocol_or_is_told_why_not():
    async with guarded() as address:
        for credential, kind in ((await make_secret(address), "session.created"), ("wrong", "error")):
            options = {
                "origin": address,
                "subprotocols": ["realtime", f"openai-insecure-api-key.{credential}"],
            }
            async with Line(address, options=options) as call:
                assert call.events[0]["type"] == kind and call.socket.subprotocol == "realtime"
    assert (call.error_codes, call.socket.close_code) == (["invalid_api_key"], 1008)


async def test_a_secret_brings_its_settings_to_any_replica_that_has_its_key():
    model = FakeModel()
    async with guarded() as first, guarded(model, [KEY]) as second, guarded(keys=[OTHER_KEY]) as stranger:
        secrets = AsyncOpenAI(api_key=KEY, base_url=f"{first}/v1").realtime.client_secrets
        secret = await secrets.create(
            expires_after={"anchor": "created_at", "seconds": 60},
            session={"type": "realtime", "instructions": "Sé breve."},
        )
        assert secret.session.instructions == "Sé breve." and KEY not in secret.value
        assert secret.expires_at == pytest.approx(time.time() + 60, abs=30)
        async with Line(second, secret.value) as call:
            await call.ask()
        assert model.last_prompt[0] == ("system", "Sé breve.")

        caller, calls = RtcCaller(), AsyncOpenAI(api_key=secret.value, base_url=f"{second}/v1").realtime.calls
        session = {"type": "realtime", "max_output_tokens": 7}
        await caller.accept((await calls.create(sdp=await caller.offer(), session=session)).text)
        await caller.peer.close()
        began = caller.events[0]["session"]
        assert (began["instructions"], began["max_output_tokens"]) == ("Sé breve.", 7)

        with pytest.raises(AuthenticationError):
            await AsyncOpenAI(api_key=secret.value, base_url=f"{stranger}/v1").realtime.calls.hangup("rtc_1")


@pytest.mark.parametrize("keys", [[KEY], []])
async def test_an_expired_secret_starts_no_call_and_ends_none(keys, monkeypatch):
    async with guarded(keys=keys) as address:
        secret = await make_secret(address, expires_after={"seconds": 10})
        async with Line(address, secret) as call:
            later = time.time() + 11
            monkeypatch.setattr("time.time", lambda: later)
            with pytest.raises(InvalidStatus) as caught:
                await Line(address, secret).__aenter__()
            assert refusal_in(caught) == (401, "client_secret_expired")
            assert await call.ask()
            assert (await fetch("POST", f"{address}/v1/realtime/calls/rtc_1/hangup", secret))[0] == 404


async def test_no_change_to_a_secret_is_accepted(free_guesses):
    async with guarded() as address:
        secret = await make_secret(address)
        for place in range(3, len(secret) - 1):  # the last letter has bits that mean nothing
            changed = secret[:place] + "AB"[secret[place] == "A"] + secret[place + 1 :]
            assert (await fetch("GET", f"{address}/ice-servers", changed))[0] == 401


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"{", "Invalid JSON"),
        (b"[]", "the body"),
        (b'{"expires_after": {"seconds": 9}}', "expires_after.seconds"),
        (b'{"expires_after": {"seconds": 7201}}', "expires_after.seconds"),
        (b'{"session": {"max_output_tokens": 0}}', "session.max_output_tokens"),
        (b'{"session": {"instructions": "\\ud83d"}}', "JSON"),
        (b'{"session": {"tool_choice": {"type": "function", "name": "x"}}}', "not among the tools"),
        (b'{"session": ' + b"[" * 5000, "recursion"),
        (b" " * ((1 << 20) + 1), "over 1 MiB"),
    ],
    ids=range(9),
)
async def test_a_bad_request_for_a_secret_names_its_cause(body, cause):
    async with guarded() as address:
        status, answer = await fetch("POST", f"{address}/v1/realtime/client_secrets", KEY, data=body)
    assert status == 400 and cause in answer["error"]["message"]


async def test_a_secret_is_refused_or_else_fits_the_header_that_carries_it():
    letters, outcomes = random.Random(0), []
    async with guarded() as address:
        for length in range(6000, 9500, 500):
            session = {"instructions": "".join(letters.choices(string.ascii_letters, k=length))}
            url = f"{address}/v1/realtime/client_secrets"
            status, answer = await fetch("POST", url, KEY, json={"session": session})
            outcomes.append(status if status == 200 else answer["error"]["code"])
            if status == 200:
                async with Line(address, answer["value"]) as call:
                    assert call.events[0]["session"]["instructions"] == session["instructions"]
    assert set(outcomes) == {200, "session_too_large"}


async def test_with_no_keys_any_key_is_taken():
    async with guarded(keys=[]) as address:
        for key in ("unused", "ek_from_elsewhere"):
            async with Line(address, key) as call:
                assert call.of("session.created")


@pytest.mark.parametrize("key", ["", " ", "two words", "line\nbreak", "clé", None])
def test_a_key_that_no_header_can_carry_is_refused_at_the_start(key):
    with pytest.raises(SetupError, match="API key"):
        create_app(fake_models(), api_keys=[key])


async def test_one_key_given_as_a_string_is_not_taken_for_its_letters():
    async with guarded(keys=KEY) as address:
        assert [(await fetch("GET", f"{address}/metrics", key))[0] for key in (KEY, KEY[0])] == [200, 401]


async def test_only_a_holder_of_the_key_learns_why_the_models_failed():
    class Broken(FakeRecognizer):
        async def start(self):
            raise SetupError("no model at 10.0.0.7")

    app = create_app(fake_models(stt=Broken()), api_keys=[KEY])
    async with hosting(app) as address:
        with pytest.raises(SetupError):
            await app.start()
        answers = [str(await fetch("GET", f"{address}/health", key)) for key in (None, KEY)]
    assert ["10.0.0.7" in answer for answer in answers] == [False, True]


@pytest.mark.parametrize(
    ("origin", "options", "admitted"),
    [
        ("http://rebound.example.com:8000", {}, False),
        ("http://rebound.example.com:8000", {"api_keys": [KEY]}, True),
        ("http://rebound.example.com:8000", {"allowed_origins": ["http://rebound.example.com:8000"]}, True),
        ("https://proxied.example.com", {}, True),
        ("http://localhost:8000", {}, True),
        ("http://[::1]:8000", {}, True),
        ("http://laptop:8000", {}, True),
        ("http://laptop.local:8000", {}, True),
        ("http://[", {}, False),
    ],
)
async def test_a_site_cannot_reach_an_open_server_by_pointing_its_name_at_loopback(origin, options, admitted):
    headers = {"Origin": origin, "Host": origin.partition("://")[2]}
    async with serving(fake_models(), "127.0.0.1", 0, **options) as address:
        status, _ = await fetch("POST", f"{address}/v1/realtime/client_secrets", KEY, headers)
    assert status == (200 if admitted else 403)


async def test_talk_says_how_to_give_the_key():
    async with guarded() as address:
        status, _, complaint = await command.run("talk", "--url", address, "--text", "Hi.")
    assert status == 1 and "--api-key" in complaint
