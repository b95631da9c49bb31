"""`RobustIntervalGaussian`, and robust discrimination."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

import sda_jax as sda
from benchmarks.outliers import detected, flagged
from sda_jax.models.interval.corrections import consistency
from tests import definitions
from tests.samples import interval_table


def clean(n=2000, seed=0):
    return np.random.default_rng(seed).multivariate_normal(np.zeros(4), 0.2 * np.eye(4) + 0.8, n)


@pytest.mark.parametrize(("n", "configuration"), [(30, "C1"), (30, "C4"), (3000, "C1")])
@pytest.mark.usefixtures("optimised")
@pytest.mark.slow
def test_clean_units_are_flagged_at_the_level(n, configuration):
    assert_allclose(flagged(n, configuration, configuration, 6000), 0.025, atol=0.011)


@pytest.mark.usefixtures("optimised")
@pytest.mark.slow
def test_correlations_that_the_criterion_misses_make_no_outliers():
    assert (flagged(30, "C1", "bic", 6000) <= 0.035).all()
    assert detected(30, "C1", "bic", 9, 900) > 0.95


def test_consistency_factor():
    inside = integrate.quad(lambda x: x * stats.chi2.pdf(x, 6), 0, stats.chi2.ppf(0.75, 6))[0]
    assert_allclose(consistency(0.75, 6), 6 * 0.75 / inside)


@pytest.mark.parametrize("shift", [[2, -2, 0, 0], [1e12, 0, 0, 0]])
@pytest.mark.parametrize(("trimming", "count"), [(0.25, 400), (0.5, 600)])
def test_a_masked_cluster_is_found_and_moves_nothing(shift, trimming, count):
    y = clean()
    y[:count] = y[:count] / 2 + np.multiply(shift, 2)
    model = sda.RobustIntervalGaussian(trimming=trimming).fit(interval_table(y))
    assert model.outliers_[:count].all()
    assert model.outliers_[count:].mean() < 0.04
    assert_allclose(model.mean_, 0, atol=0.1)
    assert_allclose(model.covariance_, 0.2 * np.eye(4) + 0.8, atol=0.25)


def test_distances_explanations_and_scale():
    y = clean()
    y[:3] = [[0, 9, 0, 0], [0, 0, -6, 0], [7, -7, 0, 0]]
    table = interval_table(y).rename("u{}".format)
    model = sda.RobustIntervalGaussian().fit(table)
    assert_allclose(model.distances_, definitions.mahalanobis(y, model.mean_, model.covariance_))
    assert_array_equal(model.predict(table) == -1, model.outliers_)
    found = model.explain()
    assert found.equals(model.explain(table))
    assert found.loc[["u0", "u1"], "cause"].tolist() == ["x1: high midpoint", "x0: narrow range"]
    assert set(found.loc["u2", "variables"]) == {"x0", "x1"}
    assert model.explain(table[~model.outliers_]).empty
    assert "x1: high midpoint" in repr(model.summary())
    rescaled = interval_table(y * [1e6, 1, 1, 1] + [0, 0, np.log(1e6), 0])
    assert_allclose(sda.RobustIntervalGaussian().fit(rescaled).distances_, model.distances_)


def test_without_trimming_it_is_the_classical_fit():
    table = interval_table(clean())
    robust, plain = (
        sda.RobustIntervalGaussian(trimming=0).fit(table),
        sda.IntervalGaussian().fit(table),
    )
    assert_allclose(robust.covariance_, plain.covariance_)
    assert_allclose(robust.bic_, plain.bic_)


def test_integer_weights_give_the_estimates_of_repeated_units():
    y, counts = clean(2000), np.tile([1, 2, 0, 1], 500)
    weighted = sda.RobustIntervalGaussian().fit(interval_table(y), sample_weight=counts)
    repeated = sda.RobustIntervalGaussian().fit(interval_table(y.repeat(counts, 0)))
    assert_allclose(weighted.covariance_, repeated.covariance_)
    assert_array_equal(weighted.outliers_.repeat(counts), repeated.outliers_)


@pytest.mark.parametrize("seed", range(3))
def test_no_exchange_of_two_units_raises_the_trimmed_likelihood(seed):
    y = clean(seed=seed)
    model = sda.RobustIntervalGaussian("C1").fit(interval_table(y))
    order = np.argsort(definitions.mahalanobis(y, model.raw_mean_, model.raw_covariance_))
    kept, trimmed = order[:1500], order[1500:]
    exchanges = [
        np.linalg.slogdet(np.cov(y[np.r_[np.delete(kept, -i), j]].T))[1]
        for i in range(1, 13)
        for j in trimmed[:12]
    ]
    assert min(exchanges) >= np.linalg.slogdet(np.cov(y[kept].T))[1]


def test_bad_input():
    y = clean()
    y[:1900, 2] = 0
    with pytest.raises(ValueError, match="singular.*share a value"):
        sda.RobustIntervalGaussian().fit(interval_table(y))
    with pytest.raises(ValueError, match="trimming leaves 8 units.*'C2' or 'C3' or 'C4'"):
        sda.RobustIntervalGaussian("C1").fit(interval_table(clean(10)))
    for name, value in [("trimming", 0.75), ("level", 0), ("n_init", 0)]:
        with pytest.raises(ValueError, match=name):
            sda.RobustIntervalGaussian(**{name: value}).fit(interval_table(y))
    with pytest.raises(ValueError, match="robust=True needs"):
        sda.IntervalDiscriminant("skew_normal", robust=True).fit(interval_table(y), y[:, 0] > 0)


@pytest.mark.parametrize("pooled", [True, False])
@pytest.mark.slow
def test_robust_rules_ignore_bad_training_units(pooled):
    groups = np.arange(120) % 2
    y, new = (clean(120, seed) + np.outer(groups, [2, -2, 0, 0]) for seed in (1, 2))
    y[:20:2] += [40, -40, 0, 0]
    model = sda.IntervalDiscriminant(pooled=pooled, robust=True).fit(interval_table(y), groups)
    assert model.score(interval_table(new), groups) > 0.97
    assert_allclose(model.means_, [[0, 0, 0, 0], [2, -2, 0, 0]], atol=0.5)
    plain = sda.IntervalDiscriminant().fit(interval_table(y), groups)
    assert plain.score(interval_table(new), groups) < 0.7
