"""R's data files, with the classes of RSDA, dataSDA, HistDAWass and MAINT.Data."""

import re
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from sda_jax.io.r_cells import Shares, cells_from_text, modal_from
from sda_jax.io.r_objects import Objects, entries
from sda_jax.io.reading import ReadOptions, assemble
from sda_jax.runtime import optional
from sda_jax.tables.coordinates import table_at
from sda_jax.tables.layouts import frame_pairs, from_bounds
from sda_jax.tables.text.delimited import wrong_encoding
from sda_jax.variables import histograms, intervals, label, modal, sets

_BIN_COLUMN = re.compile(r"([^(]+?)\s*\((.+)\)")


class _Reader(Objects):
    """The tables among the objects of a parsed file."""

    def __init__(self, rdata: ModuleType, options: ReadOptions) -> None:
        super().__init__(rdata, options.encoding)
        self._options = options

    def table(self, node: Any) -> pd.DataFrame:
        classes, slots = self.classes(node), dict(entries(node.attributes))
        if "MatH" in classes:
            return self._histogram_matrix(slots["M"])
        if "IData" in classes:
            y = np.hstack([self.value(slots[name]).to_numpy(float) for name in ("MidP", "LogR")])
            table = table_at(y, [*map(str, self.value(slots["VarNames"]))])
            names = self.value(slots["ObsNames"])
            return table.set_axis(pd.Index(names, "str")) if len(names) == len(table) else table
        return self._frame(node)

    def _histogram_matrix(self, matrix: Any) -> pd.DataFrame:
        (n, p), cells = self.attribute(matrix, "dim"), [self.value(x) for x in matrix.value]
        rows, names = self.attribute(matrix, "dimnames") or (None, None)
        units, columns = pd.RangeIndex(n) if rows is None else pd.Index(rows, "str"), {}
        for j, name in enumerate(range(p) if names is None else map(str, names)):
            own = cells[j * n : j * n + n]
            totals = pd.Series([x.p for x in own], units, name=name)
            columns[name] = histograms(
                [x.x for x in own], totals, True, **self._options.repairs(name)
            )
        return pd.DataFrame(columns, units)

    def _frame(self, node: Any) -> pd.DataFrame:
        names = [*map(str, self.attribute(node, "names"))]
        columns = [self.value(x) for x in node.value]
        rows = self.attribute(node, "concept")
        rows = self.attribute(node, "row.names") if rows is None else rows
        n = len(columns[0]) if columns else 0
        numbered = np.ma.is_masked(rows) or len(rows) != n
        units = pd.RangeIndex(n) if numbered else pd.Index(np.asarray(rows).tolist())
        unnamed = units.dtype.kind == "i" or list(units) == [str(i + 1) for i in range(n)]
        if unnamed and len(columns) > 1 and _is_time_axis(columns[0]):
            units = pd.Index(columns.pop(0), name=names.pop(0))
        readers = [
            (x, partial(self._column, x, v, units)) for x, v in zip(names, columns, strict=True)
        ]
        table = _joined_bins(assemble(readers, units))
        return from_bounds(table, **self._options.repairs()) if frame_pairs(table) else table

    def _column(self, name: str, values: Any, units: pd.Index) -> Any:
        repairs = self._options.repairs(name)
        if isinstance(values, list):
            return self._listed(pd.Series(values, units, object, name))
        if np.ma.isMaskedArray(values) and values.dtype == bool:
            values = pd.arrays.BooleanArray(values.data, np.ma.getmaskarray(values))
        elif np.ma.isMaskedArray(values):
            values = np.ma.filled(values.astype(float), np.nan)
        if getattr(values, "ndim", 0) != 1 or len(values) != len(units):
            raise ValueError(f"column {label(name)} does not have one value for each unit.")
        series = pd.Series(values, units, name=name)
        if series.dtype.kind == "c":
            lower = pd.Series(np.real(values), units, name=name)
            return intervals(lower, np.where(lower.isna(), np.nan, np.imag(values)), **repairs)
        if series.dtype.kind != "O" or series.isna().all():
            return series.array
        return cells_from_text(series, repairs)

    def _listed(self, cells: pd.Series) -> Any:
        """RSDA's lists: of categories with shares, of breaks with shares, or of members."""
        parts = {key for cell in cells if isinstance(cell, dict) for key in cell}
        if not parts:
            return sets(cells.map(lambda x: None if x is None else pd.Series(x).dropna().tolist()))
        if parts == {"var", "prop"}:
            return modal_from(cells.map(lambda x: x and Shares(x["var"], x["prop"])))
        if parts == {"breaks", "props"}:
            edges, weights = (cells.map(lambda x, k=k: x and x[k]) for k in ("breaks", "props"))
            if not any(map(np.size, edges.dropna())):  # RSDA found no numbers in the bins' labels
                return modal_from(weights.map(Shares.numbered, na_action="ignore"))
            return histograms(edges.tolist(), weights, **self._options.repairs(cells.name))
        raise ValueError(
            f"column {label(cells.name)} holds lists of {sorted(map(str, parts))}, not cells."
        )


def _is_time_axis(values: Any) -> bool:
    """Whether a column holds dates that can name the units."""
    is_dates = isinstance(values, pd.arrays.DatetimeArray)
    return is_dates and not values.isna().any() and pd.Index(values).is_unique


def _joined_bins(table: pd.DataFrame) -> pd.DataFrame:
    """Columns such as `Delay(<0)` and `Delay(>=0)` as one modal column, if they hold shares."""
    groups: dict[str, dict[str, str]] = {}
    for name in table.select_dtypes("number"):
        if (match := _BIN_COLUMN.fullmatch(name)) and match[1] not in table:
            groups.setdefault(match[1], {})[name] = match[2]
    for stem, labels in groups.items():
        weights = table[list(labels)]
        totals = weights.sum(axis=1, skipna=False).dropna()
        if len(labels) > 1 and any(totals.between(0.9 * x, 1.1 * x).all() for x in (1, 100)):
            table.insert(
                table.columns.get_loc(weights.columns[0]), stem, modal(weights, labels.values())
            )
            table = table.drop(columns=weights.columns)
    return table


def read_r(path: Path, options: ReadOptions) -> pd.DataFrame:
    """A data frame, a `MatH` or an `IData`, from an `.rda` or an `.rds` file."""
    rdata = optional("rdata", "r")
    reader = _Reader(rdata, options)
    try:
        top = rdata.parser.parse_file(path, extension=path.suffix.lower()).object
    except Exception as error:  # a damaged file fails in the decompressor or anywhere in the parser
        raise ValueError(f"it cannot be read as R data, and may be cut off: {error!r}.") from None
    try:
        tables = {
            name: node
            for name, node in (dict(entries(top)) or {path.stem: top}).items()
            if {"data.frame", "MatH", "IData"} & set(reader.classes(node))
        }
        return reader.table(tables[options.choose(list(tables), "tables")])
    except UnicodeError as error:
        raise wrong_encoding(path, options.encoding, error) from None
