"""Check each job's answer, and then report its times, peak memory and ratio to its peer."""

import argparse
import json
import os
import platform
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from importlib.metadata import packages_distributions, version
from multiprocessing import get_context
from operator import truediv
from pathlib import Path
from statistics import median
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd

import sda_jax as sda
from benchmarks.device import device_jobs
from benchmarks.jobs import FROM_FILE, JOBS
from benchmarks.peers import NotInstalled, PeerFailed, r_versions, timed
from benchmarks.suites import SUITES

CPU_JOBS = JOBS | SUITES
PLATFORMS = {"cpu": "cpu", "gpu": "cuda"}


class Comparison(NamedTuple):
    peer_seconds: float | None
    right: bool
    agreement: str


def all_jobs():
    return CPU_JOBS | device_jobs(gpu=os.environ.get("JAX_PLATFORMS") == PLATFORMS["gpu"])


def job_of(name, file=None):
    """A job on its own data or, without targets, on shuffles of the table in a `file`."""
    if file is None:
        return all_jobs()[name]
    job = FROM_FILE[name]
    table, prepare = job.takes(sda.read(file)), job.prepare or (lambda table: table)
    if table.shape[1] < job.least:
        return None
    return replace(
        job, data=lambda seed: prepare(table.sample(frac=1, random_state=seed)), min_ratio=None
    )


def compare(job, data, ours):
    """The peer's seconds or None, whether our answer passed its check, and what that said."""
    seconds, theirs, notes = None, None, []
    try:
        if job.peer:
            seconds, theirs = job.peer(data)
    except NotInstalled as missing:
        notes.append(f"{missing} is not installed")
    except PeerFailed as failure:
        notes.append(str(failure))
    try:
        return Comparison(
            seconds, True, "; ".join([job.check(data, ours, theirs) or "checked", *notes])
        )
    except AssertionError as error:
        return Comparison(seconds, False, f"DIFFERS: {' '.join(str(error).split())[:80]}")


def measure(which):
    """Time the first call and later ones, take the process's peak, and then run the peer.

    A job with one seed gets new data for each of its repeats, and the last is compared.
    """
    job, warm, answers = job_of(*which), [], []
    cold = timed(job.run, job.data(0))[0]
    n_tables, n_calls = (job.repeats, 1) if job.seeds == 1 else (job.seeds, job.repeats)
    for seed in range(1, n_tables + 1):
        if job.seeds == 1:
            answers.clear()
        data = job.data(seed)
        warm.append(median(timed_keeping(job.run, data, answers) for _ in range(n_calls)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    gigabytes = peak * (1 if sys.platform == "darwin" else 1024) / 1e9
    return cold, warm, gigabytes, [compare(job, *answer) for answer in answers[::n_calls]]


def timed_keeping(function, data, answers):
    seconds, ours = timed(function, data)
    answers.append((data, ours))
    return seconds


def in_new_process(function, argument):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, argument).result()


def report(job, which):
    cold, times, gigabytes, compared = in_new_process(measure, which)
    warm, peer, ratio = median(times), None, None
    if all(peers := [each.peer_seconds for each in compared]):
        peer = median(peers)
        ratio = min(map(truediv, peers, times if job.seeds > 1 else [warm], strict=True))
    _, right, agreement = min(compared, key=lambda each: each.right)
    limits = [
        ("{}×", job.min_ratio, ratio and ratio >= (job.min_ratio or 0)),
        ("cold {} s", job.max_cold, cold <= (job.max_cold or 0)),
        ("warm {:.3g} s", job.max_warm, warm <= (job.max_warm or 0)),
        ("{} GB", job.max_gigabytes, gigabytes <= (job.max_gigabytes or 0)),
    ]
    limits = {text.format(limit): met for text, limit, met in limits if limit}
    return {
        "cold_s": cold,
        "warm_s": warm,
        "slowest_s": max(times),
        "peak_gb": gigabytes,
        "peer": job.peer_name,
        "peer_s": peer,
        "ratio": ratio,
        "agreement": agreement,
        "target": ", ".join(limits),
        "met": right and (None if None in limits.values() else bool(all(limits.values()))),
    }


def worst_of_families(table):
    """For each family of sizes: its worst ratio, and its worst step in time between two sizes.

    A `cliff` above 1 is a smaller table that takes longer. `growth` is for ten times the size.
    """
    rows = {}
    sized = table[table.index.str.fullmatch(r".+/\d+")].dropna(subset="warm_s")
    for family, jobs in sized.groupby(lambda name: name.partition("/")[0], sort=False):
        jobs = jobs.rename(lambda name: int(name.partition("/")[2])).sort_index()
        ratios, warm = jobs["ratio"].dropna(), jobs["warm_s"].astype(float)
        steps = np.log(warm).diff() / np.log10(jobs.index.to_series()).diff()
        rows[family] = {
            "worst_ratio": ratios.min(),
            "at_size": ratios.idxmin() if len(ratios) else None,
            "cliff": (warm.cummax().shift() / warm).max(),
            "growth": np.exp(steps.max()),
            "slowest_seed": (jobs["slowest_s"] / warm).max(),
        }
    return pd.DataFrame(rows).T


def setting(_):
    """The hardware and the versions. It fails if JAX cannot find the device."""
    modules, installed = "jax numpy pandas sklearn duckdb polars ot", packages_distributions()
    names = [name for module in modules.split() for name in installed.get(module, [])]
    return {
        "machine": f"{platform.machine()}, {os.cpu_count()} cores",
        "device": jax.devices()[0].device_kind,
        "python": platform.python_version(),
        **{name: version(name) for name in names},
        **r_versions(),
    }


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    names = " ".join(all_jobs())
    parser.add_argument("jobs", nargs="*", help=f"names or their first parts, from: {names}")
    parser.add_argument("--device", choices=list(PLATFORMS), default="cpu")
    parser.add_argument("--data", type=Path, help="a symbolic table of your own, for sda.read")
    parser.add_argument("--json", type=Path, default=Path("benchmarks/results.json"))
    arguments = parser.parse_args()
    known = FROM_FILE if arguments.data else all_jobs()
    default = all_jobs() if arguments.device == "gpu" else CPU_JOBS
    chosen = [name for name in default if name in known and not arguments.jobs]
    for wanted in arguments.jobs:
        matching = [name for name in known if f"{name}-".startswith((f"{wanted}-", f"{wanted}/"))]
        chosen += (
            [wanted] if wanted in known else matching or parser.error(f"no job is named {wanted}")
        )
    return arguments, chosen


def main():
    arguments, names = parse_arguments()
    os.environ["JAX_PLATFORMS"] = PLATFORMS[arguments.device]
    try:
        found, results = in_new_process(setting, None), {}
    except (RuntimeError, AssertionError) as error:
        sys.exit(f'JAX finds no {arguments.device}. For a GPU, pip install ".[cuda]". {error}')
    for name in names:
        if (job := job_of(name, arguments.data)) is None:
            continue
        print(f"{name} …", file=sys.stderr)
        try:
            results[name] = report(job, (name, arguments.data))
        except NotInstalled as missing:
            results[name] = {"agreement": f"not run: {missing} is not installed, and has its data"}
        except ValueError as error:
            if arguments.data is None:
                raise
            results[name] = {"agreement": f"not run: {str(error)[:80]}"}
        arguments.json.write_text(json.dumps({"setting": found, "results": results}, indent=2))
    if not results:
        sys.exit(f"{arguments.data} has no intervals or histograms for these jobs.")
    table = pd.DataFrame(results).T.infer_objects()
    for shown in (table, worst_of_families(table)):
        if len(shown):
            print(shown.to_string(float_format="{:.4g}".format, na_rep="").replace("None", "    "))
    print(found)
    sys.exit(any(str(x["agreement"]).startswith("DIFFERS") for x in results.values()))
