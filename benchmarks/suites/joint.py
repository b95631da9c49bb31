"""Joint cells: from records to all distances, and the cost of their aggregation."""

from functools import partial

import numpy as np
import pandas as pd

import sda_jax as sda
from benchmarks import checks, peers
from benchmarks.job import Job
from sda_jax.variables.joint.sliced import frame_of

to_cells = partial(sda.aggregate, by="key", joint={"xy": ["x", "y"]})


def records(n, groups, rounded=False):
    """Skewed records whose location, spread and correlation differ between the groups."""

    def make(seed):
        rng = np.random.default_rng(seed)
        key = rng.integers(groups, size=n)
        shift, spread, slope = rng.uniform([0, 0.5, -1], [2, 2, 1], (groups, 3))[key].T
        x = spread * rng.gamma(2, size=n)
        frame = pd.DataFrame({"key": key, "x": x + shift, "y": slope * x + rng.normal(size=n)})
        return frame.round(1) if rounded else frame

    return make


def all_distances(data):
    return sda.pairwise_distances(to_cells(data)).to_numpy()


def sliced_by_pot(clouds, directions):
    """From the first cloud to the others. POT takes a mean, so √d makes a shift its length."""
    distance, (first, *others) = peers.installed("ot").sliced_wasserstein_distance, clouds
    units = directions.T / np.linalg.norm(directions, axis=1)
    return np.sqrt(len(units)) * np.array([distance(first, x, projections=units) for x in others])


def pot(data):
    """POT on our own directions, for 100 pairs of ready clouds, scaled to those of one triangle."""
    clouds = [cloud.to_numpy() for _, cloud in data.groupby("key")[["x", "y"]]]
    seconds, found = peers.warm(partial(sliced_by_pot, directions=frame_of(2)), clouds[:101], 2)
    return seconds / len(found) * len(clouds) * (len(clouds) - 1) / 2, found


def check_distances(data, ours, theirs):
    means = data.groupby("key")[["x", "y"]].mean().to_numpy()
    assert (ours[0] >= np.linalg.norm(means - means[0], axis=1) - 1e-9).all()
    if theirs is None:
        return "no less than between the means"
    return checks.within(0.01, ours[0, 1 : len(theirs) + 1], theirs)


def check_means(data, ours, _):
    expected = data.groupby("key")[["x", "y"]].mean()
    return checks.within(1e-9, ours["xy"].sda.mean(), expected, "the records' means")


def two_histograms(data):
    return peers.warm(partial(sda.aggregate, by="key", histograms=["x", "y"]), data, 2)[0], None


def aggregation(data):
    return Job(data, to_cells, check_means, two_histograms, "two histograms", 0.333, repeats=3)


JOBS = {
    "joint-distances/500": Job(
        records(10**6, 500), all_distances, check_distances, pot, "POT", 1000
    ),
    **{f"joint-aggregate/{n}": aggregation(records(10**7, n)) for n in (100, 10**4, 10**5, 10**6)},
    "joint-aggregate-ties/10000": aggregation(records(10**7, 10**4, rounded=True)),
}
