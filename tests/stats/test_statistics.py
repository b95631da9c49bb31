"""Moments, barycenters, mixtures and inertia."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import sda_jax as sda
from tests import definitions as d
from tests.samples import MIXES, any_cell, awkward, mixed, table

N = 14
WEIGHTS, LABELS = np.arange(N) % 4 / 2, np.array(list("cab"))[np.arange(N) % 3]
METHODS = ["mallows", "billard_diday", "billard"]
EVERYTHING = [sda.describe, sda.mean, sda.var, sda.cov, sda.corr, sda.barycenter, sda.pool]
EVERYTHING += [sda.inertia, sda.pairwise_distances]


@pytest.mark.parametrize("kinds", MIXES)
def test_moments(kinds):
    frame, rows = mixed(kinds, N)
    means = np.array([[d.moment(cell, 1) for cell in row] for row in rows])
    squares = np.array([[d.moment(cell, 2) for cell in row] for row in rows])
    widths = np.array([[(c[:, 1] - c[:, 0]) @ c[:, 2] for c in row] for row in rows])
    mean, between = np.average(means, 0, WEIGHTS), np.cov(means.T, aweights=WEIGHTS, ddof=0)
    pooled, mallows = np.average(squares, 0, WEIGHTS) - mean**2, d.covariance(rows, WEIGHTS)
    expected = {
        "mallows": (mallows, np.diag(mallows)),
        "billard_diday": (between, pooled),
        "billard": (between + widths.T * WEIGHTS @ widths / 12 / WEIGHTS.sum(), pooled),
    }
    for method, (cov, var) in expected.items():
        assert_allclose(sda.mean(frame, method, weights=WEIGHTS), mean)
        assert_allclose(sda.var(frame, method, weights=WEIGHTS), var, 1e-10)
        assert_allclose(sda.cov(frame, method, weights=WEIGHTS), cov, 1e-10)
        assert_allclose(sda.corr(frame, method, weights=WEIGHTS), cov / np.sqrt(np.outer(var, var)))


def test_billard_diagonal_is_not_the_variance():
    blood = sda.datasets.load_hematocrit()
    assert sda.cov(blood, "billard").iloc[0, 0] == pytest.approx(17.40, abs=0.005)
    assert sda.var(blood, "billard").iloc[0] == pytest.approx(21.70, abs=0.005)


def test_describe():
    frame = pd.DataFrame(
        {"x": sda.intervals([0, 4, None], [2, 10, None]), "kind": "a", "y": np.nan}
    )
    found = sda.describe(frame)
    assert list(found) == ["x", "y"]
    assert_allclose(found["x"], [2, 4, np.sqrt(9 + 1 / 3), 4 / np.sqrt(12), 0, 10])
    assert found.loc["count", "y"] == 0


@pytest.mark.parametrize("kinds", MIXES)
def test_barycenter_and_pool_by_group(kinds):
    frame, rows = mixed(kinds, N)
    centres = sda.barycenter(frame.assign(g=LABELS, w=WEIGHTS), by="g", weights="w")
    pooled = sda.pool(frame, by=list(LABELS), weights=pd.Series(WEIGHTS).iloc[::-1])
    assert list(centres.index) == list(pooled.index) == list("abc")
    assert centres.dtypes.equals(frame.dtypes)
    t, x = np.array([0, 0.0123, 0.456, 0.987, 1]), np.linspace(-5, 15, 9)
    for j, name in enumerate(frame):
        quantiles = [d.quantile(row[j], t) for row in rows]
        masses = [[d.cdf(row[j], value) for value in x] for row in rows]
        for g in "abc":
            weights = WEIGHTS * np.equal(LABELS, g)
            assert_allclose(centres[name].sda.quantile(t).loc[g], np.average(quantiles, 0, weights))
            assert_allclose(
                pooled[name].sda.cdf(x).loc[g], np.average(masses, 0, weights), atol=1e-12
            )


@given(st.lists(any_cell(), min_size=1, max_size=6))
def test_centres_are_valid_cells_with_the_right_moments(cells):
    frame = table(cells)
    centre, pooled = sda.barycenter(frame), sda.pool(frame)
    for result in (centre, pooled):
        assert sda.parse([str(result.iloc[0, 0])])[0] == result.iloc[0, 0]
        assert_allclose(sda.mean(result), sda.mean(frame), atol=1e-12)
    assert_allclose(pooled["x0"].sda.var(), sda.var(frame, "billard"), atol=1e-11)
    assert_allclose((sda.pairwise_distances(frame, centre) ** 2).mean(), sda.var(frame), atol=1e-11)


def test_results_have_no_needless_bins():
    frame = pd.DataFrame(
        {"x": sda.histograms([[0, 1, 2, 3], [0, 2, 3]], [[0.1, 0.2, 0.7], [0.3, 0.7]])}
    )
    assert_allclose(sda.barycenter(frame).iloc[0, 0].weight, [0.1, 0.2, 0.7])
    assert repr(sda.pool(pd.Series([1, 2, 1, 1]))) == "{[1, 1], 0.75; [2, 2], 0.25}"
    atoms = sda.pool(sda.intervals([1, 1, 0], [1, 1, 2])).iloc[0, 0]
    assert_allclose(atoms.weight, [1 / 6, 2 / 3, 1 / 6])


def test_pooling_regions_gives_the_nation():
    flights = sda.datasets.load_flights().iloc[::50].assign(all="all")
    options = {"histograms": "distance", "bins": [0, 500, 1000, 2000, 5000]}
    regions, counts = sda.aggregate(flights, ["all", "dest"], return_counts=True, **options)
    nation = sda.aggregate(flights, "all", **options)
    assert_allclose(sda.pool(regions, "all", counts).iloc[0, 0].weight, nation.iloc[0, 0].weight)


def test_groups_of_very_different_scale_do_not_disturb_each_other():
    small, large = awkward(5, 0), [cell * [1e12, 1e12, 1] for cell in awkward(5, 1)]
    both = sda.barycenter(table([*large, *small]), by=np.repeat([0, 1], 5))
    assert sda.pairwise_distances(both.loc[[1]], sda.barycenter(table(small))).iloc[0, 0] < 1e-12


@pytest.mark.parametrize("kinds", MIXES)
def test_inertia(kinds):
    frame, rows = mixed(kinds, N)
    found = sda.inertia(frame, LABELS, weights=WEIGHTS)
    for j, name in enumerate(frame):
        points = d.points([row[j] for row in rows])
        for g in "abc":
            weights = WEIGHTS * np.equal(LABELS, g)
            expected = [
                weights @ ((points - np.average(points, 0, about)) ** 2).sum(1)
                for about in (WEIGHTS, weights)
            ]
            parts = found.by_group_and_variable.loc[g]
            assert_allclose([parts["total", name], parts["within", name]], expected, 1e-10)
    assert_allclose(found.by_variable["total"], WEIGHTS.sum() * sda.var(frame, weights=WEIGHTS))
    assert_allclose(found.by_group.sum(), [found.total, found.between, found.within])
    assert sda.inertia(frame).between == 0


@pytest.mark.parametrize("shared", [False, True])
def test_many_batches(shared):
    frame = sda.datasets.make_histograms(60, shared_weights=shared, random_state=0)
    many = frame.iloc[np.arange(60).repeat(200)]
    assert_allclose(sda.cov(many), d.covariance(d.rows_of(frame)), 1e-10)
    assert sda.pairwise_distances(sda.barycenter(many), sda.barycenter(frame)).iloc[0, 0] < 1e-10


@pytest.mark.parametrize("method", METHODS)
def test_missing_cells_are_skipped_pair_by_pair(method):
    frame, _ = mixed(["own", "interval", "number"], N)
    frame.iloc[:3, 0], frame.iloc[5, 1] = np.nan, np.nan
    for statistic in (sda.cov, sda.corr):
        found = statistic(frame, method)
        for pair in (["x0", "x1"], ["x0", "x2"], ["x1", "x2"], ["x0"], ["x2"]):
            expected = statistic(frame[pair].dropna(), method).iloc[0, -1]
            assert found.loc[pair[0], pair[-1]] == pytest.approx(expected)


def test_group_without_cells_is_missing():
    frame = table([None, *awkward(2, 0)]).assign(y=[1.0, np.nan, np.nan])
    for function in (sda.barycenter, sda.pool):
        assert function(frame, [0, 1, 1]).isna().to_numpy().tolist() == [
            [True, False],
            [False, True],
        ]
        assert function(frame.iloc[:1]).isna().to_numpy().tolist() == [[True, False]]
    assert sda.inertia(frame, [0, 1, 1]).total == pytest.approx(2 * sda.var(frame)["x0"])
    with pytest.raises(ValueError, match="has a cell for 'x0' and 'y'"):
        sda.cov(frame)


def test_numbers_get_classical_statistics():
    frame = pd.DataFrame(np.random.default_rng(0).normal(1e9, 1, (30, 3)))
    for method in METHODS:
        assert_allclose(sda.cov(frame, method), np.cov((frame - 1e9).T, ddof=0), 1e-9)


@pytest.mark.parametrize("other", ["own", "shared"])
@pytest.mark.parametrize(
    "value", [0.1, pd.Interval(0.1, 1e6), "{[1e6, 1000000.1[, 1; [2e6, 3e6], 2}"]
)
def test_constant_variable(other, value):
    frame = mixed([other], N)[0].assign(flat=sda.parse([value] * N))
    assert sda.var(frame)["flat"] == 0
    assert (sda.cov(frame)["flat"] == 0).all()
    with pytest.raises(ValueError, match="'flat' is constant"):
        sda.corr(frame)


def test_single_unit():
    frame = mixed(["own", "interval"], 1)[0]
    assert (sda.cov(frame).to_numpy() == 0).all()
    assert sda.inertia(frame, ["a"]).total == 0
    assert sda.pairwise_distances(frame, sda.barycenter(frame)).iloc[0, 0] < 1e-12


@pytest.mark.parametrize("function", EVERYTHING)
def test_tables_are_checked_and_never_changed(function):
    frame = mixed(["own", "interval"], 5)[0]
    before = frame.copy()
    function(frame)
    assert_frame_equal(frame, before)
    with pytest.raises(ValueError, match="empty"):
        function(frame.iloc[:0])
    with pytest.raises(ValueError, match="Unit 0, variable 'y'.*infinite"):
        function(frame.assign(y=np.inf))
    with pytest.raises(ValueError, match="Several variables"):
        function(frame[["x0", "x0"]])
    if function is not sda.describe:
        for value in ("[1, 2]", "1.5", np.datetime64("2013-01-01")):
            with pytest.raises(TypeError, match="Variable 'y' holds"):
                function(frame.assign(y=value))


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1], "Unit 1.*negative"),
        ([0, 0], "zero"),
        ([1], "each of the 2"),
        (pd.Series([1]), "index"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises(ValueError, match=message):
        sda.barycenter(table(awkward(2, 0)), weights=weights)


def test_pooled_bins_keep_their_digits_beside_far_denser_ones():
    rng = np.random.default_rng(0)
    widths, masses = 10 ** rng.uniform(-30, 0, 40), 10 ** rng.uniform(-60, 0, 40)
    lower = np.append(-widths * rng.random(40), 5)
    upper, masses = lower + np.append(widths, 1), np.append(masses, 1e-90)
    pooled = sda.pool(pd.Series(sda.intervals(lower, upper)), weights=masses)
    covers = (lower <= pooled.lower[:, None]) & (pooled.upper[:, None] <= upper)
    expected = covers @ (masses / (upper - lower)) * (pooled.upper - pooled.lower) / masses.sum()
    assert_allclose(pooled.weight, expected, rtol=1e-14)
    assert len(expected) == 80  # the gap before the last bin has no weight at all


@pytest.mark.parametrize("rare", [0, 1e-20, 1])
def test_describe_of_categories_keeps_a_tiny_spread(rare):
    """The last unit lacks a category that all others have."""
    shares = np.vstack([np.tile([0.3, 0.7, 0], (50, 1)), [0, 0.7, 0.3]])
    weights = np.append(np.random.default_rng(0).random(50), rare)
    found = sda.describe(pd.Series(sda.modal(shares, list("abc"))), weights=weights)
    expected = np.sqrt(0.18 * rare * weights[:-1].sum()) / weights.sum()
    assert_allclose(found.loc["std"].item(), expected, rtol=1e-9, atol=1e-15)
