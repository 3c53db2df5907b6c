"""A second model, asked within the same turn."""

import asyncio
import contextlib
import random
import socket

import pytest

from duplex import (
    ContextOverflowError,
    MediaLimitError,
    Message,
    ModelError,
    Models,
    Request,
    SetupError,
    as_engine,
    events,
)
from duplex.engines.content import media_of
from duplex.fallbacks import FallbackEngine, FallbackRecognizer, FallbackSynthesizer
from tests.support.call import Call
from tests.support.fakes import FakeModel, FakeRecognizer, FakeVoice
from tests.support.model_server import ModelServer, chat_answer, json_answer
from tests.support.virtual_time import in_virtual_time, now

HELLO = Request([Message("user", "Hello")])


def down(*_):
    raise ModelError("it is down")


def pair(main, fallback):
    return FallbackEngine(as_engine(main), as_engine(fallback))


async def answer(engine, request=HELLO):
    return "".join([delta.text async for delta in engine(request)])


@pytest.mark.parametrize("stalls", [False, True])
@pytest.mark.parametrize("part", ["llm", "stt", "tts"])
@in_virtual_time
async def test_a_turn_is_answered_whole_and_with_no_error(part, stalls):
    delay, model, voice, stt = (
        1e6 if stalls else 0.1,
        FakeModel("One. Two. Three."),
        FakeVoice(),
        FakeRecognizer("Hi."),
    )
    parts = {
        "llm": pair(FakeModel(down, first_delay=delay), model) if part == "llm" else model,
        "stt": FallbackRecognizer(FakeRecognizer(ModelError("it is down"), delay), stt)
        if part == "stt"
        else stt,
        "tts": FallbackSynthesizer(FakeVoice(lambda: delay, down), voice) if part == "tts" else voice,
    }
    async with Call(parts["llm"], stt=parts["stt"], tts=parts["tts"]) as call:
        call.stt = stt
        _, ended = await call.say("turn_00")
        await call.until(events.ReplyEnded)
    assert call.history[-1] == ("assistant", "One. Two. Three.") and not call.of(events.Failure)
    assert call.times(events.ReplyEnded)[0] - ended < (
        6 if stalls else 3
    )  # it waits once, not for each clause


@in_virtual_time
async def test_the_main_model_rests_and_then_comes_back():
    main = FakeModel(down)
    engine = pair(main, FakeModel("Fallback."))
    assert await answer(engine) == "Fallback."
    main.answer = "Main."
    assert await answer(engine) == "Fallback." and len(main.requests) == 1
    await asyncio.sleep(31)
    assert await answer(engine) == "Main."


@in_virtual_time
async def test_a_prompt_that_is_too_long_is_for_the_adapter_to_shrink():
    def refuse(_):
        raise ContextOverflowError("too long")

    with pytest.raises(ContextOverflowError):
        await answer(pair(FakeModel(refuse), fallback := FakeModel()))
    assert not fallback.requests


@pytest.mark.parametrize("code", ["http_400", None])
@in_virtual_time
async def test_one_request_that_is_refused_or_left_blank_does_not_rest_the_model(code):
    def fail(_):
        if code:
            raise ModelError("bad schema", code=code)
        return ""

    engine = pair(main := FakeModel(fail), FakeModel("Fallback."))
    assert await answer(engine) == "Fallback."
    main.answer = "Main."
    assert await answer(engine) == "Main."


@in_virtual_time
async def test_a_small_blind_fallback_gets_the_newest_words_and_the_call_keeps_the_rest(picture):
    def small(request):
        if media_of(request.messages):
            raise MediaLimitError("no pictures")
        if sum(len(message.text) for message in request.messages) > 2000:
            raise ContextOverflowError("too long")
        return "Fallback."

    main, fallback = FakeModel("Noted."), FakeModel(small)
    async with Call(pair(main, fallback), tts=None) as call:
        for number in range(8):
            call.session.push_frame(picture)
            main.answer = down if number == 6 else "Noted."
            call.session.push_text(f"Note {number}. " + "word " * 150)
            await asyncio.sleep(40)
    assert call.statuses == ["completed"] * 8 and call.history[13] == ("assistant", "Fallback.")
    assert fallback.last_prompt[0][0] == "system" and "Note 6" in fallback.last_prompt[-1][1]
    assert "Note 0" in main.last_prompt[1][1] and media_of(main.requests[-1].messages)


@in_virtual_time
async def test_any_race_gives_one_models_whole_answer_and_leaves_no_stream_open():
    for seed in range(300):
        chance = random.Random(seed)
        models = [
            FakeModel(
                chance.choice([f"{name} answers", "", down]), first_delay=chance.choice([0, 1, 3, 4, 9])
            )
            for name in ("main", "fallback")
        ]
        whole, began, patience = (
            {model.answer for model in models} - {"", down},
            now(),
            chance.choice([2, 3.5, 99, 99]),
        )
        with contextlib.suppress(TimeoutError):
            try:
                assert await asyncio.wait_for(answer(pair(*models)), patience) in (whole or {""}), seed
            except ModelError:
                assert not whole, seed
        assert not any(model.open_streams for model in models) and now() - began < 13, seed


async def test_servers_keep_their_own_keys_and_one_may_be_down_at_the_start(model_server):
    async def reply():
        session.push_text("Hello")
        while not isinstance(event := await anext(session), events.ReplyEnded):
            pass
        return event.item.text

    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    options = {"llm_key": "main-key", "llm_fallback": model_server.url, "stt": None, "tts": None}
    async with Models(llm=f"http://127.0.0.1:{port}", **options) as models, models.session() as session:
        assert await reply() == "Hello there."
        async with ModelServer(port) as main:
            main.script["chat/completions"] = chat_answer("Back again.")
            model_server.script["chat/completions"] = json_answer({}, 500)
            assert await reply() == "Back again."
    assert not any("Authorization" in request["headers"] for request in model_server.requests)


async def test_a_wrong_key_is_a_mistake_and_no_outage(model_server):
    async with ModelServer() as locked:
        locked.script["models"] = json_answer({}, 401)
        with pytest.raises(SetupError, match="401"):
            await Models(llm=model_server.url, llm_fallback=locked.url, stt=None, tts=None).__aenter__()
