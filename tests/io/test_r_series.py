"""HistDAWass's time series of histograms."""

from pathlib import Path

import pytest

import sda_jax as sda


@pytest.mark.parametrize(
    ("name", "times"), [("returns", [38749, 38750, 38753]), ("unstamped", [0, 1, 2])]
)
def test_a_series_has_its_stamps_as_its_index(name, times):
    table = sda.read(Path(__file__).parent / "series.rda", name=name)
    assert list(table.index) == times
    assert table[name].iloc[2] == sda.histograms([3, 4, 5], [[1, 3]])[0]
