"""The list of voices."""

from duplex import Models, as_engine
from duplex.server.run import serving
from tests.support.fakes import FakeModel
from tests.support.hosting import eventually
from tests.support.network import fetch


async def test_whoever_may_call_gets_the_list_of_voices(model_server):
    models = Models(llm=as_engine(FakeModel()), stt=None, tts=model_server.url, voice="af_heart,ef_dora,kim")
    async with serving(models, "127.0.0.1", 0, api_keys=["key"]) as address:
        await eventually(lambda: models.voices)
        _, secret = await fetch("POST", f"{address}/v1/realtime/client_secrets", "key", json={})
        assert (await fetch("GET", f"{address}/voices"))[0] == 401
        assert (await fetch("GET", f"{address}/voices", secret["value"]))[1] == [
            {"name": "af_heart", "language": "en"},
            {"name": "ef_dora", "language": "es"},
            {"name": "kim", "language": None},
        ]
