"""A process that lasts: its compiled code, its memory limits and Ctrl-C."""

import signal
import subprocess
import sys

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import sda_jax as sda
from sda_jax.runtime import compiling, memory, programs


def cumulative(x):
    return jnp.cumsum(jnp.sort(x)) / jnp.maximum(x.max(), 1)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lists and limits mappings")
def test_compiled_code_is_let_go(monkeypatch, compilations):
    monkeypatch.setattr(compiling, "_PROGRAMS", programs.Programs())
    monkeypatch.setattr(programs, "FEWEST_PROGRAMS", 4)

    def mappings_after(sizes):
        for n in sizes:
            assert compiling.compute(cumulative, np.ones(n))[-1] == n
            compiling.compute(cumulative, np.ones(1))
        return programs.count_mappings()

    start = mappings_after([2])
    for_ten = mappings_after(range(3, 13)) - start
    monkeypatch.setattr(programs, "MOST_MAPPINGS", start + for_ten)
    assert mappings_after(range(13, 53)) < start + 2 * for_ten
    assert len(compilations) == 52  # the one that is in use stays


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "MEMBERSHIP", tmp_path / "membership")

    def make(membership, files):
        for name, text in {"membership": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return make


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/job/step",
            {
                "job/step/memory.max": "max",
                "job/memory.max": 5000,
                "job/memory.current": 2000,
                "job/memory.stat": "anon 1500\ninactive_file 400",
            },
        ),
        (
            "5:cpu,cpuacct:/docker/a\n4:memory:/docker/a",
            {
                "memory/memory.limit_in_bytes": 5000,
                "memory/memory.usage_in_bytes": 2000,
                "memory/memory.stat": "inactive_file 1\ntotal_inactive_file 400",
            },
        ),
    ],
)
def test_limits_of_control_groups(cgroups, membership, files):
    cgroups(membership, files)
    assert memory.available_memory() == 3400
    with pytest.raises(MemoryError, match="0.0 GB is available"):
        sda.pairwise_distances(np.arange(4000.0))


def test_aggregate_obeys_a_container(cgroups, tmp_path, monkeypatch):
    records = pd.DataFrame({"g": np.arange(5000) % 7, "x": np.arange(5000.0)})
    records.to_parquet(path := tmp_path / "records.parquet")
    cgroups("0::/", {"memory.max": 10**5, "memory.current": 0, "memory.stat": "anon 0"})
    monkeypatch.setattr("sda_jax.aggregation.aggregate.load", None)  # it would read them all
    assert sda.aggregate(path, "g", histograms="x").equals(
        sda.aggregate(path, "g", histograms="x", memory_limit=2e5)
    )


@pytest.mark.parametrize("request_", [{"MEM_PER_NODE": 2}, {"MEM_PER_CPU": 1, "CPUS_ON_NODE": 2}])
def test_limit_of_a_slurm_job(monkeypatch, request_):
    for name, value in request_.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    with pytest.raises(MemoryError, match="0.0 GB is available"):
        sda.pairwise_distances(np.arange(4000.0))


def test_ctrl_c_in_a_query_is_a_keyboard_interrupt():
    program = """
import os, signal, threading
from sda_jax.runtime.database import in_database
signal.signal(signal.SIGINT, signal.default_int_handler)
def endless(database):
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    return database.sql("SELECT sum(hash(range)) FROM range(1e13::BIGINT)").to_arrow_table()
in_database(endless)
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=120)
    assert run.returncode == -signal.SIGINT
