"""SODAS's `.sds` files: nested lists in brackets."""

import itertools
import re
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from sda_jax.io.reading import ReadOptions
from sda_jax.io.sodas_table import ABSENT, Named, sodas_table
from sda_jax.tables.text.delimited import wrong_encoding

DEEPEST = 32
_TOKEN = re.compile(r'"[^"]*"|[(),"]|[^\s(),=:"]+')
_USED = ("CONTAINS", "INDIVIDUALS", "VARIABLES", "RECTANGLE_MATRIX")


class _Group(list[list[Any]]):
    """What stands in brackets: items between commas, each a list of words and groups."""

    start = end = 0


def _parse(text: str) -> _Group:
    stack = [_Group([[]])]

    def fault(position: int, what: str) -> ValueError:
        return ValueError(f"line {text.count(chr(10), 0, position) + 1:,} {what}.")

    for match in _TOKEN.finditer(text):
        token, group = match[0], stack[-1]
        if token == "(":
            stack.append(_Group([[]]))
            stack[-1].start = match.start()
            group[-1].append(stack[-1])
            if len(stack) > DEEPEST:
                raise fault(match.start(), f"has brackets nested more than {DEEPEST} deep")
        elif token == '"' or (token == ")" and len(stack) == 1):
            raise fault(match.start(), f"has a {token} without its partner")
        elif token == ")":
            stack.pop()[:], group.end = [item for item in group if item], match.end()
        elif token == ",":
            group.append([])
        else:
            group[-1].append(token.strip('"'))
    if len(stack) > 1:
        raise fault(
            stack[-1].start, "opens a bracket that is never closed. The file may be cut off"
        )
    return stack[0]


def _named(item: list[Any]) -> Named:
    (number,), (code,), (name,), *_ = item[0]
    return Named(number, code, name)


def _variable(item: list[Any]) -> Named:
    (number,), (kind,), _, (code,), (name,), *rest = item[0]
    lists = [x for words in rest for x in words if isinstance(x, _Group)]
    return Named(number, code, name, kind, [_named(x) for x in lists[0]] if lists else [])


def _words(item: list[Any]) -> list[str]:
    parts = ([x] if isinstance(x, str) else _words([*chain.from_iterable(x)]) for x in item)
    return [*chain.from_iterable(parts)]


def _cell(item: list[Any]) -> Any:
    if isinstance(item[0], _Group):
        entries = [_words(entry) for entry in item[0]]
        return entries[0][0] if entries in ([[x]] for x in ABSENT) else entries
    return item[0] if item[0] in ABSENT else [_words(item)]


def read_sodas(path: Path, options: ReadOptions) -> pd.DataFrame:
    """The table. Sections that it does not use are kept as text in `attrs["sodas"]`."""
    try:
        text = path.read_text(options.encoding).removeprefix("\ufeff")
    except UnicodeError as error:
        raise wrong_encoding(path, options.encoding, error) from None
    top = [x for x in _parse(text)[0] if isinstance(x, _Group)]
    sections = {
        str(name).upper(): group
        for item in (top[0] if top else [])
        for name, group in itertools.pairwise(item)
        if isinstance(group, _Group)
    }
    readers = _named, _variable, lambda item: [_cell(x) for x in item[0]]
    found: list[Any] = []
    for name, reader in zip(_USED[1:], readers, strict=True):
        if name not in sections:
            raise ValueError(f"it has no section {name}, which a SODAS table needs.")
        found.append([])
        for i, item in enumerate(sections[name], 1):
            try:
                found[-1].append(reader(item))
            except (ValueError, IndexError, TypeError):
                raise ValueError(f"entry {i:,} of the section {name} is malformed.") from None
    notes = {x.lower(): text[g.start : g.end] for x, g in sections.items() if x not in _USED}
    return sodas_table(found[0], found[1], found[2], notes, options)
