"""The Gaussian models of tables that have histograms."""

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import sda_jax as sda

N = 64
LEVELS = [0.05, 0.25, 0.5, 0.75, 0.95]
KINDS = np.arange(N) % 2


def summarised(x, **options):
    """A histogram for each row of records."""
    records = pd.DataFrame({"unit": np.arange(x.size) // x.shape[1], "x": x.ravel()})
    return sda.aggregate(records, by="unit", histograms=["x"], **options)["x"]


def cells(signs, seed=0):
    """Histograms that are skewed to the side of their sign, and alike in their spread."""
    rng, n = np.random.default_rng(seed), len(signs)
    x = np.reshape(signs, (n, 1)) * (rng.gamma(3, size=(n, 400)) - 3)
    return summarised(rng.normal(0, 3, (n, 1)) + rng.lognormal(0, 0.2, (n, 1)) * x)


@pytest.fixture(scope="module")
def table():
    low, log_range = np.random.default_rng(1).normal(size=(2, N))
    return pd.DataFrame({"h": cells(np.ones(N)), "i": sda.intervals(low, low + np.exp(log_range))})


def coordinates(table):
    quantiles, i = table["h"].sda.quantile(LEVELS).to_numpy(), table["i"].array
    return np.column_stack([quantiles[:, 2], i.mid, np.log(np.diff(quantiles)), np.log(i.length)])


@pytest.mark.parametrize(
    ("configuration", "blocks"),
    [("C1", [0] * 7), ("C2", [0, 1, 0, 0, 0, 0, 1]), ("C3", [0, 0] + [1] * 5), ("C4", range(7))],
)
def test_configurations_treat_gaps_as_ranges(table, configuration, blocks):
    model, y = sda.IntervalGaussian(configuration).fit(table), coordinates(table)
    covariance = np.cov(y.T, ddof=0) * np.equal.outer(blocks, blocks)
    assert list(model.coordinates_[:3]) == ["h_median", "i_midpoint", "h_log_gap_5_25"]
    assert_allclose(model.covariance_, covariance, atol=1e-12)
    expected = stats.multivariate_normal(y.mean(0), covariance).logpdf(y)
    assert_allclose(model.score_samples(table[["i", "h"]]), expected)
    assert_allclose(model.standard_errors()["mean"], y.std(0) / np.sqrt(N))


def test_samples_have_the_models_coordinates_and_the_training_cells_shape(table):
    model = sda.IntervalGaussian("C1").fit(table)
    drawn = model.sample(1000, random_state=0)
    assert drawn.dtypes.equals(table.dtypes)
    misses = (coordinates(drawn).mean(0) - model.mean_) / np.sqrt(np.diag(model.covariance_))
    assert_allclose(misses, 0, atol=0.12)
    for moment in ("std", "skewness"):
        found, expected = (getattr(x["h"].sda, moment)().mean() for x in (drawn, table))
        assert found == pytest.approx(expected, rel=0.06)


def test_groups_that_differ_only_in_their_skewness(table):
    X = table.assign(h=cells(2 * KINDS - 1))
    assert sda.IntervalDiscriminant().fit(X, KINDS).score(X, KINDS) == 1
    test = sda.manova(X, KINDS, n_resamples=99)
    assert (test.pvalue, test.df) == (0.01, 7)
    assert sda.manova(table, KINDS, n_resamples=99).pvalue > 0.05


def test_tied_quantiles_name_their_remedy(table):
    tied = table.copy()
    tied.loc[3, "h"] = sda.Histogram([0, 0], [0, 5], [0.3, 0.7])
    with pytest.raises(ValueError, match=r"Unit 3, variable 'h'.* 5% and 25% are tied.*min_range="):
        sda.IntervalGaussian().fit(tied)
    model = sda.IntervalGaussian(min_range={"h": 0.01}).fit(tied)
    others = coordinates(table.drop(3))[:, 2].sum()
    assert model.mean_[2] == pytest.approx((others + np.log(0.01)) / N)


def test_a_model_of_intervals_refuses_histograms_later(table):
    model = sda.IntervalGaussian().fit(table[["i"]])
    with pytest.raises(TypeError, match="'i' holds histogram.*to_intervals"):
        model.score_samples(table[["h"]].set_axis(["i"], axis=1))


@pytest.mark.slow
def test_core_cells_and_files(table, tmp_path):
    expected = sda.IntervalGaussian("C1").fit(table[["h"]])
    sda.write(table[["h"]], tmp_path / "cells.parquet")
    with jax.enable_x64(True):
        core_cells = sda.as_histograms(table[["h"]])
    for given in (core_cells, sda.scan(tmp_path / "cells.parquet")):
        model = sda.IntervalGaussian("C1").fit(given)
        assert_allclose(model.score_samples(given), expected.score_samples(table[["h"]]), 1e-3)
        assert model.sample(2).dtypes.tolist() == ["histogram"]


@pytest.mark.slow
def test_the_robust_model_blames_a_gap(table):
    odd = table.copy()
    odd.loc[5, "h"] = sda.Histogram([-2, 1], [1, 300], [0.8, 0.2])
    model = sda.RobustIntervalGaussian("C2", n_init=32).fit(odd)
    assert model.explain().iloc[0, 1:].tolist() == [("h",), "h: wide gap from 75% to 95%"]
    assert model.sample(50, random_state=0)["h"].sda.std().max() < 10


@pytest.mark.slow
def test_the_skew_normal_is_more_likely_and_has_errors(table):
    model = sda.IntervalSkewNormal("C3", penalized=True).fit(table)
    assert model.log_likelihood_ > sda.IntervalGaussian("C3").fit(table).log_likelihood_
    assert len(model.standard_errors()["skewness"]) == 7
    assert model.sample(3).dtypes.equals(table.dtypes)


@pytest.mark.slow
@pytest.mark.usefixtures("optimised")
@pytest.mark.parametrize("options", [{}, {"levels": LEVELS}])
@pytest.mark.parametrize("n_components", [1, 2])
def test_mixtures_find_clusters_and_not_the_rounding_of_records(options, n_components):
    rng, kinds = np.random.default_rng(0), np.arange(1000)[:, None] % n_components
    spreads = 3 * (1 + 2 * kinds) * rng.lognormal(0, 0.2, kinds.shape)
    x = rng.normal(rng.normal(0, 5, kinds.shape), spreads, (1000, 200)).round()
    model = sda.IntervalMixture([1, 2, 3, 4], min_range=1).fit(summarised(x, **options))
    assert model.n_components_ == n_components
    assert model.cluster_centers_.dtypes.equals(model.sample(3).dtypes)
