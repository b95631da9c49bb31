"""SODAS's `.sds` files: nested lists in brackets."""

import re
from collections.abc import Callable
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import pandas as pd

from sda_jax.io.reading import ReadOptions
from sda_jax.io.sodas.table import ABSENT, Declaration, RawCell, sodas_table
from sda_jax.tables.text.delimited import wrong_encoding

# What stands between two commas: words and groups. The readers find out which by unpacking it.
type _Item = list[Any]

DEEPEST = 32
_TOKEN = re.compile(r'"[^"]*"|[(),"]|[^\s(),=:"]+')
_USED = ("CONTAINS", "INDIVIDUALS", "VARIABLES", "RECTANGLE_MATRIX")


class _Group(list[_Item]):
    """The items in a pair of brackets, which stand from `start` to `end` in the text."""

    start = end = 0


def _parse(text: str) -> _Group:
    """The whole text as one group."""
    stack = [_Group([[]])]

    def fault(position: int, what: str) -> ValueError:
        line = text.count("\n", 0, position) + 1
        return ValueError(f"line {line:,} {what}.")

    for match in _TOKEN.finditer(text):
        token, group = match[0], stack[-1]
        if token == "(":
            inner = _Group([[]])
            inner.start = match.start()
            group[-1].append(inner)
            stack.append(inner)
            if len(stack) > DEEPEST:
                raise fault(match.start(), f"has brackets nested more than {DEEPEST} deep")
        elif token == '"' or (token == ")" and len(stack) == 1):
            raise fault(match.start(), f"has a {token} without its partner")
        elif token == ")":
            group[:] = [item for item in group if item]
            group.end = match.end()
            stack.pop()
        elif token == ",":
            group.append([])
        else:
            group[-1].append(token.strip('"'))
    if len(stack) > 1:
        raise fault(
            stack[-1].start, "opens a bracket that is never closed. The file may be cut off"
        )
    return stack[0]


def _declaration(item: _Item) -> Declaration:
    """A unit or a category, such as `(1, "AA00", "Alfa 145")`."""
    (number,), (code,), (name,), *_ = item[0]
    return Declaration(number, code, name)


def _variable(item: _Item) -> Declaration:
    """A variable. The first group after its name lists its categories."""
    (number,), (sodas_type,), _, (code,), (name,), *rest = item[0]
    groups = (x for x in chain.from_iterable(rest) if isinstance(x, _Group))
    categories = [_declaration(x) for x in next(groups, _Group())]
    return Declaration(number, code, name, sodas_type, categories)


def _words(item: _Item) -> list[str]:
    """All words of an item, however deep they are in brackets."""
    words = []
    for part in item:
        words += [part] if isinstance(part, str) else _words([*chain.from_iterable(part)])
    return words


def _cell(item: _Item) -> RawCell:
    """A cell, which is a word or a group of entries. An absent one may be in brackets too."""
    first = item[0]
    if not isinstance(first, _Group):
        return first if first in ABSENT else [_words(item)]
    entries = [_words(entry) for entry in first]
    return next((word for word in ABSENT if entries == [[word]]), entries)


def _row(item: _Item) -> list[RawCell]:
    """One unit's cells."""
    return [_cell(x) for x in item[0]]


def _sections(text: str) -> dict[str, _Group]:
    """The named groups within the file's outermost brackets."""
    outermost = next((x for x in _parse(text)[0] if isinstance(x, _Group)), _Group())
    return {
        str(name).upper(): group
        for item in outermost
        for name, group in pairwise(item)
        if isinstance(group, _Group)
    }


def _entries[Entry](
    sections: dict[str, _Group], name: str, read: Callable[[_Item], Entry]
) -> list[Entry]:
    """Read each item of a section that the table needs."""
    if name not in sections:
        raise ValueError(f"it has no section {name}, which a SODAS table needs.")
    entries = []
    for i, item in enumerate(sections[name], 1):
        try:
            entries.append(read(item))
        except ValueError, IndexError, TypeError:
            raise ValueError(f"entry {i:,} of the section {name} is malformed.") from None
    return entries


def read_sodas(path: Path, options: ReadOptions) -> pd.DataFrame:
    """The table in an `.sds` file. Sections that are not used stay as text in `attrs["sodas"]`."""
    try:
        text = path.read_text(options.encoding).removeprefix("\ufeff")
    except UnicodeError as error:
        raise wrong_encoding(path, options.encoding, error) from None
    sections = _sections(text)
    units = _entries(sections, "INDIVIDUALS", _declaration)
    variables = _entries(sections, "VARIABLES", _variable)
    rows = _entries(sections, "RECTANGLE_MATRIX", _row)
    notes = {
        name.lower(): text[group.start : group.end]
        for name, group in sections.items()
        if name not in _USED
    }
    return sodas_table(units, variables, rows, notes, options)
