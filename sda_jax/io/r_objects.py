"""The objects of a parsed R file as Python's values. Nothing in them is evaluated.

The library `rdata` warns of unknown classes and of text that it cannot decode. Both cases are
settled before it meets them, since warnings cannot be caught safely in threads.
"""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

Constructor = Callable[[Any, Mapping[str, Any]], Any]


def entries(pairlist: Any) -> Iterator[tuple[str, Any]]:
    """The names and the unconverted values of an R pairlist."""
    while pairlist is not None and pairlist.info.type.name == "LIST":
        symbol = pairlist.tag.referenced_object or pairlist.tag
        yield symbol.value.value.decode(errors="replace"), pairlist.value[0]
        pairlist = pairlist.value[1]


def _instants(values: Any, unit_in_seconds: int) -> pd.DatetimeIndex:
    """Times from their distances to 1970. R's infinite dates are missing."""
    values = np.ma.filled(np.ma.asarray(values, float), np.nan)
    seconds = np.where(np.isfinite(values), values, np.nan) * unit_in_seconds
    return pd.DatetimeIndex(np.round(seconds * 1e6).astype("datetime64[us]"))


def _dates(days: Any, attributes: Mapping[str, Any]) -> Any:
    return _instants(days, 86400).normalize().array


def _times(seconds: Any, attributes: Mapping[str, Any]) -> Any:
    """Times in their own zone, or in UTC if they name none that is known."""
    times = _instants(seconds, 1).tz_localize("UTC")
    with contextlib.suppress(KeyError, ValueError):
        times = times.tz_convert(str(attributes["tzone"][0]) or "UTC")
    return times.array


def _long_integers(bits: Any, attributes: Mapping[str, Any]) -> Any:
    """The package bit64 keeps integers in the bits of floats."""
    values = np.asarray(bits, float).view(np.int64)
    return pd.arrays.IntegerArray(values, values == np.iinfo(np.int64).min)


class _Constructors(dict[str, Constructor]):
    """Gives every class a constructor: that of the object's first known class, or none at all."""

    def get(self, name: str, default: Any = None) -> Any:
        return self._construct

    def _construct(self, value: Any, attributes: Mapping[str, Any]) -> Any:
        known = [self[name] for name in attributes["class"] if name in self]
        return known[0](value, attributes) if known else value


class Objects:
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

    def _check_text(self, node: Any) -> None:
        """Raise UnicodeError if any text in an object cannot be decoded."""
        kind, flags = node.info.type.name, node.info.gp
        if kind == "CHAR" and node.value and not flags & (self._flags.LATIN1 | self._flags.ASCII):
            node.value.decode("utf-8" if flags & self._flags.UTF8 else self._encoding)
        for child in node.value if kind in ("STR", "VEC") else []:
            self._check_text(child)
        for _, child in entries(node.attributes):
            self._check_text(child)

    def value(self, node: Any) -> Any:
        """An object as a Python value. A class that is not known is dropped."""
        self._check_text(node)
        return self._converter.convert(node)

    def attribute(self, node: Any, name: str) -> Any:
        """The value of an object's attribute, or None."""
        found = dict(entries(node.attributes)).get(name)
        return None if found is None else self.value(found)

    def classes(self, node: Any) -> list[str]:
        """The names of an object's classes."""
        found = self.attribute(node, "class")
        return [] if found is None else list(found)
