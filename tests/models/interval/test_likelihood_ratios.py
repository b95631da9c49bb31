"""Likelihood-ratio tests and analysis of variance."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import sda_jax as sda
from benchmarks import levels
from sda_jax.datasets import make_intervals
from sda_jax.models.interval.inference.wilks import exact_pvalue
from tests import definitions as d
from tests.samples import interval_table

pytestmark = pytest.mark.filterwarnings("ignore::sda_jax.BoundaryWarning")


@given(st.integers(2, 10**6), st.integers(1, 200), st.floats(-60, -1e-6))
def test_one_beta_is_the_f_test(residual, df, log_p):
    n = residual + df + 1
    ratio = stats.beta.ppf(np.exp(log_p), residual / 2, df / 2)
    found = exact_pvalue(-n * np.log(ratio), n, np.array([1]), np.array([1 + df]))
    assert found == pytest.approx(stats.beta.cdf(ratio, residual / 2, df / 2), rel=1e-5)


@pytest.mark.parametrize("separation", [0, 0.5, 3])
def test_two_groups_give_hotellings_test(separation):
    table = make_intervals(14, 3, 2, separation=separation, random_state=0)
    y = d.coordinates(table.drop(columns="group"))
    gap, pooled = y[::2].mean(0) - y[1::2].mean(0), (np.cov(y[::2].T) + np.cov(y[1::2].T)) / 2
    t2 = 3.5 * gap @ np.linalg.solve(pooled, gap)
    found = sda.manova(table, "group", configuration="C1", equal_covariances=True)
    assert (found.df, found.method) == (6, "exact")
    assert found.statistic == pytest.approx(14 * np.log1p(t2 / 12))
    assert found.pvalue == pytest.approx(stats.f.sf(t2 * 7 / (12 * 6), 6, 7), rel=1e-7)
    assert found.pvalue_chi2 == pytest.approx(stats.chi2.sf(found.statistic, 6))


def test_one_correlation_gives_pearsons_test():
    table = make_intervals(12, 1, random_state=0)
    found = sda.likelihood_ratio_test(*(sda.IntervalGaussian(c).fit(table) for c in ("C1", "C4")))
    assert found.pvalue == pytest.approx(stats.pearsonr(*d.coordinates(table).T).pvalue, rel=1e-7)


@pytest.mark.parametrize("name", levels.GAUSSIAN_TESTS)
@pytest.mark.slow
def test_gaussian_tests_hold_their_level(name):
    assert 0.02 <= levels.rejections(levels.GAUSSIAN_TESTS[name], 30, 400)[0] <= 0.085


@pytest.mark.parametrize("case", ["Twice the spread", "In one coordinate"])
def test_unequal_spreads_are_no_difference_of_means(case):
    test = levels.UNEQUAL_TESTS["MANOVA, Gaussian by BIC"]
    assert 0.02 <= levels.unequal_rejections(test, case, 200) <= 0.085


def test_flips_have_most_of_the_power_of_the_exact_test():
    test = levels.UNEQUAL_TESTS["MANOVA, Gaussian C1"]
    flips, exact = (levels.unequal_rejections(test, "Power", 100, x) for x in (False, True))
    assert flips >= 0.8 * exact >= 0.55


@pytest.mark.slow
def test_skew_normal_manova_allows_unequal_spreads():
    """The smaller group is five times as spread, and its mean is within its own noise."""
    y = d.coordinates(make_intervals(60, 1, alpha_star=3, random_state=0))
    y[:10] = 5 * (y[:10] - y[:10].mean(0)) + 1.5
    found = sda.manova(
        interval_table(y), levels.UNEQUAL, distribution="skew_normal", configuration="C1"
    )
    assert found.pvalue_chi2 < 0.01 < 0.2 < found.pvalue


def test_permutation_and_bootstrap_agree_with_the_exact_distribution():
    table = make_intervals(100, 2, 3, correlation=0.9, separation=0.07, random_state=2)
    permuted, exact = (
        sda.manova(table, "group", configuration=c, equal_covariances=True) for c in ("bic", "C1")
    )
    assert (permuted.configuration, permuted.method) == ("C1", "permutation")
    assert permuted.pvalue == pytest.approx(exact.pvalue, abs=0.04)
    table, pvalues = make_intervals(20, 2, configuration="C3", random_state=0), []
    for weights in (None, 1 + 1e-9 * np.arange(20)):
        models = (sda.IntervalGaussian(c).fit(table, sample_weight=weights) for c in ("C3", "C1"))
        pvalues.append(sda.likelihood_ratio_test(*models).pvalue)
    assert 0 < abs(pvalues[0] - pvalues[1]) < 0.04


def test_anova_is_manova_of_each_variable():
    table = make_intervals(40, 2, 3, random_state=0)
    table["x1"] = make_intervals(40, 1, random_state=1)["x0"]
    found = sda.anova(table, "group")
    assert found.loc["x0", "pvalue"] < 0.01 < found.loc["x1", "pvalue"]
    assert found.loc["x1", "statistic"] == sda.manova(table[["x1"]], table["group"]).statistic
    assert found["df"].tolist() == [4, 4]


@pytest.mark.slow
def test_skew_normal_manova():
    table = make_intervals(60, 1, 3, alpha_star=3, random_state=0)
    labels, options = table.pop("group"), {"distribution": "skew_normal", "configuration": "C1"}
    found = sda.manova(table, labels, n_resamples=39, equal_covariances=True, **options)
    apart = sda.IntervalDiscriminant(penalized=False, **options).fit(table, labels).log_likelihood_
    together = sda.IntervalSkewNormal("C1").fit(table).log_likelihood_
    assert_allclose([found.statistic, found.resampled[0]], 2 * (apart - together), 1e-6)
    assert found.pvalue == 1 / 40
    assert sda.manova(table, np.arange(60) // 20, n_resamples=39, **options).pvalue > 0.2


@pytest.mark.parametrize(("alpha_star", "rejects"), [(0, False), (10, True)])
@pytest.mark.slow
def test_skewness_test(alpha_star, rejects):
    table = make_intervals(120, 1, alpha_star=alpha_star, random_state=1)
    models = sda.IntervalGaussian("C1").fit(table), sda.IntervalSkewNormal("C1").fit(table)
    found = sda.likelihood_ratio_test(*models, n_resamples=39)
    assert found.statistic == pytest.approx(
        2 * (models[1].log_likelihood_ - models[0].log_likelihood_)
    )
    assert (found.df, found.pvalue <= 0.05) == (2, rejects)
    assert "parametric bootstrap, 39 resamples" in repr(found)


@pytest.mark.parametrize(
    ("a", "b", "rows", "message"),
    [
        (
            sda.IntervalGaussian("C2"),
            sda.IntervalGaussian("C3"),
            30,
            "C2 and Gaussian C3 are not nested",
        ),
        (sda.IntervalGaussian("C1"), sda.IntervalSkewNormal("C4"), 30, "not nested"),
        (sda.IntervalGaussian("C1"), sda.IntervalGaussian("C1"), 30, "same model"),
        (sda.IntervalGaussian("C1"), sda.IntervalGaussian("C4"), 29, "different data"),
        (sda.IntervalGaussian("C1"), sda.IntervalSkewNormal("C1", True), 30, "penalized=False"),
    ],
)
def test_models_that_no_test_compares(a, b, rows, message):
    table = make_intervals(30, 2, random_state=0)
    with pytest.raises(ValueError, match=message):
        sda.likelihood_ratio_test(a.fit(table), b.fit(table.iloc[:rows]))


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (list("aaabbc"), "Group 'c' has one unit"),
        ([*"aaabb", None], "Unit 5: it has no group"),
        (list("aabbcc"), "singular.*at least 7 units.*'C2'"),
    ],
)
def test_bad_groups(labels, message):
    with pytest.raises(ValueError, match=message):
        sda.manova(make_intervals(6, 2, random_state=0), labels, configuration="C1")


def test_criterion_skips_what_the_groups_make_singular():
    table = make_intervals(6, 2, correlation=0.999, random_state=0)
    assert sda.IntervalGaussian().fit(table).configuration_ == "C1"
    assert sda.manova(table, list("aabbcc")).configuration != "C1"
