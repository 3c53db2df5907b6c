import asyncio

from duplex.session import tick
from tests.support.virtual_time import in_virtual_time


@in_virtual_time
async def test_a_fault_in_one_calls_tick_stops_no_other_and_logs_no_words(caplog):
    words, ticks = "my card number", []
    stops = [tick.subscribe(lambda: int(words)), tick.subscribe(lambda: ticks.append(1))]
    await asyncio.sleep(0.05)
    for stop in stops:
        stop()
    assert len(ticks) == 2 and "ValueError" in caplog.text and words not in caplog.text
