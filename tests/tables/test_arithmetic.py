"""Cells with numbers, monotone functions and other cells; and their inequality."""

import operator

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.integrate import quad

import sda_jax as sda
from tests import definitions as d
from tests.samples import any_cell, awkward, column

CELLS = awkward(12, 3)
COLUMN = pd.Series(column(CELLS), list("abcdefghijkl"), name="x")
LEVELS = np.linspace(0.013, 0.983, 11)


def mapped(cell, function):
    bins = np.column_stack([np.sort(function(cell[:, :2]), axis=1), cell[:, 2]])
    return bins[np.lexsort((bins[:, 1], bins[:, 0]))]


def expectation(cell, function):
    parts = (w * (quad(function, a, b)[0] / (b - a) if b > a else function(a)) for a, b, w in cell)
    return sum(parts)


@given(any_cell(), st.sampled_from([-2.5, -1, 0.5, 3]), st.sampled_from(["add", "sub", "mul"]))
def test_numbers_on_either_side(cell, number, name):
    series, combine = pd.Series(column([cell])), getattr(operator, name)
    for function in (
        lambda x: combine(x, number),
        lambda x: combine(number, x),
        lambda x: x / number,
    ):
        [found] = d.cells_of(function(series))
        assert d.mallows(found, mapped(cell, function)) < 1e-7
        assert (np.diff(found[:, :2].ravel()) >= 0).all()


def test_series_are_aligned_and_counts_are_kept():
    cells = pd.Series(sda.histograms([0, 2, 4], [[1, 1]] * 3, counts=[5, 6, 7]), list("abc"))
    factors = pd.Series([0, np.nan, -2], list("cba"))
    for found in (cells * factors, factors * cells, cells.sda.mul(factors)):
        assert_allclose(found.sda.mean(), [-4, np.nan, 0])
        assert_allclose(found.sda.count(), [5, np.nan, 7])
    assert_allclose((np.array([1, 2, 3]) - cells).sda.mean(), [-1, 0, 1])
    assert_allclose((-cells.to_frame() * 2)[0].sda.mean(), -4)


def test_intervals_stay_intervals():
    cells = pd.Series(sda.intervals([1, np.nan], [4, np.nan])).sda
    found = [cells.add(1), cells.sub(1), cells.rsub(1), cells.mul(-2), cells.div([2, 2])]
    found += [
        cells.transform(np.sqrt),
        cells.transform(np.reciprocal),
        cells.add_comonotone([1, 2]),
    ]
    expected = [(2, 5), (0, 3), (-3, 0), (-8, -2), (0.5, 2), (1, 2), (0.25, 1), (2, 5)]
    assert [(x[0].left, x[0].right) for x in found] == expected
    assert all(x.isna()[1] for x in found)


@pytest.mark.parametrize(
    "function", [np.log, np.sqrt, np.exp, np.log1p, np.square, lambda x: 2 / x, lambda x: x**-1.5]
)
def test_a_monotone_function_keeps_the_mean_and_the_quantiles(function):
    cells = [mapped(cell, lambda x, cell=cell: x - cell[0, 0] + 0.01) for cell in CELLS]
    found = d.cells_of(function(pd.Series(column(cells))))
    for cell, result in zip(cells, found, strict=True):
        assert d.moment(result, 1) == pytest.approx(expectation(cell, function), rel=2e-4)
        levels = LEVELS if function(2.0) > function(1.0) else 1 - LEVELS
        spread = abs(d.moment(result, 2, d.moment(result, 1))) ** 0.5
        expected = function(d.quantile(cell, levels))
        assert_allclose(d.quantile(result, LEVELS), expected, atol=0.01 * spread + 1e-12)


def test_a_function_that_turns_in_the_middle_of_a_bin_is_followed():
    cubes = pd.Series(sda.histograms([-1, 1], [[1]])) ** 3
    assert cubes.sda.var().item() == pytest.approx(1 / 7, rel=1e-3)


def test_a_logarithm_may_start_at_zero():
    logs = np.log(pd.Series(sda.histograms([0, 1], [[1]]))).sda
    assert [logs.mean().item(), logs.std().item()] == pytest.approx([-1, 1], rel=2e-4)


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda x: x + x, TypeError, "independent.*add_independent.*add_comonotone"),
        (lambda x: x.sda.to_intervals() - x, TypeError, "independent"),
        (lambda x: x * x.iloc[0], TypeError, "independent"),
        (lambda x: x.sda.to_intervals().sda.add(x), TypeError, "independent"),
        (lambda x: x + "a", TypeError, "with numbers"),
        (lambda x: x.sda.div(0), ValueError, "Unit 'a', variable 'x': its divisor is 0"),
        (lambda x: x * np.inf, ValueError, "not defined"),
        (lambda x: x.sda.add([1, 2]), ValueError, "12 cells but 2 numbers"),
        (lambda x: np.log(x - 100), ValueError, "not defined"),
        (lambda x: np.square(x - x.sda.mean()), ValueError, "rises and falls"),
        (lambda x: 1 / (x - x.sda.mean()), ValueError, "rises and falls|not defined"),
        (lambda x: 1 / pd.Series(sda.histograms([0, 1], [[1]])), ValueError, "not defined"),
    ],
)
def test_faults_are_named(action, error, message):
    with pytest.raises(error, match=message):
        action(COLUMN)


def test_a_comonotone_sum_adds_quantiles():
    other = pd.Series(column([*awkward(11, 4), None]), COLUMN.index)
    found = COLUMN.sda.add_comonotone(other[::-1]).sda.quantile(LEVELS)
    assert_allclose(found, COLUMN.sda.quantile(LEVELS) + other.sda.quantile(LEVELS), atol=1e-12)


def test_an_independent_sum_adds_cumulants():
    others = awkward(12, 5)
    found = d.cells_of(COLUMN.sda.add_independent(column(others)))
    for a, b, total in zip(CELLS, others, found, strict=True):
        means = [d.moment(x, 1) for x in (a, b, total)]
        variances = [d.moment(x, 2, mean) for x, mean in zip((a, b, total), means, strict=True)]
        assert means[2] == pytest.approx(means[0] + means[1])
        assert variances[2] == pytest.approx(variances[0] + variances[1], rel=3e-3)
        assert len(total) <= 64


def test_independent_dice_and_uniform_values():
    die, uniform = pd.Series(sda.sets([range(1, 7)])), pd.Series(sda.intervals([0], [1]))
    assert_allclose(die.sda.add_independent(die)[0].weight, np.convolve([1] * 6, [1] * 6) / 36)
    found = uniform.sda.add_independent(uniform).sda.quantile([0, *LEVELS, 1])
    assert_allclose(found.loc[0], stats.triang(0.5, 0, 2).ppf([0, *LEVELS, 1]), atol=2e-3)


def test_gini_and_lorenz_are_those_of_the_records():
    records = np.random.default_rng(0).lognormal(size=20).round(1)
    cells = sda.aggregate(pd.DataFrame({"g": 0, "x": records}), by="g", histograms=["x"])["x"].sda
    gaps = np.abs(records[:, None] - records)
    assert cells.gini().item() == pytest.approx(gaps.mean() / 2 / records.mean())
    shares = np.append(0, np.sort(records).cumsum()) / records.sum()
    assert_allclose(cells.lorenz(np.arange(21) / 20).loc[0], shares, atol=1e-12)


def test_a_cell_without_a_total_has_no_shares():
    cells = pd.Series(sda.intervals([0, 0, np.nan], [0, 6, np.nan])).sda
    with pytest.warns(RuntimeWarning, match="Unit 0: its mean is not above 0"):
        assert_allclose(cells.lorenz(0.5), [np.nan, 0.25, np.nan])
