"""Symbolic objects, and the Galois connection of intent and extent."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sda_jax as sda
from tests.samples import MIXES, with_categories

TABLE = with_categories(MIXES[4], 12)[0].assign(
    numbers=sda.sets([range(i % 4 + 1) for i in range(12)])
)
ROWS = st.lists(st.booleans(), min_size=12, max_size=12).map(np.array)


@st.composite
def objects(draw):
    events = sda.intent(TABLE[draw(ROWS)]).events
    return sda.SymbolicObject(*(event for event in events if draw(st.booleans())))


@given(ROWS, objects())
def test_intent_and_extent_form_a_galois_connection(rows, described):
    assert described.extent(TABLE)[rows].all() == (sda.intent(TABLE[rows]) <= described)
    closure = sda.intent(TABLE[rows]).extent(TABLE)
    assert closure[rows].all()
    assert sda.intent(TABLE[closure]) == sda.intent(TABLE[rows])


@given(ROWS, ROWS, objects(), objects())
def test_generalisation_and_intersection(first, second, a, b):
    assert sda.intent(TABLE[first]) | sda.intent(TABLE[second]) == sda.intent(TABLE[first | second])
    assert (a & b).extent(TABLE).equals(a.extent(TABLE) & b.extent(TABLE))
    assert a & b <= a <= a | b


def test_the_lessons_car():
    alfa = sda.SymbolicObject(
        {
            "Price": (27806, 33596),
            "Engine Capacity": "[1000, 3000]",
            "Colour": "{Red (30%), Black (70%)}",
        }
    )
    assert repr(alfa) == (
        "[Price ∈ [27806, 33596]] ∧ [Engine Capacity ∈ [1000, 3000]] ∧ "
        "[Colour ∼ {Red (30%), Black (70%)}]"
    )
    cars = pd.DataFrame(
        {
            "Price": [3e4, 3e4, 4e4, np.nan],
            "Engine Capacity": 1000,
            "Colour": ["Red", "Blue", "Red", "Red"],
        }
    )
    assert alfa.extent(cars).tolist() == [True, False, False, False]
    models = cars[:2].assign(Colour=sda.parse(["{Red (3), Black (7)}", "{Red (1), Black (1)}"]))
    assert alfa.extent(models).tolist() == [True, False]
    assert repr(alfa | sda.intent(models[["Colour"]])) == "[Colour ∼ {Red (50%), Black (70%)}]"
    assert repr(sda.intent(cars)) == "[Engine Capacity ∈ [1000, 1000]] ∧ [Colour ⊆ {Red, Blue}]"
    assert (alfa & sda.SymbolicObject({"Price": 1})).impossible


def test_within_is_not_a_median():
    table = pd.DataFrame({"x": sda.intervals([0, 0], [4, 10])})
    assert sda.SymbolicObject({"x": (0, 5)}).extent(table).tolist() == [True, False]
    assert sda.SymbolicObject(sda.events.Median("x", at_most=5)).extent(table).all()


def test_bad_events():
    with pytest.raises(ValueError, match="'x'.*no event"):
        sda.SymbolicObject({"x": (2, 1)})
    with pytest.raises(ValueError, match="no column 'y'"):
        sda.SymbolicObject({"y": 1}).extent(TABLE)
    with pytest.raises(TypeError, match="'modal' holds categories"):
        sda.SymbolicObject({"modal": 1}).extent(TABLE)
    with pytest.raises(TypeError, match="'x0' holds histograms"):
        sda.SymbolicObject({"x0": {"a"}}).extent(TABLE)
