"""The limits that one label of a class states, such as `$10,000 to $14,999` or `65+`."""

import re
import unicodedata
from decimal import Decimal
from typing import NamedTuple

# Longer text is no label, and is not searched.
LONGEST_LABEL = 200

_NUMBER = re.compile(
    r"(?P<sign>-?)(?P<currency>¤ ?)?"
    r"(?P<digits>\binf(?:inity)?\b|\.?\d+(?:[.,']\d+| \d{3}(?!\d))*(?:e[-+]?\d+)?)"
    r"(?: ?(?P<factor>k|thousand|m|mn|mio|million|bn|billion)\b)?(?P<currency_after> ?¤)?"
)
_CURRENCY = r"\b(?:[a-z]{1,2}¤|(?:usd|eur|gbp|chf|jpy|inr|cad|aud|rs)(?![a-z])\.?)"
_FACTORS = {"k": 3, "thousand": 3, "m": 6, "mn": 6, "mio": 6, "million": 6, "bn": 9, "billion": 9}
_BELOW = r"(?:<|under|below|less than|fewer than|younger than)"
_ABOVE = r"(?:>|over|above|more than|greater than|older than)"
_DOWN = r"(?:or|and|&) (?:less|fewer|under|below|younger|lower)"
_UP = r"(?:\+|plus|(?:or|and|&) (?:more|over|above|older|greater|higher|up|upwards?))"
_KEYWORD = r"(?:to|and|or|but|plus|through|under|over|less|more|not)\b"
_UNIT = rf"(?: (?!{_KEYWORD})[^\s#<>+&,;\[\]()-]+){{0,3}}?"
# In a form, `#` is a number, which the name of a unit may follow.
_LOWER, _UPPER = rf"(?P<lower>#)(?P<unit>{_UNIT}) ?", rf"(?P<upper>#)(?P<last_unit>{_UNIT}) ?"
_FROM = rf"(?:(?P<above>{_ABOVE})|>=|at least|from|between)? ?"
_TO = rf"(?:(?:-|to|through|and|but|,)? ?(?:(?P<below>{_BELOW})|<=|up to)|-|to|through|and|or)"
_FORMS = [
    re.compile(rf"(?:(?:aged?|ages) )?{form}")
    for form in (
        rf"(?:(?P<below>{_BELOW})|<=|up to|at most) ?{_UPPER}",
        rf"{_UPPER}{_DOWN}",
        rf"(?:(?P<above>{_ABOVE})|>=|at least) ?{_LOWER}",
        rf"{_LOWER}{_UP}(?P<last_unit>{_UNIT})",
        rf"{_FROM}{_LOWER}{_TO} ?{_UPPER}",
        rf"(?:(?P<above>[(\]])|\[) ?{_LOWER}[,;] ?{_UPPER}(?:(?P<below>[)\[])|\])",
        rf"(?P<single>{_LOWER})",
    )
]
_SYMBOLS = str.maketrans(
    {"≤": "<=", "≥": ">=", "∞": "inf", "’": "'"} | dict.fromkeys("‐‑‒–—―−", "-")
)
# Digits in groups, by the decimal mark that goes with them. India's groups have two digits.
_DIGITS = {
    ".": re.compile(r"([1-9]\d{0,2}([,' ]\d{2,3})*[,' ]\d{3}|\d*)(\.\d+)?(e[-+]?\d+)?|inf.*"),
    ",": re.compile(r"([1-9]\d{0,2}([.' ]\d{3})+|\d+)(,\d+)?|inf.*"),
}
_IN_BRACKETS = re.compile(r"([\[\](][^,;]*)[,;]([^,;]*[\[\])])")


class Number(NamedTuple):
    """A number as it is printed, with the word for any factor after it."""

    digits: str
    factor: str | None
    is_money: bool

    def value(self, decimal_mark: str) -> Decimal | None:
        """The value without the factor, or None if the digits do not suit this mark."""
        if not _DIGITS[decimal_mark].fullmatch(self.digits.removeprefix("-")):
            return None
        grouping = ",' " if decimal_mark == "." else ".' "
        return Decimal(re.sub(f"[{grouping}]", "", self.digits).replace(",", "."))

    @property
    def power(self) -> int:
        """The power of ten that the factor stands for."""
        return _FACTORS.get(self.factor or "", 0)


class Wording(NamedTuple):
    """A class's limits, which are None at an open end, and the units that its label names."""

    lower: Number | None
    upper: Number | None
    excludes_lower: bool
    excludes_upper: bool
    units: frozenset[str]


def _plain(label: str) -> str:
    """A label in lower case, with one kind of space, of dash and of currency sign."""
    text = " ".join(unicodedata.normalize("NFKC", label).translate(_SYMBOLS).lower().split())
    text = "".join("¤" if unicodedata.category(x) == "Sc" else x for x in text)
    text = re.sub(_CURRENCY, "¤", re.sub(r"(?<=\d)_(?=\d)", "-", text).replace("_", " "))
    text = re.sub(r"(?<=\d)\.\.+", " to ", text)
    # A lone comma in brackets parts the limits, and no thousands.
    if match := _IN_BRACKETS.fullmatch(text):
        text = match.expand(r"\1; \2")
    return " ".join(text.replace("¤-", "-¤").replace("+inf", "inf").split())


def _read(text: str) -> Wording | None:
    numbers = [
        Number(x["sign"] + x["digits"], x["factor"], bool(x["currency"] or x["currency_after"]))
        for x in _NUMBER.finditer(text)
    ]
    shape = " ".join(_NUMBER.sub(" # ", text).split())
    match = next(filter(None, (form.fullmatch(shape) for form in _FORMS)), None)
    if match is None or not numbers:
        return None
    parts = match.groupdict()
    names = (parts.get(key) or "" for key in ("unit", "last_unit"))
    return Wording(
        numbers[0] if parts.get("lower") else None,
        numbers[-1] if parts.get("upper") or parts.get("single") else None,
        bool(parts.get("above")),
        bool(parts.get("below")),
        frozenset(name.split()[0].rstrip(".").removesuffix("s") or "s" for name in names if name),
    )


def wording_of(label: str) -> Wording | None:
    """Read a label, or give None if it has no known form."""
    if len(label) > LONGEST_LABEL:
        return None
    text = _plain(label)
    # If nothing else parts two numbers, a dash before the second is no minus sign.
    return _read(text) or _read(re.sub(r"^(.*?\d.*?)(?<!\de)-(?=[¤\d.])", r"\1 - ", text))
