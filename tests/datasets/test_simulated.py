"""Simulated tables."""

import numpy as np
import pytest

import sda_jax as sda


@pytest.mark.parametrize("shared", [False, True])
def test_simulator(shared):
    table = sda.datasets.make_histograms(2000, 2, 4, shared_weights=shared, random_state=1)
    assert table.equals(
        sda.datasets.make_histograms(2000, 2, 4, shared_weights=shared, random_state=1)
    )
    assert np.allclose(table.iloc[0, 0].weight, 0.25) == shared
    assert table["x0"].sda.mean().corr(table["x1"].sda.mean()) == pytest.approx(0.5, abs=0.06)
