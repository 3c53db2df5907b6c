"""Gathers the replicas' metrics, since a scrape through Ray's proxy reaches only one of them."""

from collections.abc import Iterable
from time import monotonic

from prometheus_client import Metric, generate_latest

POSTING_S = 2.0
_STALE_S = 5 * POSTING_S


class MetricsBoard:
    def __init__(self) -> None:
        self._posts: dict[str, tuple[float, list[Metric]]] = {}

    async def post(self, replica: str, families: list[Metric]) -> None:
        self._posts = self._fresh_posts() | {replica: (monotonic(), families)}

    async def read(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterable[Metric]:
        merged: dict[str, Metric] = {}
        for replica, (_, families) in self._fresh_posts().items():
            for each in families:
                family = merged.setdefault(each.name, Metric(each.name, each.documentation, each.type))
                family.samples += [s._replace(labels=s.labels | {"replica": replica}) for s in each.samples]
        return merged.values()

    def _fresh_posts(self) -> dict[str, tuple[float, list[Metric]]]:
        return {name: post for name, post in self._posts.items() if monotonic() - post[0] < _STALE_S}
