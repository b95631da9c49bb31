"""Cells from SciPy's distributions, smooth densities, and densities as features."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.integrate import quad
from scipy.interpolate import PchipInterpolator
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

import sda_jax as sda
from tests import definitions as d
from tests.samples import awkward, column

EDGES, WEIGHTS = np.array([0, 0.01, 1, 2, 4, 30]), np.array([0.05, 0.4, 0, 0.35, 0.2])
CUBIC = PchipInterpolator(EDGES, np.append(0, WEIGHTS.cumsum())).derivative()


@pytest.mark.parametrize(
    ("frozen", "spread"),
    [
        (stats.gamma([0.3, 2, 90], scale=3), 3e-3),
        (stats.norm(1e6, [1, 1e-3]), 2e-3),
        (stats.beta([0.5, 3], 0.5), 2e-3),
        (stats.triang([0, 0.37]), 2e-3),
        (stats.lognorm([0.5, 1]), 0.03),
        (stats.poisson([0.1, 20]), 1e-9),
        (stats.poisson([1e4]), 2e-3),
        (stats.pareto([1.1, 1.5]), None),
        (stats.rv_histogram(([1, 2], [0, 1, 2]), density=False), 2e-3),
        (stats.Normal(mu=[0, 1], sigma=2), None),
        (stats.Binomial(n=5, p=[0.2, 0.5]), None),
    ],
)
def test_distributions_keep_their_means(frozen, spread):
    cells = d.cells_of(sda.from_distributions(frozen))
    means = np.array([d.moment(cell, 1) for cell in cells])
    assert_allclose(means, frozen.mean(), rtol=1e-9, atol=1e-9)
    lowest, highest = frozen.support()
    assert np.all([x[0, 0] for x in cells] >= lowest)
    assert np.all([x[-1, 1] for x in cells] <= highest)
    if spread:
        variances = [d.moment(cell, 2, mean) for cell, mean in zip(cells, means, strict=True)]
        assert_allclose(np.sqrt(variances), frozen.std(), rtol=spread)


@pytest.mark.parametrize(
    ("frozen", "message"),
    [
        (stats.cauchy(), "no finite mean"),
        (stats.norm(0, [1, -1]), "Unit 1"),
        (stats.norm(np.zeros((2, 2))), "one value for each unit"),
        ([1, 2], "SciPy distribution"),
        (stats.gamma, "with its parameters"),
    ],
)
def test_other_distributions_are_refused(frozen, message):
    with pytest.raises((ValueError, TypeError), match=message):
        sda.from_distributions(frozen)


def test_values_within_intervals():
    cells = pd.Series(sda.intervals([0, np.nan, 3, 1], [6, np.nan, 3, 2])).sda
    triangles = cells.to_histograms(within="triangular")
    assert_allclose(triangles.sda.var(), [1.5, np.nan, 0, 1 / 24], rtol=2e-3)
    assert triangles.sda.to_intervals().equals(cells.to_intervals())
    skewed = cells.to_histograms(within=stats.beta([1, 1, 1, 3], 2, loc=5, scale=2))
    assert_allclose(skewed.sda.mean(), [2, np.nan, 3, 1.6])
    with pytest.raises(ValueError, match="truncnorm"):
        cells.to_histograms(within=stats.norm())
    with pytest.raises(TypeError, match="within= is for intervals"):
        triangles.sda.to_histograms(within="triangular")


def test_a_density_is_the_slope_of_a_monotone_cubic():
    x = np.array([0, 0.005, 0.3, 1, 1.5, 3, 4, 11, 30])
    cells = pd.Series(sda.histograms(EDGES, [WEIGHTS])).sda
    assert_allclose(cells.density(x).loc[0], CUBIC(x), atol=1e-12)
    assert_allclose(cells.density([-1, 31]), 0)


def test_a_count_blurs_the_density():
    cells = pd.Series(sda.histograms(EDGES, [WEIGHTS], counts=[50])).sda
    quartiles = cells.quantile([0.25, 0.75]).loc[0]
    kernel = stats.norm(0, 0.9 * np.ptp(quartiles) / 1.349 * 50**-0.2)

    def blurred(x):
        return quad(lambda u: CUBIC(u) * kernel.pdf(x - u), 0, 30, points=EDGES)[0]

    x = [-2, 0, 0.5, 3, 20, 31]
    assert_allclose(cells.density(x).loc[0], list(map(blurred, x)), rtol=1e-5)


@pytest.mark.parametrize("counts", [None, np.full(12, 30)])
def test_awkward_cells_have_densities_that_integrate_to_one(counts):
    cells = [cell for cell in awkward(20, 2) if d.moment(cell, 2, d.moment(cell, 1)) > 1e-9][:12]
    x = np.linspace(-15, 25, 8001)
    densities = pd.Series(sda.histograms(column(cells), counts=counts)).sda.density(x)
    assert (densities >= 0).all(axis=None)
    assert_allclose(np.trapezoid(densities, x), 1, atol=0.02 if counts is None else 1e-6)


def test_a_point_has_no_density():
    with pytest.warns(RuntimeWarning, match="Unit 0: a single point"):
        found = pd.Series(sda.intervals([1, 0, np.nan], [1, 4, np.nan])).sda.density(1)
    assert_allclose(found, [np.nan, 0.25, np.nan])


NORMALS = stats.norm(np.linspace(0, 2, 9), np.linspace(1, 1.5, 9))
TABLE = pd.DataFrame({"x": sda.from_distributions(NORMALS)}, list("abcdefghi"))


def test_feature_distances_are_those_of_the_densities():
    def distance(kind, table):
        features = sda.DensityFeatures(kind, uniform=1e-6).fit_transform(table).to_numpy()
        return np.sum((features[0] - features[-1]) ** 2)

    hellinger = 1 - (3 / 3.25) ** 0.5 * np.exp(-1 / 3.25)
    assert distance("hellinger", TABLE) == pytest.approx(hellinger, rel=0.03)
    # On [0, 1], the density 2x has the log-ratio ln x + 1 and the log quantile density −ln(4t)/2.
    edges = np.linspace(0, 1, 65)
    ramps = pd.DataFrame({"x": sda.histograms(edges, np.diff([edges, edges**2]))})
    assert distance("clr", ramps) == pytest.approx(1, rel=0.05)
    assert distance("lqd", ramps) == pytest.approx(0.25 + (0.5 - np.log(2)) ** 2, rel=0.05)


@pytest.mark.parametrize("kind", ["hellinger", "clr", "lqd"])
def test_features_give_the_cells_back(kind):
    table = TABLE.assign(y=TABLE["x"] * -100)
    model = sda.DensityFeatures(kind).fit(table)
    features = model.transform(table[["y", "x"]])
    back = model.inverse_transform(features.iloc[:, ::-1])
    assert back.index.equals(table.index)
    assert min(sda.r2_score(table[name], back[name]) for name in table) > 0.98
    between = model.inverse_transform(features.to_numpy().mean(0, keepdims=True))
    assert between["x"].sda.mean().item() == pytest.approx(1, abs=0.25)


def test_features_go_into_a_pipeline():
    model = make_pipeline(sda.DensityFeatures("clr", resolution=8), LinearRegression())
    assert model.fit(TABLE, NORMALS.mean()).score(TABLE, NORMALS.mean()) > 0.99
