"""What the adapter and the tools see of a call."""

import functools
import itertools
from dataclasses import dataclass

from duplex.adapter import SessionView
from duplex.conversation import Item
from duplex.session.config import ReplyOptions, SessionConfig
from duplex.session.history import History
from duplex.session.role import Briefing
from duplex.session.tasks import Tasks
from duplex.session.toolbox import Toolbox
from duplex.session.transcripts import needs_transcript
from duplex.session.watcher import Watcher
from duplex.speech import Recognizer
from duplex.tools import DELEGATE, ToolContext

_MOST_PICTURES = 4


@dataclass(frozen=True)
class Views:
    session_id: str
    history: History
    watcher: Watcher
    briefing: Briefing
    toolbox: Toolbox
    tasks: Tasks
    recognizer: Recognizer | None

    def of_call(self, config: SessionConfig, last: Item | None, options: ReplyOptions | None) -> SessionView:
        """`last` is an item that is not in the history yet."""
        history, watcher, watches, stt = self.history, self.watcher, self.watcher.watches, self.recognizer
        items = history.items + ((last,) if last else ())
        is_told = options is None and any(item.result and item.bridged for item in items[-1:])
        options = options or ReplyOptions()
        if options.items is not None:  # one from the history may have got its words since
            items = tuple(
                history.get(i.id) if needs_transcript(i) and i.id in history else i for i in options.items
            )
        tokens = options.max_output_tokens or config.max_output_tokens
        brief = self.briefing.brief(config, options, watcher.video.has_camera or bool(watches.all))
        return SessionView(
            id=self.session_id,
            items=items,
            frame=watcher.video.frame,
            time=watcher.video.time,
            instructions=brief.instructions,
            window=watcher.reel.frames if watches.all else (),
            video_since=watcher.video.since,
            waits_for_looks=watcher.is_awaited,
            has_camera=watcher.video.has_camera,
            watches=watches.all,
            watch_revision=watches.revision,
            max_output_tokens=None if tokens == "inf" else tokens,
            tools=brief.tools,
            must_call=brief.must_call and not is_told,  # or each result would force a call
            can_delegate=self.toolbox.find(DELEGATE.name) is not None and not options.is_aside,
            add_watch=(lambda _: None) if options.is_aside else watches.add,
            set_watch=(lambda _: None) if options.is_aside else watches.set,
            spawn=self.tasks.spawn,
            recognize=functools.partial(stt.transcribe, language=config.language) if stt else None,
            language=config.language,
            examples=brief.examples,
        )

    def for_tools(self) -> ToolContext:
        pictures = (frame for item in reversed(self.history.items) for frame in reversed(item.frames))
        frames = self.watcher.video.recent or tuple(itertools.islice(pictures, _MOST_PICTURES))[::-1]
        return ToolContext(self.session_id, frames)
