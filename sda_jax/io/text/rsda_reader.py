"""The CSV layout of the R package RSDA, in which a marker such as `$I` opens each variable."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from sda_jax.io.reading import ColumnArray, ReadOptions, VariableReader
from sda_jax.io.text.fields import bounds_from, values_from
from sda_jax.tables.columns.conversions import to_histograms
from sda_jax.tables.text.delimited import TextFile
from sda_jax.tables.text.guards import unguarded
from sda_jax.tables.text.header import MARKERS
from sda_jax.variables import (
    MODAL,
    CategorySetArray,
    Column,
    ModalArray,
    NumberSetArray,
    Ragged,
    cell_namer,
    clean_modal,
    clean_set,
    is_number,
    notation_of,
    refuse,
)

# The number of columns that follow a marker. The other markers take any number but 0.
_N_COLUMNS = {"$C": 1, "$I": 2}


def has_markers(header: list[str]) -> bool:
    """Whether a header is in this layout."""
    return any(name.upper() in MARKERS for name in header)


def first_marker(header: list[str]) -> int:
    """The position of the first marker. The columns before it name the units."""
    if not has_markers(header):
        raise ValueError(f"its header has none of the markers {', '.join(MARKERS)}.")
    return next(j for j, name in enumerate(header) if name.upper() in MARKERS)


def _weighted_labels(file: TextFile, own: list[int], name: str, units: pd.Index) -> Ragged:
    """Cells from a column that counts the labels, and a column of weights for each label."""
    keys, where = file.keys, cell_namer(units, name)
    counts, *weights = (file.numbers(keys[j]) for j in own)
    problem = f"its count differs from the {len(weights)} categories in the header."
    refuse(~np.isnan(counts) & (counts != len(weights)), where, problem)
    matrix = np.reshape(weights, (len(weights), len(units))).T
    labels = np.array([unguarded(file.header[j]) for j in own[1:]], object)
    return clean_modal(Ragged.of_blocks(np.broadcast_to(labels, matrix.shape), matrix), where)


def _read_variable(
    file: TextFile, start: int, own: list[int], name: str, units: pd.Index, options: ReadOptions
) -> ColumnArray:
    """The variable whose marker is in the column `start`, from its `own` columns."""
    marker, where = file.header[start].upper(), cell_namer(units, name)
    keys = file.keys
    wrong = pc.utf8_upper(file.columns[keys[start]]).to_numpy() != marker
    refuse(wrong, where, f"column {start + 1} must repeat the marker {marker}.")
    if marker == "$C":
        return values_from(file, keys[own[0]], name, units, options)
    if marker == "$I":
        lower, upper = (keys[j] for j in own)
        return bounds_from(file, lower, upper, name, units, options)
    cells = _weighted_labels(file, own, name, units)
    headers = [file.header[j] for j in own[1:]]
    if marker == "$S":
        members, _ = cells.fields
        if headers and all(map(is_number, headers)):
            return NumberSetArray(clean_set(Ragged(cells.offsets, (members.astype(float),)), where))
        return CategorySetArray(Ragged(cells.offsets, (members,)))
    if marker == "$H" and all(notation_of(x) == "interval" for x in headers):
        return to_histograms(Column(name, units, MODAL, cells), options.repairs(name)["bounds"])
    return ModalArray(cells)


def rsda_variables(file: TextFile, units: pd.Index, options: ReadOptions) -> list[VariableReader]:
    """A reader for each variable. `$H` is modal unless its labels are bins in notation."""
    file, header = replace(file, decimal="."), file.header
    starts = [j for j, name in enumerate(header) if name.upper() in MARKERS]
    readers = []
    for start, stop in zip(starts, [*starts[1:], len(header)], strict=True):
        marker = header[start].upper()
        own = [j for j in range(start + 1, stop) if header[j]]
        if not own or len(own) != _N_COLUMNS.get(marker, len(own)):
            raise ValueError(f"{marker} in column {start + 1} is followed by {len(own)} names.")
        name = unguarded(header[own[0]])
        read = partial(_read_variable, file, start, own, name, units, options)
        readers.append(VariableReader(name, read))
    return readers
