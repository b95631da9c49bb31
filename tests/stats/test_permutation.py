"""`permutation_test`, against all permutations."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sda_jax as sda
from sda_jax.stats import geometry
from tests import definitions as d
from tests.samples import MIXES, mixed, with_categories


@pytest.mark.parametrize("stratified", [False, True])
def test_pvalues_are_those_of_all_permutations(stratified):
    (table, points), weights = with_categories(MIXES[4], 8), np.arange(8) % 3 + 1.0
    groups, strata = np.arange(8) % 2, np.arange(8) // 4 * stratified
    found = sda.permutation_test(
        table, groups, strata=strata if stratified else None, weights=weights, n_resamples=3999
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
    fine = sda.permutation_test(table, groups, n_resamples=199)
    monkeypatch.setattr(geometry.geometry_of, "__defaults__", (1,))
    assert_allclose(
        sda.permutation_test(table, groups, n_resamples=199).by_variable, fine.by_variable
    )


def test_keys_constants_and_bad_input():
    table = mixed(["interval"], 12)[0].assign(constant=0.1, g=list("ab") * 6, s=np.arange(12) // 6)
    found = sda.permutation_test(table, "g", strata="s")
    assert found.by_variable.index.tolist() == ["x0", "constant"]
    assert found.by_variable.loc["constant"].tolist() == [0, 0, 1]
    with pytest.raises(ValueError, match="nothing to permute"):
        sda.permutation_test(table, "g", strata=table["g"].to_numpy())
