"""Reading the field's notation.

An interval is `[150, 200]`, a histogram `{[0, 10[, 0.25; [10, 30], 0.75}`, a set `{1, 2}` or
`{red, black}`, and a modal cell `{red (0.3), black (0.7)}` or `{red, 0.3; black, 0.7}`. The
count and the mass of a cell's records may follow it, as in `(n=120)` or `(n=120, mass=35.5)`.
"""

import json
import math
import re
from typing import NamedTuple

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
_BRACKETED = re.compile(r"[\[\](]\s*[-+−]?[\d.][-+−\d\s.,;eE]*[\[\])]?")
_IS_NUMBER = re.compile(_NUMBER, re.IGNORECASE)
_IS_PLAIN = re.compile(rf"(?![<>≤≥−∞]){_PLAIN}")


class RecordTotals(NamedTuple):
    """The number of records behind a cell, and the sum of their weights. NaN is unknown."""

    n: float
    mass: float


UNKNOWN_RECORDS = RecordTotals(math.nan, math.nan)


def split_records(text: str) -> tuple[str, RecordTotals]:
    """A cell's text without the `(n=…, mass=…)` that may follow it, and what that says."""
    end = text.rfind("}") + 1
    match = _RECORDS.fullmatch(text, end) if end else None
    if not match:
        return text, UNKNOWN_RECORDS
    count = float(match["count"] or "nan")
    return text[:end], RecordTotals(count, float(match["mass"] or count))


def _cell_text(text: str) -> str:
    """A cell's text without its records, and without the space around it."""
    cell, _ = split_records(text)
    return cell.strip()


def _between_braces(text: str) -> str:
    """The text inside a pair of braces, or nothing if it is not in braces."""
    return text[1:-1].rstrip() if text.startswith("{") and text.endswith("}") else ""


def _matches(pattern: re.Pattern[str], body: str) -> tuple[list[re.Match[str]], str]:
    """The matches that follow each other from the start of `body`, and the text after them."""
    found, position = [], 0
    while match := pattern.match(body, position):
        found.append(match)
        position = match.end()
    return found, body[position:]


def is_plain_name(name: str) -> bool:
    """Whether a category's name reads back without quotes."""
    return bool(_IS_PLAIN.fullmatch(name)) and name.isprintable()


def _bounds(match: re.Match[str]) -> tuple[float, float]:
    if match["side"]:
        limit = float(match["limit"])
        return (-math.inf, limit) if match["side"] == "<" else (limit, math.inf)
    return float(match["lower"] or match["point"]), float(match["upper"] or match["point"])


def read_cell(text: str) -> list[tuple[float, float, float]]:
    """The (lower, upper, weight) of each bin of an interval or histogram; none if it is missing."""
    text = _cell_text(text).translate(_SYMBOLS)
    if text.lower() in _MISSING:
        return []
    if match := _INTERVAL.fullmatch(text):
        return [(*_bounds(match), 1.0)]
    bins, position, body = [], 0, _between_braces(text)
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


def _items(text: str, pattern: re.Pattern[str], example: str) -> list[re.Match[str]]:
    """The members or categories in text that opens with a brace. All of it must be read."""
    body = text[1:-1].rstrip()
    found, unread = _matches(pattern, body)
    # Two kinds of separator in one cell suggest decimal commas.
    decimal_commas = {",", ";"} <= {match["end"] for match in found} or (
        all(map(_is_number, found)) and re.search(r"\d,\d", body) and ", " in body
    )
    if unread or not text.endswith("}") or decimal_commas:
        raise ValueError(
            f"cannot read {(unread.strip() or text)[:40]!r}. Write it as {example}, with "
            'decimal points, and with "…" around a name that has commas or brackets.'
        )
    return found


def _name(match: re.Match[str]) -> str:
    name = match["label"]
    return json.loads(name, strict=False) if name.startswith('"') else name


def read_members(text: str) -> list[str]:
    """The members of a set. Text without braces is one member."""
    text = _cell_text(text)
    if not text.startswith("{"):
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
    found, unread = _matches(_PAIR, _between_braces(text))
    # `{1,5; 2,5}` and `{1, 2}` are sets of numbers.
    if len(found) == 1:
        numbers = _is_number(found[0]) and not found[0]["end"]
    else:
        numbers = all(_DECIMAL_COMMA.fullmatch(match[0]) for match in found)
    return [] if numbers or unread else found


def is_lone_category(text: str) -> bool:
    """Whether text is one name with all the weight, as in `{oak, 1}`. It could also be a set."""
    found = _pairs(_cell_text(text))
    return len(found) == 1 and not _is_number(found[0]) and float(found[0]["weight"]) in (1, 100)


def among_pairs(cell: object) -> object:
    """A cell as it is meant in a column such as `{1, 0.25; 2, 0.75}`, where `{3, 1}` is no set.

    A semicolon after its one pair makes that plain.
    """
    if not isinstance(cell, str):
        return cell
    text, _ = split_records(cell.strip())
    records = cell.strip().removeprefix(text)
    closed = f"{text[:-1]};}}"
    return closed + records if text.endswith("}") and _pairs(closed) else cell


def has_pairs(text: str) -> bool:
    """Whether text is a modal cell of several pairs, as in `{oak, 0.25; pine, 0.75}`."""
    return len(_pairs(_cell_text(text))) > 1


def read_modal(text: str) -> list[tuple[str, float]]:
    """The categories and weights of a modal cell. The members of a set have equal weights."""
    text = _cell_text(text)
    found = _pairs(text)
    if not found and notation_of(text) in ("category_set", "number_set", None):
        return [(member, 1.0) for member in read_members(text)]
    found = found or _items(text, _CATEGORY, "{red (0.3), black (0.7)}")
    return [(_name(match), float(match["weight"])) for match in found]


def looks_like_cell(text: str) -> bool:
    """Whether text is meant as notation, even if it cannot be read."""
    return bool(notation_of(text) or _BRACKETED.fullmatch(text.strip()))


def notation_of(text: str) -> str | None:
    """The type of cell that text starts as, or None if it is not in braces or brackets."""
    text = _cell_text(text)
    if not text.startswith("{"):
        match = _INTERVAL.fullmatch(text.translate(_SYMBOLS))
        return "interval" if match and match["lower"] else None
    body = text[1:-1].strip()
    if body.translate(_SYMBOLS)[:1] in tuple("[](<>"):
        return "histogram"
    if _CATEGORY.match(body) or (body.endswith(")") and "(" in body) or has_pairs(text):
        return "modal"
    return "number_set" if all(map(_is_number, _MEMBER.finditer(body))) else "category_set"


def as_set(cell: object) -> object:
    """A cell as it is meant among sets, where bare text may be a number or mean "missing"."""
    if isinstance(cell, str) and cell.strip().lower() in _MISSING:
        return None
    return f"{{{cell}}}" if isinstance(cell, str) and is_number(cell) else cell
