"""The tools with which a model sets, lists and cancels standing instructions, and asks about the past."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from duplex.adapter import Watch
from duplex.chat import Tool
from duplex.errors import BridgeError, InputError
from duplex.session.watcher import Watcher
from duplex.tools import LIST_ALERTS, RECALL, STOP_WATCHING, WATCH, ToolContext, Toolset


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
        if which.strip().lower() in ("", "all"):
            self._watches.set(None)
            return "Okay, I have stopped watching."
        if (meant := _meant(which, watches)) is None:
            return f"Which one do you mean? {self._list()}"
        self._watches.cancel(meant.name)
        return f"Okay, I have cancelled this one: {meant.instruction}"

    def _list(self) -> str:
        lines = [f"{each.name}: {each.instruction.rstrip('.')}." for each in self._watches.all]
        return " ".join(["You asked for this.", *lines]) if lines else "I am not watching for anything."


def _meant(which: str, watches: tuple[Watch, ...]) -> Watch | None:
    """The one of that name, or else the only one that shares the most words with it."""

    def words(text: str) -> set[str]:
        return {word.removesuffix("s") for word in re.findall(r"\w+", text.casefold())} - {"the", "a", "for"}

    def shared(watch: Watch) -> int:
        return 100 * (words(watch.name) <= words(which)) + len(words(which) & words(watch.instruction))

    most = max(map(shared, watches))
    best = [each for each in watches if shared(each) == most]
    return best[0] if most and len(best) == 1 else None
