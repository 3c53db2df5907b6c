"""The cascade adapter."""

import contextlib
from collections.abc import AsyncGenerator, AsyncIterator
from dataclasses import replace

from duplex import (
    ChatFunction,
    DuplexAdapter,
    DuplexCapability,
    Engine,
    Frame,
    Generate,
    InputError,
    Item,
    ModelError,
    Outcome,
    OutputChunk,
    Recollection,
    Request,
    Sampling,
    SessionView,
    as_engine,
)
from duplex.fitting import FEWEST_TOKENS, Budget, Fitter, prompt_tokens
from duplex.vision import Detector, Embedder
from duplex_adapters.answers import for_reply, never_empty
from duplex_adapters.cascade.calls import as_offered, literal_tool, may_call
from duplex_adapters.cascade.eyes import LOOK, Eyes, shows_looking
from duplex_adapters.cascade.lookahead import Lookahead
from duplex_adapters.cascade.prompt import (
    NO_VIEW,
    build_prompt,
    example_messages,
    measure,
    with_greeting_quoted,
)
from duplex_adapters.tokens import text_tokens
from duplex_adapters.watcher import VideoWatcher
from duplex_adapters.wording import with_language

DEFAULT_INSTRUCTIONS = "You are a friendly voice assistant. Answer in one or two short, plain sentences."

_DEFAULT_CONTEXT_TOKENS = 8192
_TOOL_RULES_TOKENS = 128
_REWARM_CHARACTERS = 64  # about one of vLLM's cache blocks


class CascadeAdapter(DuplexAdapter):
    """Answers each turn with `generate`: an engine, a generate function or `async def f(messages) -> str`.

    The prompt holds the newest video frame and up to `max_images` pictures in all.
    `context_tokens` defaults to what the engine reports.
    `frame_seconds`, `detector` and `embedder` are those of its VideoWatcher.
    With `eyes`, a vision model, that one does all the seeing, and `generate` gets a tool to ask it.
    """

    def __init__(
        self,
        generate: Generate | ChatFunction,
        *,
        sampling: Sampling | None = None,
        context_tokens: int | None = None,
        max_images: int = 4,
        frame_seconds: float = 1.0,
        eyes: Engine | None = None,
        detector: Detector | None = None,
        embedder: Embedder | None = None,
    ) -> None:
        if not (type(max_images) is int and max_images >= 0 and isinstance(context_tokens or 0, int)):
            raise InputError("max_images and context_tokens must be whole numbers")
        self._engine = as_engine(generate)
        self._sampling = sampling or Sampling()
        profile = self._engine.profile
        context = context_tokens or profile.context_tokens or _DEFAULT_CONTEXT_TOKENS
        images = max_images if profile.images is None else min(max_images, profile.images)
        self._eyes = Eyes(eyes, max_images) if eyes and max_images else None
        self._seer = eyes or self._engine
        budget = Budget(prompt_tokens(context, self._sampling.max_tokens), 0 if eyes else images)
        self._fitter = Fitter(budget, fewest_media=0)
        self._lookahead = Lookahead(self._prepare if self._seer.works_ahead else None)
        self._watcher = VideoWatcher(
            self._engine, self._seer, detector=detector, embedder=embedder, frame_seconds=frame_seconds
        )
        self._warmed = ("", 0)
        self._first_id: str | None = None  # where the prompt's window begins
        self._drafted: str | None = None  # and where it does for the reply under way

    def capabilities(self) -> DuplexCapability:
        sees = self._eyes is not None or self._fitter.budget.media > 0
        is_small_seer = self._engine.works_ahead and not self._eyes  # SmolVLM, which tools only confuse
        return DuplexCapability(video_in=sees, proactive=sees, recalls=sees, calls_tools=not is_small_seer)

    async def prepare(self, session: SessionView) -> None:
        """At a server this is a request more for each call, which only a list of tools is worth."""
        if self._engine.works_ahead or session.tools:
            await self._read_ahead(session, None)

    async def on_input(self, session: SessionView, item: Item | Frame) -> None:
        if isinstance(item, Frame):
            self._lookahead.saw(session, item)
            return
        if item.frames:
            self._lookahead.forget_frames()  # the picture is newer than any of them
            self._lookahead.history_changed(session)

    async def on_partial(self, session: SessionView) -> None:
        """Has the engine read the prompt while the user speaks: once, and again as a long turn grows."""
        turn, (warmed_id, warmed_length) = session.items[-1], self._warmed
        if turn.id != warmed_id or len(turn.text) >= warmed_length + _REWARM_CHARACTERS:
            self._warmed = (turn.id, len(turn.text))
            # Elsewhere the turn will take a newer frame, so reading this one would be wasted.
            frame = self._lookahead.frame_for(session) if self._engine.works_ahead else None
            session.spawn(self._read_ahead(session, frame))

    async def watch(self, session: SessionView) -> AsyncIterator[OutputChunk]:
        async for chunk in self._watcher.look(session):
            yield chunk

    async def recall(self, session: SessionView, question: str) -> Recollection:
        return await self._watcher.recall(session, question)

    async def on_reply_end(self, session: SessionView, outcome: Outcome) -> None:
        drafted, self._drafted = self._drafted, None
        if outcome in (Outcome.HEARD, Outcome.CUT):
            self._first_id = drafted or self._first_id
            self._lookahead.history_changed(session)
            if self._eyes and self._engine.works_ahead:
                session.spawn(self._read_ahead(session, None))

    async def respond(self, session: SessionView) -> AsyncIterator[OutputChunk]:
        async with contextlib.aclosing(never_empty(self._answer(session))) as chunks:
            async for chunk in chunks:
                yield chunk

    async def _answer(self, session: SessionView) -> AsyncGenerator[OutputChunk, None]:
        frame, eyes = self._lookahead.frame_for(session), self._eyes

        async def write(budget: Budget) -> tuple[Request, Budget]:
            request, size, self._drafted = self._write(session, frame, budget)
            return request, size

        if not (eyes and eyes.are_asked(session, frame) and not session.must_call):
            async with contextlib.aclosing(self._fitter.answer(write, self._ask)) as chunks:
                async for chunk in chunks:
                    if chunk.call and chunk.call.name == LOOK.name and self._offers_look(session):
                        break
                    yield replace(chunk, call=as_offered(chunk.call, session.tools)) if chunk.call else chunk
                else:
                    return
        assert eyes
        async with contextlib.aclosing(
            eyes.answer(session, frame, for_reply(self._sampling, session))
        ) as chunks:
            async for chunk in chunks:
                yield chunk

    def _offers_look(self, session: SessionView) -> bool:
        """With examples of it, even while there is nothing to see, so that a camera changes no prompt."""
        if not self._eyes or session.must_call or any(tool.name == LOOK.name for tool in session.tools):
            return False
        return shows_looking(session) or bool(self._eyes.pictures(session, session.frame))

    async def _ask(self, request: Request) -> AsyncGenerator[OutputChunk, None]:
        async with contextlib.aclosing(self._engine(request)) as deltas:
            async for delta in deltas:
                yield OutputChunk(delta.text, call=delta.call, usage=delta.usage)

    def _write(
        self, session: SessionView, frame: Frame | None, budget: Budget
    ) -> tuple[Request, Budget, str | None]:
        instructions = DEFAULT_INSTRUCTIONS if session.instructions is None else session.instructions
        offered = [*session.tools, *[LOOK] * self._offers_look(session)]
        tools = tuple(map(literal_tool, offered)) if may_call(session.items) else ()
        examples = example_messages(session.examples, tools)
        offer = sum(text_tokens(repr(tool)) for tool in tools) + _TOOL_RULES_TOKENS * bool(tools)
        for_talk = replace(
            budget, tokens=max(budget.tokens - offer - measure(examples).tokens, FEWEST_TOKENS)
        )
        instructions = with_language(instructions, session.language)
        view = frame or (NO_VIEW if session.has_camera and not (session.frame or self._eyes) else None)
        messages, first_id = build_prompt(instructions, session.items, self._first_id, view, for_talk)
        messages = with_greeting_quoted(messages) if tools else messages
        after_system = int(messages[0].role == "system")
        messages[after_system:after_system] = examples
        must_call, talk = session.must_call and bool(tools), measure(messages)
        sampling = for_reply(self._sampling, session)
        request = Request(messages, sampling, tools=tools, must_call=must_call, affinity=session.id)
        return request, replace(talk, tokens=talk.tokens + offer), first_id

    async def _prepare(self, session: SessionView, frame: Frame | None) -> None:
        if not self._eyes:
            await self._read_ahead(session, frame)
        elif self._eyes.pictures(session, frame):
            with contextlib.suppress(ModelError):
                await self._eyes.engine.prepare(self._eyes.request(session, frame, self._sampling))

    async def _read_ahead(self, session: SessionView, frame: Frame | None) -> None:
        request, *_ = self._write(session, frame, self._fitter.budget)
        with contextlib.suppress(ModelError):  # the next reply meets the same error, and reports it
            await self._engine.prepare(request)
