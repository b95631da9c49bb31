"""The field's notation.

An interval is `[150, 200]`, a histogram `{[0, 10[, 0.25; [10, 30], 0.75}`, a set `{1, 2}` or
`{red, black}`, and a modal cell `{red (0.3), black (0.7)}` or `{red, 0.3; black, 0.7}`. The
count and the mass of a cell's records may follow it, as in `(n=120)` or `(n=120, mass=35.5)`.
"""

import json
import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

SHOWN_BINS = 24

_NUMBER = r"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|inf(?:inity)?)"
_RANGE = (
    rf"(?:[\[\](]\s*(?P<lower>{_NUMBER})\s*[,;:]\s*(?P<upper>{_NUMBER})\s*[\[\])]"
    rf"|(?P<side>[<>])=?\s*(?P<limit>{_NUMBER})|(?P<point>{_NUMBER}))"
)
_WEIGHT = rf"(?:[,:;]\s*(?P<weight>{_NUMBER})(?:\s*%)?|\(\s*(?P<share>{_NUMBER})\s*(?:%\s*)?\))"
_INTERVAL = re.compile(_RANGE, re.IGNORECASE)
_BIN = re.compile(rf"\s*{_RANGE}\s*{_WEIGHT}\s*(?:[;,]|$)", re.IGNORECASE)
_SYMBOLS = str.maketrans({"−": "-", "∞": "inf", "≤": "<=", "≥": ">="})
_MISSING = {"", "na", "nan", "<na>", "n/a", "none", "null"}
_PLAIN = r"""[^\s,;"(){}\[\]](?:[^,;"(){}\[\]]*[^\s,;"(){}\[\]])?"""
_LABEL = rf"""(?P<label>"(?:[^"\\]|\\.)*"|[\[\](][^\[\]()]*[\[\])]|\{{[^{{}}]*\}}|{_PLAIN})"""
_MEMBER = re.compile(rf"\s*{_LABEL}\s*(?P<end>[;,]|$)")
_CATEGORY = re.compile(
    rf"\s*{_LABEL}\s*\(\s*(?P<weight>{_NUMBER})\s*(?:%\s*)?\)\s*(?P<end>[;,]|$)", re.IGNORECASE
)
_PAIR = re.compile(
    rf"\s*{_LABEL}\s*,\s*(?P<weight>{_NUMBER})\s*(?:%\s*)?(?P<end>;|$)", re.IGNORECASE
)
_DECIMAL_COMMA = re.compile(r"\s*[-+−]?\d+,\d+\s*;?")
_RECORDS = re.compile(
    rf"\s*\(\s*(?=[nm])(?:n\s*=\s*(?P<count>{_NUMBER})\s*(?:[,;]\s*)?)?"
    rf"(?:mass\s*=\s*(?P<mass>{_NUMBER})\s*)?\)\s*",
    re.IGNORECASE,
)
UNKNOWN = (math.nan, math.nan)
_BRACKETED = re.compile(r"[\[\](]\s*[-+−]?[\d.][-+−\d\s.,;eE]*[\[\])]?")
_IS_NUMBER = re.compile(_NUMBER, re.IGNORECASE)
_IS_PLAIN = re.compile(rf"(?![<>≤≥−∞]){_PLAIN}")


def exactly(value: Any) -> str:
    """The shortest text that reads back as this number."""
    return repr(float(value) + 0.0).removesuffix(".0")


def write_records(count: float, mass: float, number: Callable[[float], str] = exactly) -> str:
    """What follows a cell that knows its records. A mass that equals the count is left out."""
    parts = []
    if not math.isnan(count):
        parts.append(f"n={exactly(count)}")
    if not math.isnan(mass) and mass != count:
        parts.append(f"mass={number(mass)}")
    return f" ({', '.join(parts)})" if parts else ""


def split_records(text: str) -> tuple[str, tuple[float, float]]:
    """A cell's text without what `write_records` adds, and the count and the mass or NaN."""
    end = text.rfind("}") + 1
    if not end or not (match := _RECORDS.fullmatch(text, end)):
        return text, UNKNOWN
    count = float(match["count"] or "nan")
    return text[:end], (count, float(match["mass"] or count))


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
    return _join(fields, list(range(len(fields[0]))), exactly, exactly)


def rounder(size: float, spread: float, digits: int) -> Callable[[float], str]:
    """A function that writes values of this `size` so that they show `digits` of their `spread`."""
    # Far from zero, such as with timestamps, it takes more digits to tell values apart.
    if size > spread > 1e-15 * size:
        digits += int(math.log10(size / spread))
    elif size > spread:  # a single value shows its whole part
        digits = max(2 * digits, len(f"{size:.0f}"))

    def rounded(value: float) -> str:
        return "0" if abs(value) <= 1e-15 * size else exactly(float(f"{value:.{min(digits, 15)}g}"))

    return rounded


def show_histogram(fields: tuple[np.ndarray, ...]) -> str:
    """A histogram for the screen: rounded, and without its middle bins if it has many."""
    k, low, high = len(fields[0]), fields[0][0], fields[1][-1]
    edge = rounder(max(abs(low), abs(high)), high - low, 6)
    bins = [*range(k)] if k <= SHOWN_BINS else [0, 1, 2, None, k - 3, k - 2, k - 1]
    return _join(fields, list(bins), edge, "{:.6g}".format)


def _bounds(match: re.Match[str]) -> tuple[float, float]:
    if match["side"]:
        limit = float(match["limit"])
        return (-math.inf, limit) if match["side"] == "<" else (limit, math.inf)
    return float(match["lower"] or match["point"]), float(match["upper"] or match["point"])


def read_cell(text: str) -> list[tuple[float, float, float]]:
    """The (lower, upper, weight) of each bin of an interval or histogram; none if it is missing."""
    text = split_records(text)[0].translate(_SYMBOLS).strip()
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


def write_range(lower: float, upper: float, closed: bool = True) -> str:
    """A bin as the name of a category."""
    if lower == upper:
        return exactly(lower)
    return f"[{exactly(lower)}, {exactly(upper)}{']' if closed else '['}"


def write_label(value: Any) -> str:
    """Any value as the name of a category."""
    return exactly(value) if isinstance(value, float | np.floating) else str(value)


def write_members(
    fields: tuple[np.ndarray, ...], number: Callable[[float], str], shown: int | None = None
) -> str:
    """A set or a modal cell, or for the screen its first `shown` members.

    A name is quoted if it could be taken for anything else.
    """

    def name(member: Any) -> str:
        if not isinstance(member, str):
            return number(member)
        numeric = len(fields) == 1 and is_number(member)
        plain = _IS_PLAIN.fullmatch(member) and member.isprintable() and not numeric
        return member if plain else json.dumps(member, ensure_ascii=False)

    rows = zip(*(field[:shown] for field in fields), strict=True)
    parts = [name(member) + "".join(f" ({number(x)})" for x in weight) for member, *weight in rows]
    if hidden := len(fields[0]) - len(parts):
        parts.append(f"… {hidden:,} more")
    text = "{" + ", ".join(parts) + "}"
    # A notebook would typeset whatever stands between two dollar signs.
    return text.replace("$", "＄") if shown and text.count("$") > 1 else text


def _items(text: str, pattern: re.Pattern[str], example: str) -> list[re.Match[str]]:
    found, position, body = [], 0, text[1:-1].rstrip()
    while match := pattern.match(body, position):
        found.append(match)
        position = match.end()
    # Two kinds of separator in one cell suggest decimal commas.
    commas = {",", ";"} <= {match["end"] for match in found} or (
        all(map(_is_number, found)) and re.search(r"\d,\d", body) and ", " in body
    )
    if position < len(body) or text[-1] != "}" or commas:
        raise ValueError(
            f"cannot read {(body[position:].strip() or text)[:40]!r}. Write it as {example}, with "
            'decimal points, and with "…" around a name that has commas or brackets.'
        )
    return found


def _name(match: re.Match[str]) -> str:
    return json.loads(match["label"], strict=False) if match["label"][0] == '"' else match["label"]


def read_members(text: str) -> list[str]:
    """The members of a set. Text without braces is one member."""
    if not (text := split_records(text)[0].strip()).startswith("{"):
        return [text] if text else []
    found = _items(text, _MEMBER, "{red, black} or {1, 2.5}")
    return [x["label"].translate(_SYMBOLS) if _is_number(x) else _name(x) for x in found]


def is_number(text: str) -> bool:
    """Whether text is a number."""
    return bool(_IS_NUMBER.fullmatch(text.translate(_SYMBOLS).strip()))


def _is_number(match: re.Match[str]) -> bool:
    return is_number(match["label"])


def _pairs(text: str) -> list[re.Match[str]]:
    """The pairs of a cell such as `{oak, 0.25; pine, 0.75}`, or none if it has another form."""
    found, position, body = [], 0, text[1:-1].rstrip() if text[:1] + text[-1:] == "{}" else ""
    while match := _PAIR.match(body, position):
        found.append(match)
        position = match.end()
    # `{1,5; 2,5}` and `{1, 2}` are sets of numbers.
    if len(found) == 1:
        numbers = _is_number(found[0]) and not found[0]["end"]
    else:
        numbers = all(_DECIMAL_COMMA.fullmatch(match[0]) for match in found)
    return [] if numbers or position < len(body) else found


def is_lone_category(text: str) -> bool:
    """Whether text is one name with all the weight, as in `{oak, 1}`. It could also be a set."""
    found = _pairs(split_records(text)[0].strip())
    return len(found) == 1 and not _is_number(found[0]) and float(found[0]["weight"]) in (1, 100)


def among_pairs(cell: Any) -> Any:
    """In a column of cells such as `{1, 0.25; 2, 0.75}`, `{3, 1}` is a pair too, and no set."""
    if not isinstance(cell, str):
        return cell
    text, records = split_records(cell.strip())
    closed = f"{text[:-1]};}}"
    return closed + write_records(*records) if text.endswith("}") and _pairs(closed) else cell


def has_pairs(text: str) -> bool:
    """Whether text is a modal cell of several pairs, as in `{oak, 0.25; pine, 0.75}`."""
    return len(_pairs(split_records(text)[0].strip())) > 1


def read_modal(text: str) -> list[tuple[str, float]]:
    """The categories and weights of a modal cell. The members of a set have equal weights."""
    found = _pairs(text := split_records(text)[0].strip())
    if not found and notation_of(text) in ("category_set", "number_set", None):
        return [(member, 1.0) for member in read_members(text)]
    found = found or _items(text, _CATEGORY, "{red (0.3), black (0.7)}")
    return [(_name(match), float(match["weight"])) for match in found]


def looks_like_cell(text: str) -> bool:
    """Whether text is meant as notation, even if it cannot be read."""
    return bool(notation_of(text) or _BRACKETED.fullmatch(text.strip()))


def notation_of(text: str) -> str | None:
    """The type of cell that text starts as, or None if it is not in braces or brackets."""
    if not (text := split_records(text)[0].strip()).startswith("{"):
        match = _INTERVAL.fullmatch(text.translate(_SYMBOLS))
        return "interval" if match and match["lower"] else None
    body = text[1:-1].strip()
    if body.translate(_SYMBOLS)[:1] in tuple("[](<>"):
        return "histogram"
    if _CATEGORY.match(body) or (body.endswith(")") and "(" in body) or has_pairs(text):
        return "modal"
    return "number_set" if all(map(_is_number, _MEMBER.finditer(body))) else "category_set"


def as_set(cell: Any) -> Any:
    """Among sets, bare text may also be a number or a word for a missing value."""
    if isinstance(cell, str) and cell.strip().lower() in _MISSING:
        return None
    return f"{{{cell}}}" if isinstance(cell, str) and is_number(cell) else cell
