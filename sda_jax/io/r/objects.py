"""The objects of a parsed R file as Python's values. Nothing in them is evaluated.

The library `rdata` warns of unknown classes and of text that it cannot decode. Both cases are
settled before it meets them, since warnings cannot be caught safely in threads.
"""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.arrays import DatetimeArray, IntegerArray

if TYPE_CHECKING:
    from rdata.parser import RObject

type _Attributes = Mapping[str, Any]
# Makes the Python value of an object of some class from its plain value and its attributes.
type _Constructor = Callable[[Any, _Attributes], object]


def entries(pairlist: "RObject | None") -> Iterator[tuple[str, "RObject"]]:
    """The names and the unconverted values of an R pairlist."""
    while pairlist is not None and pairlist.info.type.name == "LIST":
        assert pairlist.tag is not None
        symbol = pairlist.tag.referenced_object or pairlist.tag
        value, pairlist = pairlist.value
        yield symbol.value.value.decode(errors="replace"), value


def _instants(distances: ArrayLike, unit_in_seconds: int) -> pd.DatetimeIndex:
    """Times from their distances to 1970. R's infinite dates are missing."""
    values: np.ndarray = np.ma.filled(np.ma.asarray(distances, float), np.nan)
    seconds = np.where(np.isfinite(values), values, np.nan) * unit_in_seconds
    return pd.DatetimeIndex(np.round(seconds * 1e6).astype("datetime64[us]"))


def _dates(days: ArrayLike, attributes: _Attributes) -> DatetimeArray:
    """Dates from their numbers of days since 1970."""
    return _instants(days, 86400).normalize().array


def _times(seconds: ArrayLike, attributes: _Attributes) -> DatetimeArray:
    """Times in their own zone, or in UTC if they name none that is known."""
    times = _instants(seconds, 1).tz_localize("UTC")
    with contextlib.suppress(KeyError, ValueError):
        times = times.tz_convert(str(attributes["tzone"][0]) or "UTC")
    return times.array


def _long_integers(bits: ArrayLike, attributes: _Attributes) -> IntegerArray:
    """The integers that the package bit64 keeps in the bits of floats."""
    values = np.asarray(bits, float).view(np.int64)
    return IntegerArray(values, values == np.iinfo(np.int64).min)


class _Constructors(dict[str, _Constructor]):
    """Gives every class a constructor: that of the object's first known class, or none at all."""

    def get(self, name: str, default: object = None) -> Any:
        return self._construct

    def _construct(self, value: object, attributes: _Attributes) -> object:
        known = [self[name] for name in attributes["class"] if name in self]
        return known[0](value, attributes) if known else value


class Converter:
    """Converts the nodes of a parsed file, whose unmarked text is in `encoding`."""

    def __init__(self, rdata: ModuleType, encoding: str) -> None:
        known = {
            name: rdata.conversion.DEFAULT_CLASS_MAP[name]
            for name in ("data.frame", "factor", "ordered")
        }
        known |= {"Date": _dates, "POSIXct": _times, "integer64": _long_integers}
        self._converter = rdata.conversion.SimpleConverter(
            _Constructors(known), default_encoding=encoding
        )
        self._flags, self._encoding = rdata.parser.CharFlags, encoding

    def _check_text(self, node: "RObject") -> None:
        """Raise UnicodeError if any text in an object cannot be decoded."""
        kind, flags = node.info.type.name, node.info.gp
        if kind == "CHAR" and node.value and not flags & (self._flags.LATIN1 | self._flags.ASCII):
            node.value.decode("utf-8" if flags & self._flags.UTF8 else self._encoding)
        if kind in ("STR", "VEC"):
            for child in node.value:
                self._check_text(child)
        for _, child in entries(node.attributes):
            self._check_text(child)

    def value(self, node: "RObject") -> Any:
        """An object as a Python value. A class that is not known is dropped."""
        self._check_text(node)
        return self._converter.convert(node)

    def attribute(self, node: "RObject", name: str) -> Any:
        """The value of an object's attribute, or None."""
        found = dict(entries(node.attributes)).get(name)
        return None if found is None else self.value(found)

    def classes(self, node: "RObject") -> list[str]:
        """The names of an object's classes."""
        found = self.attribute(node, "class")
        return [] if found is None else list(found)
