"""Plays each labelled excerpt to a session, and counts what it catches and answers.

REPOSITORIES=FOLDER python -m benchmarks.watching held_out [--live] [--eyes MODEL] [--llm MODEL]

With --live, each plays at its own speed, and an alert's time is when it was raised, and not its frame's.
"""

import argparse
import asyncio
from collections import defaultdict
from dataclasses import replace

from benchmarks.watching.cases import Excerpt, QuestionCase, WatchCase, load
from duplex import DuplexSession, Frame, Models, events
from duplex.models import DEFAULT_LLM, DEFAULT_VLM
from duplex.vision import DEFAULT_DETECTOR, DEFAULT_EMBEDDER

KINDS = ("movement", "count", "duration", "fall", "question")


async def _feed(session: DuplexSession, frames: list[Frame], is_live: bool) -> list[events.Alert]:
    clock, alerts = asyncio.get_running_loop().time, []

    def note(event: events.SessionEvent) -> None:
        if isinstance(event, events.Alert):
            alerts.append(replace(event, time=round(clock() - began, 2)) if is_live else event)

    began = clock()
    session.log.listen(note)
    session.push_frame(frames[0])
    await session.watched()  # the instructions are read now, as if they had been given earlier
    began = clock()
    for frame in frames[1:]:
        await (asyncio.sleep(began + (frame.time or 0) - clock()) if is_live else session.watched())
        session.push_frame(frame)
        session.poll()
    await session.watched()
    return [replace(alert, time=0) if alert.frame is frames[0] else alert for alert in alerts]


async def play(
    models: Models, excerpt: Excerpt, cases: list[WatchCase | QuestionCase], is_live: bool
) -> list[bool]:
    outcomes = []
    async with models.session() as session:
        session.hold_remarks(True)
        names = {
            id(case): session.add_watch(case.instruction) for case in cases if isinstance(case, WatchCase)
        }
        alerts = await _feed(session, excerpt.frames(), is_live)
        asked = [case.question for case in cases if isinstance(case, QuestionCase)]
        answers = dict(zip(asked, await asyncio.gather(*map(session.recall, asked)), strict=True))
    for case in cases:
        if isinstance(case, WatchCase):
            raised = [alert for alert in alerts if alert.watch == names[id(case)]]
            outcomes.append(case.is_met([alert.time for alert in raised]))
            got = f"{case.instruction} {case.due}: {[(alert.time, alert.text) for alert in raised]}"
        else:
            answer = answers[case.question]
            outcomes.append(case.is_met(answer.text, answer.time))
            got = f"{case.question} {case.time or case.count or case.words}: {answer.text}"
        where = f"{excerpt.video[-24:]} {excerpt.start:g}{' backwards' * excerpt.backwards}"
        print("right" if outcomes[-1] else "WRONG", where, got, sep=" | ", flush=True)
    return outcomes


async def measure(models: Models, name: str, kinds: list[str], is_live: bool = False) -> None:
    tally: dict[str, list[bool]] = defaultdict(list)
    async with models:
        for excerpt, listed in load(name).items():
            if cases := [case for case in listed if getattr(case, "kind", "question") in kinds]:
                for case, is_met in zip(cases, await play(models, excerpt, cases, is_live), strict=True):
                    if isinstance(case, QuestionCase):
                        tally["questions answered rightly"].append(is_met)
                    elif case.due:
                        tally[f"{case.kind}: caught"].append(is_met)
                    else:
                        tally[f"{case.kind}: false alarms"].append(not is_met)
    for row, outcomes in sorted(tally.items()):
        print(f"{row}: {sum(outcomes)} of {len(outcomes)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", choices=["tuning_1", "tuning_2", "tuning_3", "held_out"])
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--live", action="store_true")
    parser.add_argument("--llm", default=DEFAULT_LLM)
    parser.add_argument("--eyes", default=DEFAULT_VLM)
    given = parser.parse_args()
    models = Models(
        llm=given.llm,
        eyes=given.eyes,
        stt=None,
        tts=None,
        detector=DEFAULT_DETECTOR,
        embedder=DEFAULT_EMBEDDER,
    )
    asyncio.run(measure(models, given.cases, given.kinds, given.live))


if __name__ == "__main__":
    main()
