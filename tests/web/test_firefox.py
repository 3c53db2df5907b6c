import base64

import pytest

from duplex.server.run import serving
from tests.support.browser import EAR, record_microphone
from tests.support.fakes import STORY, FakeModel, FakeRecognizer, fake_models
from tests.support.firefox import in_firefox
from tests.support.sound_card import SoundCard

pytestmark = pytest.mark.browser

# Firefox's own fake microphone only hums.
_SPEAKING = """(wav) => {
  const ask = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
  navigator.mediaDevices.getUserMedia = async (wanted) => {
    const stream = await ask(wanted);
    if (!wanted.audio) return stream;
    const context = new AudioContext(), line = context.createMediaStreamDestination();
    const buffer = await context.decodeAudioData(Uint8Array.from(atob(wav), (c) => c.charCodeAt(0)).buffer);
    const hum = new ConstantSourceNode(context, { offset: 0 });
    hum.connect(line);
    hum.start();
    window.speak = () => {
      const source = new AudioBufferSourceNode(context, { buffer });
      source.connect(line);
      source.start();
    };
    return new MediaStream([...line.stream.getTracks(), ...stream.getVideoTracks()]);
  };
}"""
_REPLIES = "document.querySelectorAll('.caption.assistant[aria-busy=false]')"


async def test_a_call_is_heard_seen_interrupted_and_typed_to(link, tmp_path):
    model = FakeModel(lambda ask: [STORY, "Very well.", "I read that."][len(ask.messages) // 2 - 1])
    voice = base64.b64encode(record_microphone(tmp_path / "voice.wav", "barge_01").read_bytes()).decode()
    async with (
        serving(fake_models(model, FakeRecognizer("I have a question.")), "127.0.0.1", 0) as address,
        SoundCard() as card,
        in_firefox(address, tmp_path, card.variables) as tab,
    ):
        await tab.run(f"{EAR}; ({_SPEAKING})('{voice}'); document.querySelector('#call').click()")
        await tab.until(f"document.body.innerText.includes('Connected by {link}')")
        await tab.run("speak()")
        await tab.until("heard.loud > 10")
        await tab.run("speak()")
        await tab.until(f"{_REPLIES}[1]?.innerText.includes('Very well.')")
        assert "interrupted" in await tab.run(f"{_REPLIES}[0].textContent")
        await tab.run(
            "const box = document.querySelector('#message'); box.value = 'And?'; box.form.requestSubmit()"
        )
        await tab.until(f"{_REPLIES}[2]?.innerText.includes('I read that.')")
    assert any(not isinstance(part, str) for part in model.requests[-1].messages[-1].parts), "no frame came"
