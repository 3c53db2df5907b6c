"""What a server counts, for Prometheus."""

import asyncio

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from duplex import events
from duplex.chat import Usage

_DELAYS_S = (0.025, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.75, 1, 1.5, 2, 3, 5, 10)
_LAGS_S = (0.002, 0.005, 0.01, 0.02, 0.04, 0.08, 0.16, 0.5, 2)
_LAG_PROBE_S = 0.25


class Metrics:
    """Each app has a registry of its own, so that it can be mounted beside another."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector("duplex", registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"duplex_{name}", meaning, labels, registry=registry)

        def seconds(name: str, meaning: str, buckets: tuple[float, ...], *labels: str) -> Histogram:
            return Histogram(f"duplex_{name}_seconds", meaning, labels, registry=registry, buckets=buckets)

        self.calls = Gauge("duplex_calls", "Calls that hold a place", registry=registry)
        self.started = counter("calls_started", "Calls, by their first transport", "transport")
        self.resumed = counter("calls_resumed", "Clients that came back to a call")
        self.ended = counter("calls_ended", "Calls that are over, by why", "reason")
        self.refused = counter("refusals", "Requests that were turned away", "code")
        self.frames_dropped = counter("frames_dropped", "Frames replaced before the adapter got to them")
        self._delay = seconds("reply_delay", "From the user's last sound to the reply's first", _DELAYS_S)
        self._stages = seconds("reply_stage", "That delay, by stage", _DELAYS_S, "stage")
        self._lag = seconds("loop_lag", "How late the event loop ran a timer", _LAGS_S)
        self._replies = counter("replies", "Replies, by how they ended", "status")
        self._interruptions = counter("interruptions", "Replies that the user cut short")
        self._prompt_tokens = counter("prompt_tokens", "Tokens in the prompts of replies and looks")
        self._cached_tokens = counter("cached_tokens", "Those that hit the model's prefix cache")
        self._output_tokens = counter("output_tokens", "Tokens that the model wrote for them")
        self._looks = counter("looks", "Frames and sounds that the model was given")
        self._alerts = counter("alerts", "Those that it found worth a word")
        self._tasks = counter("tasks", "Tasks, by each state that they reached", "state")
        self._failures = counter("failures", "Failures of a model or the adapter in a call", "code")
        self._probe: asyncio.TimerHandle | None = None

    def observe(self, event: events.SessionEvent) -> None:
        match event:
            case events.ReplyTimed(stages=stages):
                self._delay.observe(sum(stages.values()))
                for stage, seconds in stages.items():
                    self._stages.labels(stage).observe(seconds)
            case events.ReplyEnded(status=status, usage=usage):
                self._replies.labels(status).inc()
                self._interruptions.inc(status == "interrupted")
                self._count_tokens(usage)
            case events.Looked(usage=usage):
                self._looks.inc()
                self._count_tokens(usage)
            case events.Alert() | events.SoundAlert():
                self._alerts.inc()
            case events.TaskChanged(state=state):
                self._tasks.labels(state).inc()
            case events.Failure(error=error):
                self._failures.labels(error.code).inc()

    def watch_loop(self) -> None:
        if self._probe is None:
            self._set_probe()

    def _set_probe(self) -> None:
        loop = asyncio.get_running_loop()
        due = loop.time() + _LAG_PROBE_S

        def note_lag() -> None:
            self._lag.observe(max(0.0, loop.time() - due))
            self._set_probe()

        self._probe = loop.call_at(due, note_lag)

    def close(self) -> None:
        if self._probe:
            self._probe.cancel()

    def _count_tokens(self, usage: Usage) -> None:
        self._prompt_tokens.inc(max(0, usage.prompt_tokens))
        self._cached_tokens.inc(max(0, usage.cached_tokens))
        self._output_tokens.inc(max(0, usage.output_tokens))
