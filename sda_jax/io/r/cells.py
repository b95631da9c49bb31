"""The ways in which R's data sets spell cells as text."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from sda_jax.io.reading import ColumnArray, ReadOptions
from sda_jax.variables import ModalArray, cell_namer, intervals, looks_like_cell, parse

_PAIR = r"\s*[-+]?[\d.]+(?:e[-+]?\d+)?\s*,\s*[-+]?[\d.]+(?:e[-+]?\d+)?\s*"
_CENTRE_AND_RADIUS = r"\s*([-+]?\d*\.?\d+)\s*(?:\+/-|±)\s*(\d*\.?\d+)\s*"
_PRINTED_LIST = re.compile(r'\s*\$var\s((?:\s*(?:\[\d+\]|"[^"]*"))+)\s*\$prop\s([-+\d.e\s\[\]]+)')
_PERCENTAGE = r"\s*\((\d+\.?\d*)\s*%\)\s*([^,()]+)"


class Shares(NamedTuple):
    """The categories of a modal cell, and their weights."""

    categories: Sequence[str] | np.ndarray
    weights: Sequence[float] | np.ndarray

    @classmethod
    def numbered(cls, weights: np.ndarray) -> "Shares":
        """Weights on the categories 1, 2 and so on."""
        return cls(np.arange(len(weights)) + 1, weights)


def _printed_shares(text: str) -> Shares:
    """A modal cell as R prints its list: `$var [1] "a" "b"  $prop [1] 0.25 0.75`."""
    names, _, weights = text.rpartition("$prop")
    numbers = [float(x) for x in weights.split() if not x.startswith("[")]
    return Shares(re.findall(r'"([^"]*)"', names), numbers)


def _percentages(text: str) -> Shares:
    """A modal cell such as `(25%) a, (75%) b`."""
    found = re.findall(_PERCENTAGE, text)
    return Shares([name.strip() for _, name in found], [float(x) for x, _ in found])


_SPELLED_SHARES = [
    (_PRINTED_LIST, _printed_shares),
    (re.compile(rf"{_PERCENTAGE}(,{_PERCENTAGE})*"), _percentages),
]


def modal_from(cells: pd.Series) -> ModalArray:
    """A modal column from `Shares`. Anything else is a missing cell."""
    where = cell_namer(cells.index, cells.name)
    shares: list[pd.Series | None] = []
    for i, cell in enumerate(cells):
        if not isinstance(cell, Shares):
            shares.append(None)
        elif len(cell.categories) == len(cell.weights):
            shares.append(pd.Series(cell.weights, np.asarray(cell.categories)))
        else:
            raise ValueError(f"{where(i)}: it needs one weight for each category. Correct it in R.")
    return ModalArray(ModalArray.rows_from(shares, where))


def cells_from_text(series: pd.Series, options: ReadOptions) -> ColumnArray:
    """A column of text or a factor as the cells that it spells, or else as it is."""
    text, repairs = series.astype("str"), options.repairs(series.name)
    known = text.dropna()
    if known.str.fullmatch(_PAIR).all():
        # Without any decimal point, a pair that decreases shows that the commas are decimal marks.
        lower, upper = known.str.split(",", expand=True).astype(float).to_numpy().T
        if known.str.contains(".", regex=False).any() or (lower <= upper).all():
            return parse("[" + text + "]", **repairs)
    if isinstance(series.array, pd.Categorical):
        return series.array
    if known.str.fullmatch(_CENTRE_AND_RADIUS).all():
        centre, radius = (x for _, x in text.str.extract(_CENTRE_AND_RADIUS).astype(float).items())
        return intervals((centre - radius).rename(series.name), centre + radius, **repairs)
    for pattern, shares_in in _SPELLED_SHARES:
        if all(map(pattern.fullmatch, known)):
            return modal_from(text.astype(object).map(shares_in, na_action="ignore"))
    return parse(series, **repairs) if any(map(looks_like_cell, known)) else text.array
