"""Python's operators and NumPy's functions on a column of histograms."""

from collections.abc import Callable
from datetime import timedelta
from numbers import Real
from typing import Self

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_list_like

from sda_jax.variables.arrays.arithmetic import Function, transformed, with_numbers
from sda_jax.variables.arrays.cell import Cell, is_missing
from sda_jax.variables.arrays.extension import RaggedArray
from sda_jax.variables.errors import CellNamer, cell_namer
from sda_jax.variables.validation import numbers

# Each is monotone, at least on either side of 0. A cell within which it is not is refused.
_MONOTONE = {
    *(np.log, np.log2, np.log10, np.log1p, np.exp, np.exp2, np.expm1, np.sqrt, np.cbrt, np.square),
    *(np.reciprocal, np.absolute, np.sinh, np.tanh, np.arcsin, np.arccos, np.arctan, np.arcsinh),
    *(np.arccosh, np.arctanh, np.deg2rad, np.rad2deg, np.radians, np.degrees),
}


def _holds_cells(other: object) -> bool:
    """Whether an operand is a distribution or a column of them."""
    if isinstance(other, Cell | pd.Interval | RaggedArray):
        return True
    if not is_list_like(other) or getattr(getattr(other, "dtype", None), "kind", "O") != "O":
        return False
    values = pd.Series(other)
    return infer_dtype(values) == "interval" or any(
        isinstance(x, Cell) for x in values.dropna()[:1]
    )


def _numbers_of(other: object, n: int, where: CellNamer) -> np.ndarray:
    """The operand as one number, or as one for each of `n` cells."""
    if _holds_cells(other):
        raise TypeError(
            "Two distributions have no plain sum, difference or product: it depends on whether "
            "they are independent. If they are, use a.sda.add_independent(b). If their values rise "
            "together, use a.sda.add_comonotone(b). To subtract, add -b."
        )
    other = other.item() if isinstance(other, np.ndarray | np.bool_) and not other.ndim else other
    if isinstance(other, Real | timedelta) or is_missing(other):
        return numbers([other], where)
    if not is_list_like(other):
        raise TypeError(f"Cells can be combined with numbers, and not with {other!r}.")
    values = numbers(pd.Series(other), where)
    if len(values) != n:
        raise ValueError(f"There are {n:,} cells but {len(values):,} numbers. Give one for each.")
    return values


def _operator(operation: np.ufunc, reflected: bool = False) -> Callable[..., "NumericArray"]:
    def method(self: NumericArray, other: object) -> NumericArray:
        if isinstance(other, pd.Series | pd.Index | pd.DataFrame):
            return NotImplemented  # pandas aligns them, and then comes back
        return self._combined(operation, other, reflected, cell_namer())

    return method


class NumericArray(RaggedArray):
    """A column of bins, which can be combined with numbers and bent by monotone functions."""

    def _combined(
        self, operation: np.ufunc, other: object, reflected: bool, where: CellNamer
    ) -> Self:
        """Add, subtract, multiply or divide by numbers. If `reflected`, the numbers come first."""
        cells, values = self.rows, _numbers_of(other, len(self), where)
        if reflected and operation is np.subtract:
            cells, operation = with_numbers(cells, np.multiply, np.array(-1.0), where), np.add
        elif reflected and operation is np.divide:
            cells, operation = transformed(cells, np.reciprocal, where), np.multiply
        return self._with_rows(with_numbers(cells, operation, values, where))

    def _transformed(self, function: Function, where: CellNamer, cut: bool = True) -> Self:
        return self._with_rows(transformed(self.rows, function, where, cut))

    __add__, __radd__ = _operator(np.add), _operator(np.add, True)
    __sub__, __rsub__ = _operator(np.subtract), _operator(np.subtract, True)
    __mul__, __rmul__ = _operator(np.multiply), _operator(np.multiply, True)
    __truediv__, __rtruediv__ = _operator(np.divide), _operator(np.divide, True)

    def __neg__(self) -> Self:
        return self._combined(np.multiply, -1, False, cell_namer())

    def __pos__(self) -> Self:
        return self.copy()

    def __abs__(self) -> Self:
        return self._transformed(np.absolute, cell_namer())

    def __pow__(self, exponent: object) -> Self:
        if not isinstance(exponent, Real):
            return NotImplemented
        power = float(exponent)
        return self._transformed(lambda x: x**power, cell_namer())

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: object, **options: object
    ) -> object:
        if method == "__call__" and not options and ufunc in _MONOTONE:
            return self._transformed(ufunc, cell_namer())
        return super().__array_ufunc__(ufunc, method, *inputs, **options)
