"""Pictures show the right numbers, and users' text as it is."""

import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from numpy.testing import assert_allclose

import sda_jax as sda
from sda_jax import plot
from tests.samples import MIXES, interval_table, with_categories

# As mathematics, this would fail to render.
NAME = r"$\x$ <b>"


def rendered(ax):
    ax.figure.savefig(io.BytesIO(), dpi=30)
    return "\n".join(text.get_text() for text in ax.figure.findobj(Text))


@pytest.fixture(scope="module")
def table():
    frame = with_categories(MIXES[4], 30)[0].rename(columns={"x0": NAME}, index={0: NAME})
    return frame.assign(i=sda.intervals(np.arange(30), np.arange(30) + 2), single=NAME)


def test_the_lessons_tables_are_typed_printed_plotted_and_stored(tmp_path):
    typed = {
        "Price": ["[27806, 33596]", None, None],
        "Colour": ["{ Red (30%), Black (70%) }", None, None],
        "Passengers": ["[150, 200]", "[180, 300]", "[200, 400]"],
        "Companies": ["{1, 2}", "{1, 2, 3}", "{1, 3}"],
        "Delay": [
            f"{{[0, 10[, {a}; [10, 30[, {b}; [30, 60], {c}}}"
            for a, b, c in [(0.25, 0.65, 0.1), (0.45, 0.3, 0.25), (0.75, 0.2, 0.05)]
        ],
        "Shares": ["{British (0.25), Lufthansa (0.4), Air France (0.35)}", None, "{Iberia (1)}"],
    }
    lesson = pd.DataFrame({name: sda.parse(x) for name, x in typed.items()}, list("ABC"))
    assert all(typed[name][0] in lesson.to_string() for name in ("Companies", "Delay"))
    assert str(lesson.loc["A", "Shares"]) == typed["Shares"][0]
    assert "{Lufthansa (0.4), Air France (0.35), … 1 more}" in lesson.to_string()
    assert {"Lufthansa", "27800", "60"} <= set(rendered(plot.table(lesson)).split("\n"))
    for name in ("t.csv", "t.parquet"):
        sda.write(lesson, tmp_path / name)
        assert sda.read(tmp_path / name).equals(lesson)


def test_users_text_stays_text(table):
    given, groups = plt.subplots()[1], pd.Series([NAME, "_b"] * 15, table.index, name=NAME)
    assert plot.table(table, max_units=30, ax=given) is given
    for ax in (
        given,
        plot.quantiles(table[NAME], groups),
        plot.rectangles(table[["i", "x2"]].rename(columns={"i": NAME}), by=groups),
        plot.predictions(table[NAME], table["x1"]),
        plot.prototypes(sda.KMeans(2).fit(table)),
        plot.dendrogram(sda.AgglomerativeClustering(3).fit(table)),
        plot.tree(sda.DivisiveClustering(3).fit(table[[NAME]])),
    ):
        assert NAME in rendered(ax)
    html = pd.DataFrame({"x": sda.sets([["$x$", "<b>"]])})._repr_html_()
    assert "<b>" not in html
    assert "$x$" not in html


def test_a_sample_is_drawn_but_the_barycenter_is_of_all():
    column = sda.datasets.make_histograms(3000, 1, random_state=0)["x0"]
    ax = plot.quantiles(column)
    assert "200 of 3,000 units" in rendered(ax)
    levels, values = ax.lines[-1].get_data()
    assert_allclose(
        values, sda.barycenter(column.to_frame())["x0"].sda.quantile(levels).iloc[0], atol=1e-9
    )


def test_boxes_are_the_intervals():
    ax = plot.rectangles(
        pd.DataFrame({"x": sda.intervals([1, None], [2, None]), "y": sda.intervals([3, 0], [5, 1])})
    )
    (box,) = ax.collections[0].get_paths()
    assert box.get_extents().extents.tolist() == [1, 3, 2, 5]
    with pytest.raises(ValueError, match="30 groups"):
        plot.rectangles(interval_table(np.zeros((30, 4))), by=np.arange(30))


def test_criteria_and_distances():
    y = np.random.default_rng(0).normal(size=(2000, 4))
    y[5] = 30
    table = interval_table(y).rename(index={5: NAME})
    mixture = sda.IntervalMixture(range(1, 3), True, n_init=16).fit(table[6:106])
    assert plot.bic(mixture).lines[-1].get_xydata().tolist() == [
        [mixture.n_components_, mixture.bic_]
    ]
    robust = sda.RobustIntervalGaussian().fit(table)
    assert "C4" in rendered(plot.bic(robust))
    ax = plot.distances(robust)
    assert NAME in rendered(ax)
    assert_allclose(ax.lines[1].get_ydata(), robust.distances_[robust.outliers_])


def test_a_fan_shows_the_quantiles_of_a_series_and_its_forecast():
    months = pd.period_range("2020-01", periods=9, freq="M", name=NAME)
    y = pd.Series(sda.intervals(np.arange(9), np.arange(9) + 4), months, name=NAME)
    ax = plot.fan(y[:8], y[8:], shares=0.5)
    assert_allclose(ax.lines[0].get_ydata(), np.arange(8) + 2)
    heights = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert (heights.min(), heights.max(), *ax.lines[1].get_ydata()) == (1, 10, 10)
    assert {NAME, "forecast"} <= set(rendered(ax).split("\n"))


def test_default_cells_are_drawn_smooth():
    records = pd.DataFrame({"g": 0, "x": np.random.default_rng(0).normal(size=2000)})
    ax = plot.table(sda.aggregate(records, by="g", histograms=["x"]))
    heights = ax.collections[0].get_paths()[0].vertices[1:-2, 1]
    assert np.abs(np.diff(heights)).max() < 0.08 * np.ptp(heights)
