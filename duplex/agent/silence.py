"""Asks a silent caller whether they are still there, and then says goodbye."""

import asyncio

from duplex import events
from duplex.agent.agent import Agent
from duplex.conversation import UserSpeech
from duplex.media import Audio
from duplex.session.notices import usual_words
from duplex.session.session import DuplexSession


class Silence:
    """Someone who types, or has no microphone, may take their time."""

    def __init__(self, session: DuplexSession) -> None:
        self._session = session
        self._has_microphone = self._has_keypad = self._types = self._was_prompted = False
        self._clock = asyncio.get_running_loop().time
        self._since = self._clock()
        self._unanswered: set[str] = set()  # calls of the client's own tools
        session.log.listen(self._note_event)
        session.listen_to_audio(self._note_audio)

    def check(self, agent: Agent) -> None:
        session = self._session
        if not (agent.silence_timeout and self._has_microphone and (self._has_keypad or not self._types)):
            return
        if self._unanswered:
            self._since = self._clock()
        if min(session.idle_seconds, self._clock() - self._since) >= agent.silence_timeout:
            usual = usual_words(session.language)
            if self._was_prompted:
                session.say(usual.goodbye if agent.silence_goodbye is None else agent.silence_goodbye)
                session.hang_up()
            else:
                session.say(usual.still_there if agent.silence_prompt is None else agent.silence_prompt)
            self._was_prompted, self._since = True, self._clock()

    def note_key(self) -> None:
        self._has_keypad, self._was_prompted = True, False

    def _note_audio(self, _: Audio) -> None:
        self._has_microphone = True

    def _note_event(self, event: events.SessionEvent) -> None:
        if not isinstance(event, events.ItemAdded):
            return
        if (item := event.item).role == "user":
            self._types = not any(isinstance(part, UserSpeech) for part in item.content)
            self._was_prompted = False
            self._unanswered.clear()
        elif item.call and not item.bridged:
            self._unanswered.add(item.call.id)
        elif item.result:
            self._unanswered.discard(item.result.call_id)
