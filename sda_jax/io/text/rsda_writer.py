"""Tables as fields that mean the same to RSDA's `read.sym.table`, or an error that says why not."""

import itertools
import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from sda_jax.io.text.fields import fields_of, names_from, number_fields
from sda_jax.io.text.layout import TextColumn, type_for_layout
from sda_jax.tables.text.guards import guarded, unguarded
from sda_jax.tables.text.header import MARKERS
from sda_jax.variables import (
    CATEGORY_SET,
    HISTOGRAM,
    INTERVAL,
    MODAL,
    NUMBER,
    NUMBER_SET,
    Column,
    Ragged,
    column_of,
    ends,
    exactly,
    is_number,
    label,
    shared_partition,
    weight_matrix,
)

# Besides plain numbers, R converts these when they fill a column.
_R_VALUE = re.compile(
    r"t|f|true|false|nan|[-+]?0x.*|[-+]?[\d.][-+\d.deil]*[dei][-+\d]*", re.IGNORECASE
)


class _Weights(NamedTuple):
    """A ragged column as a row of weights for each unit, with a label for each weight."""

    marker: str
    labels: list[str]
    matrix: np.ndarray


def _cannot_hold(subject: str, fault: str, remedy: str) -> TypeError:
    """The error for something that RSDA would not read as it is meant."""
    return TypeError(
        f"{subject} {fault}, which layout='rsda' cannot hold. {remedy}, or use layout='notation'."
    )


def _check_names(subject: str, names: Iterable[str]) -> None:
    """Refuse names that need a guard, which RSDA would take for a part of the name."""
    for name in names:
        if name[:2].upper() in MARKERS:
            fault = "that starts like a marker"
        elif not name or name != name.strip() or not name.isprintable():
            fault = "that is empty, or has outer spaces or control characters"
        elif guarded(name) != name and not (is_number(name) or name[0] == "$"):
            fault = "that starts like a spreadsheet's formula"
        elif unguarded(name) != name:
            fault = "that starts with an apostrophe"
        else:
            continue
        raise _cannot_hold(subject, f"has a name {fault}, {name!r}", "Rename it")


def rsda_unit_fields(units: pd.Index) -> pd.Series:
    """The names of the units, which become R's row names."""
    if units.nlevels > 1:
        raise _cannot_hold("The index", "has several levels", "Join them into one name")
    names = pd.Series(units).astype("str")
    absent = names.isna() | (names == "NA")
    if absent.any():
        fault = f"has a name that R takes for missing, {label(units[absent.argmax()])}"
        raise _cannot_hold("The index", fault, "Rename it")
    if not names.is_unique:
        fault = f"has several units named {names[names.duplicated()].iloc[0]!r}"
        raise _cannot_hold("The index", fault, "Rename them")
    _check_names("The index", names)
    try:
        same = pd.Series(names_from(names)).astype("str").equals(names)
    except ValueError:
        same = False
    if not same and units.dtype.kind != "M":
        fault = f"has text that would be read as dates, such as {names[0]!r}"
        raise _cannot_hold("The index", fault, "Convert it with pd.to_datetime")
    return names


def r_would_convert(names: pd.Series) -> bool:
    """Whether R would respell these names, as it does 007, unless their column has no header."""
    plain = names.str.fullmatch(r"0|-?[1-9]\d{0,8}").all()
    return not plain and all(is_number(x) or _R_VALUE.fullmatch(x) for x in names)


def _bins(subject: str, rows: Ragged) -> _Weights:
    """Histograms as weights on the bins that they share.

    RSDA takes as edges the distinct unsigned numbers with a decimal point in the labels.
    """
    partition = shared_partition(rows)
    if partition is None:
        raise _cannot_hold(subject, "has bins that differ between units", "Use .sda.rebin(edges)")
    lower, upper, weights = partition
    if (lower < 0).any():
        raise _cannot_hold(subject, f"has the negative edge {exactly(lower.min())}", "Shift it")
    points = lower[lower == upper]
    if points.size:
        fault = f"has a point mass at {exactly(points[0])}"
        raise _cannot_hold(subject, fault, "Use .sda.rebin(edges)")
    edges = np.union1d(lower, upper) + 0.0
    matrix = np.zeros((len(rows), max(len(edges) - 1, 0)))  # a gap becomes an empty bin
    matrix[:, np.searchsorted(edges, lower)] = weights
    texts = [np.format_float_positional(x, trim="0") for x in edges]
    return _Weights("$H", [f"[{a}, {b}]" for a, b in itertools.pairwise(texts)], matrix)


def _shares(subject: str, column: Column) -> _Weights:
    """Modal cells as weights on all categories."""
    matrix, names = weight_matrix(column.cells)
    _check_names(subject, names)
    return _Weights("$M", list(names), matrix)


def _indicators(subject: str, column: Column) -> _Weights:
    """Sets as a 0 or a 1 for each member of any of them."""
    members, *_ = column.cells.fields
    matrix, names = weight_matrix(Ragged(column.cells.offsets, (members, np.ones(len(members)))))
    if column.type.numeric:
        return _Weights("$S", [*map(exactly, names)], matrix)
    _check_names(subject, names)
    if all(map(is_number, names)):  # these are read back as numbers
        for name in names:
            if not re.fullmatch(r"[-\d.]+", name) or exactly(name) != name:
                fault = f"has a category that would be read as a number, {name!r}"
                raise _cannot_hold(subject, fault, "Rename it")
    return _Weights("$S", list(names), matrix)


def _weights(subject: str, series: pd.Series) -> _Weights:
    """Histograms, modal cells or sets as a matrix that RSDA can read."""
    column = column_of(series, categorical=True)
    if column.type == HISTOGRAM:
        weights = _bins(subject, column.cells)
    elif column.type == MODAL:
        weights = _shares(subject, column)
    else:
        weights = _indicators(subject, column)
    if len(series) < 2:  # RSDA looks for the number of labels in the second row
        fault = f"has {series.dtype} cells for fewer than two units"
        raise _cannot_hold(subject, fault, "Add some")
    if len(weights.labels) < 2:  # and it loses a single label
        what = "bins" if column.type == HISTOGRAM else "categories"
        raise _cannot_hold(subject, f"has fewer than two {what} in all", "Leave it out")
    if not column.type.weighted:  # a missing set is an empty one
        return weights
    return weights._replace(matrix=np.where(column.present[:, None], weights.matrix, np.nan))


def rsda_columns(series: pd.Series) -> list[TextColumn]:
    """The columns of one variable, of which the first holds its marker."""
    name, n, subject = str(series.name), len(series), f"Variable {label(series.name)}"
    _check_names(subject, [name])
    variable_type = type_for_layout(series)
    if variable_type in (HISTOGRAM, MODAL, NUMBER_SET, CATEGORY_SET):
        marker, labels, matrix = _weights(subject, series)
        columns = [TextColumn(name, pd.Series([str(len(labels))] * n))]
        for text, weights in zip(labels, matrix.T, strict=True):
            columns.append(TextColumn(text, number_fields(weights).str.removesuffix(".0")))
    elif variable_type == INTERVAL:
        marker = "$I"
        columns = [TextColumn(name, number_fields(x)) for x in ends(column_of(series).cells)]
    elif variable_type == NUMBER:
        marker = "$C"
        columns = [TextColumn(name, fields_of(series).replace({"True": "TRUE", "False": "FALSE"}))]
    else:
        remedy = "Convert it to numbers, or with sda.sets or sda.modal"
        raise _cannot_hold(subject, f"has {series.dtype} values", remedy)
    return [TextColumn(marker, pd.Series([marker] * n)), *columns]
