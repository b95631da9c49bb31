"""A new type of variable needs only its own definition and a registration."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import sda_jax as sda
from sda_jax.variables.arrays.cell import Cell, is_missing
from sda_jax.variables.arrays.extension import RaggedArray, RaggedDtype
from sda_jax.variables.arrays.ragged import Ragged
from sda_jax.variables.errors import refuse
from sda_jax.variables.notation.writing import exactly
from sda_jax.variables.registry import register, unregister
from sda_jax.variables.types.base import VariableType

# The new type: a point in the plane, written as `(1 | 2.5)`.

NOTATION = re.compile(r"\((\S+) \| (\S+)\)")


class Point(Cell):
    def __str__(self):
        (x,), (y,) = self._fields
        return f"({exactly(x)} | {exactly(y)})"


class PointDtype(RaggedDtype):
    name = "point"
    type = Point


class PointArray(RaggedArray):
    dtype = PointDtype()
    field_names = ("x", "y")

    @staticmethod
    def checked(rows, where):
        infinite = rows.reduce(np.logical_or, ~np.isfinite(rows.fields).all(axis=0))
        refuse(infinite, where, "the point is not finite.")
        return rows

    @classmethod
    def rows_from(cls, scalars, where):
        present = np.array([not is_missing(cell) for cell in scalars], bool)
        pairs = [NOTATION.fullmatch(str(cell)).groups() for cell in scalars if not is_missing(cell)]
        x, y = np.array(pairs, float).reshape(-1, 2).T
        return cls.checked(Ragged.of_lengths(present, [x, y]), where)


class PointType(VariableType):
    name = "point"
    holds = "points"
    array_class = PointArray

    def is_notation(self, text):
        return bool(NOTATION.fullmatch(text))

    def vectors(self, sides, metric="mallows"):
        return [np.column_stack(side.cells.fields) for side in sides]

    def barycenters(self, cells, members):
        means = members.mean_vectors(np.column_stack(cells.fields))
        return Ragged.of_blocks(*np.hsplit(means, 2))


@pytest.fixture(autouse=True)
def registered():
    register(PointType())
    yield
    unregister(PointType())


# Everything below uses it as a user would.

RNG = np.random.default_rng(0)
GROUPS = np.arange(12) // 6
POINTS = RNG.normal(size=(12, 2)) + 20 * GROUPS[:, None]
NUMBERS = RNG.normal(size=12)
WEIGHTS = RNG.uniform(1, 3, 12)
VECTORS = np.column_stack([POINTS, NUMBERS])


@pytest.fixture
def table():
    return pd.DataFrame({"place": sda.parse([f"({x} | {y})" for x, y in POINTS]), "size": NUMBERS})


def coordinates(column):
    return np.array([NOTATION.fullmatch(str(cell)).groups() for cell in column], float)


def test_notation_and_printing():
    column = pd.Series(sda.parse(["(1 | 2.5)", None]), name="place")
    assert column.dtype == PointDtype()
    assert column.isna().tolist() == [False, True]
    assert str(column[0]) == "(1 | 2.5)"
    assert "(1 | 2.5)" in repr(column.to_frame())
    with pytest.raises(ValueError, match="Unit 1: the point is not finite"):
        sda.parse(["(1 | 2)", "(inf | 2)"])


def test_distances(table):
    expected = np.linalg.norm(VECTORS[:, None] - VECTORS, axis=2)
    assert_allclose(sda.pairwise_distances(table), expected, atol=1e-9)
    assert_allclose(sda.pairwise_distances(table[:3], table), expected[:3], atol=1e-9)


def test_barycenters_and_inertia(table):
    centres = sda.barycenter(table, GROUPS, WEIGHTS)
    expected = [np.average(POINTS[g == GROUPS], 0, WEIGHTS[g == GROUPS]) for g in (0, 1)]
    assert_allclose(coordinates(centres["place"]), expected)
    assert_allclose(sda.inertia(table).total, 12 * VECTORS.var(0).sum())


def test_kmeans(table):
    model = sda.KMeans(2).fit(table)
    means = np.array([VECTORS[g == GROUPS].mean(0) for g in (0, 1)])
    assert_array_equal(model.labels_, GROUPS)
    assert_array_equal(model.predict(table[::-1]), GROUPS[::-1])
    assert_allclose(coordinates(model.cluster_centers_["place"]), means[:, :2])
    assert_allclose(model.inertia_, ((VECTORS - means[GROUPS]) ** 2).sum())
    assert " | " in repr(model.summary())


def test_describe(table):
    variance = np.cov(POINTS.T, aweights=WEIGHTS, ddof=0).trace()
    found = sda.describe(table, weights=WEIGHTS)["place"]
    assert_allclose(found[["count", "std"]].astype(float), [12, np.sqrt(variance)])


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_files(table, tmp_path, suffix):
    table.loc[3, "place"] = None
    sda.write(table, tmp_path / f"table.{suffix}")
    assert_frame_equal(sda.read(tmp_path / f"table.{suffix}"), table, check_index_type=False)


def test_methods_for_other_types_refuse_it(table):
    with pytest.raises(TypeError, match="'place' holds point values"):
        sda.cov(table)
    with pytest.raises(TypeError, match="'place' holds numbers, and points in the other table"):
        sda.pairwise_distances(table, table.assign(place=1.0))
    with pytest.raises(TypeError, match="points cannot be pooled"):
        sda.pool(table)


def test_a_table_in_parts_gives_the_same(table, tmp_path):
    paths = [tmp_path / "first.parquet", tmp_path / "second.parquet"]
    sda.write(table[:5], paths[0])
    sda.write(table[5:], paths[1])
    parts = sda.scan(paths)
    assert_allclose(sda.describe(parts).loc["std", "place"], np.sqrt(POINTS.var(0).sum()))
    assert_array_equal(sda.KMeans(2).fit(parts).labels_, GROUPS)


@pytest.mark.parametrize(
    "use",
    [
        sda.intent,
        sda.plot.table,
        sda.plot.rectangles,
        lambda table: sda.plot.quantiles(table["place"]),
        lambda table: sda.plot.predictions(table["place"], table["place"]),
        sda.SymbolicObject({"place": (0, 1)}).extent,
        sda.SymbolicObject({"place": {1, 2}}).extent,
        sda.SymbolicObject({"place": {"a"}}).extent,
        sda.SymbolicObject(sda.events.Median("place", 0)).extent,
        sda.SymbolicObject(sda.events.Mostly("place", ("a",))).extent,
    ],
)
def test_events_and_plots_refuse_it_by_name(table, use):
    with pytest.raises(TypeError, match="Variable 'place' holds point"):
        use(table)


@pytest.mark.parametrize("layout", ["bounds", "long", "rsda"])
def test_layouts_refuse_it_by_name(table, layout, tmp_path):
    with pytest.raises(
        TypeError, match=f"Variable 'place' .* point values, which layout='{layout}'"
    ):
        sda.write(table, tmp_path / "table.csv", layout=layout)
