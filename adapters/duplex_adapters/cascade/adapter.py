"""The cascade adapter."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import replace

from duplex import (
    ChatFunction,
    ContextOverflowError,
    DuplexAdapter,
    DuplexCapability,
    Frame,
    Generate,
    InputError,
    Item,
    MediaLimitError,
    ModelError,
    Outcome,
    OutputChunk,
    Request,
    Sampling,
    SessionView,
    as_engine,
)
from duplex_adapters import commands
from duplex_adapters.cadence import Cadence
from duplex_adapters.cascade.calls import may_call
from duplex_adapters.cascade.lookahead import Lookahead
from duplex_adapters.cascade.prompt import Budget, build_prompt, measure
from duplex_adapters.cascade.sentry import Sentry
from duplex_adapters.tokens import text_tokens

DEFAULT_INSTRUCTIONS = "You are a friendly voice assistant. Answer in one or two short, plain sentences."

_DEFAULT_CONTEXT_TOKENS = 8192
_FEWEST_TOKENS = 128
_TOOL_RULES_TOKENS = 128
_REWARM_CHARACTERS = 64  # about one of vLLM's cache blocks


class CascadeAdapter(DuplexAdapter):
    """Answers each turn with `generate`: an engine, a generate function or `async def f(messages) -> str`.

    The prompt holds the newest video frame and up to `max_images` pictures in all.
    `context_tokens` defaults to what the engine reports.
    With a standing instruction, it checks the video every `frame_seconds`.
    """

    def __init__(
        self,
        generate: Generate | ChatFunction,
        *,
        sampling: Sampling | None = None,
        context_tokens: int | None = None,
        max_images: int = 4,
        frame_seconds: float = 1.0,
    ) -> None:
        if not (type(max_images) is int and max_images >= 0 and isinstance(context_tokens or 0, int)):
            raise InputError("max_images and context_tokens must be whole numbers")
        self._engine = as_engine(generate)
        self._sampling = sampling or Sampling()
        limits = self._engine.limits
        self._context = context = context_tokens or limits.context_tokens or _DEFAULT_CONTEXT_TOKENS
        images = max_images if limits.images is None else min(max_images, limits.images)
        self._budget = Budget(context - min(self._sampling.max_tokens, context // 2), images)
        self._lookahead = Lookahead(self._prepare if self._engine.works_ahead else None)
        self._cadence = Cadence(frame_seconds)
        self._sentry: Sentry | None = None
        self._revision = 0
        self._warmed = ("", 0)

    def capabilities(self) -> DuplexCapability:
        return DuplexCapability(video_in=self._budget.images > 0, proactive=self._budget.images > 0)

    async def on_input(self, session: SessionView, item: Item | Frame) -> None:
        if isinstance(item, Frame):
            self._lookahead.saw(session, item)
            return
        commands.obey(session, item)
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
            session.spawn(self._prepare(session, frame))

    async def watch(self, session: SessionView) -> AsyncIterator[OutputChunk]:
        instruction, frame = session.watch_instruction, session.frame
        if instruction is None or frame is None:
            self._sentry = None
            return
        if self._sentry is None or self._revision != session.watch_revision:
            self._revision = session.watch_revision
            self._sentry = Sentry(self._engine, instruction, f"{session.id}-watch")
        elif not self._cadence.is_due(session.time):
            return
        finding = await self._sentry.look(frame, session.time)
        self._cadence.take(session.time)
        if finding.usage:
            self._lookahead.encoded(frame)
        yield finding

    async def on_reply_end(self, session: SessionView, outcome: Outcome) -> None:
        if outcome in (Outcome.HEARD, Outcome.CUT):
            self._lookahead.history_changed(session)

    async def respond(self, session: SessionView) -> AsyncIterator[OutputChunk]:
        if confirmation := _confirm_command(session):
            yield OutputChunk(confirmation)
            return
        frame, budget = self._lookahead.frame_for(session), self._budget
        while True:
            request, answering = self._request(session, frame, budget), False
            try:
                async with contextlib.aclosing(self._engine(request)) as deltas:
                    async for delta in deltas:
                        self._budget = budget  # a fact about the model, even if this reply is thrown away
                        text = delta.text if answering else delta.text.lstrip()
                        answering |= bool(text or delta.call)
                        yield OutputChunk(text, call=delta.call, usage=delta.usage)
                return
            except (ContextOverflowError, MediaLimitError) as refusal:
                if answering:
                    raise
                asks_for_more = request.sampling.max_tokens > self._sampling.max_tokens
                if asks_for_more and isinstance(refusal, ContextOverflowError):
                    session = replace(session, max_output_tokens=None)
                elif smaller := _shrink(budget, refusal, measure(request.messages)):
                    budget = smaller
                else:
                    raise

    def _request(self, session: SessionView, frame: Frame | None, budget: Budget) -> Request:
        instructions = DEFAULT_INSTRUCTIONS if session.instructions is None else session.instructions
        tools = session.tools if may_call(session.items) else ()
        offer = sum(text_tokens(repr(tool)) for tool in tools) + _TOOL_RULES_TOKENS * bool(tools)
        for_talk = replace(budget, tokens=max(budget.tokens - offer, _FEWEST_TOKENS))
        messages = build_prompt(instructions, session.items, frame, for_talk)
        room = self._context - min(measure(messages).tokens + offer, budget.tokens)
        max_tokens = min(session.max_output_tokens or self._sampling.max_tokens, room)
        sampling = replace(self._sampling, max_tokens=max_tokens)
        must_call = session.must_call and bool(tools)
        return Request(messages, sampling, tools=tools, must_call=must_call, affinity=session.id)

    async def _prepare(self, session: SessionView, frame: Frame | None) -> None:
        with contextlib.suppress(ModelError):  # the next reply meets the same error, and reports it
            await self._engine.prepare(self._request(session, frame, self._budget))


def _confirm_command(session: SessionView) -> str:
    """The model would answer such a turn from the picture that it sees now."""
    for item in session.items[-1:]:
        if commands.sets_watch(session, item):
            return "Okay, I will tell you."
        if commands.clears_watch(session, item):
            return "Okay, I have stopped watching."
    return ""


def _shrink(budget: Budget, refusal: ModelError, refused: Budget) -> Budget | None:
    if isinstance(refusal, MediaLimitError):
        return replace(budget, images=refused.images - 1) if refused.images else None
    tokens = min(budget.tokens, refused.tokens) * 3 // 4
    return replace(budget, tokens=tokens) if tokens >= _FEWEST_TOKENS else None
