"""The symbolic tables among the objects of an R file."""

import re
from collections.abc import Hashable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from sda_jax.io.r.cells import Shares, cells_from_text, modal_from
from sda_jax.io.r.objects import Converter, entries
from sda_jax.io.reading import ColumnArray, ReadOptions, VariableReader, assemble
from sda_jax.runtime import optional
from sda_jax.tables.layouts import frame_pairs, from_bounds
from sda_jax.tables.sources.coordinates import table_at
from sda_jax.tables.text.delimited import wrong_encoding
from sda_jax.variables import histograms, intervals, label, modal, sets

if TYPE_CHECKING:
    from rdata.parser import RObject

_TABLE_CLASSES = {"data.frame", "MatH", "HTS", "IData"}
_BIN_COLUMN = re.compile(r"(?P<variable>[^(]+?)\s*\((?P<category>.+)\)")


def _from_idata(node: "RObject", converter: Converter) -> pd.DataFrame:
    """The intervals of MAINT.Data's `IData`, which holds their midpoints and log-ranges."""
    slots = dict(entries(node.attributes))
    midpoints, log_ranges = (converter.value(slots[x]).to_numpy(float) for x in ("MidP", "LogR"))
    variables = [*map(str, converter.value(slots["VarNames"]))]
    table = table_at(np.hstack([midpoints, log_ranges]), variables)
    units = converter.value(slots["ObsNames"])
    return table.set_axis(pd.Index(units, "str")) if len(units) == len(table) else table


def _histograms_of(
    cells: list[SimpleNamespace], units: pd.Index, name: Hashable, options: ReadOptions
) -> ColumnArray:
    """HistDAWass's cells, each with its edges in `x` and its cumulative weights in `p`."""
    edges, weights = [x.x for x in cells], pd.Series([x.p for x in cells], units, name=name)
    return histograms(edges, weights, cumulative=True, **options.repairs(name))


def _from_histogram_matrix(
    node: "RObject", converter: Converter, options: ReadOptions
) -> pd.DataFrame:
    """The histograms of HistDAWass's `MatH`, which lists them column by column."""
    matrix = dict(entries(node.attributes))["M"]
    n, p = converter.attribute(matrix, "dim")
    cells = [converter.value(x) for x in matrix.value]
    row_names, column_names = converter.attribute(matrix, "dimnames") or (None, None)
    units = pd.RangeIndex(n) if row_names is None else pd.Index(row_names, "str")
    columns = {}
    for j, name in enumerate(range(p) if column_names is None else map(str, column_names)):
        columns[name] = _histograms_of(cells[j * n : (j + 1) * n], units, name, options)
    return pd.DataFrame(columns, units)


def _from_time_series(
    node: "RObject", converter: Converter, name: str, options: ReadOptions
) -> pd.DataFrame:
    """HistDAWass's `HTS`, as one variable. Its cells' stamps name the units, if all have one."""
    entries_in_time = dict(entries(node.attributes))["data"].value
    if any("TMatH" in converter.classes(x) for x in entries_in_time):
        raise ValueError(f"{name} has a matrix for each time. Save each series as its own HTS.")
    cells = [converter.value(x) for x in entries_in_time]
    stamps = np.array([x.tstamp[0] if len(x.tstamp) else np.nan for x in cells], float)
    times = pd.RangeIndex(len(cells), name="time")
    if np.isfinite(stamps).all():
        times = pd.Index(pd.to_numeric(stamps, downcast="integer").tolist(), name="time")
    return pd.DataFrame({name: _histograms_of(cells, times, name, options)}, times)


def _units_of_frame(node: "RObject", converter: Converter, n: int) -> pd.Index:
    """The units' names: RSDA's `concept`, or the row names, or else numbers from 0."""
    names = converter.attribute(node, "concept")
    if names is None:
        names = converter.attribute(node, "row.names")
    if np.ma.is_masked(names) or len(names) != n:
        return pd.RangeIndex(n)
    return pd.Index(np.asarray(names).tolist())


def _from_frame(node: "RObject", converter: Converter, options: ReadOptions) -> pd.DataFrame:
    """A data frame. If its rows are only numbered, a first column of dates names the units."""
    names = [*map(str, converter.attribute(node, "names"))]
    columns = [converter.value(x) for x in node.value]
    n = len(columns[0]) if columns else 0
    units = _units_of_frame(node, converter, n)
    numbered = units.dtype.kind == "i" or list(units) == [str(i + 1) for i in range(n)]
    if numbered and len(columns) > 1 and _is_time_axis(columns[0]):
        units = pd.Index(columns.pop(0), name=names.pop(0))
    readers = [
        VariableReader(name, partial(_read_variable, name, values, units, options))
        for name, values in zip(names, columns, strict=True)
    ]
    table = _joined_bins(assemble(readers, units))
    return from_bounds(table, **options.repairs()) if frame_pairs(table) else table


def _read_variable(
    name: str, values: ColumnArray | list[object], units: pd.Index, options: ReadOptions
) -> ColumnArray:
    """A column of a data frame. RSDA has complex numbers for intervals, and lists for others."""
    if isinstance(values, list):
        return _cells_from_lists(pd.Series(values, units, object, name), options)
    if isinstance(values, np.ma.MaskedArray) and values.dtype == bool:
        values = pd.arrays.BooleanArray(values.data, np.ma.getmaskarray(values))
    elif isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(float), np.nan)
    if getattr(values, "ndim", 0) != 1 or len(values) != len(units):
        raise ValueError(f"column {label(name)} does not have one value for each unit.")
    series = pd.Series(values, units, name=name)
    if series.dtype.kind == "c":
        lower = pd.Series(np.real(values), units, name=name)
        upper = np.where(lower.isna(), np.nan, np.imag(values))
        return intervals(lower, upper, **options.repairs(name))
    if series.dtype.kind != "O" or series.isna().all():
        return series.array
    return cells_from_text(series, options)


def _cells_from_lists(cells: pd.Series, options: ReadOptions) -> ColumnArray:
    """RSDA's lists: of members, of categories with shares, or of breaks with shares."""
    parts = {key for cell in cells if isinstance(cell, dict) for key in cell}
    if not parts:
        return sets(cells.map(lambda x: None if x is None else pd.Series(x).dropna().tolist()))
    if parts == {"var", "prop"}:
        return modal_from(cells.map(lambda x: x and Shares(x["var"], x["prop"])))
    if parts == {"breaks", "props"}:
        edges = cells.map(lambda x: x and x["breaks"])
        weights = cells.map(lambda x: x and x["props"])
        if not any(map(np.size, edges.dropna())):  # RSDA found no numbers in the bins' labels
            return modal_from(weights.map(Shares.numbered, na_action="ignore"))
        return histograms(edges.tolist(), weights, **options.repairs(cells.name))
    raise ValueError(
        f"column {label(cells.name)} holds lists of {sorted(map(str, parts))}, not cells."
    )


def _is_time_axis(values: object) -> bool:
    """Whether a column holds dates that can name the units."""
    if not isinstance(values, pd.arrays.DatetimeArray):
        return False
    return not values.isna().any() and pd.Index(values).is_unique


def _joined_bins(table: pd.DataFrame) -> pd.DataFrame:
    """Join columns such as `Delay(<0)` and `Delay(>=0)` as a modal column, if they hold shares."""
    categories_of: dict[str, dict[str, str]] = {}  # by variable, and then by column
    for name in table.select_dtypes("number"):
        match = _BIN_COLUMN.fullmatch(name)
        if match and match["variable"] not in table:
            categories_of.setdefault(match["variable"], {})[name] = match["category"]
    for variable, categories in categories_of.items():
        weights = table[list(categories)]
        totals = weights.sum(axis=1, skipna=False).dropna()
        are_shares = any(totals.between(0.9 * whole, 1.1 * whole).all() for whole in (1, 100))
        if len(categories) > 1 and are_shares:
            position = table.columns.get_loc(weights.columns[0])
            table.insert(position, variable, modal(weights, categories.values()))
            table = table.drop(columns=weights.columns)
    return table


def read_r(path: Path, options: ReadOptions) -> pd.DataFrame:
    """The table in a data frame, a `MatH`, an `HTS` or an `IData` of an R file."""
    rdata = optional("rdata", "r")
    converter = Converter(rdata, options.encoding)
    try:
        top = rdata.parser.parse_file(path, extension=path.suffix.lower()).object
    except Exception as error:  # a damaged file fails in the decompressor or anywhere in the parser
        raise ValueError(f"it cannot be read as R data, and may be cut off: {error!r}.") from None
    try:
        objects = dict(entries(top)) or {path.stem: top}
        classes = {name: set(converter.classes(node)) for name, node in objects.items()}
        name = options.choose([x for x in objects if classes[x] & _TABLE_CLASSES], "tables")
        if "MatH" in classes[name]:
            return _from_histogram_matrix(objects[name], converter, options)
        if "HTS" in classes[name]:
            return _from_time_series(objects[name], converter, name, options)
        if "IData" in classes[name]:
            return _from_idata(objects[name], converter)
        return _from_frame(objects[name], converter, options)
    except UnicodeError as error:
        raise wrong_encoding(path, options.encoding, error) from None
