"""The tools with which a model sets, lists and cancels standing instructions, and asks about the past."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from duplex.adapter import Watch
from duplex.chat import Tool
from duplex.errors import BridgeError, InputError
from duplex.session.watcher import Watcher
from duplex.tools import LIST_ALERTS, RECALL, STOP_WATCHING, WATCH, ToolContext, Toolset

_FILLERS = frozenset("a an the my for about when if alert watch watching number one".split())


class WatchTools(Toolset):
    """In English they say their own results, which a small model would garble. Else the model words them."""

    def __init__(self, watcher: Watcher, language: Callable[[], str | None]) -> None:
        self._watcher, self._watches, self._language = watcher, watcher.watches, language
        capability = watcher.capability
        self.tools = (WATCH, STOP_WATCHING, LIST_ALERTS) * capability.proactive + (
            RECALL,
        ) * capability.recalls

    async def run(self, tool: Tool, arguments: Mapping[str, Any], context: ToolContext) -> str:
        words = next((arguments.get(name) or "" for name in tool.parameters["properties"]), "")
        if not isinstance(words, str):
            raise BridgeError("the argument must be text")
        try:
            result = await self._result(tool, words)
        except InputError as refusal:
            raise BridgeError(str(refusal)) from refusal
        if self._language() not in (None, "en"):
            return result
        context.say(result)
        return ""

    async def _result(self, tool: Tool, words: str) -> str:
        if tool is RECALL:
            return (await self._watcher.recall(words)).text
        if tool is WATCH:
            return self._add(words)
        return self._stop(words) if tool is STOP_WATCHING else self._list()

    def _add(self, instruction: str) -> str:
        self._watches.add(instruction)
        if self._watcher.video.frame:
            return "Okay, I will tell you."
        return "I have no video now, so I will start watching when it comes on."

    def _stop(self, which: str) -> str:
        watches = self._watches.all
        if not watches:
            return self._list()
        if which.strip().lower() in ("", "all", "everything"):
            self._watches.set(None)
            return "Okay, I have stopped watching."
        if (meant := _meant(which, watches)) is None:
            return f"Which one do you mean? {self._list()}"
        self._watches.cancel(meant.name)
        return f"Okay, I have cancelled this one: {meant.instruction}"

    def _list(self) -> str:
        lines = [f"{each.name}: {each.instruction.rstrip('.?!')}." for each in self._watches.all]
        return " ".join(["You asked for this.", *lines]) if lines else "I am not watching for anything."


def _meant(which: str, watches: tuple[Watch, ...]) -> Watch | None:
    """The one of that name, or else the only one whose instruction has all the words that matter."""
    which = which.strip().casefold()
    words = [word for word in re.findall(r"\w+", which) if word not in _FILLERS]
    named = [each for each in watches if each.name.casefold() in (which, " ".join(words))]

    def has(watch: Watch, word: str) -> bool:
        start = r"\b" if word.isascii() else ""  # some scripts have no spaces
        return bool(
            re.search(start + re.escape(word.removesuffix("s") or word), watch.instruction.casefold())
        )

    found = named or [each for each in watches if words and all(has(each, word) for word in words)]
    return found[0] if len(found) == 1 else None
