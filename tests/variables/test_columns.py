"""Constructors, notation, layouts, the accessor, and tables in pandas."""

import copy
import io
import pickle

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_extension_array_equal, assert_frame_equal

import sda_jax as sda
from sda_jax.runtime.sorting import stable_order
from tests import definitions as d
from tests.samples import MIXES, any_cell, awkward, cell_of, column, mixed, table

NAN, INF = np.nan, np.inf
DELAY = "{[0, 10[, 0.25; [10, 30[, 0.65; [30, 60], 0.1}"


def long(*bins):
    rows = [("Porto", "delay", 0, 1, 1), *(("Faro", "delay", *row) for row in bins)]
    return pd.DataFrame(rows, columns=["unit", "variable", "lower", "upper", "weight"])


def texts(cells):
    return [str(cell) for cell in cells]


@pytest.mark.parametrize(
    ("edges", "weights", "cumulative"),
    [
        ([0, 10, 30, 60], [[25, 65, 10]], False),
        ([[0, 10, 30, 60]], np.array([[0.25, 0.65, 0.1]]), False),
        (np.array([[0, 10, 30, 60, NAN]]), pd.DataFrame([[5, 13, 2, NAN]]), False),
        (pd.Series([0, 10, 30, 60]), pd.Series([[25, 90, 100]]), True),
        (np.array([0, 10, 30, 60]), [[0, 25, 90, 100]], True),
    ],
)
def test_ways_to_give_a_histogram(edges, weights, cumulative):
    assert texts(sda.histograms(edges, weights, cumulative)) == [DELAY]


def test_ragged_and_missing_rows():
    cells = sda.histograms(
        [[0, 1], [0, 1, 2], [], [2, 3, 3], [4, 5]], [[2], [0, 0], [], [1, 1], None]
    )
    assert texts(cells) == ["{[0, 1], 1}", "nan", "nan", "{[2, 3[, 0.5; [3, 3], 0.5}", "nan"]
    assert len(sda.histograms([0, 1], [])) == len(sda.intervals([], [])) == len(sda.parse([])) == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sda.histograms([0, 1, 2], [0.5, 0.5]), "a row for each unit"),
        (lambda: sda.histograms([0, 1, 2], [[1, 1], [1]]), "Unit 1.*one more edge"),
        (lambda: sda.histograms([[0, 1]] * 2, [[1]]), "2 rows of edges but 1"),
        (lambda: sda.histograms([0, 1, 2], [[0.6, 0.4]], True), "weight -0.2"),
        (lambda: sda.histograms([0, 1], [[0.2, 1]], True), "first must be 0"),
        (lambda: sda.histograms([0, 1], [[1], ["x"]]), "Unit 1: 'x' is not a number"),
        (lambda: sda.histograms([0, 1, 2], [[1, NAN]]), "incomplete"),
        (lambda: sda.histograms([[0, 1, 2]]), "edges, weights"),
        (lambda: sda.intervals([0, 1], [2]), "2 lower bounds but 1"),
        (lambda: sda.intervals([0, 1], [2, NAN]), "Unit 1.*incomplete"),
        (lambda: sda.intervals(pd.Series([0, 1]), pd.Series([3, 2], [1, 0])), "different indexes"),
        (lambda: sda.intervals([0], [1], on_invalid="ignore"), "on_invalid must be"),
        (lambda: sda.intervals([DELAY]), "several bins"),
        (lambda: sda.intervals(*[pd.to_datetime(["2020"])] * 2), "not real numbers"),
        (lambda: sda.parse(DELAY), "as in a list"),
        (lambda: sda.Histogram([0], [1], [0]), "positive weight"),
    ],
)
def test_malformed_arguments(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.parametrize(
    ("bins", "message"),
    [
        ([(3, 1, 1)], "lower bound 3 is above the upper bound 1.*on_invalid='swap'"),
        ([(1, 3, 1), (0, 2, 1)], r"\[0, 2\] and \[1, 3\] overlap"),
        ([(0, 2, 1), (1, 1, 1)], "overlap"),
        ([(0, 1, -1), (1, 2, 2)], "weight -1"),
        ([(0, INF, 1)], "bounds="),
        ([(0, NAN, 1)], "incomplete"),
    ],
)
def test_bad_cells_are_named_or_emptied(bins, message):
    with pytest.raises(ValueError, match=f"Unit 'Faro', variable 'delay': .*{message}"):
        sda.from_long(long(*bins))
    assert sda.from_long(long(*bins), on_invalid="missing")["delay"].isna().tolist() == [
        False,
        True,
    ]


def test_repairs_on_request():
    assert sda.intervals([3], [1], on_invalid="swap")[0] == pd.Interval(1, 3, "both")
    closed = sda.from_long(long((-INF, 1, 1), (1, INF, 1)), bounds={"delay": (0, 9)})
    assert str(closed.loc["Faro", "delay"]) == "{[0, 1[, 0.5; [1, 9], 0.5}"


def test_edges_that_overlap_by_rounding_are_one_edge():
    cell = sda.from_long(long((0, 0.1 + 0.2, 1), (0.3, 1, 1))).loc["Faro", "delay"]
    assert cell.upper[0] == cell.lower[1]


def test_columns_share_no_memory_with_the_caller():
    bounds, weights = np.array([[0.0, 1, 2]]), np.array([[0.5, 0.5]])
    cells, ranges = sda.histograms(bounds, weights), sda.intervals(bounds[0], bounds[0])
    bounds[:], weights[:] = 7, 7
    assert (str(cells[0]), ranges[0].left) == ("{[0, 1[, 0.5; [1, 2], 0.5}", 0)
    with pytest.raises(ValueError, match="read-only"):
        cells[0].weight[0] = 1


@pytest.mark.parametrize(
    "text",
    [
        DELAY,
        "{[0,10), .25; [10,30), .65; [30,60), .1}",
        " { [0; 10[ , 25 ; [10; 30[ , 65; [30; 60] , 10; } ",
        "{(30, 60] (10%), [0, 1e1] (25%), ]10, 30] (65%)}",
        "{<10, 0.25; [10, 30[, 0.65; ≥30, 0.1}",
    ],
)
def test_notations(text):
    assert texts(sda.parse([text], bounds=(0, 60))) == [DELAY]


@pytest.mark.parametrize(
    "text", ["[1,5; 2,5]", "{1,5; 2,5}", "{[0, 1], 0,5}", "{[0, 1]}", "{a (1), b}", "[1, 2", "red"]
)
def test_unreadable_notation(text):
    with pytest.raises(ValueError, match="Unit 'Faro', variable 'delay': cannot read"):
        sda.parse(pd.Series([text], ["Faro"], name="delay"))


def test_parse_gives_intervals_unless_there_is_a_histogram():
    expected = sda.intervals([-1.5, NAN, NAN, 3], [2, NAN, NAN, 3])
    assert_extension_array_equal(sda.parse(["[−1.5, 2]", "", None, "3"]), expected)
    assert texts(sda.parse(["[1, 2]", DELAY])) == ["{[1, 2], 1}", DELAY]


@given(st.lists(any_cell(), min_size=1, max_size=4), st.floats(1e-20, 1e20))
def test_text_and_long_form_round_trip_exactly(cells, factor):
    frame = table([None, *(cell * [factor, factor, 1] for cell in cells)])
    assert_extension_array_equal(sda.parse(texts(frame["x0"])), frame["x0"].array)
    assert_frame_equal(sda.from_long(sda.to_long(frame)), frame)
    again = pd.read_csv(io.StringIO(frame.to_csv()), index_col=0, dtype={"x0": "histogram"})
    assert_frame_equal(again, frame)


def test_printing_rounds_and_abbreviates():
    thirds = sda.histograms([1.7e9, 1.7e9 + 0.25, 1.7e9 + 1], [[1, 2]])[0]
    assert (
        repr(thirds)
        == "{[1700000000, 1700000000.25[, 0.333333; [1700000000.25, 1700000001], 0.666667}"
    )
    many = sda.histograms(np.arange(1001), np.ones((1, 1000)))
    assert "[2, 3[, 0.001; … 994 more …; [997, 998[" in repr(many[0])
    assert DELAY in repr(sda.datasets.load_airports())


def test_long_form_keeps_order_and_names():
    frame, _ = mixed(["own", "own"], 4)
    frame.index = pd.MultiIndex.from_tuples([("b", 2), ("a", 1), ("b", 1), ("007", 0)])
    frame.columns = ["z", "a"]
    rows = sda.to_long(frame)
    assert_frame_equal(sda.from_long(rows), frame)
    shuffled = rows.sample(frac=1, random_state=0).rename(columns=str.title)
    found = sda.from_long(shuffled).loc[frame.index, frame.columns]
    assert_allclose(np.diag(sda.pairwise_distances(found, frame)), 0, atol=1e-12)
    with pytest.raises(ValueError, match="Several units"):
        sda.to_long(frame.iloc[[0, 0]])
    with pytest.raises(ValueError, match=r"lacks the columns \['weight'\]"):
        sda.from_long(rows.drop(columns="weight"))


@pytest.mark.parametrize("pair", [("x_lower", "x_upper"), ("x_MIN", "X_max"), ("LB_x", "UB_x")])
def test_from_bounds(pair):
    frame = pd.DataFrame({"kind": ["a", "b"], pair[0]: [1, 2], "t_min": 0, pair[1]: [3, 2]}, [7, 7])
    found = sda.from_bounds(frame)
    assert list(found) == ["kind", "x", "t_min"]
    assert_extension_array_equal(found["x"].array, sda.intervals([1, 2], [3, 2]))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"x_lower": 2, "x_upper": 1}, "Unit 'a', variable 'x'"),
        ({"x_lower": 1, "y_upper": 2}, "'x_lower' has no matching"),
        ({"x_lower": 1, "x_upper": 2, "x": 3}, "Two variables"),
        ({"x": 1}, "No columns pair"),
    ],
)
def test_bad_bounds(columns, message):
    with pytest.raises(ValueError, match=message):
        sda.from_bounds(pd.DataFrame(columns, ["a"]))


@pytest.mark.parametrize("kind", ["own", "long", "interval", "number"])
def test_accessor(kind):
    frame, rows = mixed([kind], 40)
    series, cells = frame["x0"].reindex(range(-1, 40)), [row[0] for row in rows]
    means = [d.moment(cell, 1) for cell in cells]
    variances = [d.moment(cell, 2, m) for cell, m in zip(cells, means, strict=True)]
    assert_allclose(series.sda.mean(), [NAN, *means])
    assert_allclose(series.sda.var(), [NAN, *variances], atol=1e-12)
    assert_allclose(series.sda.cdf(0.7), [NAN, *(d.cdf(cell, 0.7) for cell in cells)])
    levels = np.array([0, 0.4321, 1])
    assert_allclose(series.sda.quantile(levels).loc[0:], [d.quantile(c, levels) for c in cells])


def test_shape_of_a_point_is_not_silently_nan():
    series = pd.Series(sda.histograms([[0, 1], [0.1] * 4], [[1], [1, 1, 1]]), ["a", "b"], name="x")
    with pytest.warns(RuntimeWarning, match="Unit 'b', variable 'x'.*no kurtosis"):
        assert_allclose(series.sda.kurtosis(), [1.8, NAN])
    with pytest.raises(ValueError, match="between 0 and 1"):
        series.sda.quantile(50)


def test_tables_in_pandas():
    frame = mixed(["own", "interval"], 6)[0].assign(key=list("abcabc"))
    assert_frame_equal(pd.concat([frame.iloc[:2], frame.iloc[2:]]), frame)
    assert_frame_equal(pickle.loads(pickle.dumps(frame)), frame)
    assert_frame_equal(frame.groupby("key", as_index=False).first()[list(frame)], frame.iloc[:3])
    joined = pd.DataFrame({"key": ["c", "z"]}).merge(frame, how="left")
    assert texts(joined["x0"]) == texts([frame["x0"][2], frame["x0"][5], NAN])
    means = frame.groupby("key")["x0"].apply(lambda cells: cells.sda.mean().mean())
    assert_allclose(means, sda.barycenter(frame, "key")["x0"].sda.mean())
    assert frame.groupby("key")["x0"].agg(len).tolist() == [2, 2, 2]


def test_assignment_leaves_copies_alone():
    frame = table(awkward(3, 0))
    before, copies = texts(frame["x0"]), [frame.copy(), frame[:], copy.deepcopy(frame)]
    frame.loc[1, "x0"] = DELAY
    assert texts(frame["x0"]) == [before[0], DELAY, before[2]]
    assert all(texts(each["x0"]) == before for each in copies)


def test_columns_that_pandas_turned_into_objects():
    parts = [
        pd.Series(pd.arrays.IntervalArray.from_breaks([0, 2], side)) for side in ("left", "right")
    ]
    assert pd.concat(parts).sda.mean().tolist() == [1, 1]
    assert pd.concat([parts[0], pd.Series(sda.parse([DELAY]))]).sda.mean().tolist() == [1, 18.75]
    assert sda.intervals(pd.concat(parts).to_numpy()).closed == "both"


@pytest.mark.parametrize("kinds", MIXES)
def test_as_histograms(kinds):
    frame, rows = mixed(kinds, 5)
    with jax.enable_x64(True):
        whole, one = sda.as_histograms(frame), sda.as_histograms(frame["x1"])
    for i, row in enumerate(rows):
        assert_allclose(cell_of(whole, i, 1), row[1][row[1][:, 2] > 0])
        assert_array_equal(cell_of(one, i), cell_of(whole, i, 1))


def test_as_intervals():
    airports = sda.datasets.load_airports()
    assert_array_equal(sda.as_intervals(airports[["passengers"]]).upper, [[200], [300], [400]])
    assert sda.as_intervals(airports["passengers"]).lower.dtype == np.float32
    with pytest.raises(ValueError, match="Unit 'A', variable 'delay'.*as_histograms"):
        sda.as_intervals(airports)
    with pytest.raises(ValueError, match="Unit 1.*missing"):
        sda.as_histograms(column([awkward(1, 0)[0], None]))


@given(st.lists(st.floats(allow_nan=False) | st.integers(0, 9).map(lambda i: 1 + i * 2e-16)))
def test_stable_order(values):
    assert_array_equal(stable_order(np.array(values, float)), np.argsort(values, kind="stable"))
