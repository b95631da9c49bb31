"""The peers. Each gives its warm time in seconds and its answer, or raises `NotInstalled`."""

import io
import shutil
import subprocess
import sys
import time
import warnings
from contextlib import contextmanager
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import jax
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import euclidean_distances
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

import sda_jax as sda
from tests import definitions


class NotInstalled(Exception):
    """A peer cannot run here."""


class PeerFailed(Exception):
    """A peer cannot take the data."""


def installed(name):
    """A peer's module."""
    try:
        return import_module(name)
    except ImportError:
        raise NotInstalled(name) from None


def timed(function, argument):
    """The seconds that one call takes, and its result."""
    start = time.perf_counter()
    result = function(argument)
    return time.perf_counter() - start, result


def warm(function, argument, repeats=5):
    """The median seconds of later calls, and the result."""
    answer = function(argument)
    return median(timed(function, argument)[0] for _ in range(repeats)), answer


def pot(table):
    """POT on each cell's bin centres as atoms, under `jit` or on NumPy, whichever is quicker.

    It runs 100,000 pairs, and is scaled to the pairs of one triangle, as we compute them.
    """
    ot, cells = installed("ot"), definitions.cells_of(table.iloc[:, 0])
    k = max(map(len, cells))
    cells = np.array([np.vstack([x, np.tile(x[-1] * [1, 1, 0], (k - len(x), 1))]) for x in cells])
    atoms, weights = cells[..., :2].mean(-1).T, cells[..., 2].T
    i, j = np.random.default_rng(0).integers(len(table), size=(2, 100_000))
    pairs = [
        np.ascontiguousarray(x) for x in (atoms[:, i], atoms[:, j], weights[:, i], weights[:, j])
    ]

    def distances(pairs):
        return ot.wasserstein_1d(*pairs, p=2, require_sort=False)

    with jax.enable_x64(True):
        compiled = jax.jit(distances)
        seconds, _ = warm(lambda x: compiled(x).block_until_ready(), jax.device_put(pairs))
    seconds = min(seconds, warm(distances, pairs)[0])
    return seconds / len(i) * (len(table) - 1) / 2 * table.size, None


def embedding(table):
    """Vectors whose distances are the Mallows distances of cells with shared weights."""
    parts = []
    for _, column in table.items():
        lower, upper, weight = np.moveaxis(np.array(definitions.cells_of(column)), -1, 0)
        parts += [np.sqrt(weight) * (lower + upper) / 2, np.sqrt(weight / 3) * (upper - lower) / 2]
    return np.hstack(parts)


def scikit_learn(table):
    """`euclidean_distances`, on an embedding that is made beforehand."""
    return warm(euclidean_distances, embedding(table))


def kmeans(table):
    """scikit-learn's `KMeans` with ten starts, on a ready embedding.

    Its time is the least of both its algorithms and, on a small table, of one thread and of all.
    """
    vectors, fits, small = embedding(table), [], len(table) <= 10**4
    for threads in (None, 1) if small else (None,):
        for name in ("lloyd", "elkan"):
            fit = KMeans(8, n_init=10, algorithm=name, random_state=0).fit
            with threadpool_limits(threads):
                fits.append((warm if len(table) <= 1000 else timed)(fit, vectors))
    seconds, model = min(fits, key=lambda fit: fit[0])
    return seconds, model.labels_


def pyarrow(table):
    """The same numbers to Parquet and back, as flat columns."""
    flat = pa.table(sda.to_long(table)[["lower", "upper", "weight"]])
    with TemporaryDirectory() as folder:
        path = Path(folder, "flat.parquet")
        return warm(lambda x: pq.write_table(x, path) or pq.read_table(path), flat)[0], None


def _polars_quantiles(levels, records):
    """Sort each group once, since in groups Polars' own `quantile` takes one level at a time.

    Ranks are picked from the groups laid end to end, which is quicker than from their lists.
    """
    pl = installed("polars")
    groups = records.group_by("key").agg(pl.col("x").sort()).sort("key")["x"]
    values, sizes = pl.lit(groups.explode()), groups.list.len()
    first, last = pl.col("first"), pl.col("last")

    def at(level):
        below = (last * level).cast(sizes.dtype)
        ranks = below, pl.min_horizontal(below + 1, last)
        low, high = (values.gather(first + rank) for rank in ranks)
        return (low + (last * level - below) * (high - low)).alias(str(level))

    ends = pl.DataFrame({"first": sizes.cum_sum() - sizes, "last": sizes - 1})
    return ends.select(map(at, levels))


def grouped_quantiles(levels, records):
    """The quickest of pandas, Polars and DuckDB at plain quantiles, each on its own table.

    Each runs once, and only those that come near the quickest run again.
    """
    duckdb, pl = installed("duckdb"), installed("polars")
    levels, arrow, database = list(map(float, levels)), pa.table(records), duckdb.connect()
    database.register("arrow", arrow).execute("CREATE TABLE records AS FROM arrow")
    query = f"SELECT quantile_cont(x, {levels}::DOUBLE[]) FROM records GROUP BY key ORDER BY key"
    calls = {
        "pandas": (lambda x: x.groupby("key")["x"].quantile(levels), records),
        "Polars": (partial(_polars_quantiles, levels), pl.from_arrow(arrow)),
        "DuckDB": (lambda x: database.sql(x).to_arrow_table(), query),
    }
    times, answers = {}, {}
    for name, call in calls.items():
        times[name], answers[name] = timed(*call)
    near = [name for name, seconds in times.items() if seconds < 1.5 * min(times.values())]
    times |= {name: median(timed(*calls[name])[0] for _ in range(3)) for name in near}
    print(", ".join(f"{name} {x:.2f} s" for name, x in times.items()), file=sys.stderr)
    answer = answers["pandas"].to_numpy()
    np.testing.assert_allclose(answers["Polars"].to_numpy().ravel(), answer, rtol=1e-12)
    return min(times.values()), answer


@contextmanager
def _r(script, *arguments):
    """Yield the path of a data file to write. On leaving, run a script, and collect its numbers."""
    if not shutil.which("Rscript"):
        raise NotInstalled("R")
    with TemporaryDirectory() as folder:
        data, result, numbers = Path(folder, "data"), Path(folder, "result"), []
        yield data, numbers
        command = ["Rscript", Path(__file__).with_name(script), *arguments, data, result]
        run = subprocess.run(command, stdout=subprocess.DEVNULL)
        if run.returncode == 3:
            raise NotInstalled(f"The package for {script}")
        if run.returncode:
            raise PeerFailed(f"{script} stopped with an error")
        numbers += np.loadtxt(result).tolist()


def histdawass(job, table):
    """One job of `histdawass.R`, timed inside R."""
    with _r("histdawass.R", job) as (data, numbers):
        sda.to_long(table.reset_index(drop=True).set_axis(range(table.shape[1]), axis=1)).to_csv(
            data, index=False
        )
    return numbers[0], numbers[1:]


def interval_model(job, table):
    """One job of `intervals.R`, timed inside R."""
    with _r("intervals.R", job, str(2 * table.shape[1])) as (data, numbers):
        definitions.coordinates(table).tofile(data)
    return numbers[0], numbers[1:]


def frechet(job, rows, *options):
    """One job of `frechet.R`, timed inside R."""
    with _r("frechet.R", job, *options) as (data, numbers):
        rows.tofile(data)
    return numbers[0], numbers[1:]


def fitdistrplus(distribution, rows):
    """The fits of `records.R`, timed inside R."""
    with _r("records.R", distribution, str(rows.shape[1])) as (data, numbers):
        rows.tofile(data)
    return numbers[0], numbers[1:]


def published(job, rows):
    """One job of `published.R`, timed inside R."""
    with _r("published.R", job, str(rows.shape[1])) as (data, numbers):
        rows.astype(float).tofile(data)
    return numbers[0], numbers[1:]


def mclust(data):
    """One step of EM, from the start that `with_start` gives."""
    with _r("intervals.R", "em", str(data[1].shape[1])) as (path, numbers):
        data[1].tofile(path)
    return numbers[0], numbers[1:]


@cache
def china_temp():
    """The data set ChinaTemp, from the installed MAINT.Data."""
    with _r("intervals.R", "ChinaTemp", "8") as (_, numbers):
        pass
    bounds = np.reshape(numbers, (4, 2, -1))
    return pd.DataFrame({f"Q{j + 1}": sda.intervals(*pair) for j, pair in enumerate(bounds)})


def gaussian_mixture(data):
    """One step of scikit-learn's EM: the time that five more steps add to a fit, over five."""
    start, y = data

    def fit(steps):
        model = GaussianMixture(
            len(start.weights),
            max_iter=steps,
            tol=0,
            reg_covar=0,
            init_params="random_from_data",
            weights_init=start.weights,
            means_init=start.means,
            precisions_init=np.linalg.inv(start.covariances),
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return model.fit(y)

    model = fit(1)
    seconds = median(timed(fit, 6)[0] - timed(fit, 1)[0] for _ in range(3)) / 5
    return seconds, np.r_[model.weights_, model.means_.ravel(), model.covariances_.ravel()]


def r_versions():
    """The versions of the R peers that are installed."""
    if not shutil.which("Rscript"):
        return {}
    program = 'write.csv(installed.packages()[, c("Package", "Version")], row.names = FALSE)'
    listed = subprocess.run(["Rscript", "-e", program], capture_output=True, text=True).stdout
    found = pd.read_csv(io.StringIO(listed), dtype=str).set_index("Package")["Version"]
    names = ["MAINT.Data", "HistDAWass", "iRegression", "sn", "mclust", "fastfrechet", "WRI"]
    return found.filter(names).to_dict()
