"""Files as other programs and people write them."""

import re
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import sda_jax as sda

HERE = Path(__file__).parent
BOUNDS = "name,x_lower,x_upper,y\n007,1.5,2,0.5\nNA,-3,4.25,\n"
EXPECTED = pd.DataFrame(
    {"x": sda.intervals([1.5, -3], [2, 4.25]), "y": [0.5, np.nan]},
    pd.Index(["007", "NA"], name="name"),
)
SDS = """SODAS = (CONTAINS = (HEADER, INDIVIDUALS), HEADER = (title = "Cafés (2)"),
INDIVIDUALS = ((0, "AA00", "007"), (1, "AA01", "Zoë")),
VARIABLES = ((1, inter_continue, "", "AB00", "size", 0, 1, 0, 9),
  (2, continue, "", "AC00", "age", 0, 0, 0, 9),
  (3, nominal, "", "AD00", "town", 0, 0, 2, ((1, "AD01", "Porto", 0), (2, "AD02", "Faro", 0))),
  (4, mult_nominal, "", "AE00", "days", 0, 0, 2, ((1, "AE01", "Sat", 0), (2, "AE02", "Sun", 0))),
  (5, mult_nominal_Modif, "", "AF00", "drink", proba, 0, 0, 2,
     ((1, "AF01", "tea", 0), (2, "AF02", "coffee", 0)))),
RULES = (IF (3 = 1) THEN (1 = NU)),
RECTANGLE_MATRIX = (((-1:4.5), 3, 2, (1, 2), (2(0.75), 1(0.25))),
  (NU, NA, 1, (2), (1(1))))
) END"""


def named(tag, number, label):
    return f"<{tag}><num>{number}</num><name>A</name><label>{label}</label></{tag}>"


def stvar(number, label, kind, *categories):
    listed = "".join(named("list-nom", i, x) for i, x in enumerate(categories, 1))
    return f"<stvar>{named('ident', number, label)}<{kind}>{listed}</{kind}></stvar>"


def share(number, weight):
    inside = f"<no_moda>{number}</no_moda><frequency>{weight}</frequency>"
    return f"<val_list_modal>{inside}</val_list_modal>"


XML = f"""<assofile><individus>{named("stindiv", 0, "007")}{named("stindiv", 1, "Zoë")}</individus>
<variables>{stvar(1, "size", "inter-cont")}{stvar(2, "age", "continue")}
{stvar(3, "town", "nominal", "Porto", "Faro")}{stvar(4, "days", "mult_nominal", "Sat", "Sun")}
{stvar(5, "drink", "mult_nominal_Modif", "tea", "coffee")}</variables><rules>IF</rules>
<indiv_mat><ligmat><valmat><val_interv><pmin>-1</pmin><pmax>4.5</pmax></val_interv></valmat>
<valmat><val_conti>3</val_conti></valmat><valmat><val_nomina>2</val_nomina></valmat>
<valmat><val_modal>1</val_modal><val_modal>2</val_modal></valmat>
<valmat>{share(2, 0.75)}{share(1, 0.25)}</valmat></ligmat>
<ligmat><valmat><NU>NU</NU></valmat><valmat><NA>NA</NA></valmat>
<valmat><val_nomina>1</val_nomina></valmat><valmat><val_modal>2</val_modal></valmat>
<valmat>{share(1, 1)}</valmat></ligmat></indiv_mat></assofile>"""


@pytest.fixture
def read(tmp_path):
    def read(text, file="t.csv", saved="utf-8", **options):
        (tmp_path / file).write_bytes(text.encode(saved))
        return sda.read(tmp_path / file, **options)

    return read


def texts(row):
    return [None if pd.isna(cell) else str(cell) for cell in row]


@pytest.mark.parametrize(
    "text",
    [
        BOUNDS,
        BOUNDS.replace(",", ";").replace(".", ","),
        "\ufeff" + BOUNDS.replace("\n", "\r\n\r\n"),
        "Cafés,,,\n\n" + BOUNDS + ",,,\n",
        BOUNDS.replace("x_lower", "x_MIN").replace("x_upper", "x_Max"),
        BOUNDS.replace("x_lower", "LB_x").replace("x_upper", "UB_x").replace(",", "\t"),
        'name,x,y\n007,"[1.5, 2]",0.5\nNA,[−3; 4.25],NA\n',
        'name;x;y\n007;"[1,5; 2]";0,5\nNA;[-3, 4,25];\n',
        "name;$I;x;x;$C;y\n007;$I;1.5;2;$C;0,5\nNA;$i;-3;4.25;$C;NA\n",
    ],
)
def test_one_table_however_it_is_saved(text, read):
    assert_frame_equal(read(text), EXPECTED)


@pytest.mark.parametrize(
    "day", ["2013-01-21", "21.01.2013", "1/21/2013", "21 Jan 2013", '"January 21, 2013"']
)
def test_dates_in_any_spelling(day, read):
    assert read(f"day,x\n{day},1\n").index[0] == pd.Timestamp("2013-01-21")


def test_long_integers_keep_every_digit(read):
    table = read(f",a,b\nu,{2**59 + 1},{10**20 + 1}\nv,,1\n")
    assert table.loc["u"].tolist() == [2**59 + 1, str(10**20 + 1)]


def test_rsda_without_a_header_for_the_units(read):
    table = read("$M;m;a;b;$S;s;a;b;$H;h;M1;M2;$C;c\nu;$M;2;1;3;$S;2;0;1;$H;2;0.5;0.5;$C;1.234\n")
    assert texts(table.loc["u"]) == ["{a (0.25), b (0.75)}", "{b}", "{M1 (0.5), M2 (0.5)}", "1.234"]


def test_the_units_column_can_be_chosen(read):
    text = "year,x\n2013,[1; 2]\n2014,[2; 3]\n"
    assert read(text).columns.tolist() == ["year", "x"]
    assert read(text, index="year").index.tolist() == [2013, 2014]
    assert read(BOUNDS, index=False)["name"].tolist() == ["007", "NA"]
    assert read(BOUNDS, layout="notation").shape == (2, 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BOUNDS + "z,1", "line 4 has fewer fields"),
        (BOUNDS.replace("4.25", "4 kg"), "record 2, column 'x_upper': '4 kg' is not a number"),
        (',x\na,"{[0, 1], 0.5; [1, 2"\n', "Unit 'a', variable 'x': cannot read"),
        (',x\na,"[1,5; 2,5]"\n', "Unit 'a', variable 'x': cannot read.*decimal points"),
        (",x,x\na,1,2\n", "column 2 needs a name of its own"),
        (";$I;x;x\na;$C;1;2\n", "Unit 'a', variable 'x'.*repeat the marker"),
        (";$M;m;a\nu;$M;2;1\n", "count differs"),
        ("a_l,a_u,b_l,b_u\n2,1,2,1\n", "variable 'a'.*on_invalid.*faults in 'b' too"),
        ("unit,variable,lower,upper,weight,note\na,x,0,1,1,z\n", r"Remove \['note'\]"),
    ],
)
def test_malformed_text(text, message, read):
    with pytest.raises(ValueError, match=f"t.csv.*{message}"):
        read(text)


def test_workbooks(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "t.xlsx"
    for row in (
        ["Cafés"],
        [],
        ["name", "x_lower", "x_upper", "y"],
        ["007", 1.5, 2, 0.5],
        [],
        ["NA", -3, 4.25],
    ):
        book.active.append(row)
    book.create_sheet("empty")
    book.save(path)
    assert_frame_equal(sda.read(path), EXPECTED)
    book["empty"].append(["a", "b"])
    book.save(path)
    with pytest.raises(ValueError, match=r"\['Sheet', 'empty'\].*name="):
        sda.read(path)
    assert_frame_equal(sda.read(path, name="Sheet"), EXPECTED)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(ValueError, match="workbook"):
        sda.read(path)


def test_numbers_stored_as_text_in_a_workbook(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "t.xlsx"
    for row in (["name", "x", "y"], ["1.100", 1.234, "1.234"], ["b", 2, 700]):
        book.active.append(row)
    book.save(path)
    with pytest.raises(ValueError, match="column 'y': '1.234' may have .* thousands"):
        sda.read(path)
    book.active["C3"] = "0.5"
    book.save(path)
    assert sda.read(path).loc["1.100"].tolist() == [1.234, 1.234]


@pytest.mark.parametrize(("text", "file"), [(SDS, "t.sds"), (XML, "t.xml")], ids=["sds", "xml"])
def test_sodas(text, file, read):
    table = read(text, file)
    assert texts(table.loc["007"]) == [
        "[-1.0, 4.5]",
        "3.0",
        "Faro",
        "{Sat, Sun}",
        "{coffee (0.75), tea (0.25)}",
    ]
    assert texts(table.loc["Zoë"]) == [None, None, "Porto", "{Sun}", "{tea (1)}"]
    assert "IF" in table.attrs["sodas"]["rules"]
    assert table.attrs["sodas"]["not_applicable"] == {"size": ["Zoë"]}
    assert_frame_equal(read(text, file, "latin-1", encoding="latin-1"), table)
    with pytest.raises(ValueError, match="encoding="):
        read(text, file, "latin-1")
    with pytest.raises(ValueError, match="line .*cut off"):
        read(text[:-60], file)
    with pytest.raises(ValueError, match="Unit '007', variable 'town'"):
        read(text.replace("3, 2, (1", "3, 5, (1").replace("nomina>2", "nomina>5"), file)


def test_entities_and_deep_nesting_are_refused(read):
    with pytest.raises(ValueError, match="DOCTYPE"):
        read('<!DOCTYPE a [<!ENTITY b "c">]>' + XML.replace("007", "&b;"), "t.xml")
    with pytest.raises(ValueError, match="nested"):
        read("(" * 10**5, "t.sds")


def test_r_data(tmp_path):
    with pytest.raises(ValueError, match="'frame'.*name="):
        sda.read(HERE / "tables.rda")
    frame = sda.read(HERE / "tables.rda", name="frame")
    assert texts(frame.loc["007"]) == [
        "[1.0, 2.0]",
        "[1.5, 2.0]",
        "{[0, 1], 1}",
        '{"<0" (0.25), ">=0" (0.75)}',
        "Zoë",
        "3.0",
    ]
    assert texts(frame.loc["b"])[-2:] == [None, None]
    assert texts(sda.read(HERE / "rsda.rds").loc["a"]) == [
        "[1.0, 2.0]",
        "{x (0.25), y (0.75)}",
        "{x, y}",
        "{[0, 1[, 0.25; [1, 3], 0.75}",
    ]
    matrix = sda.read(HERE / "tables.rda", name="matrix")
    assert matrix.loc[["a", "b"], ["x", "y"]].map(lambda x: x.lower[0]).to_numpy().tolist() == [
        [1, 3],
        [2, 4],
    ]
    assert matrix.loc["a", "x"].weight.tolist() == [0.25, 0.75]
    assert texts(sda.read(HERE / "tables.rda", name="midpoints").loc["b"]) == ["[4.5, 5.5]"]
    (cut := tmp_path / "cut.rda").write_bytes((HERE / "tables.rda").read_bytes()[:-60])
    with pytest.raises(ValueError, match="cut off"):
        sda.read(cut)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "rdata", None)
    with pytest.raises(ModuleNotFoundError, match=r"sda-jax\[r\]"):
        sda.read(HERE / "rsda.rds")


def test_an_interval_time_series_from_r():
    table = sda.read(HERE / "frames.rda", name="series")
    assert table.index.equals(pd.DatetimeIndex(["1969-12-31", "2020-02-29"]))
    assert texts(table.iloc[0]) == [
        "[1.0, 2.0]",
        None,
        "2020-07-01 12:00:00.250000+01:00",
        "1970-01-01 00:00:00+00:00",
        "True",
    ]
    assert texts(table.iloc[1]) == ["[3.0, 4.0]", "1970-01-02 00:00:00", None, None, None]
    assert list(sda.read(HERE / "frames.rda", name="repeated")) == ["date", "range"]


def test_cells_as_r_data_sets_spell_them():
    table, trees = sda.read(HERE / "frames.rda", name="spelled"), "{oak (0.25), pine (0.75)}"
    assert texts(table.iloc[0]) == [
        trees,
        "[23.5, 24.5]",
        trees,
        trees,
        "{1 (0.25), 3 (0.75)}",
        "1",
    ]
    assert texts(table.iloc[1]) == ["{oak (1)}", None, "{oak (1)}", None, None, None]


def test_r_text_in_another_encoding():
    with pytest.raises(ValueError, match="encoding="):
        sda.read(HERE / "frames.rda", name="latin")
    assert sda.read(HERE / "frames.rda", "cp1252", name="latin")["town"].item() == "São"


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("open,High,Low,close", ["open", "range", "close"]),
        ("x_mean,x_high,x_low,y_medium", ["x_mean", "x", "y_medium"]),
        ("low,high,x_min,x_max", ["range", "x"]),
        ("x_medium,x_high,x_low,y", None),
        ("Moderate,High,Low,y", None),
        ("x_very_high,x_high,x_low,x_very_low", None),
        ("x,x_high,x_low,y", None),
        ("a,x_high,y_low,b", None),
    ],
)
def test_low_and_high_are_bounds_unless_they_are_levels(header, names, read, tmp_path):
    values = [1, 2, 1, 2]
    table = read(f"{header}\n{','.join(map(str, values))}\n")
    assert list(table) == (names or header.split(","))
    plain = pd.DataFrame([values], columns=header.split(","))
    if names:
        assert table[names[1]].item() == pd.Interval(1, 2, "both")
        assert_frame_equal(sda.from_bounds(plain), table)
    sda.write(plain, tmp_path / "plain.csv")
    assert_frame_equal(sda.read(tmp_path / "plain.csv"), plain)


def test_low_and_high_that_are_not_numbers_stay(read):
    table = read(",x_low,x_high,low,high\na,[1; 2],[3; 4],True,False\n")
    assert texts(table.loc["a"]) == ["[1.0, 2.0]", "[3.0, 4.0]", "True", "False"]


def test_sodas_spells_continuous_in_two_ways(read):
    assert read(SDS.replace("(2, continue", "(2, continu"), "t.sds")["age"].iloc[0] == 3


def test_an_empty_number_in_asso_is_named_and_not_read_as_zero(read):
    text, count = re.subn("<val_conti>[^<]*", "<val_conti>", XML)
    assert count
    with pytest.raises(ValueError, match="Unit '007', variable 'age'.* is no number"):
        read(text, "t.xml")
