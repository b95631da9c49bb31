"""Check each job's answer, and then report its times, peak memory and ratio to its peer."""

import argparse
import json
import os
import platform
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import pandas as pd

from benchmarks.jobs import JOBS
from benchmarks.peers import NotInstalled, timed


def check_and_run_peer(name):
    """The peer's seconds, or None if it has not run. A wrong answer of ours raises."""
    job, seconds, theirs = JOBS[name], None, None
    data = job.data(0)
    try:
        if job.peer:
            seconds, theirs = job.peer(data)
    except NotInstalled as missing:
        print(f"{name}: {missing} is not installed", file=sys.stderr)
    job.check(data, job.run(data), theirs)
    return seconds


def measure(name):
    """The first call; the median of later calls on new data; and the whole process's peak."""
    job = JOBS[name]
    cold, *warm = (timed(job.run, job.data(seed))[0] for seed in range(job.repeats + 1))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return cold, median(warm), peak * (1 if sys.platform == "darwin" else 1024) / 1e9


def in_new_process(function, name):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, name).result()


def report(name):
    job, peer = JOBS[name], in_new_process(check_and_run_peer, name)
    cold, warm, gigabytes = in_new_process(measure, name)
    ratio = peer and peer / warm
    limits = [
        (f"{job.min_ratio}×", job.min_ratio, ratio and ratio >= job.min_ratio),
        (f"cold {job.max_cold} s", job.max_cold, job.max_cold and cold <= job.max_cold),
        (f"warm {job.max_warm} s", job.max_warm, job.max_warm and warm <= job.max_warm),
        (f"{job.max_gigabytes} GB", job.max_gigabytes, gigabytes <= (job.max_gigabytes or 0)),
    ]
    limits = {text: met for text, limit, met in limits if limit}
    return {
        "job": name,
        "cold_s": cold,
        "warm_s": warm,
        "peak_gb": gigabytes,
        "peer": job.peer_name + (" (not run)" if job.peer and not peer else ""),
        "peer_s": peer,
        "ratio": ratio,
        "target": ", ".join(limits),
        "met": None if None in limits.values() else bool(all(limits.values())),
    }


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "jobs", nargs="*", help=f"names or their first parts, from: {' '.join(JOBS)}"
    )
    parser.add_argument("--json", type=Path, default=Path("benchmarks/results.json"))
    arguments = parser.parse_args()
    names = []
    for wanted in arguments.jobs or JOBS:
        matching = [name for name in JOBS if f"{name}-".startswith(f"{wanted}-")]
        names += (
            [wanted] if wanted in JOBS else matching or parser.error(f"no job is named {wanted}")
        )
    results = []
    for name in names:
        print(f"{name} …", file=sys.stderr)
        try:
            results.append(report(name))
        except NotInstalled as missing:
            print(f"{name} needs a peer's data. {missing} is not installed", file=sys.stderr)
            results.append({"job": name, "peer": "(not run)", "peer_s": None, "ratio": None})
    table = pd.DataFrame(results).set_index("job").astype({"peer_s": float, "ratio": float})
    print(table.fillna({"met": "?"}).to_string(float_format="{:.4g}".format, na_rep=""))
    setting = {
        "machine": f"{platform.machine()}, {os.cpu_count()} cores",
        "python": platform.python_version(),
        **{name: version(name) for name in ("jax", "numpy", "pandas", "scikit-learn", "duckdb")},
    }
    arguments.json.write_text(json.dumps({"setting": setting, "results": results}, indent=2))
