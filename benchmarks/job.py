"""What a benchmark job consists of."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Job:
    """`check(data, ours, theirs)` raises on a wrong answer, and else may say how well it agrees.

    `theirs` is None without a peer. Of a user's table, the job `takes` some variables, of which it
    needs `least`, and `prepare` makes those its data. With several `seeds`, both sides are timed on
    each, and the worst ratio counts. Jobs named `family/size` differ in their size alone.
    """

    data: Callable
    run: Callable
    check: Callable
    peer: Callable | None = None
    peer_name: str = ""
    min_ratio: float | None = None
    max_cold: float | None = None
    max_warm: float | None = None
    max_gigabytes: float | None = None
    repeats: int = 7
    seeds: int = 1
    takes: Callable | None = None
    least: int = 1
    prepare: Callable | None = None
