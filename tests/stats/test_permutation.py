"""`permutation_test`, against all permutations and against Welch's test."""

from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import sda_jax as sda
from sda_jax.stats import geometry
from sda_jax.stats.resampling.welch import equal_means
from tests import definitions as d
from tests.samples import MIXES, mixed, with_categories


@pytest.mark.parametrize("stratified", [False, True])
def test_pvalues_are_those_of_all_permutations(stratified):
    (table, points), weights = with_categories(MIXES[4], 8), np.arange(8) % 3 + 1.0
    groups, strata = np.arange(8) % 2, np.arange(8) // 4 * stratified
    found = sda.permutation_test(
        table,
        groups,
        strata=strata if stratified else None,
        weights=weights,
        equal_covariances=True,
        n_resamples=3999,
    )
    every = [np.isin(np.arange(8), chosen) for chosen in combinations(range(8), 4)]
    every = [x for x in every if not stratified or x[:4].sum() == 2]
    first = d.points(d.cells_of(table["x0"]))
    for x, (statistic, share, pvalue) in [
        (points, (found.statistic, found.explained, found.pvalue)),
        (first, found.by_variable.loc["x0"]),
    ]:
        total, within = d.within(x, 0 * groups, weights), d.within(x, groups, weights)
        assert_allclose([statistic, share], [total - within, 1 - within / total])
        exact = np.mean([d.within(x, labels, weights) <= within + 1e-9 for labels in every])
        assert pvalue == pytest.approx(exact, abs=0.025)


def test_the_vectors_only_save_time(monkeypatch):
    table, groups = mixed(MIXES[0], 20)[0], np.arange(20) % 3
    test = partial(sda.permutation_test, table, groups, equal_covariances=True, n_resamples=199)
    fine = test()
    monkeypatch.setattr(geometry.geometry_of, "__defaults__", (1,))
    assert_allclose(test().by_variable, fine.by_variable)


def welch_anova(samples):
    """The numerator of Welch's F, times its degrees of freedom."""
    means = np.array([x.mean() for x in samples])
    precisions = np.array([len(x) / x.var(ddof=1) for x in samples])
    return precisions @ (means - np.average(means, weights=precisions)) ** 2


@pytest.mark.parametrize("sizes", [(25, 90), (25, 900), (400, 900)])
def test_two_groups_of_numbers_give_welchs_test(sizes):
    rng, groups = np.random.default_rng(0), np.repeat([0, 1], sizes)
    a, b = rng.normal(0, 4, sizes[0]), rng.normal(0, 1, sizes[1])
    a += b.mean() - a.mean() + 1.8 * stats.sem(a)
    found = sda.permutation_test(pd.DataFrame({"x": np.r_[a, b]}), groups, n_resamples=9999)
    assert found.pvalue == pytest.approx(stats.ttest_ind(a, b, equal_var=False).pvalue, abs=0.012)


def test_the_resampled_statistic_is_welchs():
    rng, sizes = np.random.default_rng(0), [5, 9, 20]
    samples = [rng.normal(0, 20 / size, size) for size in sizes]
    found = equal_means(np.concatenate(samples)[:, None], np.repeat([0, 1, 2], sizes), 1, rng)
    assert found.statistics[0] == pytest.approx(welch_anova(samples))


@pytest.mark.parametrize("n", [12, 200])
def test_pairs_give_the_paired_test(n):
    rng = np.random.default_rng(1)
    y = rng.normal(size=(n, 2)) * [3, 1] + rng.normal(0, 50, (n, 1))
    y[:, 0] += 1.5 * stats.sem(gaps := y[:, 0] - y[:, 1]) - gaps.mean()
    table = pd.DataFrame({"x": y.ravel(), "g": [0, 1] * n, "pair": np.arange(2 * n) // 2})
    found = sda.permutation_test(table, "g", strata="pair", n_resamples=3999)
    assert found.pvalue == pytest.approx(stats.ttest_rel(*y.T).pvalue, abs=0.02)


@pytest.mark.parametrize(
    ("strata", "spread", "weighted"),
    [
        ([[10, 50]], [3, 0.3, 0.3], True),
        ([[10, 50, 1]], [3, 0.3, 0.3], False),
        ([[3, 50]], 2, False),
        ([[1, 50]], 1, True),
        ([[2, 3, 4, 3]], 1, False),
        ([[5, 25]] * 2, 2, False),
        ([[1, 5]] * 10, [3, 0.3, 0.3], True),
        ([[1, 5]] * 40 + [[4, 8]], 3, False),
    ],
)
@pytest.mark.slow
def test_the_level_holds(strata, spread, weighted):
    """`strata` has the groups' sizes in each stratum. The first group has the `spread`."""
    groups = np.concatenate([np.repeat(np.arange(len(sizes)), sizes) for sizes in strata])
    layers = np.repeat(np.arange(len(strata)), np.sum(strata, axis=1))
    rng, pvalues = np.random.default_rng(0), []
    for _ in range(400):
        y = rng.normal(size=(len(groups), 3)) * np.where(groups[:, None] == 0, spread, 1)
        options = {"weights": rng.uniform(1, 5, len(y))} if weighted else {}
        found = equal_means(y + layers[:, None], groups, 99, rng, strata=layers, **options)
        pvalues.append(found.pvalue)
    assert 0.015 <= np.mean(np.array(pvalues) <= 0.05) <= 0.085


def test_many_groups_of_skewed_units():
    rng, groups = np.random.default_rng(0), np.arange(300) % 10
    tests = [equal_means(rng.exponential(size=(300, 1)), groups, 99, rng) for _ in range(400)]
    assert np.mean([test.pvalue <= 0.05 for test in tests]) <= 0.06


@pytest.mark.parametrize("rare", [0, 1])
def test_a_small_group_may_lack_a_rare_category(rare):
    """Its variance is then near 0, yet Fisher's exact test finds no difference even one-sided."""
    kinds = np.repeat(["a", "b", "a", "b"], [rare, 20 - rare, 24, 176])
    found = sda.permutation_test(pd.DataFrame({"x": kinds}), np.repeat([0, 1], [20, 200]))
    assert min(found.pvalue, stats.hypergeom.cdf(rare, 220, 24 + rare, 20)) > 0.07


def test_groups_of_one_unit():
    table = pd.DataFrame({"x": np.r_[9, np.random.default_rng(0).normal(size=49)]})
    alone = sda.permutation_test(table, np.arange(50) == 0, n_resamples=3999)
    assert alone.pvalue == pytest.approx(1 / 50, abs=0.007)
    table = pd.DataFrame({"x": [0, 0.1, 5, 9, 14]})
    tiny = sda.permutation_test(table, list("aabcd"), n_resamples=3999)
    assert (tiny.method, tiny.pvalue) == ("permutation", pytest.approx(1 / 10, abs=0.015))


def test_each_variable_is_tested_as_if_alone():
    table, groups = with_categories(MIXES[4], 24)[0], np.arange(24) % 5 == 0
    found = sda.permutation_test(table, groups, n_resamples=99)
    alone = [sda.permutation_test(table[[x]], groups, n_resamples=99).pvalue for x in table]
    assert found.by_variable["pvalue"].tolist() == alone
    assumed = sda.permutation_test(table, groups, equal_covariances=True, n_resamples=1)
    assert (found.statistic, found.explained) == (assumed.statistic, assumed.explained)


def test_groups_strata_and_weights_follow_their_index():
    table, units = mixed(["interval"], 24)[0].rename(columns=lambda x: x * 80), np.arange(24)
    given = {"groups": units % 2, "strata": units // 12, "weights": units + 1.0}
    shuffled = {k: pd.Series(x).sample(frac=1, random_state=0) for k, x in given.items()}
    found = repr(sda.permutation_test(table, **shuffled))
    assert found == repr(sda.permutation_test(table, **given))
    assert max(map(len, found.splitlines())) <= 120


def test_keys_constants_and_bad_input():
    table = mixed(["interval"], 12)[0].assign(constant=0.1, g=list("ab") * 6, s=np.arange(12) // 6)
    found = sda.permutation_test(table, "g", strata="s")
    assert found.by_variable.index.tolist() == ["x0", "constant"]
    assert found.by_variable.loc["constant"].tolist() == [0, 0, 1]
    with pytest.raises(ValueError, match="nothing to permute"):
        sda.permutation_test(table, "g", strata=table["g"].to_numpy())
