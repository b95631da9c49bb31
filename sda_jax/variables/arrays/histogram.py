"""The histogram cell, its dtype and its pandas array."""

from collections.abc import Callable
from datetime import timedelta
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import register_extension_dtype

from sda_jax.variables.arrays.categories import NumberSet
from sda_jax.variables.arrays.display import CELL_WIDTH, MOST_BINS_SHOWN, histogram_in_brief
from sda_jax.variables.arrays.extension import (
    CountedCell,
    RaggedArray,
    RaggedDtype,
    is_missing,
    records_of,
)
from sda_jax.variables.arrays.ragged import Ragged
from sda_jax.variables.errors import CellNamer
from sda_jax.variables.notation import read_cell, show_histogram, write_histogram, write_records
from sda_jax.variables.validation import as_floats, clean, numbers, with_checked_records


def _sort_keys(rows: Ragged) -> np.ndarray:
    """Twice each cell's mean. Cells sort by it, and pandas needs no more of their order."""
    lower, upper, weight = rows.fields
    return rows.reduce(np.add, weight * (lower + upper))


class Histogram(CountedCell):
    """One cell of a histogram column: bins from `lower` to `upper`, with relative `weight`.

    It is immutable. Cells are equal when their bins are, whatever their `count` and `mass`, and
    sort by their means. `str` gives every digit, and `repr` a rounded form.
    """

    __slots__ = ()

    def __init__(self, lower: Any, upper: Any, weight: Any) -> None:
        def where(_: int) -> str:
            return "Histogram"

        fields = [numbers(values, where) for values in (lower, upper, weight)]
        if len({len(field) for field in fields}) > 1:
            raise ValueError("lower, upper and weight must have one value for each bin.")
        bins = Ragged.of_blocks(*(field[None] for field in fields))
        self._become(HistogramArray(clean(bins, where)), 0)
        if not len(self._fields[0]):
            raise ValueError("A histogram needs a bin with a positive weight.")

    def _field(self, i: int) -> np.ndarray:
        view = self._fields[i].view()
        view.flags.writeable = False
        return view

    @property
    def lower(self) -> np.ndarray:
        """Each bin's lower bound."""
        return self._field(0)

    @property
    def upper(self) -> np.ndarray:
        """Each bin's upper bound."""
        return self._field(1)

    @property
    def weight(self) -> np.ndarray:
        """Each bin's weight. They add up to 1."""
        return self._field(2)

    def _key(self) -> bytes:
        return (np.concatenate(self._fields) + 0.0).tobytes()

    def _rank(self) -> float:
        return _sort_keys(Ragged.of_blocks(*(field[None] for field in self._fields)))[0]

    def __str__(self) -> str:
        return write_histogram(self._fields) + write_records(*self._records)

    def __repr__(self) -> str:
        return show_histogram(self._fields) + write_records(*self._records, "{:.6g}".format)


def bins_of_scalars(scalars: Any, where: CellNamer) -> Ragged:
    """The unchecked bins of histograms, intervals, numbers, notation and missing values."""
    blocks, records = [np.empty((3, 0))], []
    for i, value in enumerate(scalars):
        records.append(records_of(value))
        if isinstance(value, Histogram):
            blocks.append(np.array(value._fields))
            continue
        if isinstance(value, NumberSet):
            blocks.append(np.array([value.members, value.members, np.ones(len(value.members))]))
            continue
        if isinstance(value, str):
            try:
                bins = read_cell(value)
            except ValueError as error:
                raise ValueError(f"{where(i)}: {error}") from None
        elif is_missing(value):
            bins = []
        elif isinstance(value, pd.Interval) and isinstance(value.left, Real | timedelta):
            bins = [(float(as_floats(value.left)), float(as_floats(value.right)), 1.0)]
        elif isinstance(value, Real | timedelta):
            bins = [(point := float(as_floats(value)), point, 1.0)]
        else:
            raise TypeError(
                f"{where(i)}: {value!r} is not a histogram, an interval or a number. "
                "Build histograms from edges and weights with sda.histograms(edges, weights)."
            )
        blocks.append(np.array(bins, float).reshape(-1, 3).T)
    lengths = np.array([block.shape[1] for block in blocks[1:]], np.int64)
    cells = Ragged.of_lengths(lengths, list(np.ascontiguousarray(np.concatenate(blocks, axis=1))))
    return with_checked_records(cells, records, where)


@register_extension_dtype
class HistogramDtype(RaggedDtype):
    """The dtype of histogram columns, also known to pandas as `"histogram"`."""

    name = "histogram"
    type = Histogram


class HistogramArray(RaggedArray):
    """A column of histograms. Build one with `histograms`, `parse`, `from_long` or `aggregate`."""

    dtype = HistogramDtype()
    field_names = ("lower", "upper", "weight")
    checked = staticmethod(clean)

    @classmethod
    def rows_from(cls, scalars: Any, where: CellNamer) -> Ragged:
        """Checked rows from histograms, intervals, numbers, notation and missing values."""
        return clean(bins_of_scalars(scalars, where), where)

    def _values_for_argsort(self) -> np.ndarray:
        return _sort_keys(self.rows)

    def in_brief(self) -> Callable[[Any], str]:
        short = self.rows.lengths.max(initial=0) <= MOST_BINS_SHOWN
        if short and all(len(repr(cell)) <= CELL_WIDTH for cell in self):
            return repr
        return lambda cell: histogram_in_brief(cell._fields, cell.count)
