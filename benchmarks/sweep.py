"""Every feature, cold and warm, on shapes that vary one at a time.

Run `python -m benchmarks.sweep [shapes] [--only features]`. Each shape has a process of its own, so
a feature's first call is cold except for the code that it shares with those before it.
"""

import argparse
import io
import warnings
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import sda_jax as sda
from benchmarks.peers import timed
from benchmarks.runner import in_new_process

BASE = {"n": 10**4, "p": 3, "bins": 10, "groups": 4, "clusters": 5, "shared": False, "long": False}
SHAPES = {
    "20-units": {"n": 20, "groups": 2, "clusters": 3},
    "base": {},
    "shared": {"shared": True},
    "million": {"n": 10**6, "shared": True},
    "1-variable": {"p": 1},
    "50-variables": {"p": 50, "n": 1000},
    "1-bin": {"bins": 1},
    "7-bins": {"bins": 7},
    "100-bins": {"bins": 100, "n": 1000},
    "one-long-cell": {"bins": 5, "long": True},
    "1000-groups": {"groups": 1000},
    "50-clusters": {"clusters": 50},
}
# Jobs on all pairs, and those that repeat a fit many times, take at most this many units.
PAIRS = 5000


class Data:
    """The tables of one shape."""

    def __init__(self, shape):
        self.__dict__ |= BASE | shape
        self.table = sda.datasets.make_histograms(
            self.n, self.p, self.bins, shared_weights=self.shared, random_state=0
        )
        if self.long:
            self.table.iloc[0, 0] = sda.histograms(np.linspace(-1, 1, 1001), np.ones((1, 1000)))[0]
        self.labels, self.few = np.arange(self.n) % self.groups, self.table.iloc[:PAIRS]
        self.boxes = sda.datasets.make_intervals(self.n, self.p, 3, separation=2, random_state=0)
        self.boxes.pop("group")
        self.models = {}

    @cached_property
    def modal(self):
        return sda.modal(np.random.default_rng(0).integers(1, 9, (self.n, 6)), list("abcdef"))

    def fit(self, name, *data):
        self.models[name] = getattr(sda, name[0])(*name[1:]).fit(*data)

    def model(self, name):
        return next(model for key, model in self.models.items() if key[0] == name)


def stored(table, suffix):
    with TemporaryDirectory() as folder:
        sda.write(table, path := Path(folder, f"table.{suffix}"))
        sda.read(path)


def drawn(ax):
    ax.figure.savefig(io.BytesIO())
    sda.plot.style.matplotlib("pyplot").close("all")


FEATURES = {
    "print": lambda d: repr(d.table),
    "index": lambda d: d.table.iloc[::2].sort_values("x0"),
    "quantile": lambda d: d.table["x0"].sda.quantile([0.1, 0.9]),
    "rebin": lambda d: d.table["x0"].sda.rebin(5),
    "describe": lambda d: sda.describe(d.table),
    "cov": lambda d: sda.cov(d.table),
    "barycenter": lambda d: sda.barycenter(d.table, d.labels),
    "pool": lambda d: sda.pool(d.few, d.labels[:PAIRS]),
    "inertia": lambda d: sda.inertia(d.table, d.labels),
    "modal": lambda d: sda.inertia(pd.DataFrame({"m": d.modal}), d.labels),
    "distances": lambda d: sda.pairwise_distances(d.few),
    "hausdorff": lambda d: sda.pairwise_distances(d.boxes[:PAIRS], metric="hausdorff"),
    "nearest": lambda d: sda.nearest(d.few, k=5),
    "silhouette": lambda d: sda.silhouette_score(d.few, d.labels[:PAIRS]),
    "permutation": lambda d: sda.permutation_test(d.few, d.labels[:PAIRS], n_resamples=99),
    "intent": lambda d: sda.intent(d.table).extent(d.table),
    "scaler": lambda d: sda.StandardScaler().fit_transform(d.table),
    "features": lambda d: sda.MallowsFeatures().fit_transform(d.table),
    "pca": lambda d: sda.PCA(1).fit_transform(d.table),
    "dsd": lambda d: sda.DSDRegression().fit(d.table, d.table["x0"]).predict(d.table),
    "two-component": lambda d: (
        sda.TwoComponentRegression().fit(d.table, d.table["x0"]).predict(d.table)
    ),
    "interval-regression": lambda d: (
        sda.IntervalRegression().fit(d.boxes, d.boxes["x0"]).predict(d.boxes)
    ),
    "kmeans": lambda d: d.fit(("KMeans", d.clusters), d.table),
    "kmeans-predict": lambda d: d.model("KMeans").predict(d.table),
    "kmeans-summary": lambda d: repr(d.model("KMeans").summary()),
    "fuzzy": lambda d: d.fit(("FuzzyCMeans", d.clusters), d.few),
    "ward": lambda d: d.fit(("AgglomerativeClustering", d.clusters), d.few),
    "divisive": lambda d: d.fit(("DivisiveClustering", d.clusters), d.table),
    "gaussian": lambda d: repr(sda.IntervalGaussian().fit(d.boxes).summary()),
    "discriminant": lambda d: sda.IntervalDiscriminant().fit(d.boxes, d.labels).predict(d.boxes),
    "robust": lambda d: sda.RobustIntervalGaussian().fit(d.boxes).explain(),
    "mixture": lambda d: d.fit(("IntervalMixture", d.clusters, True, "C4"), d.boxes),
    "parquet": lambda d: stored(d.table, "parquet"),
    "csv": lambda d: stored(d.few, "csv"),
    "plot-table": lambda d: drawn(sda.plot.table(d.table.iloc[:, :10])),
    "plot-quantiles": lambda d: drawn(sda.plot.quantiles(d.table["x0"])),
}


def run(job):
    shape, features = job
    warnings.simplefilter("ignore")
    data = Data(SHAPES[shape])
    return {
        x: "{:.2f} / {:.3f}".format(*(timed(FEATURES[x], data)[0] for _ in range(2)))
        for x in features
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", help=f"from: {' '.join(SHAPES)}")
    parser.add_argument("--only", nargs="+", default=list(FEATURES), choices=list(FEATURES))
    arguments = parser.parse_args()
    found = {x: in_new_process(run, (x, arguments.only)) for x in arguments.shapes or SHAPES}
    print(f"Seconds, first call / second call\n{pd.DataFrame(found).to_string()}")


if __name__ == "__main__":
    main()
