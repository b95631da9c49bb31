"""Independent pieces of a long fit, run on all cores, with a progress bar."""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from tqdm import tqdm

Job = TypeVar("Job")
Result = TypeVar("Result")
# The seconds before a bar appears.
PATIENCE = 4
MOST_THREADS = 8


def with_progress(
    steps: Iterable[Job], title: str | None, count: int | None = None
) -> Iterable[Job]:
    """The same steps. With a `title`, they show a bar if they take long."""
    return tqdm(steps, title, count, leave=False, delay=PATIENCE, disable=not title)


def run_jobs(
    function: Callable[[Job], Result], jobs: Sequence[Job], title: str | None = None
) -> list[Result]:
    """Each job's result, in order. With a `title`, a long run shows a bar.

    Ctrl-C waits only for the jobs that have begun. Threads pay because XLA gives a loop of small
    steps one core.
    """
    with ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_THREADS)) as pool:
        results = pool.map(function, jobs) if len(jobs) > 1 else map(function, jobs)
        try:
            return list(with_progress(results, title, len(jobs)))
        finally:
            pool.shutdown(cancel_futures=True)
