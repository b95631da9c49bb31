"""Columns from matrices of quantiles."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import sda_jax as sda


def test_cells_are_linear_between_levels_and_end_at_the_bounds():
    cells = sda.from_quantiles([[1, 3], [np.nan] * 2, [2, 2]], [0.25, 0.75], bounds=(0, 7))
    found = pd.Series(cells).sda.quantile([0, 0.25, 0.5, 0.875])
    assert_allclose(found, [[0, 1, 2, 5], [np.nan] * 4, [0, 2, 2, 4.5]])
    one_tail = sda.from_quantiles([[1, 3]], [0.5, 1], bounds=(0, None))
    assert pd.Series(one_tail).sda.mean()[0] == pytest.approx(1.25)


def test_values_are_equally_likely_and_are_copied():
    values = np.sort(np.random.default_rng(0).poisson(2, (5, 9)), axis=1).astype(float)
    column, means, variances = pd.Series(sda.from_quantiles(values)), values.mean(1), values.var(1)
    values[:] = 0
    assert_allclose([column.sda.mean(), column.sda.std() ** 2], [means, variances])


def test_a_dip_by_rounding_is_levelled():
    assert sda.from_quantiles([[1, 1 - 1e-15, 2]], [0, 0.5, 1])[0].upper.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        ([3, 2], {}, "Unit 'b': its quantiles decrease"),
        ([3, np.nan], {}, "Unit 'b': some of its quantiles are missing"),
        ([3, np.inf], {}, "Unit 'b': a quantile is infinite"),
        ([3, "many"], {}, "Unit 'b': 'many' is not a number"),
        ([3, 9], {"levels": [0.1, 0.9], "bounds": (0, 5)}, "Unit 'b': a quantile lies outside"),
        ([3, 4], {"levels": [0.1, 0.9]}, "Pass bounds="),
        ([3, 4], {"levels": [0, 0.9], "bounds": (0, None)}, "Pass bounds="),
        ([3, 4], {"levels": [10, 90]}, "within \\[0, 1\\]"),
        ([3, 4], {"levels": [0, 0.5, 1]}, "2 columns, and there are 3 levels"),
        ([3, 4], {"bounds": (5, 0)}, "bounds must be a pair"),
    ],
)
def test_bad_input_is_named(row, options, message):
    with pytest.raises(ValueError, match=message):
        sda.from_quantiles(pd.DataFrame([[1, 2], row], ["a", "b"]), **options)
