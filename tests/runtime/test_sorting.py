"""Sort orders for knots."""

import numpy as np
import pytest

from sda_jax.runtime import by_group, stable_order


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float64])
@pytest.mark.parametrize("n_groups", [3, 300, 5000, 100_000])
def test_groups_of_any_number_and_type_are_kept_apart(n_groups, dtype):
    rng = np.random.default_rng(0)
    groups, values = rng.integers(n_groups, size=20_000).astype(dtype), rng.normal(size=20_000)
    assert np.array_equal(by_group(stable_order(values), groups), np.lexsort((values, groups)))
