"""`fit_distributions` against SciPy's optimiser, and its reading of each kind of cell."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import differentiate, optimize, stats

import sda_jax as sda
from tests.models.records.cases import QUARTILES, SCIPY, histograms, ranges, records

LABELS = ["Less than 10", "10 to 19", "20 to 39", "40 to 79", "80 or more"]
EDGES = np.array([-np.inf, 10, 20, 40, 80, np.inf])
COUNTS = np.array([[12, 30, 41, 25, 9], [0, 3, 0, 8, 1]])
NORMAL = stats.norm(5, 2)
slow = partial(pytest.param, marks=pytest.mark.slow)


def classes(counts, **options):
    return sda.modal(counts, LABELS, counts=np.sum(counts, axis=1), **options)


def assert_is_maximum(row, log_likelihood):
    """The row has the parameters, errors and likelihood that SciPy finds from another start."""
    found = row.iloc[:5].to_numpy(float)
    options = {"xatol": 1e-7, "fatol": 1e-10}
    best = optimize.minimize(
        lambda x: -log_likelihood(*x), 1.1 * found[:2], method="Nelder-Mead", options=options
    )
    hessian = differentiate.hessian(
        lambda x: np.vectorize(log_likelihood)(*x), best.x, initial_step=0.01, maxiter=1, order=2
    ).ddf
    assert_allclose(found[[0, 1, 4]], [*best.x, -best.fun], rtol=1e-5)
    assert_allclose(found[2:4], np.sqrt(np.diag(np.linalg.inv(-hessian))), rtol=5e-3)


@pytest.mark.parametrize("family", ["normal", slow("gamma"), slow("lognormal"), slow("weibull")])
def test_class_counts_with_open_ends(family):
    found = sda.fit_distributions(classes(COUNTS), family)
    assert found.attrs["kind"] == "classes"
    for (_, row), counts in zip(found.iterrows(), COUNTS, strict=True):
        assert_is_maximum(
            row, lambda *x, n=counts: n @ np.log(np.diff(SCIPY[family](*x).cdf(EDGES)))
        )


def test_quantiles_are_order_statistics():
    cells = histograms(records(NORMAL, [41, 30]), levels=QUARTILES)
    found = sda.fit_distributions(cells)
    assert list(found) == ["mu", "sigma", "mu_se", "sigma_se", "log_likelihood", "reason"]
    x = np.append(cells[0].lower, cells[0].upper[-1])

    def log_likelihood(mu, sigma):
        inside = np.diff(stats.norm.cdf(x, mu, sigma))
        return stats.norm.logpdf(x, mu, sigma).sum() + 9 * np.log(inside).sum()

    assert_is_maximum(found.iloc[0], log_likelihood)
    pd.testing.assert_frame_equal(sda.fit_distributions(cells[:1]), found[:1])


@pytest.mark.slow
def test_extremes_need_their_count():
    cells = pd.Series(sda.intervals([1, 1, 1e9 + 1, 2, 1], [6, 6, 1e9 + 6, 2, 6]), [*"abcde"])
    counts = pd.Series({"e": 1, "d": 5, "c": 30, "b": None, "a": 30})
    found = sda.fit_distributions(cells, counts=counts)

    def log_likelihood(mu, sigma):
        inside = np.diff(stats.norm.cdf([1, 6], mu, sigma))[0]
        return stats.norm.logpdf([1, 6], mu, sigma).sum() + 28 * np.log(inside)

    assert_is_maximum(found.loc["a"], log_likelihood)
    assert found.loc["c", "sigma"] == pytest.approx(found.loc["a", "sigma"])
    assert "pass counts=" in found.loc["b", "reason"]
    assert found.loc["d", "reason"].startswith("too few distinct quantiles")
    assert found.loc["e", "reason"].startswith("too few records")


def test_bounds_are_not_taken_for_extremes():
    quantiles = stats.norm([[5], [6], [7]], 2).ppf(QUARTILES)
    cells = sda.from_quantiles(quantiles, QUARTILES, bounds=(-100, 100))
    for counts in (None, [10**4] * 3):
        found = sda.fit_distributions(cells, counts=counts)
        assert_allclose(found[["mu", "sigma"]], [[5, 2], [6, 2], [7, 2]], rtol=1e-3)


def test_tied_and_nearly_tied_quantiles():
    rows = [[0, 3, 3 + gap, 4, 9] for gap in (0, 4e-16, 1e-11, 1e-7, 1e-4)]
    cells = sda.from_quantiles(np.add(rows, np.arange(5)[:, None]), [0, *QUARTILES, 1])
    found = sda.fit_distributions(cells, counts=[40] * 5)
    assert_allclose(found["mu"] - np.arange(5), found["mu"][0], rtol=1e-4)
    assert_allclose(found["sigma_se"], found["sigma_se"][0], rtol=1e-3)


def test_more_quantiles_than_records():
    cells = histograms(records(NORMAL, [2, 2, 3, 3, 4, 5]), levels=[0.001, 0.01, 0.5, 0.99, 0.999])
    found = sda.fit_distributions(cells)
    assert (found["sigma"] / cells.sda.std()).between(0.7, 2).all()


def test_a_cell_without_a_fit_has_a_reason_and_stops_no_other():
    rows = [[0, 9, 0, 0, 0], [0, 4, 5, 0, 0], [3, 0, 0, 0, 3], [0] * 5, COUNTS[0]]
    found = sda.fit_distributions(classes(rows))
    assert found["reason"].str[:15].tolist() == [*["too few classes"] * 3, "the cell is mis", ""]
    assert found.iloc[:4, :5].isna().all(axis=None)
    assert_allclose(
        found.iloc[4, :5].astype(float),
        sda.fit_distributions(classes(COUNTS)).iloc[0, :5].astype(float),
    )
    assert sda.fit_distributions(classes(COUNTS)[:0]).shape == (0, 6)


@pytest.mark.slow
def test_a_positive_family_has_no_fit_to_negative_classes():
    negative = sda.histograms([-5, 0, 5, 10, 20], [[1, 2, 3, 4], [0, 2, 3, 4]])
    reasons = sda.fit_distributions(negative, "gamma")["reason"]
    assert "not positive" in reasons[0]
    assert not reasons[1]


def test_without_a_count_there_are_no_errors():
    counted, shares = map(sda.fit_distributions, (classes(COUNTS), sda.modal(COUNTS, LABELS)))
    assert shares[["mu_se", "sigma_se"]].isna().all(axis=None)
    assert_allclose(shares[["mu", "sigma"]], counted[["mu", "sigma"]], rtol=1e-6)
    assert_allclose(shares["log_likelihood"] * COUNTS.sum(axis=1), counted["log_likelihood"])


@given(st.lists(st.integers(0, 10**4), min_size=5, max_size=5), st.integers(-9, 9))
def test_fits_follow_a_change_of_units(counts, power):
    counts, edges = np.add(counts, [0, 1, 0, 1, 0]), np.array([0.0, 1, 2, 4, 8, 16])
    plain, scaled = (
        sda.fit_distributions(sda.histograms(x, [counts]), counts=[counts.sum()], kind="classes")
        for x in (edges, 10.0**power * (edges + 100))
    )
    assert_allclose(
        scaled.iloc[0, :4] / 10.0**power - [100, 0, 0, 0], plain.iloc[0, :4].tolist(), 1e-4
    )


def test_labels_reach_as_far_where_a_class_is_empty_in_every_unit():
    together, alone = (sda.fit_distributions(classes(x)) for x in (COUNTS, COUNTS[1:]))
    assert_allclose(alone.iloc[:, :5], together.iloc[1:, :5])


def test_classes_may_be_left_out_where_they_are_empty_or_differ_between_cells():
    whole = sda.histograms([0, 10, 20, 40, 80, 99], COUNTS)
    short = pd.Series([whole[0], sda.Histogram([10, 40, 80], [20, 80, 99], [3, 8, 1])])
    expected = sda.fit_distributions(whole)
    pd.testing.assert_frame_equal(sda.fit_distributions(short), expected)
    own = sda.histograms([[0, 10, 20, 40, 80, 99], [0, 1.5, 2, 7]], [COUNTS[0], [1, 2, 3]])
    pd.testing.assert_frame_equal(sda.fit_distributions(own)[:1], expected[:1])


def test_default_cells_are_fitted_by_their_means_without_bias():
    table = records(NORMAL, [12, 60] * 16)
    found, by_unit = sda.fit_distributions(histograms(table)), table.groupby("unit")["x"]
    assert found.attrs["kind"] == "means"
    assert_allclose(found["mu"], by_unit.mean(), rtol=1e-3)
    for count in (12, 60):
        exact = (
            np.log(by_unit.std()) - stats.chi2(count - 1).expect(np.log) / 2 + np.log(count - 1) / 2
        )
        misses = (np.log(found["sigma"]) - exact)[by_unit.size() == count]
        assert abs(misses.mean()) < 1.5e-3


@pytest.mark.slow
def test_cells_of_a_distribution_give_it_back():
    found = sda.fit_distributions(sda.from_distributions(stats.lognorm([0.2, 1])), "lognormal")
    assert_allclose(found[["mu", "sigma"]], [[0, 0.2], [0, 1]], atol=0.01)


@pytest.mark.parametrize("options", [{}, {"means": [45, 60]}])
def test_fitted_tails_are_refused(options):
    counts = pd.DataFrame(COUNTS + 1, columns=["0 to 9", *LABELS[1:]])
    cells = sda.from_classes(counts, tail="pareto", **options)
    for some in (cells, cells[:1]):
        with pytest.raises(ValueError, match=r"Unit 0.*not class counts.*sda.modal.*levels="):
            sda.fit_distributions(some, "lognormal")


@pytest.mark.parametrize(
    ("column", "options", "message"),
    [
        (pd.Series([1.0, 2.0], name="x"), {}, "'x' holds float64 values"),
        (sda.modal([[1, 2]], ["red", "blue"]), {}, "'red' cannot be read as a class"),
        (classes(COUNTS), {"family": "beta"}, "family must be one of"),
        (classes(COUNTS), {"kind": "ranks"}, "kind must be one of"),
        (classes(COUNTS), {"kind": "quantiles"}, "Modal cells hold classes"),
        (classes(COUNTS), {"counts": [5, -1]}, "Unit 1: its count is negative"),
        (classes(COUNTS), {"counts": [5]}, "one value for each of the 2 rows"),
    ],
)
def test_bad_input_is_named(column, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        sda.fit_distributions(column, **options)


@pytest.mark.slow
@pytest.mark.parametrize("family", SCIPY)
def test_standard_errors_cover_the_truth(family):
    table = records(SCIPY[family](2, 1.5), [200] * 2000)
    for cells in (histograms(table), histograms(table, bins=10), ranges(table)):
        found = sda.fit_distributions(cells, family, counts=[200] * 2000).iloc[:, :4].to_numpy()
        assert_allclose((np.abs(found[:, :2] - [2, 1.5]) < 1.96 * found[:, 2:]).mean(0), 0.95, 0.05)
