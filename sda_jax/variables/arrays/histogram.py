"""The histogram cell, its dtype and its pandas array."""

from collections.abc import Callable, Iterable
from datetime import timedelta
from numbers import Real

import numpy as np
import pandas as pd
from pandas.api.extensions import register_extension_dtype

from sda_jax.variables.arguments import Values
from sda_jax.variables.arrays.cell import CountedCell, is_missing, records_of
from sda_jax.variables.arrays.extension import RaggedDtype
from sda_jax.variables.arrays.operators import NumericArray
from sda_jax.variables.arrays.ragged import Ragged
from sda_jax.variables.arrays.sets import NumberSet
from sda_jax.variables.errors import CellNamer
from sda_jax.variables.notation.display import CELL_WIDTH, MOST_BINS_SHOWN, histogram_in_brief
from sda_jax.variables.notation.reading import read_cell
from sda_jax.variables.notation.writing import show_histogram, write_histogram, write_records
from sda_jax.variables.validation import as_floats, clean, numbers, with_checked_records


def _sort_keys(rows: Ragged) -> np.ndarray:
    """Twice each cell's mean. Cells sort by it, and pandas needs no more of their order."""
    lower, upper, weight = rows.fields
    return rows.reduce(np.add, weight * (lower + upper))


def _read_only(values: np.ndarray) -> np.ndarray:
    view = values.view()
    view.flags.writeable = False
    return view


class Histogram(CountedCell):
    """One cell of a histogram column: bins from `lower` to `upper`, with relative `weight`.

    It is immutable. Cells are equal when their bins are, whatever their `count` and `mass`, and
    sort by their means. `str` gives every digit, and `repr` a rounded form.

    Parameters
    ----------
    lower, upper, weight
        One value for each bin.
    """

    __slots__ = ()

    def __init__(self, lower: Values, upper: Values, weight: Values) -> None:
        def where(_: int) -> str:
            return "Histogram"

        fields = [numbers(values, where) for values in (lower, upper, weight)]
        if len({len(field) for field in fields}) > 1:
            raise ValueError("lower, upper and weight must have one value for each bin.")
        bins = Ragged.of_blocks(*(field[None] for field in fields))
        self._become(HistogramArray(clean(bins, where)), 0)
        if not len(self.weight):
            raise ValueError("A histogram needs a bin with a positive weight.")

    @property
    def lower(self) -> np.ndarray:
        """Each bin's lower bound."""
        lower, _, _ = self._fields
        return _read_only(lower)

    @property
    def upper(self) -> np.ndarray:
        """Each bin's upper bound."""
        _, upper, _ = self._fields
        return _read_only(upper)

    @property
    def weight(self) -> np.ndarray:
        """Each bin's weight. They add up to 1."""
        _, _, weight = self._fields
        return _read_only(weight)

    def _key(self) -> bytes:
        return (np.concatenate(self._fields) + 0.0).tobytes()

    def _rank(self) -> float:
        return _sort_keys(Ragged.of_blocks(*(field[None] for field in self._fields)))[0]

    def __str__(self) -> str:
        return write_histogram(self._fields) + write_records(self._records)

    def __repr__(self) -> str:
        return show_histogram(self._fields) + write_records(self._records, "{:.6g}".format)


def _bins_of_scalar(value: object) -> np.ndarray:
    """One value's lower bounds, upper bounds and weights, as the rows of an array."""
    if isinstance(value, Histogram):
        return np.array(value._fields)
    if isinstance(value, NumberSet):
        return np.array([value.members, value.members, np.ones(len(value.members))])
    if isinstance(value, str):
        bins = read_cell(value)
    elif is_missing(value):
        bins = []
    elif isinstance(value, pd.Interval) and isinstance(value.left, Real | timedelta):
        bins = [(float(as_floats(value.left)), float(as_floats(value.right)), 1.0)]
    elif isinstance(value, Real | timedelta):
        point = float(as_floats(value))
        bins = [(point, point, 1.0)]
    else:
        raise TypeError(
            f"{value!r} is not a histogram, an interval or a number. "
            "Build histograms from edges and weights with sda.histograms(edges, weights)."
        )
    return np.array(bins, float).reshape(-1, 3).T


def bins_of_scalars(scalars: Iterable[object], where: CellNamer) -> Ragged:
    """The unchecked bins of histograms, intervals, numbers, notation and missing values."""
    blocks, records = [], []
    for i, value in enumerate(scalars):
        try:
            blocks.append(_bins_of_scalar(value))
        except (ValueError, TypeError) as error:
            raise type(error)(f"{where(i)}: {error}") from None
        records.append(records_of(value))
    lengths = np.array([block.shape[1] for block in blocks], np.int64)
    fields = np.ascontiguousarray(np.concatenate([np.empty((3, 0)), *blocks], axis=1))
    return with_checked_records(Ragged.of_lengths(lengths, list(fields)), records, where)


@register_extension_dtype
class HistogramDtype(RaggedDtype):
    """The dtype of histogram columns, also known to pandas as `"histogram"`."""

    name = "histogram"
    type = Histogram


class HistogramArray(NumericArray):
    """A column of histograms. Build one with `histograms`, `parse`, `from_long` or `aggregate`.

    It takes `+`, `-`, `*` and `/` with numbers, and monotone functions such as `np.log`.
    """

    dtype = HistogramDtype()
    field_names = ("lower", "upper", "weight")
    checked = staticmethod(clean)

    @classmethod
    def rows_from(cls, scalars: Iterable[object], where: CellNamer) -> Ragged:
        """Checked rows from histograms, intervals, numbers, notation and missing values.

        Parameters
        ----------
        scalars
            One value for each unit.
        where
            A function that names a unit's cell in errors.

        Returns
        -------
        Ragged
            The rows, with the counts and masses that the values know.
        """
        return clean(bins_of_scalars(scalars, where), where)

    def _values_for_argsort(self) -> np.ndarray:
        return _sort_keys(self.rows)

    def _in_brief(self) -> Callable[[Histogram], str]:
        short = self.rows.lengths.max(initial=0) <= MOST_BINS_SHOWN
        if short and all(len(repr(cell)) <= CELL_WIDTH for cell in self):
            return repr
        return lambda cell: histogram_in_brief(cell._fields, cell.count)
