"""`check_adapter` passes every sound adapter, and names the one rule that each broken one breaks."""

import asyncio
import contextlib
import functools
import random
import time
from typing import ClassVar

import pytest

from duplex import (
    Audio,
    DuplexAdapter,
    DuplexCapability,
    Item,
    Message,
    ModelError,
    Outcome,
    OutputChunk,
    Request,
    ToolCall,
    literal,
)
from duplex.runtime.plugins import find_plugin, plugin_names
from duplex.testing import check_adapter
from duplex.testing.rules import Rule
from duplex_adapters.cascade import CascadeAdapter
from duplex_adapters.joyvl import JoyVLDuplexAdapter
from duplex_adapters.kimi_audio import KimiAudioAdapter, KimiRuntime
from examples.own_adapter import Parrot
from tests.support.fakes import tone

HUM = Audio(tone(0.2, 16_000), 16_000)


class Sound(DuplexAdapter):
    """Each of the others differs from this in one way."""

    can: ClassVar = {}

    def __init__(self, engine):
        self.engine = engine
        self.notes = []

    def capabilities(self):
        return DuplexCapability(**self.can)

    def request(self, session):
        return Request([Message("user", literal(" ".join([*self.notes, last_words(session)])))])

    async def respond(self, session):
        async with contextlib.aclosing(self.engine(self.request(session))) as deltas:
            async for delta in deltas:
                yield OutputChunk(delta.text)


def last_words(session):
    return "".join(item.text for item in session.items[-1:])


def yielding(*chunks, **can):
    async def respond(self, session):
        for chunk in chunks:
            yield chunk

    return type("Yielding", (Sound,), {"respond": respond, "can": can})


def failing_in(method, **can):
    def fail(*_):
        raise KeyError(method)

    return type("Failing", (Sound,), {method: fail, "can": can})


def stuck_in(method, **can):
    async def hook(*_):
        await asyncio.Event().wait()

    async def stream(*_):
        yield await hook()

    is_stream = method in ("respond", "watch", "listen")
    return type("Stuck", (Sound,), {method: stream if is_stream else hook, "can": can})


class Random(Sound):
    async def respond(self, session):
        if random.SystemRandom().random() < 0.5:
            yield OutputChunk("Heads.")


class TellsTheTime(Sound):
    def request(self, session):
        return Request([Message("user", f"<|clock|> {time.time()} {session.id}")])


class KeepsStateInHooks(Sound):
    async def on_input(self, session, item):
        self.notes.append(item.text)

    async def on_reply_end(self, session, outcome):
        if outcome is Outcome.HEARD:
            session.spawn(asyncio.Event().wait())


class Apologizes(Sound):
    async def respond(self, session):
        try:
            async with contextlib.aclosing(super().respond(session)) as chunks:
                async for chunk in chunks:
                    yield chunk
        except ModelError:
            yield OutputChunk("Sorry.")


class UsesAThread(Sound):
    async def respond(self, session):
        async with asyncio.timeout(30):
            yield OutputChunk(await asyncio.to_thread(lambda: time.sleep(0.01) or "Done."))


def kimi_with_its_voice(_):
    async def generate(prompt, sampling):
        yield OutputChunk("Yes.", audio=HUM if prompt.output == "both" else None)

    runtime = KimiRuntime(generate=generate, tokenize_text=str.encode, tokenize_audio=lambda _: [1])
    return KimiAudioAdapter(runtime)


SOUND = {
    **{name: find_plugin("adapter", name) for name in plugin_names("adapter")},
    "blind cascade": functools.partial(CascadeAdapter, max_images=0),
    "sampled joyvl": functools.partial(JoyVLDuplexAdapter, layout="sampled", chunk_frames=2),
    "kimi with its voice": kimi_with_its_voice,
    "no model": lambda _: Parrot(),
    "silent": yielding(),
    "own voice": yielding(OutputChunk("Hm.", audio=HUM), audio_out=True),
    "every sense": yielding(audio_in=True, video_in=True, proactive=True, listens=True),
    **{
        each.__name__: each
        for each in (Sound, Random, TellsTheTime, KeepsStateInHooks, Apologizes, UsesAThread)
    },
}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_adapter_passes(name):
    check_adapter(SOUND[name])


@pytest.mark.parametrize("answer", ["</silence>", "</response> Wait. </delegation> What is it?"])
def test_joyvl_passes_with_each_form_of_output(answer):
    check_adapter(JoyVLDuplexAdapter, answer=answer)


class NeedsAHistory(Sound):
    def request(self, session):
        return Request([Message("user", literal(session.items[-1].text))])


class TakesFramesForItems(Sound):
    can: ClassVar = {"video_in": True}

    async def on_input(self, session, item):
        assert isinstance(item, Item), "a frame came"


class Returns(Sound):
    async def respond(self, session):
        return OutputChunk("Hello.")


class Babbles(Sound):
    async def respond(self, session):
        while True:
            yield OutputChunk()


class IgnoresCancellation(Sound):
    async def on_input(self, session, item):
        async def linger():
            for _ in range(100):
                with contextlib.suppress(asyncio.CancelledError):
                    await asyncio.sleep(5)

        session.spawn(linger())


class RetriesForEver(Sound):
    async def respond(self, session):
        while True:
            with contextlib.suppress(ModelError):
                async with contextlib.aclosing(self.engine(self.request(session))) as deltas:
                    text = "".join([delta.text async for delta in deltas])
                yield OutputChunk(text)
                return


class RemembersInRespond(Sound):
    def request(self, session):
        self.notes.append(last_words(session))
        return super().request(session)


class CountsInRespond(Sound):
    async def respond(self, session):
        yield OutputChunk(f"This is reply {len(self.notes)}.")
        self.notes.append("")


class LeavesTheStreamOpen(Sound):
    async def respond(self, session):
        async for delta in self.engine(self.request(session)):
            yield OutputChunk(delta.text)


class HidesFailures(Sound):
    async def respond(self, session):
        with contextlib.suppress(ModelError):
            async with contextlib.aclosing(super().respond(session)) as chunks:
                async for chunk in chunks:
                    yield chunk


class GivesUp(Sound):
    async def on_reply_end(self, session, outcome):
        if outcome is Outcome.FAILED:
            self.should_respond = lambda _: False


class BreaksForGood(Sound):
    async def on_reply_end(self, session, outcome):
        if outcome is Outcome.FAILED:
            self.engine = None


class TrustsInstructions(Sound):
    def request(self, session):
        return Request([Message("system", session.instructions), *super().request(session).messages])


class TrustsEverything(Sound):
    can: ClassVar = {"video_in": True, "proactive": True}

    def request(self, session):
        results = [item.result.text for item in session.items if item.result]
        calls = [item.call for item in session.items if item.call]
        texts = [*(item.text for item in session.items), *results, session.watch_instruction or ""]
        return Request([Message("assistant", texts, calls=calls)])


class StartsItsOwnTask(Sound):
    async def on_input(self, session, item):
        self.task = asyncio.create_task(asyncio.sleep(9999))


def sharing_notes():
    notes = []

    def factory(engine):
        adapter = KeepsStateInHooks(engine)
        adapter.notes = notes
        return adapter

    return factory


BROKEN = [
    (Rule.TAKES_ANY_CALL, "from the factory", Parrot),
    (Rule.TAKES_ANY_CALL, "not a DuplexAdapter", lambda engine: engine),
    (Rule.TAKES_ANY_CALL, "empty history", NeedsAHistory),
    (Rule.TAKES_ANY_CALL, "a frame came", TakesFramesForItems),
    (Rule.TAKES_ANY_CALL, "without video_in", yielding(proactive=True)),
    (Rule.TAKES_ANY_CALL, "'watch'", failing_in("watch", video_in=True, proactive=True)),
    (Rule.TAKES_ANY_CALL, "'listen'", failing_in("listen", listens=True)),
    *(
        (Rule.TAKES_ANY_CALL, f"'{name}'", failing_in(name, audio_in=True))
        for name in ("transcribe", "on_transcript")
    ),
    *(
        (Rule.TAKES_ANY_CALL, f"'{name}'", failing_in(name))
        for name in ("on_partial", "on_barge_in", "on_reply_end", "should_respond", "should_barge_in")
    ),
    (Rule.YIELDS_WHAT_IT_MAY, "not an async generator", Returns),
    (Rule.YIELDS_WHAT_IT_MAY, "not an OutputChunk", yielding("Hello.")),
    (Rule.YIELDS_WHAT_IT_MAY, "not a str", yielding(OutputChunk(None))),
    (Rule.YIELDS_WHAT_IT_MAY, "without audio_out", yielding(OutputChunk(audio=HUM))),
    (Rule.YIELDS_WHAT_IT_MAY, "had no audio", yielding(OutputChunk("Hello."), audio_out=True)),
    (Rule.YIELDS_WHAT_IT_MAY, "'launch'", yielding(OutputChunk(call=ToolCall("launch")))),
    (Rule.ENDS, "respond was still running", stuck_in("respond")),
    (Rule.ENDS, "on_input was still running", stuck_in("on_input")),
    (Rule.ENDS, "watch was still running", stuck_in("watch", video_in=True, proactive=True)),
    (Rule.ENDS, "chunks", Babbles),
    (Rule.ENDS, "could not hang up", IgnoresCancellation),
    (Rule.ENDS, "a model that fails", RetriesForEver),
    (Rule.CHANGES_NOTHING, "came back", RemembersInRespond),
    (Rule.CHANGES_NOTHING, "was different", CountsInRespond),
    (Rule.CLOSES_STREAMS, "the reply was cut", LeavesTheStreamOpen),
    (Rule.SURVIVES_THE_MODEL, "neither raised nor said", HidesFailures),
    (Rule.SURVIVES_THE_MODEL, "stayed silent", GivesUp),
    (Rule.SURVIVES_THE_MODEL, "not callable", BreaksForGood),
    (Rule.KEEPS_TEXT_LITERAL, "from: instructions", TrustsInstructions),
    (
        Rule.KEEPS_TEXT_LITERAL,
        "system, user, assistant, transcript, arguments, result, watch",
        TrustsEverything,
    ),
    (Rule.LEAVES_NO_TASK, "sleep", StartsItsOwnTask),
    (Rule.SHARES_NOTHING, "another's call", sharing_notes()),
]


@pytest.mark.parametrize(("rule", "evidence", "factory"), BROKEN, ids=[evidence for _, evidence, _ in BROKEN])
def test_a_broken_adapter_is_told_its_rule_and_no_other(rule, evidence, factory):
    with pytest.raises(AssertionError) as failure:
        check_adapter(factory)
    _, finding = str(failure.value).splitlines()
    assert rule.value in finding and evidence in finding


def test_every_rule_has_an_adapter_that_breaks_it():
    assert {rule for rule, _, _ in BROKEN} == set(Rule)


async def test_every_broken_rule_is_named_at_once_even_from_an_async_test():
    class Careless(LeavesTheStreamOpen, TrustsInstructions):
        pass

    with pytest.raises(AssertionError, match=r"(?s)aclosing.*duplex\.literal"):
        check_adapter(Careless)
