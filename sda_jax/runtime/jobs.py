"""The pieces of a long fit: run on all cores, with a progress bar, until Ctrl-C."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor

import jax
from tqdm import tqdm

# The seconds before a bar appears.
PATIENCE = 4
MOST_THREADS = 16
# In a thread of `run_jobs`, `cancelled` is the event that ends it.
_worker = threading.local()


def n_threads() -> int:
    """The number of threads that jobs may use. A job that already runs in one gets no more."""
    return 1 if hasattr(_worker, "cancelled") else min(os.cpu_count() or 1, MOST_THREADS)


def with_progress[Job](
    steps: Iterable[Job], title: str | None, count: int | None = None
) -> Iterator[Job]:
    """Yield the steps, until the job that takes them is cancelled.

    With a `title`, the first process shows a progress bar if they take long.
    """
    cancelled = getattr(_worker, "cancelled", None)
    if title and cancelled is None and jax.process_index() == 0:
        steps = tqdm(iter(steps), title, count, leave=False, unit=" steps", delay=PATIENCE)
    for step in steps:
        if cancelled is not None and cancelled.is_set():
            raise CancelledError
        yield step


def run_jobs[Job, Result](
    function: Callable[[Job], Result],
    jobs: Sequence[Job],
    title: str | None = None,
    threaded: bool = True,
) -> list[Result]:
    """Call `function` on each job and return the results in order. A `title` allows a bar.

    Threads pay because XLA gives a loop of small steps one core. After Ctrl-C, they end at the
    next step of their `with_progress`.
    """
    if len(jobs) == 1:
        return [function(jobs[0])]
    if not threaded or n_threads() == 1:
        return list(with_progress(map(function, jobs), title, len(jobs)))
    cancelled = threading.Event()
    device = jax.config.jax_default_device  # type: ignore[attr-defined]

    def run(job: Job) -> Result:
        _worker.cancelled = cancelled
        with jax.default_device(device):  # the setting is local to a thread
            return function(job)

    pool = ThreadPoolExecutor(n_threads())
    try:
        return list(with_progress(pool.map(run, jobs), title, len(jobs)))
    finally:
        cancelled.set()
        pool.shutdown(wait=False, cancel_futures=True)
