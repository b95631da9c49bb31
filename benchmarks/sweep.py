"""Every feature, cold and warm, on shapes that vary one at a time.

Run `python -m benchmarks.sweep [shapes] [--only features]`. Each shape has a process of its own, so
a feature's first call is cold except for the code that it shares with those before it.
"""

import argparse
import io
import sys
import warnings
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import sda_jax as sda
from benchmarks.peers import timed
from benchmarks.runner import in_new_process

BASE = {"n": 10**4, "p": 3, "bins": 10, "groups": 4, "clusters": 5, "shared": False, "long": False}
SHAPES = {
    "20-units": {"n": 20, "groups": 2, "clusters": 2},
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
    """The tables of one shape, and the models that have been fitted to them."""

    def __init__(self, shape):
        self.__dict__ |= BASE | shape
        self.table = sda.datasets.make_histograms(
            self.n, self.p + 1, self.bins, shared_weights=self.shared, random_state=0
        )
        if self.long:
            self.table.iloc[0, 0] = sda.histograms(np.linspace(-1, 1, 1001), np.ones((1, 1000)))[0]
        self.response, self.column = self.table.pop(f"x{self.p}"), self.table["x0"]
        self.labels = np.arange(self.n) % self.groups
        self.few, self.few_labels = self.table.iloc[:PAIRS], self.labels[:PAIRS]
        boxes = sda.datasets.make_intervals(self.n, self.p + 1, 3, separation=2, random_state=0)
        self.box, self.boxes = boxes.pop(f"x{self.p}"), boxes.drop(columns="group")
        self.models = {}

    @cached_property
    def counts(self):
        return np.random.default_rng(0).integers(1, 9, (self.n, self.bins))

    @cached_property
    def records(self):
        values = np.random.default_rng(0).normal(size=(10 * self.n, self.p))
        return pd.DataFrame(values).add_prefix("x").assign(key=np.arange(10 * self.n) % self.n)

    def fit(self, name):
        estimator, *data = MODELS[name](self)
        self.models[name] = estimator.fit(*data), data[0]

    def use(self, name, method):
        model, table = self.models[name]
        return repr(model.summary()) if method == "summary" else getattr(model, method)(table)


# Each estimator, and the arguments of its fit.
MODELS = {
    "scaler": lambda d: (sda.StandardScaler(), d.table),
    "features": lambda d: (sda.MallowsFeatures(), d.table),
    "pca": lambda d: (sda.PCA(1), d.table),
    "dsd": lambda d: (sda.DSDRegression(), d.table, d.response),
    "two_component": lambda d: (sda.TwoComponentRegression(), d.table, d.response),
    "interval_regression": lambda d: (sda.IntervalRegression(), d.boxes, d.box),
    "kmeans": lambda d: (sda.KMeans(d.clusters), d.table),
    "fuzzy": lambda d: (sda.FuzzyCMeans(d.clusters), d.table),
    "ward": lambda d: (sda.AgglomerativeClustering(d.clusters), d.few),
    "divisive": lambda d: (sda.DivisiveClustering(d.clusters), d.table),
    "gaussian": lambda d: (sda.IntervalGaussian(), d.boxes),
    "skew_normal": lambda d: (sda.IntervalSkewNormal(penalized=True), d.boxes),
    "linear": lambda d: (sda.IntervalDiscriminant(), d.boxes, d.labels),
    "quadratic": lambda d: (sda.IntervalDiscriminant(pooled=False), d.boxes, d.labels),
    "robust": lambda d: (sda.RobustIntervalGaussian(), d.boxes),
    "mixture": lambda d: (sda.IntervalMixture(d.clusters), d.boxes),
}


def stored(table, suffix):
    with TemporaryDirectory() as folder:
        sda.write(table, path := Path(folder, f"table.{suffix}"))
        sda.read(path)


def drawn(ax):
    ax.figure.savefig(io.BytesIO())
    sda.plot.style.matplotlib("pyplot").close("all")


FEATURES = {
    "histograms": lambda d: sda.histograms(np.arange(d.bins + 1), d.counts),
    "aggregate": lambda d: sda.aggregate(d.records, "key", histograms=list(d.table), bins=d.bins),
    "long": lambda d: sda.from_long(sda.to_long(d.table)),
    "as_histograms": lambda d: sda.as_histograms(d.column),
    "print": lambda d: repr(d.table),
    "index": lambda d: d.table.iloc[::2].sort_values("x0"),
    "moments": lambda d: (d.column.sda.std(), d.column.sda.kurtosis()),
    "quantile": lambda d: (d.column.sda.quantile([0.1, 0.9]), d.column.sda.cdf(0)),
    "rebin": lambda d: (d.column.sda.rebin(5), d.column.sda.to_intervals()),
    "describe": lambda d: sda.describe(d.table),
    "corr": lambda d: sda.corr(d.table),
    "barycenter": lambda d: sda.barycenter(d.table, d.labels),
    "pool": lambda d: sda.pool(d.table, d.labels),
    "inertia": lambda d: sda.inertia(d.table, d.labels),
    "modal": lambda d: sda.inertia(sda.modal(d.counts, [f"c{i}" for i in range(d.bins)]), d.labels),
    "distances": lambda d: sda.pairwise_distances(d.few),
    "hausdorff": lambda d: sda.pairwise_distances(d.boxes[:PAIRS], metric="hausdorff"),
    "nearest": lambda d: sda.nearest(d.table, d.table.iloc[:100], k=5),
    "silhouette": lambda d: sda.silhouette_score(d.few, d.few_labels),
    "permutation": lambda d: sda.permutation_test(d.few, d.few_labels, n_resamples=99),
    "manova": lambda d: sda.manova(d.boxes, d.labels),
    "intent": lambda d: sda.intent(d.table).extent(d.table),
    "parquet": lambda d: stored(d.table, "parquet"),
    "csv": lambda d: stored(d.few, "csv"),
    "plot.table": lambda d: drawn(sda.plot.table(d.table.iloc[:, :10])),
    "plot.quantiles": lambda d: drawn(sda.plot.quantiles(d.column)),
    "plot.rectangles": lambda d: drawn(sda.plot.rectangles(d.boxes.assign(y=d.box), "x0", "y")),
}
METHODS = "predict", "transform", "score_samples", "summary"
MORE = {
    "dsd": {"bootstrap": lambda model, _: model.bootstrap(250)},
    "kmeans": {"plot": lambda model, _: drawn(sda.plot.prototypes(model))},
    "ward": {"plot": lambda model, _: drawn(sda.plot.dendrogram(model))},
    "divisive": {"plot": lambda model, _: drawn(sda.plot.tree(model))},
    "gaussian": {
        "sample": lambda model, table: model.sample(len(table)),
        "test": lambda _, table: sda.likelihood_ratio_test(
            *(sda.IntervalGaussian(name).fit(table) for name in ("C4", "C1"))
        ),
    },
    "robust": {"plot": lambda model, _: drawn(sda.plot.distances(model))},
    "mixture": {"plot": lambda model, _: drawn(sda.plot.bic(model))},
}


def calls(data, feature):
    """A function's call, or an estimator's fit and then each of its methods."""
    if feature in FEATURES:
        yield feature, FEATURES[feature]
        return
    yield feature, partial(Data.fit, name=feature)
    if feature in data.models:
        for method in filter(partial(hasattr, data.models[feature][0]), METHODS):
            yield f"{feature}.{method}", partial(Data.use, name=feature, method=method)
        for name, call in MORE.get(feature, {}).items():
            yield f"{feature}.{name}", lambda d, call=call: call(*d.models[feature])


def run(job):
    shape, features = job
    warnings.simplefilter("ignore")
    data, found = Data(SHAPES[shape]), {}
    for feature in features:
        for name, call in calls(data, feature):
            try:
                found[name] = "{:.2f} / {:.3f}".format(*(timed(call, data)[0] for _ in range(2)))
            except ValueError as error:
                found[name] = f"refused: {str(error)[:30]}"
            print(shape, name, found[name], file=sys.stderr)
        data.models.clear()
    return found


def main():
    parser, features = argparse.ArgumentParser(description=__doc__), [*FEATURES, *MODELS]
    parser.add_argument("shapes", nargs="*", help=f"from: {' '.join(SHAPES)}")
    parser.add_argument("--only", nargs="+", default=features, choices=features)
    arguments = parser.parse_args()
    found = {x: in_new_process(run, (x, arguments.only)) for x in arguments.shapes or SHAPES}
    print(f"Seconds, first call / second call\n{pd.DataFrame(found).to_string()}")


if __name__ == "__main__":
    main()
