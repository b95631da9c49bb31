"""What `layout="rsda"` writes means the same in RSDA."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import sda_jax as sda


@pytest.fixture
def path(tmp_path):
    return tmp_path / "t.csv"


def table_of(cells, units=("u", "v"), name="x"):
    return pd.DataFrame({name: cells}, units)


@pytest.mark.parametrize(
    ("table", "text"),
    [
        (
            table_of(sda.parse(["{[1e-5, 10], 1; [20, 1e17], 3}", None])),
            ';$H;x;"[0.00001, 10.0]";"[10.0, 20.0]";"[20.0, 100000000000000000.0]"\n'
            "u;$H;3;0.25;0;0.75\nv;$H;3;;;\n",
        ),
        (
            table_of(sda.modal([{"-1": 1, "$5": 3}, None]), ["O'Hare", "#2"], 'a"'),
            ';$M;"a""";-1;$5\n"O\'Hare";$M;2;0.25;0.75\n"#2";$M;2;;\n',
        ),
        (table_of([True, False], ["007", "1.10"]), "$C;x\n007;$C;TRUE\n1.10;$C;FALSE\n"),
        (table_of([1.5, np.nan], pd.Index([7, 8], name="k")), "k;$C;x\n7;$C;1.5\n8;$C;\n"),
    ],
)
def test_fields_as_r_reads_them(table, text, path):
    sda.write(table, path, layout="rsda")
    assert path.read_text() == text
    assert_frame_equal(sda.read(path), table)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (table_of(["a", "b"]), "'x' has str values"),
        (table_of(pd.date_range("2020", periods=2)), "'x' has datetime"),
        (table_of(sda.histograms([-1, 0, 1], [[1, 1]] * 2)), "'x' has the negative edge -1"),
        (table_of(sda.parse(["{[0, 0], 1; [0, 1], 1}"] * 2)), "'x' has a point mass at 0"),
        (table_of(sda.parse(["{[0, 1], 1}"] * 2)), "'x' has fewer than two bins"),
        (table_of(sda.sets([["a"], ["a"]])), "'x' has fewer than two categories"),
        (table_of(sda.sets([["a", "b"]]), ["u"]), "'x' has .* fewer than two units"),
        (table_of(sda.sets([["007"], ["1"]])), "'x' has a category .* number, '007'"),
        (table_of(sda.sets([["a"], ["=1"]])), "'x' has a name .* formula, '=1'"),
        (table_of([1, 2], name="$cost"), "marker, '.cost'"),
        (table_of([1, 2], ["u", " v"]), "index has a name .* spaces"),
        (table_of([1, 2], ["u", "NA"]), "index has a name .* missing, 'NA'"),
        (table_of([1, 2], ["u", "u"]), "index has several units named 'u'"),
        (table_of([1, 2], ["01/02/2020", "01/03/2020"]), "index has text .* dates"),
        (table_of([1, 2], [["a", "a"], ["u", "v"]]), "index has several levels"),
    ],
)
def test_what_rsda_cannot_hold_is_named(table, message, path):
    with pytest.raises(TypeError, match=f"{message}.*layout='rsda'"):
        sda.write(table, path, layout="rsda")


def test_guards_text_and_signed_edges_are_read(path):
    path.write_text(
        ';$C;t;$H;h;"[-1, 0]";"[0, 10]";$S;s;"\'""1""";$H;r;[0 : 1];[1 : 3]\n'
        "'=u;$C;a;$H;2;1;3;$S;1;1;$H;2;1;1\n"
    )
    assert [*map(str, sda.read(path).loc["=u"])] == [
        "a",
        "{[-1, 0[, 0.25; [0, 10], 0.75}",
        '{"1"}',
        "{[0, 1[, 0.5; [1, 3], 0.5}",
    ]
