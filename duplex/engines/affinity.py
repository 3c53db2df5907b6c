"""Keeps a call's requests on the one engine that has its prompt cached."""

import hashlib


def rank_for(affinity: str | None, ranks: int) -> int | None:
    """The same data-parallel rank in every process; or None, which leaves the choice to vLLM."""
    if not affinity or ranks < 2:
        return None
    return int.from_bytes(hashlib.sha256(affinity.encode()).digest()) % ranks
