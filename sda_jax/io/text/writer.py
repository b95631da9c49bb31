"""Tables as CSV or TSV: in notation, as pairs of bounds, with a row for each bin, or for RSDA."""

import re
from collections.abc import Hashable
from typing import TextIO

import pandas as pd
import pyarrow as pa

from sda_jax.io.text.fields import fields_of, names_units, number_fields
from sda_jax.io.text.layout import LAYOUTS, UNIT_MARK, TextColumn, has_unit_mark, type_for_layout
from sda_jax.io.text.rsda_writer import r_would_convert, rsda_columns, rsda_unit_fields
from sda_jax.runtime import check_choice
from sda_jax.tables.layouts import is_bound, to_long
from sda_jax.tables.text.delimited import last_record
from sda_jax.tables.text.guards import guarded
from sda_jax.tables.text.totals import is_label, totals_row
from sda_jax.variables import HISTOGRAM, INTERVAL, column_of, ends, label, type_of

# A spreadsheet may split at any of the usual delimiters, so all of them need quotes.
_SPECIAL = re.compile(r'[",;|\t\n]')
# In R, an apostrophe opens a quotation too, and # a comment.
_SPECIAL_IN_R = re.compile(r"""[",;|\t\n'#]""")


def _cannot_hold(layout: str, series: pd.Series) -> TypeError:
    """The error for a variable whose type has no place in a layout."""
    return TypeError(
        f"Variable {label(series.name)} holds {series.dtype} values, which layout={layout!r} "
        "cannot hold. Use layout='notation', or leave it out."
    )


def _variable_header(name: Hashable) -> str:
    """A variable's name, written so that no reader takes it for a bound, a bin or the units."""
    text = str(name)
    return guarded(text, always=text.lower() == "variable" or is_bound(text) or has_unit_mark(text))


def _long_columns(table: pd.DataFrame) -> list[TextColumn]:
    """The columns of a table of histograms, with a row for each bin."""
    for _, series in table.items():
        if type_for_layout(series) != HISTOGRAM:
            raise _cannot_hold("long", series)
    if table.index.nlevels > 1:
        raise TypeError("layout='long' takes one name for each unit. Use layout='notation'.")
    long = to_long(table)
    numbers = long.columns.drop(["unit", "variable"])
    return [
        TextColumn("unit", fields_of(long["unit"], names=True)),
        TextColumn("variable", long["variable"].map(str).map(guarded)),
        *(TextColumn(name, number_fields(long[name])) for name in numbers),
    ]


def _unit_column(table: pd.DataFrame, level: int, layout: str) -> TextColumn:
    """A level of the index. Its header is marked if a reader might take it for a variable."""
    name = table.index.names[level]
    header = "" if name is None else guarded(str(name))
    if layout == "rsda":
        fields, recognised = rsda_unit_fields(table.index), True
    else:
        fields = fields_of(table.index.get_level_values(level).to_series(), names=True)
        recognised = table.index.nlevels == 1 and names_units(header, fields)
    unambiguous = header == _variable_header(name) and str(name) not in map(str, table.columns)
    if recognised and (unambiguous or not header):
        return TextColumn(header, fields)
    return TextColumn(f"{header} {UNIT_MARK}".strip(), fields)


def _variable_columns(series: pd.Series, layout: str) -> list[TextColumn]:
    """The columns of one variable, in a layout that has a row for each unit."""
    if layout == "rsda":
        return rsda_columns(series)
    if layout == "bounds":
        variable_type = type_of(series)
        if variable_type == INTERVAL:
            stem = guarded(str(series.name))
            lower, upper = ends(column_of(series).cells)
            return [
                TextColumn(f"{stem}_lower", number_fields(lower)),
                TextColumn(f"{stem}_upper", number_fields(upper)),
            ]
        if variable_type is not None and not variable_type.single_valued:
            raise _cannot_hold(layout, series)
    return [TextColumn(_variable_header(series.name), fields_of(series))]


def _wide_columns(table: pd.DataFrame, layout: str) -> list[TextColumn]:
    """The columns of a table with a row for each unit."""
    columns = [_unit_column(table, level, layout) for level in range(table.index.nlevels)]
    for _, series in table.items():
        columns += _variable_columns(series, layout)
    return columns


def _guard_totals(columns: list[list[str]]) -> None:
    """Mark the labels of a last unit that would be taken for a row of totals."""
    rows_from_the_end = map(list, zip(*map(reversed, columns), strict=True))
    if not any(map(is_label, last_record(rows_from_the_end))):
        return
    row = totals_row([pa.chunked_array([[x or None for x in y]], pa.string()) for y in columns])
    if row is None:
        return
    for fields in columns:
        if is_label(fields[row]):
            fields[row] = guarded(fields[row], always=True)


def write_delimited(table: pd.DataFrame, file: TextIO, layout: str, tabs: bool) -> None:
    """Write a table in one of the `LAYOUTS`, with `tabs` or with the layout's usual delimiter."""
    check_choice("layout", layout, LAYOUTS)
    if not table.shape[1]:
        raise ValueError("The table has no variables to write.")
    columns = _long_columns(table) if layout == "long" else _wide_columns(table, layout)
    header = [column.header for column in columns]
    fields = [column.fields.to_numpy(object, na_value="").tolist() for column in columns]
    if layout == "rsda":
        delimiter, special = ";", _SPECIAL_IN_R
        if r_would_convert(columns[0].fields):
            del header[0]
    else:
        delimiter, special = ",", _SPECIAL
        _guard_totals(fields)
    if tabs:
        delimiter = "\t"
    for row in [header, *zip(*fields, strict=True)]:
        quoted = ('"' + x.replace('"', '""') + '"' if special.search(x) else x for x in row)
        file.write(delimiter.join(quoted) + "\n")
