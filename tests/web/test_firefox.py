import pytest

from duplex.server.run import serving
from tests.support.browser import DEVICES, EAR, NO_WEBRTC, speech
from tests.support.fakes import STORY, FakeModel, FakeRecognizer, fake_models
from tests.support.firefox import in_firefox
from tests.support.sound_card import SoundCard

pytestmark = pytest.mark.browser

_REPLIES = "document.querySelectorAll('.caption.assistant[aria-busy=false]')"


async def test_a_call_is_heard_seen_interrupted_and_typed_to(link, tmp_path):
    model = FakeModel(lambda ask: [STORY, "Very well.", "I read that."][len(ask.messages) // 2 - 1])
    scripts, speak = EAR + DEVICES + NO_WEBRTC * (link == "WebSocket"), f"void {speech('barge_01')}"
    async with (
        serving(fake_models(model, FakeRecognizer("I have a question.")), "127.0.0.1", 0) as address,
        SoundCard() as card,
        in_firefox(address, tmp_path, card.variables) as tab,
    ):
        await tab.run(f"{scripts} document.querySelector('#call').click()")
        await tab.until(f"document.body.innerText.includes('Connected by {link}')")
        await tab.run(speak)
        await tab.until("heard.loud > 10")
        await tab.run(speak)
        await tab.until(f"{_REPLIES}[1]?.innerText.includes('Very well.')")
        assert "interrupted" in await tab.run(f"{_REPLIES}[0].textContent")
        await tab.run(
            "message.value = 'And?'; message.dispatchEvent(new Event('input')); message.form.requestSubmit()"
        )
        await tab.until(f"{_REPLIES}[2]?.innerText.includes('I read that.')")
    assert any(not isinstance(part, str) for part in model.requests[-1].messages[-1].parts), "no frame came"
