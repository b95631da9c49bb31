"""How often a fit waits for its device, which a CPU can count in an accelerator's layout."""

import math

import jax
import numpy as np
import pytest

import sda_jax as sda
from sda_jax.runtime import compiling, passes
from tests import fits

MOST_CROSSINGS = 30


@pytest.fixture
def crossings(gpu_layout, monkeypatch):
    """The types of the results that come to the host. No call is cut short for Ctrl-C."""
    names, device_get = [], jax.device_get

    def counted(result):
        if any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(result)):
            names.append(type(result).__name__)
        return device_get(result)

    monkeypatch.setattr(jax, "device_get", counted)
    monkeypatch.setattr(passes, "CALL_SECONDS", math.inf)
    return names


@pytest.mark.parametrize(
    "model",
    [
        sda.KMeans(),
        pytest.param(sda.IntervalMixture(3, False, "C1"), marks=pytest.mark.slow),
        sda.IntervalSkewNormal(),
    ],
    ids=repr,
)
@pytest.mark.slow
def test_a_large_fit_crosses_to_the_host_seldom(model, crossings):
    with compiling.in_float64():
        cells = sda.as_intervals(fits.make_table()[fits.BOXES])
    model.fit(cells)
    assert 0 < len(crossings) <= MOST_CROSSINGS, crossings


def test_calls_get_shorter_when_steps_are_slow(gpu_layout, monkeypatch):
    X, calls, steps = fits.make_table()[fits.BOXES], [], passes._steps_in_bulk

    def counted(*args, **options):
        for step in steps(*args, **options):
            calls.append(step.runs.n_iter.max())
            yield step

    expected = sda.KMeans().fit(X)
    monkeypatch.setattr(passes, "_steps_in_bulk", counted)
    monkeypatch.setattr(passes, "FIRST_NUMBERS", 0)
    monkeypatch.setattr(passes, "CALL_SECONDS", 0)
    assert (sda.KMeans().fit(X).labels_ == expected.labels_).all()
    assert np.diff(calls).max() == 1
