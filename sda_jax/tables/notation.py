"""The field's notation: `[150, 200]` and `{[0, 10[, 0.25; [10, 30[, 0.65; [30, 60], 0.1}`."""

import math
import re
from collections.abc import Callable

import numpy as np

SHOWN_BINS = 24

_NUMBER = r"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|inf(?:inity)?)"
_RANGE = (
    rf"(?:[\[\](]\s*(?P<lower>{_NUMBER})\s*[,;]\s*(?P<upper>{_NUMBER})\s*[\[\])]"
    rf"|(?P<side>[<>])=?\s*(?P<limit>{_NUMBER})|(?P<point>{_NUMBER}))"
)
_WEIGHT = rf"(?:[,:;]\s*(?P<weight>{_NUMBER})(?:\s*%)?|\(\s*(?P<share>{_NUMBER})\s*(?:%\s*)?\))"
_INTERVAL = re.compile(_RANGE, re.IGNORECASE)
_BIN = re.compile(rf"\s*{_RANGE}\s*{_WEIGHT}\s*(?:[;,]|$)", re.IGNORECASE)
_SYMBOLS = str.maketrans({"−": "-", "∞": "inf", "≤": "<=", "≥": ">="})
_MISSING = {"", "na", "nan", "<na>", "n/a", "none", "null"}


def _exactly(value: float) -> str:
    return repr(float(value) + 0.0).removesuffix(".0")


def _join(
    fields: tuple[np.ndarray, ...],
    bins: list[int | None],
    edge: Callable[[float], str],
    share: Callable[[float], str],
) -> str:
    lower, upper, weight = fields

    def one(i: int | None) -> str:
        if i is None:
            return f"… {len(lower) - len(bins) + 1:,} more …"
        closed = i == len(lower) - 1 or lower[i] == upper[i]
        return f"[{edge(lower[i])}, {edge(upper[i])}{']' if closed else '['}, {share(weight[i])}"

    return "{" + "; ".join(map(one, bins)) + "}"


def write_histogram(fields: tuple[np.ndarray, ...]) -> str:
    """A histogram with every bin and every digit, as `read_cell` reads it back."""
    return _join(fields, list(range(len(fields[0]))), _exactly, _exactly)


def show_histogram(fields: tuple[np.ndarray, ...]) -> str:
    """A histogram for the screen: rounded, and without its middle bins if it has many."""
    k, low, high = len(fields[0]), fields[0][0], fields[1][-1]
    size = max(abs(low), abs(high))
    # Far from zero, such as with timestamps, it takes more digits to tell the edges apart.
    digits = min(15, 6 + max(0, int(math.log10(size / (high - low))))) if high > low else 15

    def edge(value: float) -> str:
        return "0" if abs(value) <= 1e-15 * size else _exactly(float(f"{value:.{digits}g}"))

    bins = [*range(k)] if k <= SHOWN_BINS else [0, 1, 2, None, k - 3, k - 2, k - 1]
    return _join(fields, list(bins), edge, "{:.6g}".format)


def _bounds(match: re.Match[str]) -> tuple[float, float]:
    if match["side"]:
        limit = float(match["limit"])
        return (-math.inf, limit) if match["side"] == "<" else (limit, math.inf)
    return float(match["lower"] or match["point"]), float(match["upper"] or match["point"])


def read_cell(text: str) -> list[tuple[float, float, float]]:
    """The (lower, upper, weight) of each bin of an interval or histogram; none if it is missing."""
    text = text.translate(_SYMBOLS).strip()
    if text.lower() in _MISSING:
        return []
    if match := _INTERVAL.fullmatch(text):
        return [(*_bounds(match), 1.0)]
    bins, position, body = [], 0, text[1:-1].rstrip() if text[0] + text[-1] == "{}" else ""
    # A bare number may be a member of a set, or half of a decimal comma, so it is not a bin.
    while (match := _BIN.match(body, position)) and not match["point"]:
        bins.append((*_bounds(match), float(match["weight"] or match["share"])))
        position = match.end()
    if not bins or position < len(body):
        rest = (body[position:].strip() or text)[:40]
        raise ValueError(
            f"cannot read {rest!r}. Write an interval as [1, 2.5] and a histogram as "
            "{[0, 10[, 0.25; [10, 30], 0.75}, with decimal points."
        )
    return bins
