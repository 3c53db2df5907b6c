"""From the session's events and settings to the stored records."""

import weakref
from collections.abc import Callable

from duplex import events
from duplex.chat import ToolCall
from duplex.conversation import AgentSpeech, Content, Item, ToolResult, UserSpeech
from duplex.media import Frame
from duplex.recording import format as stored
from duplex.session.config import SessionConfig
from duplex.turns.rules import TurnDetection


class Encoder:
    """`on_image` gets each new picture, with the name that the records give it."""

    def __init__(self, on_image: Callable[[str, Frame], None]) -> None:
        self._on_image = on_image
        self._names: weakref.WeakKeyDictionary[Frame, str] = weakref.WeakKeyDictionary()
        self._images = 0
        self._watches: object = ()

    def encode(self, event: events.SessionEvent, t: float) -> stored.Record | None:
        """Only what is named here is stored: a protocol's own messages hold tokens."""
        match event:
            case events.ItemAdded(item, previous_id):
                source = _source_of(event)
                return stored.ItemAdded(t=t, item=self._item(item), previous_id=previous_id, source=source)
            case events.ItemChanged(item):
                return stored.ItemChanged(t=t, item=self._item(item))
            case events.ItemDeleted(item_id):
                return stored.ItemDeleted(t=t, item_id=item_id)
            case events.ReplyStarted(reply_id):
                return stored.ReplyStarted(t=t, reply_id=reply_id)
            case events.ReplyText(reply_id, text):
                return stored.ReplyText(t=t, reply_id=reply_id, text=text)
            case events.ReplyTimed(reply_id, stages):
                rounded = {stage: round(seconds, 3) for stage, seconds in stages.items()}
                return stored.ReplyTimed(t=t, reply_id=reply_id, stages=rounded)
            case events.ReplyEnded(reply_id, status, said, unheard=unheard):
                said_id = said.id if said else None
                return stored.ReplyEnded(
                    t=t, reply_id=reply_id, status=status, item_id=said_id, unheard=unheard
                )
            case events.TaskChanged(task_id, title, state, result):
                return stored.TaskChanged(t=t, task_id=task_id, title=title, state=state, result=result)
            case events.WatchChanged(watches) if watches != self._watches:
                self._watches = watches
                return stored.WatchChanged(t=t, instruction=event.instruction)
            case events.Alert(_, text, frame):
                return stored.Alert(t=t, text=text, file=self._name(frame))
            case events.SoundAlert(_, text):
                return stored.Alert(t=t, text=text, file=None)
            case events.Failure(error):
                return stored.Failure(t=t, error=stored.Error(code=error.code, message=str(error)))
            case events.HungUp():
                return stored.HungUp(t=t)
        return None

    def _item(self, item: Item) -> stored.Item:
        content = [self._part(part) for part in item.content]
        return stored.Item(id=item.id, role=item.role, status=item.status, content=content)

    def _part(self, part: Content) -> stored.Part:
        match part:
            case str():
                return stored.Text(text=part)
            case Frame():
                return stored.Image(file=self._name(part))
            case UserSpeech() | AgentSpeech():
                return stored.Speech(text=part.transcript)
            case ToolCall():
                return stored.ToolCall(call_id=part.id, name=part.name, arguments=part.arguments)
            case ToolResult():
                return stored.ToolResult(call_id=part.call_id, text=part.text)

    def _name(self, frame: Frame) -> str:
        if frame not in self._names:
            self._images += 1
            self._names[frame] = name = f"image-{self._images:04}.jpg"
            self._on_image(name, frame)
        return self._names[frame]


def encode_settings(config: SessionConfig, usual: SessionConfig, t: float) -> stored.Settings:
    """What is still the agent's `usual` is left out, so that a replay gets the agent's of that day."""
    detection = None
    if rules := config.turn_detection:
        own = usual.turn_detection or TurnDetection()
        given = {name: getattr(rules, name) for name in stored.TurnDetection.model_fields}
        detection = stored.TurnDetection(**{k: v for k, v in given.items() if v != getattr(own, k)})
    return stored.Settings(
        t=t,
        instructions=None if config.instructions == usual.instructions else config.instructions,
        language=None if config.language == usual.language else config.language,
        turn_detection=detection,
        spoken=config.spoken,
        tools=[
            stored.Tool(name=tool.name, description=tool.description, parameters=dict(tool.parameters))
            for tool in config.tools
        ],
        tool_choice=config.tool_choice,
    )


def _source_of(added: events.ItemAdded) -> stored.Source:
    if added.from_microphone:
        return "microphone"
    return "agent" if added.from_reply or added.item.bridged else "client"
