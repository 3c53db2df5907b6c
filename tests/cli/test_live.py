"""`duplex talk` as a live call, through the real PortAudio."""

import asyncio
import base64
import contextlib
import json
import signal

import numpy as np
import pytest
from websockets.asyncio.server import serve

from benchmarks.clips import load_clips
from duplex import Audio
from duplex.server.run import serving
from tests.cli.test_commands import assert_fails_in_one_line, at, without
from tests.support.command import finish, run, start
from tests.support.fakes import STORY, FakeModel, FakeRecognizer, fake_models, pitch, tone
from tests.support.hosting import eventually
from tests.support.sound_card import RATE, SoundCard, end

pytestmark = pytest.mark.sound

CLIPS = load_clips()


@pytest.fixture
async def card():
    async with SoundCard() as card:
        yield card


@contextlib.asynccontextmanager
async def talking(card, *arguments):
    talk = await start("talk", *arguments, **card.variables)
    try:
        assert b"Listening" in (said := await read_until(talk.stderr, "Ctrl-C hangs up.\n")), said
        yield talk
    finally:
        await end(talk)


async def read_until(stream, text):
    return await asyncio.wait_for(stream.readuntil(text.encode()), 120)


async def hang_up(talk):
    talk.send_signal(signal.SIGINT)
    return await finish(talk)


class Puppet:
    """A Realtime server that sends only what a test tells it to."""

    def __init__(self):
        self.received = []

    async def answer(self, socket):
        self.socket = socket
        with contextlib.suppress(Exception):
            async for message in socket:
                self.received.append(json.loads(message))

    async def send(self, kind, **fields):
        await self.socket.send(json.dumps({"type": kind, **fields}))

    async def speak(self, item_id, level, seconds):
        second = base64.b64encode(Audio(np.full(24_000, level), 24_000).pcm16()).decode()
        for _ in range(seconds):
            await self.send("response.output_audio.delta", item_id=item_id, delta=second)

    def of(self, kind):
        return [event for event in self.received if event["type"] == kind]


@pytest.fixture
async def puppet():
    puppet = Puppet()
    async with serve(puppet.answer, "127.0.0.1", 0) as server:
        puppet.url = f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        yield puppet


async def test_a_call_with_its_own_models_prints_both_sides_and_ends_on_ctrl_c(card, model_server):
    async with talking(card, *at(model_server)) as talk:
        await card.say(Audio.read(CLIPS["quiz_00"].path))
        out = await read_until(talk.stdout, "Agent: Hello there.\n")
        await eventually(lambda: np.abs(card.heard).max() > 0.3)
        status, _, err = await hang_up(talk)
    assert out.startswith(b"You: Good morning.\n") and (status, err) == (0, "")


async def test_speech_interrupts_a_reply_and_is_answered(card):
    model = FakeModel(" ".join([STORY] * 4))
    async with (
        serving(fake_models(model, FakeRecognizer("Tell me a story.")), "127.0.0.1", 0) as url,
        talking(card, "--url", url, "--input-device", "desk", "--output-device", "headphones") as talk,
    ):
        await card.say(Audio.read(CLIPS["quiz_00"].path))
        await read_until(talk.stdout, "part two")
        model.answer = "As you wish."
        await card.say(Audio.read(CLIPS["barge_00"].path))
        out = await read_until(talk.stdout, "Agent: As you wish.\n")
        assert (await hang_up(talk))[0] == 0
    assert b" [interrupted]\nYou: Tell me a story.\n" in out
    told = " ".join(text for role, text in model.last_prompt if role == "assistant")
    assert 1 <= told.count("This is part") < 24
    assert pitch(Audio(card.heard, RATE)) == pytest.approx(440, abs=15)


async def test_an_interruption_drops_unplayed_sound_and_reports_what_was_played(card, puppet):
    async with talking(card, "--url", puppet.url):
        await puppet.speak("long", 0.25, 100)
        await puppet.speak("queued", 0.5, 1)
        await eventually(lambda: (card.heard > 0.2).sum() > RATE)
        await puppet.send("input_audio_buffer.speech_started")
        await puppet.speak("next", -0.25, 1)
        await eventually(
            lambda: card.heard.min() < -0.2 and len(puppet.of("conversation.item.truncate")) == 2
        )
    cuts = {event["item_id"]: event["audio_end_ms"] for event in puppet.of("conversation.item.truncate")}
    assert cuts == {"long": pytest.approx((card.heard > 0.2).sum() / RATE * 1000, abs=150), "queued": 0}
    assert card.heard.max() < 0.4


async def test_the_microphone_arrives_at_its_own_pitch(card, puppet):
    def sent():
        pcm = b"".join(base64.b64decode(event["audio"]) for event in puppet.of("input_audio_buffer.append"))
        return np.frombuffer(pcm, "<i2") / 32768

    async with talking(card, "--url", puppet.url):
        await card.say(Audio(tone(1, RATE, hertz=1000), RATE))
        await eventually(lambda: (np.abs(sent()) > 0.2).sum() > 10_000)
    assert pitch(Audio(sent(), 24_000)) == pytest.approx(1000, abs=15)


async def test_a_servers_words_cannot_drive_the_terminal_and_its_errors_do_not_end_the_call(card, puppet):
    async with talking(card, "--url", puppet.url) as talk:
        await puppet.send("error", error={"message": "the model\x1b failed"})
        await puppet.send("conversation.item.input_audio_transcription.delta", delta="High")
        await puppet.send("conversation.item.input_audio_transcription.completed", transcript="Hi\x07\nyou")
        for delta in ("One", " \x1b[2J", "\ntwo ", "three"):
            await puppet.send("response.output_text.delta", delta=delta)
        await puppet.socket.close()
        status, out, err = await finish(talk)
    assert (status, out) == (1, "You: Hi you\nAgent: One [2J two three\n")
    assert err.startswith("Error: the model failed\nduplex: error: the ") and err.count("\n") == 2


async def test_a_server_cannot_fill_the_memory_with_sound(card, puppet):
    async with talking(card, "--url", puppet.url) as talk:
        with contextlib.suppress(Exception):
            await puppet.speak("endless", 0.25, 400)
        assert_fails_in_one_line(await finish(talk), "ahead of the speaker")


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
async def test_a_device_that_vanishes_or_freezes_ends_the_call_in_one_line(card, puppet, fate):
    async with talking(card, "--url", puppet.url) as talk:
        await eventually(lambda: puppet.of("input_audio_buffer.append"))
        card.daemon.send_signal(fate)
        assert_fails_in_one_line(await finish(talk), "stopped working")


@pytest.mark.parametrize(
    ("flag", "name", "listed"),
    [
        ("--input-device", "nope", "'desk_mic'"),
        ("--input-device", "headphones", "'desk_mic'"),
        ("--output-device", "99", "'headphones'"),
        ("--output-device", "9" * 30, "'headphones'"),
    ],
)
async def test_a_wrong_device_lists_the_right_ones_before_any_model_loads(card, flag, name, listed):
    assert_fails_in_one_line(await run("talk", flag, name, "--llm", "./nope", **card.variables), listed)


@pytest.mark.parametrize(
    ("devices", "cause"),
    [
        ("pcm.gone { type hw card gone }", "no microphone"),
        ("pcm.default { type asym capture.pcm { type pulse } }", "no speaker"),
        ("pcm.default { type pulse device gone }", "Hz"),
    ],
    ids=["none", "no speaker", "refusing"],
)
async def test_a_missing_or_refusing_device_gets_one_line(card, devices, cause):
    card.config.write_text(devices)
    assert_fails_in_one_line(await run("talk", "--llm", "./nope", **card.variables), cause)


async def test_a_missing_extra_or_library_is_named():
    assert_fails_in_one_line(await run("talk", python=without("sounddevice")), "[microphone]")
    hide = "import ctypes.util as u; u.find_library = lambda _: None; import duplex.cli; duplex.cli.main()"
    assert_fails_in_one_line(await run("talk", python=("-c", hide)), "libportaudio2")
