"""Modal cells and sets: notation, aggregation, statistics, distances and conversions."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist, directed_hausdorff

import sda_jax as sda
from tests import definitions as d
from tests.samples import MIXES, with_categories

SHARES = [
    "{British (0.25), Lufthansa (0.4), Air France (0.35)}",
    "{British (0.1), Lufthansa (0.15), Air France (0.6), Iberia (0.15)}",
    "{Lufthansa (0.3), Air France (0.5), Iberia (0.2)}",
]


def texts(column):
    return [None if pd.isna(cell) else str(cell) for cell in column]


@pytest.mark.parametrize(
    ("given", "dtype", "printed"),
    [
        (SHARES, "modal", SHARES),
        (
            ["{ Red (30%), Black (70%) }", "NA", "Red"],
            "modal",
            ["{Red (0.3), Black (0.7)}", None, "{Red (1)}"],
        ),
        (["{2, 1, 2}", "{−3; 1e2}", "4", "{}"], "number_set", ["{1, 2}", "{-3, 100}", "{4}", None]),
        (
            ["{b, a}", "{007}", '{"x, y", NA}'],
            "category_set",
            ["{b, a}", '{"007"}', '{"x, y", NA}'],
        ),
    ],
)
def test_notation(given, dtype, printed):
    column = sda.parse(given)
    assert (column.dtype.name, texts(column)) == (dtype, printed)


@given(st.lists(st.lists(st.text(), min_size=1, max_size=3, unique=True), min_size=1, max_size=3))
def test_any_name_reads_back(names):
    for column in (sda.sets(names), sda.modal([dict.fromkeys(x, 1) for x in names])):
        assert sda.parse(texts(column)).equals(column)


def test_constructors_agree_and_order_does_not_matter():
    frame = pd.DataFrame({"a": [1, 0, 0], "b": [3, 2, 0]})
    expected = sda.modal([{"b": 75, "a": 25}, "b", None])
    assert sda.modal(frame).equals(expected)
    assert sda.modal(frame.to_numpy(), ["a", "b"]).equals(expected)
    assert sda.sets(frame).equals(sda.sets([["b", "a"], {"b"}, []]))
    assert expected[0] == sda.Modal("{a (1), b (3)}")
    assert (expected[0].to_dict(), "a" in expected[1]) == ({"b": 0.75, "a": 0.25}, False)
    assert sda.NumberSet([2, 1]).members == (1, 2)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: sda.modal([[1, 1], [1, -1]], ["a", "b"]), "Unit 1: a weight is missing, negative"),
        (lambda: sda.modal([[1, np.nan]], ["a", "b"]), "Unit 0: a weight is missing"),
        (lambda: sda.modal([[1, 1]], ["a", "a"]), "Unit 0: a category is there twice"),
        (lambda: sda.modal([[1, 1]], ["a"]), "each of the 1 categories"),
        (lambda: sda.sets([[1], [np.inf]]), "Unit 1: a member is missing, infinite"),
        (lambda: sda.sets([["a", None]]), "no name"),
        (lambda: sda.parse(["{a (0,5), b (0,5)}"]), "Unit 0: cannot read"),
        (lambda: sda.parse(["{1,5, 2,5}"]), "Unit 0: cannot read"),
        (lambda: sda.parse(["{a, b}", "[1, 2]"]), "Unit 0: cannot read"),
    ],
)
def test_bad_cells(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_aggregate(tmp_path):
    records = pd.DataFrame(
        {
            "k": list("aaaabc"),
            "x": ["u", "v", "v", None, "v", None],
            "n": [2, 1, 2, 3, 7, 7],
            "w": [2, 1, 1, 0, 1, 1],
        }
    )
    records.to_csv(path := tmp_path / "records.csv", index=False)
    for data in (records, path):
        table = sda.aggregate(data, "k", modal="x", sets="n", weights="w")
        assert texts(table["x"]) == ["{u (0.5), v (0.5)} (n=3, mass=4)", "{v (1)} (n=1)", None]
        assert texts(table["n"]) == ["{1, 2}", "{7}", "{7}"]
    table = sda.aggregate(records, "k", modal="n", sets="x")
    assert texts(table.loc["a"]) == ["{1 (0.25), 2 (0.5), 3 (0.25)} (n=4)", "{u, v}"]


def test_statistics_treat_categories_as_their_weights():
    (table, points), labels = with_categories(MIXES[4], 12), np.arange(12) % 3
    table["numbers"] = sda.sets([range(i % 3 + 1) for i in range(12)])
    atoms = [np.array([[x, x, 1.0] for x in range(i % 3 + 1)]) for i in range(12)]
    points = np.hstack([points, d.points(atoms)])
    assert_allclose(
        sda.pairwise_distances(table[:5], table[3:]), cdist(points[:5], points[3:]), atol=1e-9
    )
    assert_allclose(sda.inertia(table, labels).within, d.within(points, labels))
    centres = sda.barycenter(table, labels)
    assert centres.dtypes.iloc[3:].astype(str).tolist() == ["modal"] * 3 + ["histogram"]
    assert_allclose(
        sda.pairwise_distances(centres, table),
        cdist(pd.DataFrame(points).groupby(labels).mean(), points),
    )
    assert sda.pool(table, labels)["set"].equals(centres["set"])
    for refusing in (
        sda.cov,
        lambda x: sda.pairwise_distances(x, metric="wasserstein"),
        sda.IntervalGaussian().fit,
    ):
        with pytest.raises(TypeError, match="Variable 'modal' holds"):
            refusing(table[["modal"]])


def test_describe():
    summary = sda.describe(
        pd.DataFrame({"x": [1.0, 2, 3], "shares": sda.parse(SHARES), "name": "a"})
    )
    assert summary.columns.tolist() == ["x", "shares"]
    assert summary["shares"][["count", "categories", "top"]].tolist() == [3, 4, "Air France"]
    assert summary["shares"]["top_share"] == pytest.approx(1.45 / 3)


@pytest.mark.parametrize(
    ("metric", "intervals", "sets"),
    [
        ("hausdorff", [3, 9], [1, 1]),
        ("ichino_yaguchi", [2.5, 7.5], [1.5, 1.5]),
        ("gowda_diday", [2 / 10 + 6 / 7, 9 / 10 + 8 / 10], [4 / 4, 4 / 3]),
    ],
)
def test_set_distances(metric, intervals, sets):
    table = pd.DataFrame(
        {"i": sda.intervals([0, 2, 9], [4, 7, 10]), "s": sda.sets(["{a, b}", "{b, c, d}", "{e}"])}
    )
    assert_allclose(sda.pairwise_distances(table[["i"]], metric=metric)[0], [0, *intervals])
    both = sda.pairwise_distances(table[:1], table, metric=metric, power=2)
    assert_allclose(both.loc[0], [0, *np.hypot(intervals, sets)])
    with pytest.raises(TypeError, match="'m' has weights"):
        sda.pairwise_distances(table.assign(m=sda.parse(SHARES)), metric=metric)


def test_hausdorff_between_sets_of_numbers():
    cells = [np.random.default_rng(i).normal(size=(i + 1, 1)) for i in range(10)]
    expected = [
        [max(directed_hausdorff(a, b)[0], directed_hausdorff(b, a)[0]) for a in cells]
        for b in cells
    ]
    column = sda.sets([x[:, 0] for x in cells])
    assert_allclose(sda.pairwise_distances(column, metric="hausdorff"), expected)


def test_conversions():
    delay = pd.Series(
        sda.parse(["{[0, 10[, 0.25; [10, 30[, 0.5; [30, 60], 0.25}", None]), name="delay"
    )
    assert texts(delay.sda.to_intervals((0.25, 0.75))) == ["[10.0, 30.0]", None]
    assert texts(delay.sda.rebin([0, 20, 60])) == ["{[0, 20[, 0.5; [20, 60], 0.5}", None]
    assert delay.sda.rebin(2).equals(delay.sda.rebin([0, 20, 60]))
    modal = delay.sda.to_modal()
    assert texts(modal) == ['{"[0, 10[" (0.25), "[10, 30[" (0.5), "[30, 60]" (0.25)}', None]
    assert modal.sda.to_histograms().equals(delay)
    typed = pd.Series(sda.modal(["{>30 (1), 10-30 (2), <10 (1)}", None]), name="delay")
    assert typed.sda.to_histograms(bounds=(0, 60)).equals(delay)
    with pytest.raises(ValueError, match="Unit 0, variable 'delay'.*bounds="):
        typed.sda.to_histograms()
    with pytest.raises(ValueError, match="Unit 0: cannot read 'Air France'"):
        pd.Series(sda.parse(SHARES)).sda.to_histograms()
    with pytest.raises(ValueError, match="outside the edges"):
        delay.sda.rebin([0, 20])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["{oak, 0.25; pine, 0.75}", "{oak, 5}"], [{"oak": 0.25, "pine": 0.75}, {"oak": 1}]),
        (["{red oak,25%;pine,75%}"], [{"red oak": 0.25, "pine": 0.75}]),
        (["{1, 0.25; 2, 0.75}", "{3, 1}"], [{"1": 0.25, "2": 0.75}, {"3": 1}]),
        (["{{1,2}, 0.25; {>=6}, 0.75}"], [{"{1,2}": 0.25, "{>=6}": 0.75}]),
        (["{oak, 1}", "{pine, 1.0}"], [{"oak": 1}, {"pine": 1}]),
    ],
)
def test_textbook_notation_of_modal_cells(cells, expected):
    assert [cell.to_dict() for cell in sda.parse(cells)] == expected


def test_textbook_notation_leaves_sets_and_decimal_commas_alone():
    assert sda.parse(["{oak, 1}", "{oak, pine}"])[0].members == ("oak", "1")
    assert sda.parse(["{3, 1}"])[0].members == (1, 3)
    assert sda.modal(["{0, 1}"])[0].to_dict() == {"0": 0.5, "1": 0.5}
    assert sda.parse(["[0 : 10]"])[0] == pd.Interval(0, 10, "both")
    assert sda.parse(["{[0:10], 1; [10 : 30], 3}"])[0] == sda.Histogram([0, 10], [10, 30], [1, 3])
    with pytest.raises(ValueError, match="decimal points"):
        sda.parse(["{1,5; 2,5}"])
