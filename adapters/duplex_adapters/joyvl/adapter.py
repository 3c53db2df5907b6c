"""The JoyVL adapter."""

import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from dataclasses import dataclass, replace
from typing import get_args

from duplex import (
    ChatFunction,
    DelegationBridge,
    DuplexAdapter,
    DuplexCapability,
    Frame,
    Generate,
    InputError,
    Item,
    Outcome,
    OutputChunk,
    Overlap,
    Sampling,
    SessionView,
    Usage,
    as_engine,
)
from duplex.runtime.lanes import LOOK_PRIORITY
from duplex.runtime.streams import run_ahead
from duplex_adapters.answers import for_reply
from duplex_adapters.cadence import Cadence
from duplex_adapters.joyvl.layouts import FRAME_PIXELS, Tick, sample_frames
from duplex_adapters.joyvl.output import Action, OutputParser, plain
from duplex_adapters.joyvl.personas import check_persona, persona_prompt
from duplex_adapters.joyvl.policy import JoyVLPolicy
from duplex_adapters.joyvl.prompter import Layout, Prompter
from duplex_adapters.joyvl.questions import Questions
from duplex_adapters.joyvl.repeats import Repeats
from duplex_adapters.joyvl.requests import Requests
from duplex_adapters.tokens import clip
from duplex_adapters.wording import since, system_text

_SAMPLING = Sampling(temperature=0.8, top_p=0.9, top_k=40, repetition_penalty=1.1, presence_penalty=1.5)
_LOOK_TOKENS = 256
_RESULT_TOKENS = 1000
_GAP_TICKS = 3  # after a longer gap in the video, what came before it is not part of a tick


@dataclass(frozen=True)
class _Draft:
    """The answer under way. It joins the memory only once the session says what became of it."""

    tick: Tick
    questions: Sequence[Item]
    output: OutputParser


class JoyVLDuplexAdapter(DuplexAdapter):
    """Shows the model a frame every `frame_seconds`, and speaks or delegates when it chooses to.

    A tick holds up to `num_frames` frames from the time since the last; in the sampled layout, a prompt
    holds that many from the whole chunk. After `chunk_frames`, the chunk is summarized.
    `delegation` is a bridge to use in place of the session's. `system_prompt` replaces the persona's.
    """

    def __init__(
        self,
        generate: Generate | ChatFunction,
        *,
        persona: str = "default",
        num_frames: int = 4,
        chunk_frames: int = 100,
        frame_seconds: float = 1.0,
        delegation: DelegationBridge | None = None,
        system_prompt: str | None = None,
        layout: Layout = "auto",
        policy: JoyVLPolicy | None = None,
        sampling: Sampling = _SAMPLING,
    ) -> None:
        check_persona(persona)
        if not all(type(count) is int and count > 0 for count in (num_frames, chunk_frames)):
            raise InputError("num_frames and chunk_frames must be whole numbers over 0")
        if layout not in get_args(Layout):
            raise InputError(f"there is no layout {layout!r}: choose from {', '.join(get_args(Layout))}")
        self.bridge = delegation
        self._persona, self._system_prompt = persona, system_prompt
        self._policy = policy or JoyVLPolicy()
        self._sampling = replace(sampling, skip_special_tokens=False)
        self._prompter = Prompter(as_engine(generate), layout, num_frames, chunk_frames)
        self._memory = self._prompter.memory
        self._cadence, self._longest_gap = Cadence(frame_seconds), _GAP_TICKS * frame_seconds
        self._repeats = Repeats(self._policy.repeat_seconds)
        self._unseen: list[tuple[float, Frame]] = []
        self._questions, self._requests = Questions(), Requests(as_engine(generate))
        self._draft: _Draft | None = None
        self._revision = 0
        self._owed_query: str | None = None

    def capabilities(self) -> DuplexCapability:
        return DuplexCapability(video_in=True, proactive=True)

    async def on_input(self, session: SessionView, item: Item | Frame) -> None:
        if isinstance(item, Frame):
            self._sample(session, item)
        elif item.result and item.bridged and item.status == "completed":
            self._memory.record(Tick(session.time, said=clip(item.result.text, _RESULT_TOKENS)))
        elif item.role == "assistant" and item.text:  # a client is restoring a conversation
            questions = self._questions.waiting(session.items[: -len(since(session.items, item.id))])
            tick = Tick(session.time, query=self._query(questions), said=self._fitted(item.text))
            self._questions.close(questions, tick)
            self._memory.record(tick)

    def should_respond(self, session: SessionView) -> bool:
        items = session.items
        return self._policy.should_respond(self._questions.lost(items) + self._questions.waiting(items))

    def should_barge_in(self, session: SessionView, overlap: Overlap) -> bool:
        return self._policy.should_barge_in(overlap)

    async def respond(self, session: SessionView) -> AsyncIterator[OutputChunk]:
        for lost in self._questions.reopen(session.items):  # true even if this reply is thrown away
            self._memory.withdraw(lost)
        questions, output, told = self._questions.waiting(session.items), OutputParser(), 0
        pictures = [frame for item in questions for frame in item.frames]
        tick = await self._next_tick(session, self._query(questions), pictures)
        self._draft = _Draft(tick, questions, output)
        async with contextlib.aclosing(run_ahead(self._run(session, tick, output, priority=0))) as steps:
            async for usage in steps:
                new, told = output.speech[told:], len(output.speech)
                yield OutputChunk(new, usage=usage)
        yield OutputChunk(delegation=self._delegated(output) or None)

    async def on_reply_end(self, session: SessionView, outcome: Outcome) -> None:
        draft, self._draft = self._draft, None
        if draft and outcome is Outcome.FAILED:
            self._questions.close(draft.questions, None)
            self._owed_query = draft.tick.query
        elif draft and outcome is not Outcome.DISCARDED:
            self._keep(session, draft, was_heard=outcome is not Outcome.SILENT)
        if outcome is Outcome.CUT:
            self._forget_what_was_not_heard(session.items)
        if session.frame is None:
            self._prompter.roll_over_if_full(session)

    async def watch(self, session: SessionView) -> AsyncIterator[OutputChunk]:
        """A tick waits for an answer to be written and begun, but not for it to be spoken to its end."""
        if draft := self._draft:
            if not (draft.output.finished and any(item.status == "in_progress" for item in session.items)):
                return
            self._keep(session, draft, was_heard=True)
            self._draft = None
        query = self._new_query(session)
        if not (query or (self._unseen and self._policy.should_look(self._memory.query))):
            return
        self._prompter.roll_over_if_full(session)
        tick, output, told, usage = await self._next_tick(session, query), OutputParser(), 0, None
        async with contextlib.aclosing(self._run(session, tick, output, LOOK_PRIORITY)) as steps:
            async for reported in steps:
                usage = reported or usage
                if output.speech and (told or not self._repeats.could_become_one(output.speech, tick.time)):
                    yield OutputChunk(output.speech[told:])
                    told = len(output.speech)
        said = self._repeats.admit(output.speech, tick.time) or output.speech[:told]
        question = self._repeats.admit(self._delegated(output), tick.time)
        self._record(replace(tick, said=said.strip(), delegated=question))
        yield OutputChunk(said[told:], delegation=question or None, usage=usage or Usage())

    def _keep(self, session: SessionView, draft: _Draft, was_heard: bool) -> None:
        output = draft.output
        delegated = self._delegated(output) if output.finished else ""
        for words in (output.speech, delegated):  # the next tick may well say them again
            self._repeats.admit(words, session.time)
        self._questions.close(draft.questions, draft.tick if was_heard else None)
        self._record(replace(draft.tick, said=output.speech.strip(), delegated=delegated))
        for question in draft.questions if session.has_camera else ():
            self._requests.consider(session, question.text)

    def _forget_what_was_not_heard(self, items: Sequence[Item]) -> None:
        """But a bridge's answer stays whole, so that the user can ask for the rest."""
        replies = (
            n for n in reversed(range(len(items))) if items[n].role == "assistant" and not items[n].call
        )
        last = next(replies, None)
        if last is not None and not (
            last and items[last - 1].result and items[last - 1].status == "completed"
        ):
            self._memory.cut_short(items[last].text)

    def _sample(self, session: SessionView, frame: Frame) -> None:
        if self._cadence.is_due(session.time):
            self._cadence.take(session.time)
            if self._unseen and session.time - self._unseen[-1][0] > self._longest_gap:
                self._unseen = []
            unseen, most = [*self._unseen, (session.time, frame)], self._prompter.frames_per_tick
            if not self._policy.should_look(self._memory.query):
                unseen = unseen[-most:]
            self._unseen = sample_frames(unseen, 2 * most) if len(unseen) > 4 * most else unseen

    def _query(self, questions: Sequence[Item]) -> str | None:
        return self._fitted("\n".join(item.text for item in questions if item.text)) or None

    def _new_query(self, session: SessionView) -> str | None:
        """The standing instruction gives way to a question, and comes back once that is spent."""
        instruction, memory = session.watch_instruction, self._memory
        if session.watch_revision != self._revision:
            is_known = (
                instruction and self._fitted(instruction) == memory.query and self._requests.took(instruction)
            )
            self._revision, self._owed_query = session.watch_revision, None if is_known else instruction
            memory.query = instruction and memory.query
        displaced = (
            instruction and self._fitted(instruction) != memory.query and memory.query_is_spent(session.time)
        )
        return self._owed_query or (instruction if displaced else None)

    async def _next_tick(
        self, session: SessionView, query: str | None, pictures: Sequence[Frame] = ()
    ) -> Tick:
        video = [*(frame for _, frame in self._unseen[:-1]), session.frame] if session.frame else []
        count = min(len(video), self._prompter.frames_per_tick) or 1
        frames = pictures or sample_frames(video, 2 ** (count.bit_length() - 1))  # it knows 1, 2 and 4
        kept = [await frame.compact(FRAME_PIXELS) for frame in frames[-self._prompter.frames_per_tick :]]
        return Tick(session.time, tuple(kept), self._fitted(query) if query else None)

    def _fitted(self, query: str) -> str:
        return clip(query, self._prompter.query_tokens)

    def _record(self, tick: Tick) -> None:
        self._memory.record(tick)
        self._unseen = [(time, frame) for time, frame in self._unseen if time > tick.time]
        if tick.query:
            self._owed_query = None

    def _delegated(self, output: OutputParser) -> str:
        """With no bridge it is passed on all the same, so that the user hears that no answer will come."""
        return output.question if output.action is Action.DELEGATE and self._persona != "silent" else ""

    async def _run(
        self, session: SessionView, tick: Tick, output: OutputParser, priority: int
    ) -> AsyncGenerator[Usage | None, None]:
        """Yields whenever `output` may have grown."""
        delegates = session.can_delegate and self._persona != "silent"
        role = self._system_prompt or persona_prompt(self._persona, delegates)
        notes = plain(self._fitted(system_text(session.instructions, session.items)))
        system = "\n\n".join(filter(None, [role, notes]))
        sampling = for_reply(self._sampling, session)
        if priority == LOOK_PRIORITY:  # nobody can interrupt a look
            sampling = replace(sampling, max_tokens=sampling.max_tokens or _LOOK_TOKENS)
        async with contextlib.aclosing(
            self._prompter.run(session, system, tick, sampling, priority)
        ) as deltas:
            async for delta in deltas:
                output.feed(delta.text)
                yield delta.usage
        output.finish()
        yield None
