"""Stored, sharded and distributed tables give the results of one device."""

import os
import pickle
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

import sda_jax as sda
from tests import fits

ROOT = Path(__file__).parents[2]
table = fits.make_table
each_fit = pytest.mark.parametrize("fit", fits.FITS)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def run_all(commands, devices=1, timeout=1500):
    """Start these Python commands at once, and give each one's exit code and output."""
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"}
    options = {"cwd": ROOT, "env": environment, "stdout": subprocess.PIPE, "text": True}
    with ExitStack() as stack:
        started = []
        for command in commands:
            arguments = [sys.executable, *map(str, command)]
            process = subprocess.Popen(arguments, stderr=subprocess.STDOUT, **options)
            started.append(stack.enter_context(process))
            stack.callback(process.kill)
        outputs = [process.communicate(timeout=timeout)[0] for process in started]
        return [(x.returncode, output) for x, output in zip(started, outputs, strict=True)]


def results(folder, arguments, devices):
    for code, output in run_all([["-m", fits.__name__, folder, *x] for x in arguments], devices):
        assert code == 0, output
    return [pickle.loads(path.read_bytes()) for path in sorted(folder.glob("*.pickle"))]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    sda.write(table().iloc[: fits.FIRST_PART], folder / "0.parquet")
    sda.write(table().iloc[fits.FIRST_PART :], folder / "1.parquet")
    return sda.scan(folder / "*.parquet", 16_384)


@pytest.fixture(scope="module")
def four_devices(tmp_path_factory):
    return results(tmp_path_factory.mktemp("devices"), [[]], 4)


@pytest.fixture(scope="module")
def two_processes(tmp_path_factory):
    port = free_port()
    return results(tmp_path_factory.mktemp("processes"), [[port, 0], [port, 1]], 2)


@pytest.fixture(params=["four_devices", pytest.param("two_processes", marks=pytest.mark.slow)])
def sharded(request):
    """Each process's results, and the positions of its units."""
    found = request.getfixturevalue(request.param)
    rows = [slice(fits.FIRST_PART), slice(fits.FIRST_PART, None)] if found[1:] else [slice(None)]
    return list(zip(found, rows, strict=True))


@each_fit
def test_stored_table(fit, stored, monkeypatch):
    reference = fits.in_memory(fit)
    monkeypatch.setattr(sda.runtime.units, "FILE_NUMBERS", 2**16)
    fits.assert_same(fit(stored), reference)


@each_fit
def test_sharded_table(fit, sharded):
    for found, rows in sharded:
        fits.assert_same(found[fit.__name__], fits.in_memory(fit), rows)


def test_small_tables_with_own_weights_are_collected(sharded):
    chosen = table().index % 500 == 5
    reference = fits.small_fits(table()[chosen])
    for found, rows in sharded:
        own = np.isin(np.flatnonzero(chosen), np.arange(fits.N)[rows])
        fits.assert_same(found["small"], reference, own)


def test_core_functions_run_on_the_whole_mesh(sharded):
    mean = np.average(table()["own"].sda.mean(), weights=table()["w"])
    for found, _ in sharded:
        assert found["core"] == {"mean": pytest.approx(mean, abs=1e-6), "devices": 4}


def test_all_processes_raise_an_error_and_stay_in_step(sharded):
    unit = table().index[sharded[-1][1]][7]
    draws = sda.DSDRegression().fit(table()[["x1"]], table()["x0"]).bootstrap(250)
    for found, _ in sharded:
        assert f"Unit {unit}, variable 'a': the cell is missing" in found["failures"]["message"]
        assert found["failures"]["draws"].equals(sharded[0][0]["failures"]["draws"])
        np.testing.assert_allclose(found["failures"]["draws"].std(), draws.std(), 0.3, 1e-9)


LOSS = """
import os, signal, sys, jax
import sda_jax as sda
address, process = "127.0.0.1:" + sys.argv[1], int(sys.argv[2])
jax.distributed.initialize(
    address, 2, process, heartbeat_timeout_seconds=10, coordinator_bind_address=address
)
table = sda.shard(sda.datasets.load_hematocrit())
if process == 1:
    os.kill(os.getpid(), signal.SIGKILL)
sda.mean(table)
print("finished")
"""


@pytest.mark.slow
def test_a_lost_process_is_an_error_and_not_a_hang():
    port = free_port()
    (code, output), _ = run_all([["-c", LOSS, port, i] for i in range(2)], timeout=200)
    assert code != 0
    assert "Another process was lost" in output
    assert "finished" not in output


@pytest.mark.slow
def test_the_example_prints_the_same_on_one_process_and_on_two():
    script, address = "examples/cluster.py", f"127.0.0.1:{free_port()}"
    pair = [[script, "--coordinator", address, "--processes", 2, "--process", i] for i in (0, 1)]
    alone, first, second = run_all([[script], *pair])
    assert (alone[0], first[0], second[0]) == (0, 0, 0), (alone, first, second)
    assert "DSD regression on" in alone[1]
    assert alone[1][alone[1].index("air_time") :] in first[1]
