"""CSV and TSV, in notation, as pairs of bounds, or with a row for each bin."""

import re
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import pandas as pd
import pyarrow as pa

from sda_jax.aggregation.records import locate
from sda_jax.io import rsda, rsda_writing
from sda_jax.io.fields import (
    bounds_from,
    fields_of,
    holds_numbers,
    names_from,
    names_units,
    number_fields,
    values_from,
)
from sda_jax.io.reading import ReadOptions, assemble
from sda_jax.runtime import check_choice
from sda_jax.tables.layouts import LONG, bound_pairs, from_long, is_bound, to_long
from sda_jax.tables.text.delimited import TextFile, last_record, read_text
from sda_jax.tables.text.guards import guarded, unguarded
from sda_jax.tables.text.totals import is_label, totals_row, without_totals
from sda_jax.variables import RECORD_FIELDS, RaggedArray, column_of, ends, kind_of, label

LAYOUTS = ("rsda", "long", "bounds", "notation")
# It follows the header of a column that names the units, if nothing else would show that.
_UNIT = "[unit]"
# A spreadsheet may split at any of the usual delimiters, so all of them need quotes.
_SPECIAL = re.compile(r'[",;|\t\n]')
# In R, an apostrophe opens a quotation too, and # a comment.
_SPECIAL_IN_R = re.compile(r"""[",;|\t\n'#]""")


def keyed(header: list[str]) -> dict[str, int]:
    """A distinct key for each column: its name, with its number if that repeats or is empty."""
    repeated = pd.Index(header).duplicated(keep=False)
    return {f"{x} ({j + 1})" if repeated[j] or not x else x: j for j, x in enumerate(header)}


def _layout_of(header: list[str]) -> str | None:
    """The layout that a header shows. Bounds and notation are told apart column by column."""
    if rsda.has_markers(header):
        return "rsda"
    return "long" if {name.lower() for name in header} >= set(LONG) else None


def _without_mark(header: str) -> str:
    return header[: -len(_UNIT)].strip() if header.casefold().endswith(_UNIT) else header


def _index_columns(file: TextFile, layout: str | None, wanted: Any) -> list[int]:
    header = file.header
    if wanted is False:
        return []
    if wanted is not None:
        names = [unguarded(_without_mark(name)) for name in header]
        return list(
            locate(wanted if isinstance(wanted, list) else [wanted], file.path, names).values()
        )
    if layout == "rsda":
        return list(range(rsda.first_marker(header)))
    marked = [j for j, name in enumerate(header) if name.casefold().endswith(_UNIT)]
    return marked or [0] * (len(header) > 1 and names_units(header[0], file.text(0)))


def _read_long(file: TextFile, options: ReadOptions) -> pd.DataFrame:
    optional = [name for name in RECORD_FIELDS if name in map(str.lower, file.header)]
    positions, keys = locate([*LONG, *optional], file.path, file.header), list(file.columns)
    if extra := [x for j, x in enumerate(file.header) if x and j not in positions.values()]:
        allowed = [*LONG, *RECORD_FIELDS]
        raise ValueError(f"a row for each bin has only the columns {allowed}. Remove {extra}.")
    frame = {name: file.numbers(keys[positions[name]]) for name in [*LONG[2:], *optional]}
    frame["unit"] = names_from(file.text(positions["unit"]))
    frame["variable"] = file.text(positions["variable"]).map(unguarded, na_action="ignore")
    return from_long(pd.DataFrame(frame), **options.repairs()).rename_axis(index=None)


def table_from(file: TextFile, options: ReadOptions) -> pd.DataFrame:
    """The table that a file's fields hold."""
    file = without_totals(file, options.totals)
    header, keys = file.header, list(file.columns)
    if (layout := options.layout or _layout_of(header)) == "long":
        return _read_long(file, options)
    named = _index_columns(file, layout, options.index)
    levels = [names_from(file.text(j)) for j in named] or [pd.RangeIndex(len(file.text(0)))]
    titles = [_without_mark(header[j]) for j in named]
    units = pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else levels[0]
    units = units.set_names([unguarded(x) if x else None for x in titles] or [None])
    if layout == "rsda":
        return assemble(rsda.read_columns(file, units, options), units)
    rest = [j for j in range(len(header)) if j not in named and (header[j] or file.text(j).count())]
    pairs, columns = {}, []
    if layout != "notation":
        pairs = bound_pairs(
            pd.Index(header)[rest], lambda name: holds_numbers(file.text(header.index(name)))
        )
    if layout == "bounds" and not pairs:
        raise ValueError(f"no columns pair up as bounds among {header}.")
    uppers = {high for _, high in pairs.values()}
    for j in rest:
        if (key := keys[j]) != header[j]:
            raise ValueError(f"column {j + 1} needs a name of its own, and has {header[j]!r}.")
        if key in pairs:
            name, reader = unguarded(pairs[key][0]), partial(bounds_from, file, key, pairs[key][1])
        else:
            name, reader = unguarded(key), partial(values_from, file, key)
        columns += [(name, partial(reader, name, units, options))] * (key not in uppers)
    return assemble(columns, units)


def read_delimited(path: Path, options: ReadOptions) -> pd.DataFrame:
    """A CSV or TSV file in any layout."""
    return table_from(read_text(path, keyed, options.encoding), options)


def _cannot_hold(layout: str, series: pd.Series) -> TypeError:
    return TypeError(
        f"Variable {label(series.name)} holds {series.dtype} values, which layout={layout!r} "
        "cannot hold. Use layout='notation', or leave it out."
    )


def _header(name: Any) -> str:
    """A variable's name that no reader takes for a bound, a bin's field or the units."""
    text = str(name)
    doubtful = text.lower() == "variable" or is_bound(text) or text.casefold().endswith(_UNIT)
    return guarded(text, doubtful)


def _long_columns(table: pd.DataFrame) -> list[tuple[str, pd.Series]]:
    for _, series in table.items():
        if series.dtype.name != "histogram":
            raise _cannot_hold("long", series)
    if table.index.nlevels > 1:
        raise TypeError("layout='long' takes one name for each unit. Use layout='notation'.")
    long = to_long(table)
    names = fields_of(long["unit"], names=True), long["variable"].map(str).map(guarded)
    return list(
        zip(long, [*names, *(number_fields(long[x]) for x in long.columns[2:])], strict=True)
    )


def _wide_columns(table: pd.DataFrame, layout: str) -> list[tuple[str, pd.Series]]:
    columns = []
    for i, name in enumerate(table.index.names):
        if layout == "rsda":
            fields = rsda_writing.unit_fields(table.index)
        else:
            fields = fields_of(table.index.get_level_values(i).to_series(), names=True)
        header = "" if name is None else guarded(str(name))
        evident = layout == "rsda" or (table.index.nlevels == 1 and names_units(header, fields))
        plain = header == _header(name) and str(name) not in map(str, table.columns)
        columns.append(
            (header if evident and (plain or not header) else f"{header} {_UNIT}".strip(), fields)
        )
    for name, series in table.items():
        if layout == "rsda":
            columns += rsda_writing.columns_of(series)
        elif layout == "bounds" and isinstance(series.array, RaggedArray):
            raise _cannot_hold(layout, series)
        elif layout == "bounds" and kind_of(series) == "interval":
            bounds = zip(("lower", "upper"), ends(column_of(series).cells), strict=True)
            columns += [(f"{guarded(str(name))}_{end}", number_fields(x)) for end, x in bounds]
        else:
            columns.append((_header(name), fields_of(series)))
    return columns


def _guard_totals(columns: list[list[str]]) -> None:
    """Mark the labels of a last unit that would be taken for a row of totals."""
    from_the_end = map(list, zip(*map(reversed, columns), strict=True))
    if not any(map(is_label, last_record(from_the_end))):
        return
    row = totals_row([pa.chunked_array([[x or None for x in y]], pa.string()) for y in columns])
    for fields in columns:
        if row is not None and is_label(fields[row]):
            fields[row] = guarded(fields[row], always=True)


def write_delimited(table: pd.DataFrame, file: TextIO, layout: str, tabs: bool) -> None:
    """Write a table in one of the `LAYOUTS`."""
    check_choice("layout", layout, LAYOUTS)
    if not table.shape[1]:
        raise ValueError("The table has no variables to write.")
    header, fields = zip(
        *(_long_columns(table) if layout == "long" else _wide_columns(table, layout)), strict=True
    )
    delimiter = "\t" if tabs else ";" if layout == "rsda" else ","
    columns = [x.fillna("").tolist() for x in fields]
    if layout != "rsda":
        _guard_totals(columns)
    elif rsda_writing.r_would_convert(fields[0]):
        header = header[1:]
    special = _SPECIAL_IN_R if layout == "rsda" else _SPECIAL
    for row in [header, *zip(*columns, strict=True)]:
        quoted = ('"' + x.replace('"', '""') + '"' if special.search(x) else x for x in row)
        file.write(delimiter.join(quoted) + "\n")
