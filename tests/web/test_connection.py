"""A network that stalls or drops, and a server that loads, drains or is killed."""

import asyncio
import contextlib
import re

import pytest
from playwright.async_api import expect
from starlette.applications import Starlette
from starlette.routing import Mount

from duplex import SetupError
from duplex.server import CallLimits, create_app
from duplex.server.run import serving, serving_app
from tests.support.browser import IN_BROWSER, captions, press, start, stop_the_clock, type_message
from tests.support.fakes import STORY, FakeModel, FakeRecognizer, fake_models
from tests.support.hosting import hosting, udp_unusable
from tests.support.network import Relay, metrics, until_metric

pytestmark = IN_BROWSER

PAST_PATIENCE_MS = 9000


def remembering():
    def answer(request):
        return "Hello, Ada." if any("I am Ada." in message.text for message in request.messages) else "Who?"

    return fake_models(FakeModel(answer))


@pytest.fixture
def relayed(visit):
    @contextlib.asynccontextmanager
    async def relayed(models, link):
        async with (
            serving(models, "127.0.0.1", 0) as address,
            Relay(address) as relay,
            visit(relay.address, link, clock=True) as page,
        ):
            await page.get_by_label("No video").check()
            await start(page, link)
            yield page, relay

    return relayed


async def test_a_stall_shows_within_two_seconds_and_what_is_typed_in_it_is_sent_once(
    relayed, link, monkeypatch
):
    async with relayed(remembering(), link) as (page, relay):
        await stop_the_clock(page)
        with monkeypatch.context() as stall:
            udp_unusable(stall)
            relay.flowing.clear()
            await page.clock.run_for(2000)
            assert await page.get_by_role("status").inner_text() == "Poor connection"
            await expect(page.locator("#floor")).to_contain_text("may not hear you")
            await type_message(page, "I am Ada.")
            await page.clock.run_for(3000)
            await expect(page.get_by_role("log")).to_contain_text("waiting to be sent")
        relay.flowing.set()
        await expect(page.locator(".caption p")).to_have_text(["I am Ada.", "Hello, Ada."])
        await page.clock.resume()
        await expect(page.get_by_role("status")).to_have_text(f"Connected by {link}")
        assert (await metrics(relay.target))["duplex_calls_resumed_total"] == 0


async def test_what_is_typed_into_a_dead_link_is_sent_once_or_handed_back(relayed):
    async with relayed(remembering(), "WebSocket") as (page, relay):
        relay.mute()
        await type_message(page, "I am Ada.")
        await expect(page.get_by_role("log")).to_contain_text("waiting to be sent")
        await page.clock.run_for(PAST_PATIENCE_MS)
        await expect(page.locator(".caption[aria-busy=false] p")).to_have_text(["I am Ada.", "Hello, Ada."])

        relay.is_down = True
        relay.cut()
        await expect(page.get_by_role("status")).to_have_text("Reconnecting")
        await type_message(page, "Who am I?")
        await page.get_by_role("textbox", name="Message").fill("And you?")
        await page.clock.fast_forward(31_000)
        await expect(page.get_by_role("alert")).to_contain_text("connection to the server was lost")
        await expect(page.get_by_role("textbox", name="Message")).to_have_value("Who am I? And you?")
        await expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
        relay.is_down = False
        await expect(page.get_by_role("alert")).to_contain_text("The server is back.")


async def test_a_call_that_is_up_needs_no_file_that_a_drop_could_lose(relayed):
    async with relayed(remembering(), "WebSocket") as (page, relay):
        await page.evaluate("() => { AudioWorklet.prototype.addModule = () => Promise.reject(new Error()) }")
        relay.cut()
        await type_message(page, "I am Ada.")
        await expect(page.get_by_role("log")).to_contain_text("Hello, Ada.")
        await expect(page.get_by_role("status")).to_have_text("Connected by WebSocket")


async def test_after_a_drop_in_a_reply_the_captions_agree_with_the_history(relayed):
    model = FakeModel(lambda request: STORY[:110] if len(request.messages) < 3 else "Fine.")
    async with relayed(fake_models(model), "WebSocket") as (page, relay):
        await type_message(page, "A story.")
        await expect(page.get_by_role("log")).to_contain_text("story. This is")
        relay.mute()
        await stop_the_clock(page)
        await until_metric(relay.target, "duplex_replies_total completed", 1)
        relay.cut()
        await page.clock.resume()
        await type_message(page, "Go on.")
        await expect(captions(page, "assistant")).to_contain_text(["cut off", "Fine."])
        heard, unheard = (await captions(page, "assistant").first.locator("p").text_content()).split(
            " Not heard: "
        )
        await press(page, "Hang up")
        await until_metric(relay.target, "duplex_calls_ended_total hung_up", 1)
    assert model.last_prompt[2] == ("assistant", heard.rstrip()) and heard + unheard == STORY[:110].rstrip()


async def stop_in_the_stall(page):
    await press(page, "Stop")


async def stop_once_the_rest_has_come(page):
    await page.evaluate("""() => new MutationObserver((_, observer) => {
        if (!document.querySelector(".assistant[aria-busy=false]")) return;
        observer.disconnect();
        document.getElementById("stop").click();
    }).observe(transcript, { attributes: true, subtree: true })""")


@pytest.mark.parametrize("stop", [stop_in_the_stall, stop_once_the_rest_has_come])
async def test_sound_that_a_stall_held_up_is_not_taken_as_heard_once_it_is_stopped(relayed, stop):
    model = FakeModel(lambda request: STORY[:72] if len(request.messages) < 3 else "Fine.")
    async with relayed(fake_models(model), "WebSocket") as (page, relay):
        await type_message(page, "A story.")
        await expect(page.get_by_role("log")).to_contain_text("This is")
        await stop_the_clock(page)
        relay.flowing.clear()
        await until_metric(relay.target, "duplex_replies_total completed", 1)
        await stop(page)
        relay.flowing.set()
        await expect(captions(page, "assistant").locator("del")).to_contain_text("story.")
        await type_message(page, "Go on.")
        await expect(page.get_by_role("log")).to_contain_text("Fine.")
        heard = (await captions(page, "assistant").first.locator("p").text_content()).split(" Not heard: ")[0]
    assert model.last_prompt[2] == ("assistant", heard.rstrip())


@pytest.mark.parametrize("udp_returns", [True, False])
async def test_a_webrtc_call_outlasts_a_loss_of_udp(udp_returns, relayed, monkeypatch):
    async with relayed(remembering(), "WebRTC") as (page, relay):
        await type_message(page, "I am Ada.")
        await expect(captions(page, "assistant")).to_have_count(1)
        if udp_returns:
            await page.route("**/calls?*last_event_id*", lambda route: (outage.undo(), route.continue_())[1])
        with monkeypatch.context() as outage:
            udp_unusable(outage)
            await type_message(page, "Who am I?")
            await page.clock.run_for(PAST_PATIENCE_MS)
            await until_metric(relay.target, "duplex_calls_resumed_total", 1)
            await expect(captions(page, "assistant").locator("p")).to_have_text(["Hello, Ada."] * 2)
        link = "WebRTC" if udp_returns else "WebSocket"
        await expect(page.get_by_role("status")).to_have_text(f"Connected by {link}")
        await expect(page.locator(".caption.user")).to_have_count(2)
        assert (await metrics(relay.target))["duplex_calls"] == 1


async def test_a_server_that_was_killed_and_started_again_is_said_to_have_restarted(
    relayed, link, monkeypatch
):
    async with (
        serving(fake_models(), "127.0.0.1", 0) as successor,
        relayed(fake_models(), link) as (page, relay),
    ):
        with monkeypatch.context() as killed:
            udp_unusable(killed)
            relay.is_down = True
            relay.cut()
            await page.clock.run_for(PAST_PATIENCE_MS)
            await expect(page.get_by_role("status")).to_have_text("Reconnecting")
        relay.target, relay.is_down = successor, False
        await expect(page.get_by_role("alert")).to_contain_text("The server has restarted, and is back.")
        await start(page, link)
        await expect(page.get_by_role("alert")).not_to_contain_text("server")


async def test_a_server_that_drains_is_said_to_be_restarting_until_it_is_back(visit):
    app = create_app(fake_models(), limits=CallLimits(drain_timeout=0))
    async with (
        serving_app(app, "127.0.0.1", 0, None) as address,
        serving(fake_models(), "127.0.0.1", 0) as successor,
        Relay(address) as relay,
        visit(relay.address) as page,
    ):
        notices = page.get_by_role("alert")
        await start(page)
        await app.drain()
        await expect(notices).to_contain_text(
            re.compile("is restarting.*has ended the call|has ended the call.*is restarting")
        )
        await type_message(page, "Keep this.")
        await expect(notices).to_have_text(re.compile("^The server is restarting.*when it is back.$"))
        await expect(page.get_by_role("textbox", name="Message")).to_have_value("Keep this.")
        relay.target = successor
        relay.cut()
        await expect(notices).to_have_text("The server has restarted, and is back. Press Start to call.")
        await press(page, "Send")
        await expect(captions(page, "user")).to_contain_text("Keep this.")


@pytest.mark.parametrize("loads", [True, False])
async def test_a_mounted_page_waits_for_the_models_and_says_if_they_fail(loads, visit):
    class Slow(FakeRecognizer):
        async def start(self):
            await loaded.wait()
            if not loads:
                raise SetupError("cannot connect to http://models.test")

    loaded = asyncio.Event()
    async with hosting(Starlette(routes=[Mount("/voice", create_app(fake_models(stt=Slow())))])) as address:
        async with visit(f"{address}/voice") as page:
            await press(page, "Start")
            await expect(page.locator("#floor")).to_have_text("Connecting…")
            await expect(page.get_by_role("alert")).to_contain_text("still loading")
            loaded.set()
            await expect(page.get_by_role("status")).to_have_text(
                "Connected by WebRTC" if loads else "Not connected"
            )
            await expect(page.get_by_role("alert")).to_have_text(
                "" if loads else "The server's models did not start. Its log has the cause."
            )
            await page.goto("about:blank")
        await until_metric(f"{address}/voice", "duplex_calls", 0)
