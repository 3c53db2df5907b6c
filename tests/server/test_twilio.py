"""Twilio's side is played with Twilio's own signer, over real sockets."""

import asyncio
from xml.etree import ElementTree

import pytest
from starlette.applications import Starlette
from starlette.routing import Mount
from twilio.request_validator import RequestValidator
from websockets.exceptions import InvalidStatus

from benchmarks.telephones import TwilioPhone, by_socket
from duplex import Agent
from duplex.server import CallLimits, TelephoneConfig, create_app
from duplex.server.run import serving
from tests.support.fakes import fake_models
from tests.support.hosting import eventually, hosting
from tests.support.network import fetch, refusal_in, until_metric

TOKEN, HOST = "the-auth-token", "voice.example.com"
PROXIED = {"Host": HOST, "X-Forwarded-For": "192.0.2.7"}
CALL = {"CallSid": "CA1", "From": "+15550100", "To": "+15550199", "CallerName": "Zoë & <co>", "FromCity": ""}


def signed(url, form=None, token=TOKEN):
    return {"X-Twilio-Signature": RequestValidator(token).compute_signature(url, form or {})}


def server(agent=None, public_url=None, **options):
    telephones = TelephoneConfig(twilio_auth_token=TOKEN, public_url=public_url)
    return serving(fake_models(agent=agent), "127.0.0.1", 0, telephones=telephones, **options)


async def webhook(address, path="/v1/twilio", form=CALL):
    headers = PROXIED | signed(f"https://{HOST}{path}", form)
    status, text = await fetch("POST", address + path, headers=headers, data=form)
    assert status == 200, text
    return ElementTree.fromstring(text)


def streaming(phone, address, slash=""):
    host = address.removeprefix("http://")
    return by_socket(phone, address, signed(f"wss://{host}/v1/twilio{slash}"))


@pytest.mark.parametrize(
    ("key", "verbs", "text"),
    [
        ("0", "Dial Number", "+15550111"),
        ("1", "Dial Sip", "sip:desk@example.com;a=<b>"),
        ("2", "Hangup", None),
    ],
)
async def test_a_call_goes_from_the_webhook_to_the_agent_and_on_to_where_it_sends_it(key, verbs, text):
    agent, callers = Agent(greeting="Hi."), []

    @agent.on_key
    def menu(call, pressed):
        callers.append(call.caller)
        call.transfer(text) if text else call.hang_up()

    async with server(agent, api_keys=["key"]) as address:
        twiml = await webhook(address, "/v1/twilio?shop=north%20%26%20south&phone=forged")
        stream = twiml.find("Connect/Stream")
        assert (stream.get("url"), twiml[-1].text) == (
            f"wss://{HOST}/v1/twilio",
            f"https://{HOST}/v1/twilio/after",
        )
        phone = TwilioPhone(**{each.get("name"): each.get("value") for each in stream})
        async with streaming(phone, address, "/" * (key == "1")):
            await eventually(phone.sounds)
            await phone.press(key)
            await asyncio.wait_for(phone.ended.wait(), 30)
        after = [
            await webhook(address, "/v1/twilio/after", {"CallSid": sid}) for sid in ("CA1", phone.call_sid)
        ]
    numbers = {"phone": "+15550100", "line": "+15550199"}
    assert callers == [{"shop": "north & south", "call_sid": phone.call_sid, **numbers}]
    assert [each.tag for each in after[0]] == ["Hangup"]
    assert [each.tag for each in after[1].iter()][1:] == verbs.split() and list(after[1].iter())[
        -1
    ].text == text


async def test_on_a_call_that_we_placed_the_caller_is_whoever_was_rung():
    async with server() as address:
        twiml = await webhook(address, form=CALL | {"Direction": "outbound-api"})
    assert twiml.find(".//Parameter[@name='phone']").get("value") == CALL["To"]


async def test_what_twilio_did_not_sign_is_refused_and_the_log_says_why(caplog):
    url = f"https://{HOST}/v1/twilio"
    wrong = [{}, signed(url, CALL, "other"), signed(url, CALL | {"From": "+1"}), signed(f"{url}?a=b", CALL)]
    async with server(api_keys=["key"], allow_anyone=True) as address:
        for headers in (*wrong, signed(url, CALL) | {"Host": "[:"}, {"Authorization": "Bearer key"}):
            for path in ("/v1/twilio", "/v1/twilio/after"):
                status, body = await fetch("POST", address + path, headers=PROXIED | headers, data=CALL)
                assert (status, body["error"]["code"]) == (403, "invalid_signature")
        for headers in wrong:
            with pytest.raises(InvalidStatus) as caught:
                await by_socket(TwilioPhone(), address, headers).__aenter__()
            assert refusal_in(caught) == (403, "invalid_signature")
    assert caplog.text.count("--twilio-auth-token") == 1 and TOKEN not in caplog.text


@pytest.mark.parametrize(
    ("options", "headers", "status"),
    [
        ({}, {}, 200),
        ({}, PROXIED, 403),
        ({"allow_anyone": True}, PROXIED, 403),
        ({"api_keys": ["key"]}, {}, 403),
    ],
)
async def test_with_no_token_only_this_machine_may_call_an_open_server(options, headers, status):
    async with serving(fake_models(), "127.0.0.1", 0, **options) as address:
        assert (await fetch("POST", f"{address}/v1/twilio", headers=headers, data=CALL))[0] == status


async def test_the_public_url_is_the_mounts_or_the_one_that_is_given():
    telephones = TelephoneConfig(twilio_auth_token=TOKEN)
    async with (
        create_app(fake_models(), telephones=telephones) as app,
        hosting(Starlette(routes=[Mount("/voice", app)])) as address,
    ):
        twiml = await webhook(address, "/voice/v1/twilio")
    assert twiml.find("Connect/Stream").get("url") == f"wss://{HOST}/voice/v1/twilio"
    async with server(public_url="https://other.example.com/a/") as address:
        headers = signed("https://other.example.com/a/v1/twilio", CALL)
        _, text = await fetch("POST", f"{address}/v1/twilio", headers=headers, data=CALL)
    assert 'url="wss://other.example.com/a/v1/twilio"' in text


async def test_a_full_server_gives_the_busy_signal():
    async with (
        server(Agent(greeting="Hi."), limits=CallLimits(max_calls=1)) as address,
        streaming(TwilioPhone(), address) as phone,
    ):
        await eventually(phone.sounds)
        assert (await webhook(address)).find("Reject").get("reason") == "busy"


async def test_a_call_that_was_told_to_connect_keeps_the_last_place():
    async with server(limits=CallLimits(max_calls=1)) as address:
        answers = [await webhook(address, form=CALL | {"CallSid": sid}) for sid in ("CA1", "CA2", "CA1")]
    assert [answer[0].tag for answer in answers] == ["Connect", "Reject", "Connect"]


async def test_a_server_that_drains_waits_to_tell_twilio_of_the_last_transfer():
    agent = Agent()
    agent.on_key(lambda call, key: call.transfer("+15550111"))
    app = create_app(fake_models(agent=agent), telephones=TelephoneConfig(twilio_auth_token=TOKEN))
    async with app, hosting(app) as address, streaming(TwilioPhone(), address) as phone:
        await until_metric(address, "duplex_calls", 1)
        draining = asyncio.create_task(app.drain())
        await phone.press("0")
        await until_metric(address, "duplex_calls", 0)
        await asyncio.sleep(0.3)
        assert not draining.done()
        assert (await webhook(address, "/v1/twilio/after", {"CallSid": phone.call_sid}))[0].tag == "Dial"
        await draining
