"""The peers. Each gives its warm time in seconds and its answer, or raises `NotInstalled`."""

import shutil
import subprocess
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.metrics import euclidean_distances

import sda_jax as sda
from tests import definitions


class NotInstalled(Exception):
    """A peer cannot run here."""


def timed(function, argument):
    """The seconds that one call takes, and its result."""
    start = time.perf_counter()
    result = function(argument)
    return time.perf_counter() - start, result


def _warm(function, argument):
    answer = function(argument)
    return median(timed(function, argument)[0] for _ in range(5)), answer


def pot(table):
    """POT on each cell's bin centres as atoms. It runs 200,000 pairs, and is scaled to all n²·p."""
    try:
        import ot
    except ImportError:
        raise NotInstalled("POT") from None
    cells = np.array(definitions.cells_of(table.iloc[:, 0]))
    atoms, weights = cells[..., :2].mean(-1).T, cells[..., 2].T
    i, j = np.random.default_rng(0).integers(len(table), size=(2, 200_000))
    pairs = [
        np.ascontiguousarray(x) for x in (atoms[:, i], atoms[:, j], weights[:, i], weights[:, j])
    ]
    seconds, _ = _warm(lambda x: ot.wasserstein_1d(*x, p=2, require_sort=False), pairs)
    return seconds / len(i) * len(table) * table.size, None


def scikit_learn(table):
    """`euclidean_distances`, on an embedding that is made beforehand."""
    lower, upper, weight = np.moveaxis(np.array(definitions.rows_of(table)), -1, 0)
    parts = np.sqrt(weight) * (lower + upper) / 2, np.sqrt(weight / 3) * (upper - lower) / 2
    return _warm(euclidean_distances, np.stack(parts, -1).reshape(len(table), -1))


def pandas(records):
    """`groupby.quantile` at the deciles."""
    seconds, answer = _warm(lambda x: x.groupby("key")["x"].quantile(np.arange(11) / 10), records)
    return seconds, answer.to_numpy()


def histdawass(job, table):
    """One job of `histdawass.R`, timed inside R."""
    if not shutil.which("Rscript"):
        raise NotInstalled("R")
    with TemporaryDirectory() as folder:
        data, result = Path(folder, "table.csv"), Path(folder, "result.txt")
        sda.to_long(table).to_csv(data, index=False)
        script = Path(__file__).with_name("histdawass.R")
        run = subprocess.run(["Rscript", script, job, data, result], stdout=subprocess.DEVNULL)
        if run.returncode == 3:
            raise NotInstalled("HistDAWass")
        run.check_returncode()
        values = np.loadtxt(result)
    return values[0], values[1:]
