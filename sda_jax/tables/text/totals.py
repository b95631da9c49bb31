"""The row of totals that ends many spreadsheets, and is neither a unit nor a record."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import pyarrow as pa

from sda_jax.runtime import check_choice
from sda_jax.tables.text.casting import numbers_among
from sda_jax.tables.text.delimited import TextFile, read_text
from sda_jax.tables.text.header import MARKERS
from sda_jax.variables import LARGEST

Totals = Literal["drop", "keep"] | None

_WORDS = (
    r"(sub)?tota(ls?|le|les|lt|al|ux|is)|sum(s|a|me|ma)?|som(a|me|ma)|gesamt\w*|insgesamt|razem"
    r"|celkem|toplam|итого|всего|合計|合计|总计|総計|합계"
)
# The label may have a few more words, as in "Grand total (EUR)".
_LABEL = re.compile(
    rf"[\s*]*((\w+\W){{0,2}}({_WORDS})|all|overall|σ|∑)(\W.{{0,30}})?", re.IGNORECASE
)
# Rounding may explain no more than this share of a total.
_MOST_ROUNDING = 0.02


def check_totals(totals: Totals) -> None:
    """Refuse an unknown value of the option `totals`."""
    if totals is not None:
        check_choice("totals", totals, ("drop", "keep"))


def is_label(field: str) -> bool:
    """Whether text may label a row of totals."""
    return bool(_LABEL.fullmatch(field))


def _last_place(values: np.ndarray) -> float:
    """The value of the last decimal place that any of these numbers uses, or 0 beyond the ninth."""
    return next((10.0**-k for k in range(10) if (values.round(k) == values).all()), 0.0)


def _ends_in_sum(values: np.ndarray) -> bool:
    """Whether the last number is the sum of the others, apart from rounding."""
    terms, total = values[:-1][~np.isnan(values[:-1])], values[-1:]
    if not terms.any():
        return False
    rounding = (len(terms) * _last_place(terms) + _last_place(total)) / 2
    slack = min(rounding, _MOST_ROUNDING * abs(total[0])) + 1e-9 * np.abs(terms).sum()
    return bool(abs(terms.sum() - total[0]) <= slack)


def _holds_sums(columns: Iterable[pa.ChunkedArray]) -> bool:
    """Whether the last row of these columns of text holds the sums of the rows above it.

    Such a row often has averages too, so one sum is enough. Below only one or two numbers a sum may
    be chance, and most of the row's numbers must be sums.
    """
    is_sum = []
    for text in columns:
        if all(np.isnan(numbers_among(text[-1:], mark)).all() for mark in ".,"):
            continue
        readings = [numbers_among(text, mark) for mark in ".,"]
        readings = [x for x in readings if not (np.abs(x) > LARGEST).any()]
        n_terms = max((np.count_nonzero(np.nan_to_num(x[:-1])) for x in readings), default=0)
        if n_terms:
            is_sum.append(any(map(_ends_in_sum, readings)))
            if is_sum[-1] and n_terms > 2:
                return True
    return 2 * sum(is_sum) > len(is_sum)


def totals_row(columns: Sequence[pa.ChunkedArray]) -> int | None:
    """The position of the row of totals among all columns of a file. Footnotes may follow it."""
    filled = (np.flatnonzero(text.is_valid().to_numpy()) for text in columns[1:])
    row = max((int(rows[-1]) for rows in filled if len(rows)), default=0)
    if not row or not any(is_label(text[row].as_py() or "") for text in columns):
        return None
    return row if _holds_sums(text[: row + 1] for text in columns) else None


def _every_column(header: list[str]) -> dict[str, int]:
    return {str(j): j for j in range(len(header))}


def without_totals(file: TextFile, totals: Totals, encoding: str = "utf-8") -> TextFile:
    """Refuse or drop a file's last row, if it is labelled as a total and holds sums."""
    labels = [*filter(is_label, file.last_row)]
    # A row with RSDA's markers was written as a unit.
    if totals == "keep" or not labels or any(x.upper() in MARKERS for x in file.last_row):
        return file
    whole = file
    if len(file.columns) < len(file.header):
        whole = read_text(file.path, _every_column, encoding)
    row = totals_row(list(whole.columns.values()))
    if row is None:
        return file
    if totals is None:
        raise ValueError(
            f"{file.path} ends in the row {labels[0]!r}, which holds the sums of the rows above. "
            "Pass totals='drop' to leave it out, or totals='keep' to read it like the others."
        )
    return replace(file, columns={name: x[:row] for name, x in file.columns.items()}, last_row=[])
