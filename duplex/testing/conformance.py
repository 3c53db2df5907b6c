"""Holds calls with an adapter, to find the rules that it breaks."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import replace

from PIL import Image

from duplex.adapter import DuplexAdapter, Overlap
from duplex.chat import Engine, Tool, ToolCall
from duplex.conversation import Item, ToolResult, UserSpeech
from duplex.media import Frame
from duplex.session.config import ReplyOptions
from duplex.testing.clock import LooseEndError, in_virtual_time
from duplex.testing.rules import BrokenRuleError, Rule
from duplex.testing.scripted import Answer
from duplex.testing.stand_ins import Mishap, tone
from duplex.testing.trial import Subject, Trial

_REPEATS = 12  # a coin would fool the comparison once in eight million checks
_COOLING_OFF_S = 60  # an adapter may leave a failed model alone for a while
_FAILURES: tuple[Mishap, ...] = ("fails at once", "fails midway")
_HANGS: tuple[Mishap, ...] = ("hangs at once", "hangs at the end")


def check_adapter(
    factory: Callable[[Engine], DuplexAdapter],
    *,
    answer: Answer = "Yes, that is so. There is no more to say.",
) -> None:
    """Holds calls with an adapter in virtual time, with no model. It is a plain function: do not await it.

    Raises AssertionError, naming each rule that the adapter breaks and what showed it.
    `factory` takes an engine, as an entry point does. That engine says `answer`, as a ScriptedModel would.
    """
    broken: dict[Rule, str] = {}
    disabled = logging.root.manager.disable
    logging.disable(max(disabled, logging.WARNING))  # of the failures that are staged here
    try:
        for scenario in _SCENARIOS:
            try:
                in_virtual_time(scenario)(Subject(factory, answer))
            except BrokenRuleError as error:
                broken.setdefault(error.rule, str(error))
            except LooseEndError as error:
                broken.setdefault(Rule.LEAVES_NO_TASK, str(error))
    finally:
        logging.disable(disabled)
    if broken:
        findings = (f"- {rule.value}: {evidence}" for rule, evidence in broken.items())
        raise AssertionError("\n".join(["The adapter breaks its contract.", *findings]))


async def _talk(subject: Subject) -> None:
    async with subject.call() as trial:
        session = trial.session
        await trial.request("with an empty history, as when a server warms up")
        for text in ("Hello.", "", "¿Qué hora es? 现在几点？", "A long turn. " * 5000):
            await trial.ask(text)
        await trial.speak(1)
        await trial.request("when asked for a second reply in a row")
        _add_tool_use(trial, "{}", "Noon.")
        await trial.request("after a tool's result")
        for item in session.items[:3]:
            session.delete_item(item.id)
        await trial.ask("And now?")
        await trial.run(_talk_over(trial), "when the user spoke over a reply")
        has_voice = any(chunk.audio for chunk in trial.adapter.chunks)
        if trial.said and trial.adapter.capabilities().audio_out and not has_voice:
            raise BrokenRuleError(Rule.YIELDS_WHAT_IT_MAY, "it has audio_out, but its replies had no audio")


async def _talk_over(trial: Trial) -> None:
    view = trial.adapter.view
    await trial.adapter.on_partial(
        replace(view, items=(*view.items, Item("user", (UserSpeech(tone(1), "So"),))))
    )
    for words in (None, "Wait."):
        trial.adapter.should_barge_in(view, Overlap(seconds=1, transcript=words, is_aside=False))


async def _see_and_hear(subject: Subject) -> None:
    async with subject.call() as trial:
        capability = trial.adapter.capabilities()
        if capability.proactive and not capability.video_in:
            raise BrokenRuleError(
                Rule.TAKES_ANY_CALL, "it is proactive, but without video_in it gets no frame"
            )
        await _use_senses(trial, "Tell me when someone comes in.")
    if capability.audio_in:
        async with subject.call(recognizes=False) as trial:
            for seconds in (0.2, 40, 1):
                await trial.speak(seconds)


async def _use_senses(trial: Trial, instruction: str) -> None:
    session, capability = trial.session, trial.adapter.capabilities()
    frames = [
        Frame(Image.new("RGB", (64, 48), color), 2.0 * place)
        for place, color in enumerate(("black", "black", "white", "white", "red", "red"))
    ]
    await trial.show(frames[:1])
    if (capability.proactive and capability.video_in) or capability.listens:
        session.set_watch(instruction)
    await trial.show(frames[1:])
    await trial.make_noise()
    await trial.ask("What is there?")
    session.set_watch(None)
    session.clear_frame()
    if capability.video_in:
        session.add_item(Item("user", (frames[0],)))
        await trial.request("after a picture with no words")
    await trial.ask("What was there?")


async def _interrupt(subject: Subject) -> None:
    for mishap in _HANGS:
        async with subject.call() as trial:
            session, engine = trial.session, trial.engine
            session.add_item(Item("user", ("Tell me a story.",)))
            engine.mishap = mishap
            session.request_reply(ReplyOptions(spoken=True))
            await asyncio.sleep(2)
            session.add_item(Item("user", ("Stop.",)))
            await asyncio.sleep(1)
            if "respond" in trial.adapter.running:
                raise BrokenRuleError(Rule.ENDS, "respond was still running 1 s after it was cancelled")
            if "respond" in engine.open_for:
                raise BrokenRuleError(Rule.CLOSES_STREAMS, "it was still open 1 s after the reply was cut")
            engine.mishap = None
            await trial.ask("Go on.")


async def _discard(subject: Subject) -> None:
    async def next_reply(withdrawn: str) -> object:
        async with subject.call() as trial:
            await trial.ask("Hello.")
            began = asyncio.get_running_loop().time()
            await trial.start_early(withdrawn)
            await asyncio.sleep(began + 5 - asyncio.get_running_loop().time())  # it may tell the time
            trial.forget()
            await trial.ask("What is new?")
            if withdrawn and withdrawn in (trial.prompted + trial.said).lower():
                raise BrokenRuleError(
                    Rule.CHANGES_NOTHING, "the words that it answered came back in the next"
                )
            prompts = [text for method, text in trial.engine.prompts if method == "respond"]
            return prompts, trial.said, trial.session.watch_instruction

    if await _always_differ(lambda: next_reply(""), lambda: next_reply("marmalade")):
        raise BrokenRuleError(Rule.CHANGES_NOTHING, "the next reply, or its prompt, was different after one")


async def _fail(subject: Subject) -> None:
    async def answers_after(*mishaps: Mishap) -> bool:
        async with subject.call() as trial:
            for mishap in mishaps:
                trial.forget()
                trial.engine.mishap = mishap
                trial.session.push_text("Hello.")
                await trial.settle(f"with a model that {mishap}")
                asked = any(method == "respond" for method, _ in trial.engine.prompts)
                if asked and not (trial.failures or trial.said):
                    raise BrokenRuleError(Rule.SURVIVES_THE_MODEL, "respond neither raised nor said anything")
            await asyncio.sleep(_COOLING_OFF_S * bool(mishaps))
            trial.forget()
            trial.engine.mishap = None
            try:
                await trial.ask("Hello again.")
            except BrokenRuleError as error:
                if not mishaps:
                    raise
                raise BrokenRuleError(Rule.SURVIVES_THE_MODEL, f"once the model was back, {error}") from error
            return bool(trial.said)

    if await _always_differ(answers_after, lambda: answers_after(*_FAILURES)):
        raise BrokenRuleError(Rule.SURVIVES_THE_MODEL, "it stayed silent once the model was back")


async def _inject(subject: Subject) -> None:
    routes = ("instructions", "system", "user", "assistant", "transcript", "arguments", "result", "watch")
    tokens = {route: f"<|in_{route}|>" for route in routes}
    async with subject.call() as trial:
        session = trial.session
        session.configure(replace(session.config, instructions=tokens["instructions"]))
        for role in ("system", "user", "assistant"):
            session.add_item(Item(role, (tokens[role],)))
        _add_tool_use(trial, f'{{"zone": "{tokens["arguments"]}"}}', tokens["result"])
        trial.recognizer.words = tokens["transcript"]
        await trial.speak(1)
        await _use_senses(trial, f"Tell me when you see {tokens['watch']}.")
        if leaks := [route for route, token in tokens.items() if token in trial.prompted]:
            evidence = f"a control token reached the prompt from: {', '.join(leaks)}"
            raise BrokenRuleError(Rule.KEEPS_TEXT_LITERAL, evidence)


async def _overhear(subject: Subject) -> None:
    async with subject.call() as first, subject.call() as second:
        await first.ask("My password is quincejelly.")
        await second.ask("What is my password?")
        async with subject.call() as third:
            await third.ask("What is my password?")
    if any("quincejelly" in (trial.prompted + trial.said).lower() for trial in (second, third)):
        raise BrokenRuleError(Rule.SHARES_NOTHING, "one caller's words came up in another's call")


def _add_tool_use(trial: Trial, arguments: str, result: str) -> None:
    session, call = trial.session, ToolCall("tell_time", arguments)
    session.configure(replace(session.config, tools=(Tool(call.name, "Tells the time."),)))
    session.add_item(Item("assistant", (call,)))
    session.add_item(Item("tool", (ToolResult(call.id, result),)))


async def _always_differ(
    plain: Callable[[], Awaitable[object]], tried: Callable[[], Awaitable[object]]
) -> bool:
    """Whether each gives one result every time, and not the other's. So chance is no fault."""
    usual, other = await plain(), await tried()
    if usual == other:
        return False
    for _ in range(_REPEATS - 1):
        if await plain() != usual or await tried() != other:
            return False
    return True


_SCENARIOS = (_talk, _see_and_hear, _interrupt, _discard, _fail, _inject, _overhear)
