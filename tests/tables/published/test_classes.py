"""Histograms from published classes, with their open ends."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import sda_jax as sda
from tests import definitions as d

LABELS = ["under 10", "10 to 20", "20 to 40", "40 or more"]


def frame(*rows, labels=LABELS):
    return pd.DataFrame(rows, [f"u{i}" for i in range(len(rows))], labels)


def binned(distribution, edges, n=10**5):
    labels = [f"[{a}, {b})" for a, b in zip(edges, [*edges[1:], "inf"], strict=True)]
    return frame(np.round(n * np.diff([*distribution.cdf(edges), 1])), labels=labels)


def test_bounds_close_the_ends_whatever_the_order_of_the_columns():
    table = frame([1, 0, 2, 1], [0, 0, 0, 0], [np.nan] * 4)
    column = sda.from_classes(table.iloc[:, ::-1], bounds=(0, 100))
    assert column["u0"] == sda.histograms([0, 10, 20, 40, 100], [[1, 0, 2, 1]])[0]
    assert_allclose(column.sda.count(), [4, np.nan, np.nan])


def test_an_open_class_needs_closing_only_if_it_has_records():
    assert sda.from_classes(frame([0, 1, 1, 0]))["u0"] == sda.histograms([10, 20, 40], [[1, 1]])[0]
    with pytest.raises(ValueError, match=r"'u1'.*first class is open.*top class is open.*tail="):
        sda.from_classes(frame([0, 1, 1, 0], [1, 1, 1, 1]))


@pytest.mark.parametrize("alpha", [1.05, 1.2, 2, 6])
def test_a_tail_has_the_mean_and_the_inequality_of_its_pareto(alpha):
    top = sda.from_classes(frame([7], labels=["40+"]), tail=alpha).sda
    assert top.mean().item() == pytest.approx(stats.pareto(alpha, scale=40).mean(), rel=1e-12)
    assert top.gini().item() == pytest.approx(1 / (2 * alpha - 1), rel=2e-3)
    assert top.quantile(0.9).item() == pytest.approx(40 * 10 ** (1 / alpha), rel=0.03)


def test_the_fitted_index_has_a_floor():
    counts = frame([0, 50, 70, 10], [0, 50, 30, 10], [0, 50, 0, 1], [0, 50, 10, 0])
    cells = d.cells_of(sda.from_classes(counts, tail="pareto"))
    for cell, alpha in zip(cells, [3, 2.5, 2.5], strict=False):
        top = cell[cell[:, 0] >= 40]
        assert np.average(top[:, :2].mean(1), weights=top[:, 2]) == pytest.approx(
            40 * alpha / (alpha - 1)
        )
    assert cells[3][:, 1].max() == 40


def test_a_heavy_tail_does_not_get_the_floor():
    edges = [10, 20, 40, 80, 160, 320]
    wealth, income = (binned(x, edges) for x in (stats.pareto(1.2, 0, 10), stats.pareto(4, 0, 10)))
    for table in (wealth, wealth / 1000, binned(stats.pareto(1.2, 0, 10), edges, 400)):
        with pytest.raises(ValueError, match=r"α near 1\.[123].*means="):
            sda.from_classes(table, tail="pareto")
    income = binned(stats.lognorm(0.6, scale=90), edges)
    with pytest.raises(ValueError, match=r"Unit 30: its tail is far heavier"):
        sda.from_classes(pd.concat([income] * 30 + [wealth], ignore_index=True), tail="pareto")
    assert sda.from_classes(wealth, tail=1.2).sda.mean().item() == pytest.approx(60, rel=0.05)


@given(
    st.lists(st.integers(0, 5), min_size=4, max_size=4).filter(any), st.floats(0, 1), st.booleans()
)
def test_a_known_mean_is_met_and_no_mass_leaves_its_class(counts, place, closed):
    shares, edges = np.divide(counts, sum(counts)), np.array([0, 10, 20, 40, 500])
    mean = shares @ (edges[:-1] + place * np.diff(edges))
    column = sda.from_classes(frame(counts), bounds=(0, 500 if closed else None), means=[mean])
    [cell] = d.cells_of(column)
    assert d.moment(cell, 1) == pytest.approx(mean, rel=1e-9)
    for edge, below in zip(edges[1:-1], shares.cumsum(), strict=False):
        assert d.cdf(cell, edge - 1e-9) - 1e-9 <= below <= d.cdf(cell, edge) + 1e-9


def test_means_and_counts_may_be_columns_and_may_be_missing():
    table = frame([10, 40, 40, 10], [10, 40, 40, 10]).assign(mean=[30, None], n=[5, 8])
    column = sda.from_classes(table, bounds=(0, None), tail=2, means="mean", counts="n")
    assert_allclose(column.sda.mean(), [30, 0.5 + 6 + 12 + 8])
    assert_allclose(column.sda.count(), [5, 8])


def test_shares_are_no_counts():
    for row in ([0, 0.25, 0.75, 0], [0, 33.3, 66.6, 0]):
        assert sda.from_classes(frame(row)).sda.count().isna().all()


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (frame([0, 1, np.nan, 0]), {}, "'u0', class '20 to 40': its count is missing"),
        (frame([0, 1, -1, 0]), {}, "negative"),
        (frame([0, 1, "(X)", 0]), {}, r"class '20 to 40': '\(X\)' is not a number"),
        (frame([0, 1, 1, 0]).assign(Total=2), {}, "'Total' holds totals"),
        (frame([0, 1, 1, 1]), {"bounds": (0, 30)}, "outside the bounds"),
        (frame([0, 1, 1, 1]), {"bounds": (0, 90), "tail": 2}, "no highest value"),
        (frame([0, 1, 1, 1]), {"tail": 1}, "above 1"),
        (frame([0, 1, 1, 1]), {"means": [2]}, "no values within its classes"),
        (frame([1, 1], labels=["0-5", "5+"]), {"tail": "pareto"}, "starts above 0"),
        (frame([1, 1], labels=["-5 to 0", "0+"]), {"tail": 2}, "must start above 0"),
    ],
)
def test_faults_are_named(table, options, message):
    with pytest.raises(ValueError, match=message):
        sda.from_classes(table, **options)


@pytest.mark.parametrize(
    ("means", "limits"), [(None, [0.025, 0.011, 0.029]), ("mean", [1e-12, 0.011, 0.011])]
)
def test_the_counties_agree_with_the_census_bureau(means, limits):
    counties = sda.datasets.load_counties()
    classes, truth = counties.iloc[:, :16], counties[["mean", "median", "gini"]]
    cells = sda.from_classes(
        classes, bounds=(0, None), tail="pareto", means=counties.get(means)
    ).sda
    errors = np.column_stack([cells.mean(), cells.quantile(0.5), cells.gini()]) / truth - 1
    assert (np.sqrt((errors**2).mean()) < limits).all()
