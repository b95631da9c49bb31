"""Tests and bands: their arithmetic against slow definitions, and their levels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import sda_jax as sda
from benchmarks.frechet_levels import DESIGNS, rates
from tests import definitions
from tests.models.regression.frechet.cases import MIDDLES, frame, noisy_cells, values_of
from tests.samples import awkward, column


def test_the_statistic_is_the_gain_in_squared_error():
    n, rng = 9, np.random.default_rng(0)
    response, predictor, z, w = awkward(n, 1), awkward(n, 2), *rng.uniform(1, 2, (2, n))
    X = pd.DataFrame({"h": column(predictor), "z": z})
    model = sda.FrechetRegression().fit(X, pd.Series(column(response)), w)

    def error(covariates, predictors):
        return definitions.frechet(covariates, response, predictors, w / w.mean())[0]

    full, none = error(z, [predictor]), np.empty((n, 0))
    expected = np.array([error(z, []), error(none, [predictor]), error(none, [])]) - full
    assert_allclose([model.test(names).statistic for names in ("h", ["z"], None)], expected, 1e-7)


@pytest.mark.parametrize("tested", ["x0", "h"])
def test_the_pvalue_is_that_of_refitting_every_resample(tested):
    n, rng = 12, np.random.default_rng(1)
    x, y = rng.normal(size=(n, 2)), noisy_cells(rng, rng.normal(size=n))
    h = np.sort(rng.exponential(size=(n, 8)))
    model = sda.FrechetRegression().fit(frame(x).assign(h=sda.from_quantiles(h)), y)

    def basis(covariates, with_terms, tested_last=False):
        columns = np.kron(np.c_[np.ones(n), covariates], np.eye(8))
        terms = [h.ravel(), h[:, ::-1].ravel()] if with_terms else []
        return np.linalg.qr(np.column_stack([columns, *terms])).Q

    def leverages(q):
        """A column of the design has 8 copies, and a term has one."""
        shares = (q**2).reshape(n, 8, -1).sum(1)
        return shares / np.where(np.arange(q.shape[1]) < q.shape[1] // 8 * 8, 8, 1)

    full = basis(x[:, ::-1], True)
    restricted = basis(x[:, 1], True) if tested == "x0" else basis(x, False)
    own = leverages(full)[:, 16:24] if tested == "x0" else leverages(full)[:, 24:]
    noise = own.sum(1) / (1 - leverages(full).sum(1))

    def ratio(values):
        fit, less = (q @ (q.T @ values.ravel()) for q in (full, restricted))
        return np.sum((fit - less) ** 2) / (noise @ ((values - fit.reshape(n, 8)) ** 2).sum(1))

    left = values_of(y) - (restricted @ (restricted.T @ values_of(y).ravel())).reshape(n, 8)
    left /= np.sqrt(1 - leverages(restricted).sum(1))[:, None]
    signs = 2 * np.random.default_rng(0).integers(2, size=(999, n), dtype=np.int8) - 1
    count = sum(ratio(s[:, None] * left) >= ratio(values_of(y)) or abs(s.sum()) == n for s in signs)
    assert model.test(tested).pvalue == (1 + count) / 1000


def test_a_band_at_one_level_for_one_category_has_welchs_standard_error():
    rng = np.random.default_rng(0)
    y, treated = noisy_cells(rng, rng.normal(size=20)), np.arange(20) < 10
    effects = sda.FrechetRegression().fit(frame(treated), y).effects([0.3], n_resamples=10**5)
    a, b = y.sda.quantile(0.3)[treated], y.sda.quantile(0.3)[~treated]
    expected = [a.mean() - b.mean(), *stats.ttest_ind(a, b).confidence_interval()]
    assert_allclose(effects.loc[("x0", 0.3)], expected, atol=0.01)
    assert effects.loc[("(intercept)", 0.3), "estimate"] == pytest.approx(b.mean())


def test_effects_beside_a_distribution_are_differences_of_predictions():
    rng = np.random.default_rng(0)
    x, h = rng.normal(size=30), np.sort(rng.exponential(size=(30, 8)))
    X = frame(x).assign(h=sda.from_quantiles(h + x[:, None]))
    model = sda.FrechetRegression().fit(X, noisy_cells(rng, x + h.mean(1)))
    before, after = (values_of(model.predict(X[:1].assign(x0=value)))[0] for value in (0, 1))
    assert_allclose(model.effects(MIDDLES).loc["x0", "estimate"], after - before)


def test_a_category_of_one_unit_has_no_finite_band():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"kind": [*"ab" * 10, "c"]})
    effects = sda.FrechetRegression().fit(X, noisy_cells(rng, rng.normal(size=21))).effects([0.5])
    assert np.isinf(effects["upper"]).tolist() == [False, False, True]


def test_a_response_that_is_explained_exactly_leaves_nothing_to_find():
    X = frame(np.random.default_rng(0).normal(size=(30, 2)))
    model = sda.FrechetRegression().fit(X, sda.intervals(X["x0"], X["x0"] + 1))
    assert [model.test(name).pvalue for name in X] == [0.001, 1]
    with pytest.raises(ValueError, match="'x2' is not a predictor"):
        model.test(["x2"])


DAYS = pd.date_range("2020-01-01", periods=80)


@pytest.mark.parametrize(
    ("index", "method"),
    [
        (DAYS, "blocks of time"),
        (DAYS.to_period()[::-1], "blocks of time"),
        (pd.Index(DAYS.date), "blocks of time"),
        (pd.MultiIndex.from_product([["a", "b"], DAYS[:40]]), "blocks of time"),
        (pd.MultiIndex.from_product([range(20), DAYS[:4]]), "20 groups"),
        (pd.RangeIndex(80), "units"),
    ],
)
def test_what_is_flipped_follows_the_index(index, method):
    rng = np.random.default_rng(0)
    X, y = frame(rng.normal(size=80)).set_axis(index), noisy_cells(rng, np.zeros(80), index)
    assert sda.FrechetRegression().fit(X, y).test().method.endswith(method)


@pytest.mark.slow
@pytest.mark.parametrize("name", DESIGNS)
def test_levels_and_coverage(name):
    rejected, covered = rates(DESIGNS[name], 300)
    assert rejected < 0.1
    assert covered > 0.88
