"""One reply, from its start to its single end."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import replace

from duplex.adapter import DuplexAdapter, Outcome, OutputChunk, SessionView
from duplex.conversation import AgentSpeech, Item, new_id
from duplex.errors import EmptyAnswerError, ModelError
from duplex.events import ReplyAudio, ReplyEnded, ReplyStarted, ReplyStatus, ReplyText, ReplyTimed
from duplex.media import Audio
from duplex.session.chunks import reading
from duplex.session.config import ReplyOptions, SessionConfig
from duplex.session.confirmations import Confirmations
from duplex.session.history import History
from duplex.session.log import EventLog
from duplex.session.notices import Notices
from duplex.session.playout import Playout
from duplex.session.producer import Producer
from duplex.session.remarks import Remark
from duplex.session.reply_tools import ReplyTools
from duplex.session.stopwatch import Stopwatch
from duplex.session.transcripts import needs_transcript
from duplex.session.voices import voice_for
from duplex.speech import Synthesizer
from duplex.turns.phrases import Phrasebook, last_question

_LAST_WORDS_S = 0.6
_LONGEST_LAG_S = 3.0
_DUCKED_VOLUME = 0.2
_MOST_ROUNDS = 16  # of tool calls, for an adapter that never stops making them
_QUIET_S = (8.0, 16.0, 32.0)  # after each of these, a caller hears that the agent is still there

Cause = ReplyOptions | Remark


class _LostTurnError(Exception):
    """The recognizer's failure was reported with the turn."""


class Reply:
    """Its worker writes only to its own playout. Nothing leaves until the driver calls `pump`.

    `cause` is the request for it, the remark that it voices, or None for the answer to a turn.
    """

    def __init__(
        self,
        number: int,
        cause: Cause | None,
        *,
        config: SessionConfig,
        history: History,
        log: EventLog,
        tools: ReplyTools,
        confirmations: Confirmations,
        has_own_voice: bool,
        synthesizer: Synthesizer | None,
        stopwatch: Stopwatch,
        on_output: Callable[[], None],
        unplayed: Callable[[], float],
    ) -> None:
        self.id = new_id("resp")
        self.number = number
        self.request = cause if isinstance(cause, ReplyOptions) else None
        self.remark = cause if isinstance(cause, Remark) else None
        self.is_aside = bool(self.request and self.request.is_aside)
        self.tools = tools
        self.released = False
        self.started = False  # whether the reader has been told of it
        self.asked_adapter = False
        self.item: Item | None = None
        self._history, self._log, self._stopwatch, self._on_output = history, log, stopwatch, on_output
        self._options = options = self.request or ReplyOptions()
        # An adapter with a voice of its own words a result itself, and cannot voice an alert.
        self._is_scripted = bool(
            self.remark and self.remark.text and not (has_own_voice and self.remark.result)
        )
        has_voice = (has_own_voice and not self._is_scripted) or synthesizer is not None
        self.spoken = has_voice and (config.spoken if options.spoken is None else options.spoken)
        self._synthesizer = synthesizer if self.spoken else None
        self._voice = options.voice or config.voice
        self._config, self._confirmations = config, confirmations
        self._playout = Playout(config.output_rate, config.lead)
        self._producer = Producer(self._playout, stopwatch, on_output, tools.waiting.append, config.timeout)
        self._follows: list[Item] = []  # what it answers, and then its tools' calls and results
        self._is_writing = True
        self._produced = False
        self._error: Exception | None = None
        self._began_with_notice = False
        self._sounded_at, self._unplayed = 0.0, unplayed
        self._meant = ""  # all its words, to the end of a question that a tool asks

    async def produce(self, adapter: DuplexAdapter, look: Callable[[], SessionView]) -> None:
        """`look` gives the call as it is now. A tool may change its instructions and its tools."""
        view = look()
        self._follows = list(self._history.items if self.is_aside else view.items)
        if self._synthesizer:
            self._voice = voice_for(self._voice, self._config.language, view.items)
        notices = Notices(self._synthesizer, self._voice, self._config.apology)
        is_awaited = self.spoken and not (self.remark and self.remark.result is None)  # an alert is not
        holding = view.spawn(self._hold_the_line(notices)) if is_awaited else None
        try:
            if self.remark and self._is_scripted:
                await self._write(self.remark.chunks())
            elif is_awaited and self._answers_lost_turn(adapter, view):
                raise _LostTurnError("the recognizer failed on this turn")
            elif self.remark or self.request or adapter.should_respond(view):
                self.asked_adapter = True
                await self._converse(adapter, view, look, notices)
                if self._producer.found_nothing_to_say and not (self.tools.runs or self.tools.for_client):
                    raise EmptyAnswerError("the model's answer has no words to speak")
        except Exception as error:
            self._error = error  # reported at the end, after what is ready has been played
        finally:
            if holding:
                holding.cancel()
        if self._error and is_awaited:
            self._add_notice(await notices.apology())
        self._playout.finish()
        self._produced = True
        self._on_output()

    @property
    def heard_text(self) -> str:
        return self._playout.heard.transcript

    @property
    def whole_text(self) -> str:
        return self.heard_text + self._playout.unheard

    @property
    def nearly_over(self) -> bool:
        return self._produced and self._playout.seconds_ahead + self._unplayed() < _LAST_WORDS_S

    def question_within(self, seconds: float) -> str | None:
        """What the reply asked in its last `seconds` of sound, or is one word from having asked."""
        heard = self._playout.heard
        since = len(heard.until(heard.seconds - seconds).transcript)
        text = heard.transcript + "".join(re.findall(r"^\s*\S{0,20}?[?？]", self._playout.unheard))
        return last_question(text) if re.search("[?？]", text[since:]) else None

    @property
    def keeps_user_waiting(self) -> bool:
        return self.remark is None and not self._produced and (self.item is None or self._is_only_notices)

    @property
    def _is_only_notices(self) -> bool:
        return self._began_with_notice and not self.heard_text

    def play(self) -> None:
        self.released, self._playout.volume = True, 1.0
        if self.request:
            self._start()

    def give_way(self, duck: bool) -> None:
        """Only a reply that is under way is ducked: one that has made no sound yet waits."""
        self._playout.volume = _DUCKED_VOLUME if duck and self.item else 0.0

    def pump(self, now: float, on_audio: Callable[[Audio], None]) -> bool:
        """Sends what is due, and returns whether the reply is over."""
        if self.released and not self._log.backlogged:
            text, audio = self._playout.take(now)
            if audio:
                item, self._sounded_at = self._open_item(), now
                self._log.append(ReplyAudio(self.id, audio, item_id=item.id))
                on_audio(audio)
            if text:
                self._open_item()
                self._log.append(ReplyText(self.id, text))
            if self.tools.waiting and (self.item or not (self._is_writing or self._playout.seconds_ahead)):
                self._start_calls()
        if not (self.released and self._produced and self._playout.played_out(now)):
            return False
        return not (self.item and self._unplayed()) or now >= self._sounded_at + _LONGEST_LAG_S

    def end(self, status: ReplyStatus) -> Outcome:
        usage, error = self._producer.usage, None
        if status == "completed":
            self._settle_remark()
        if self._error and self.released:  # even if the user cuts the apology short
            self._start()
            is_told = isinstance(self._error, _LostTurnError)
            error = ModelError(str(self._error)) if is_told else self._log.fail("the reply", self._error)
            status, error = ("failed", error) if status == "completed" else (status, None)
        self.tools.leave()
        calls = tuple(self.tools.for_client) if status == "completed" else ()
        if self.item:
            for item in self.tools.unstarted():  # or its words could pass for a promise that was kept
                self._add(item)
            heard = self._playout.heard
            whole = status == "completed" and not usage.hit_max_tokens
            content = (heard if self.spoken else heard.transcript,)
            self.item = replace(self.item, content=content, status="completed" if whole else "incomplete")
            if self.item.id in self._history:
                self._history.replace(self.item)
                self._follows.append(self.item)
            if self.tools.read_back:
                self._confirmations.note(self.item.id, self._meant, self.tools.read_back)
        added = [Item("assistant", (call,)) for call in calls]
        for item in added:  # only now, as clients ask for the next reply as soon as they have a result
            self._start()
            self._add(item, from_reply=True)
        if self.started:
            unheard = self._playout.unheard.rstrip()
            self._log.append(ReplyEnded(self.id, status, self.item, usage, error, unheard, calls))
        if self._is_only_notices or not self._options.is_kept:
            self._leave_history(status, () if self._options.is_kept else added)
        if status == "failed":
            return Outcome.FAILED
        if status == "completed":
            return Outcome.HEARD if self.item else Outcome.SILENT
        return Outcome.CUT if self.item else Outcome.DISCARDED

    def _leave_history(self, status: ReplyStatus, calls: Sequence[Item]) -> None:
        """One that was cut stays, empty, since its client is about to truncate it."""
        for item in (item for item in (self.item, *calls) if item and item.id in self._history):
            if status in ("completed", "failed"):
                self._history.delete(item.id)
            elif item.text:
                self._history.replace(
                    replace(item, content=(AgentSpeech("", self._playout.heard.seconds, ()),))
                )

    async def _converse(
        self, adapter: DuplexAdapter, view: SessionView, look: Callable[[], SessionView], notices: Notices
    ) -> None:
        """Asks the adapter, and again with the results of any tools that were quick."""
        rules = self._config.turn_detection
        self.tools.confirmed = self._confirmations.confirmed_by(
            () if self.is_aside else view.items, rules.phrases if rules else Phrasebook.usual()
        )
        self.tools.waiting += self.tools.confirmed
        for number in range(_MOST_ROUNDS):
            before = len(self.whole_text)
            if number or not self.tools.confirmed:
                await self._write(adapter.respond(view))
            said, self._is_writing = self.whole_text[before:].strip(), False
            self._on_output()
            done = await self.tools.settle(is_silent=not said)
            results = [run.result for run in done.quick]
            for result in results:
                self._add(result)
            if lines := " ".join(done.lines):
                self._meant = f"{self.whole_text} {lines}"
                self._producer.begin_round(" " if said else "")
                await self._write(Remark(lines).chunks())
                self._meant = self.whole_text  # without the markup that is not spoken
            elif done.is_slow and not (said or done.quick):
                self._add_notice(await notices.holding_phrase())
            news = [run for run in done.quick if run.needs_words]
            is_nothing_new = all(run.is_repeat and (number or (run.is_question and said)) for run in news)
            if self.tools.for_client or self.tools.read_back or is_nothing_new:
                return
            words = [Item("assistant", (text,)) for text in (said, lines) if text]
            view = replace(look(), items=(*view.items, *words, *done.calls, *results), must_call=False)
            self._is_writing = True
            self._producer.begin_round(" " if words else "")

    async def _write(self, stream: AsyncIterator[OutputChunk]) -> None:
        async with reading(stream, self._config.timeout) as chunks:
            if self._synthesizer:
                await self._producer.speak(chunks, self._synthesizer, self._voice)
            else:
                await self._producer.relay(chunks, with_audio=self.spoken)

    def _answers_lost_turn(self, adapter: DuplexAdapter, view: SessionView) -> bool:
        if self.remark or self._options.instructions or adapter.capabilities().audio_in:
            return False
        return any(needs_transcript(item) and not item.text for item in view.items[-1:])

    async def _hold_the_line(self, notices: Notices) -> None:
        clock = asyncio.get_running_loop().time
        self._sounded_at = clock()
        for quiet in _QUIET_S:
            while (left := self._sounded_at + quiet - clock()) > 0:  # noqa: ASYNC110 (the moment moves)
                await asyncio.sleep(left)
            phrase = await notices.holding_phrase() if self._is_waiting_for_model else []
            self._add_notice(phrase if self._is_waiting_for_model else [])
            self._sounded_at = clock()

    @property
    def _is_waiting_for_model(self) -> bool:
        return self.released and not (self._playout.seconds_ahead or self._playout.unheard.strip())

    def _add_notice(self, sounds: list[Audio]) -> None:
        """It has no words, so none reach the captions or the history."""
        if sounds:
            self._began_with_notice |= not (self.item or self._playout.seconds_ahead)
            self._playout.begin("")
            for audio in sounds:
                self._playout.add(audio)
            self._playout.end()

    def _start(self) -> None:
        if not self.started:
            self.started = True
            self._log.append(ReplyStarted(self.id, self.spoken, self._options.metadata))

    def _open_item(self) -> Item:
        if self.item is None:
            self._settle_remark()
            self._start()
            self.item = Item("assistant", (), status="in_progress")
            self._history.add(self.item, self._place(), from_reply=True)
            if not (self.remark or self._began_with_notice):  # nobody waits for a remark
                self._stopwatch.lap("hold")
                self._log.append(ReplyTimed(self.id, dict(self._stopwatch.stages)))
        return self.item

    def _add(self, item: Item, from_reply: bool = False) -> None:
        self._history.add(item, self._place(), from_reply=from_reply)
        self._follows.append(item)

    def _place(self) -> str:
        """What came while it was being made goes after it, and so still counts as unanswered."""
        return next((item.id for item in reversed(self._follows) if item.id in self._history), "root")

    def _start_calls(self) -> None:
        """They go before the reply's words in the history, since those may go on to tell their results."""
        for call in self.tools.take_due(is_speaking=self._is_writing or self._playout.seconds_ahead > 0):
            self._settle_remark()
            self._follows.append(self.tools.start(call, after=self._place()))

    def _settle_remark(self) -> None:
        """Until now it could wait for another gap. From here it has been said, and is never said again."""
        if self.remark and not self.remark.is_said:
            self.remark.is_said = True
            if self.remark.result:
                self._add(self.remark.result)
