"""The CSV layout of the R package RSDA, in which a marker such as `$I` opens each variable."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from sda_jax.io.fields import bounds_from, values_from
from sda_jax.io.reading import ReadOptions
from sda_jax.tables.columns.conversions import to_histograms
from sda_jax.tables.text.delimited import MARKERS, TextFile
from sda_jax.tables.text.guards import unguarded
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


def has_markers(header: list[str]) -> bool:
    """Whether a header is in this layout."""
    return any(name.upper() in MARKERS for name in header)


def first_marker(header: list[str]) -> int:
    """The number of columns that name the units."""
    if not has_markers(header):
        raise ValueError(f"its header has none of the markers {', '.join(MARKERS)}.")
    return next(j for j, name in enumerate(header) if name.upper() in MARKERS)


def _cells(
    file: TextFile, start: int, own: list[int], units: pd.Index, options: ReadOptions
) -> Any:
    """The variable whose marker is in the column `start`, from its `own` columns."""
    header, keys = file.header, list(file.columns)
    marker, name = header[start].upper(), unguarded(header[own[0]])
    wrong, where = (file.text(start).str.upper() != marker).to_numpy(), cell_namer(units, name)
    refuse(wrong, where, f"column {start + 1} must repeat the marker {marker}.")
    if marker == "$C":
        return values_from(file, keys[own[0]], name, units, options)
    if marker == "$I":
        return bounds_from(file, keys[own[0]], keys[own[1]], name, units, options)
    counts, *weights = (file.numbers(keys[j]) for j in own)
    problem = f"its count differs from the {len(weights)} categories in the header."
    refuse(~np.isnan(counts) & (counts != len(weights)), where, problem)
    fields = [header[j] for j in own[1:]]
    matrix = np.reshape(weights, (len(fields), len(units))).T
    labels = np.broadcast_to(np.array([*map(unguarded, fields)], object), matrix.shape)
    rows = clean_modal(Ragged.of_blocks(labels, matrix), where)
    if marker == "$S" and fields and all(map(is_number, fields)):
        return NumberSetArray(
            clean_set(Ragged(rows.offsets, (rows.fields[0].astype(float),)), where)
        )
    if marker == "$S":
        return CategorySetArray(Ragged(rows.offsets, rows.fields[:1]))
    if marker == "$H" and all(notation_of(x) == "interval" for x in fields):
        return to_histograms(Column(name, units, MODAL, rows), options.repairs(name)["bounds"])
    return ModalArray(rows)


def read_columns(file: TextFile, units: pd.Index, options: ReadOptions) -> list[tuple[str, Any]]:
    """Each variable's name and reader. `$H` is modal unless its labels are bins in notation."""
    file, header, columns = replace(file, decimal="."), file.header, []
    starts = [j for j, name in enumerate(header) if name.upper() in MARKERS]
    for start, stop in zip(starts, [*starts[1:], len(header)], strict=True):
        marker, own = header[start].upper(), [j for j in range(start + 1, stop) if header[j]]
        if len(own) != {"$C": 1, "$I": 2}.get(marker, max(len(own), 1)):
            raise ValueError(f"{marker} in column {start + 1} is followed by {len(own)} names.")
        reader = partial(_cells, file, start, own, units, options)
        columns.append((unguarded(header[own[0]]), reader))
    return columns
