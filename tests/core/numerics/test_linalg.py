"""Factors and solutions of small matrices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sda_jax.core.numerics import linalg


@pytest.mark.parametrize("d", [5, 33, 70])
def test_factors_and_solutions_of_any_size(d):
    root = np.random.default_rng(d).normal(size=(2, d, 2 * d))
    matrices, vector = root @ root.mT, root[0, :, 0]
    cholesky, inverse = linalg.cholesky_factors(matrices)
    assert_allclose(cholesky, np.linalg.cholesky(matrices), atol=1e-10)
    assert_allclose(inverse @ cholesky, np.broadcast_to(np.eye(d), matrices.shape), atol=1e-10)
    assert_allclose(linalg.solve(matrices[0], vector), np.linalg.solve(matrices[0], vector))
    assert np.isnan(linalg.solve(matrices[0] - 9 * d * np.diag(np.arange(d) == 3), vector)).any()
    again = np.r_[0, : d - 1]  # the second variable repeats the first
    redundant = matrices[0][np.ix_(again, again)]
    found = linalg.solve(redundant, vector[again], 1e-9)
    assert found[1] == 0
    assert_allclose(redundant @ found, vector[again], atol=1e-9)
