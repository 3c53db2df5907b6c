"""How often the default agent answers typed requests rightly: python -m benchmarks.assistant [BITS] [SET]

The `tuning` requests were used to word its prompt. The `held_out` ones were not.
"""

import asyncio
import datetime
import re
import sys
import tomllib
from pathlib import Path

from duplex import DuplexSession, Models, events


async def _ask(session: DuplexSession, text: str) -> str:
    session.push_text(text)
    async for event in session:
        if isinstance(event, events.ReplyEnded):
            return event.item.text if event.item else ""
    return ""


async def main(bits: str = "", chosen: str = "held_out") -> None:
    calls = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))[chosen]
    today, results = datetime.date.today(), []
    async with Models(stt=None, tts=None, engine_args={"bits": int(bits)} if bits else {}) as models:
        for turns in calls:
            async with models.session() as session:
                for request, pattern in turns:
                    answer = await _ask(session, request)
                    results.append(
                        bool(re.search(pattern.replace("TODAY", f"{today:%A}|{today:%B}"), answer, re.I))
                    )
                    print(f"{'right' if results[-1] else 'WRONG'}: {request} -> {answer}", flush=True)
    print(f"{sum(results)} of {len(results)} right")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
