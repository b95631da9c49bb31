"""The header of a file: where it is among titles, its delimiter, and the columns that it names."""

import csv
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from sda_jax.variables import label

# In RSDA's files these open the variables, and the header may lack the units' column.
MARKERS = ("$C", "$I", "$H", "$M", "$S")


class Header(NamedTuple):
    """A file's column names, their delimiter, and the number of lines before the records."""

    names: list[str]
    delimiter: str
    n_lines: int


def is_title(row: list[str]) -> bool:
    """Whether a row above the header is no part of the table: at most its first field is filled."""
    return not any(field.strip() for field in row[1:])


def _header_with(lines: list[str], delimiter: str) -> tuple[Header, int]:
    """The header if this is the delimiter, and the number of rows that are then as wide as it."""
    short = (line if len(line) < csv.field_size_limit() else "\n" for line in lines)
    reader = csv.reader(short, delimiter=delimiter, skipinitialspace=True)
    names = next((row for row in reader if not is_title(row)), [])
    n_lines = reader.line_num
    widths = [len(row) for row in reader]
    if not names:
        return Header([], delimiter, n_lines), 0
    if names[0].strip().upper() in MARKERS and widths[:1] == [len(names) + 1]:
        names = ["", *names]
    return Header(names, delimiter, n_lines), 1 + widths.count(len(names))


def find_header(lines: list[str]) -> Header:
    """The header among a file's first lines, with the delimiter that fits the most rows."""
    # Commas come last, and lose ties, because they also occur within numbers and titles.
    candidates, n_fitting = zip(*(_header_with(lines, x) for x in "\t;|,"), strict=True)
    header = candidates[n_fitting.index(max(n_fitting))]
    if not header.names:  # there is one column, so every row looks like a title
        first = next((i for i, line in enumerate(lines) if line.strip()), len(lines))
        header = Header(next(csv.reader(lines[first : first + 1]), []), ",", first + 1)
    return header._replace(names=[name.strip() for name in header.names])


def locate(
    names: Sequence[Hashable], source: object, header: Sequence[Hashable]
) -> dict[Hashable, int]:
    """The position of each name in `header`: as written or, failing that, in any letter case.

    Errors say that the header is that of `source`.
    """
    as_written, folded, positions = defaultdict(list), defaultdict(list), {}
    for i, name in enumerate(header):
        as_written[name].append(i)
        folded[str(name).casefold()].append(i)
    for name in names:
        found = as_written[name] or folded[str(name).casefold()]
        if len(found) != 1:
            raise ValueError(
                f"{source} has {'several columns named' if found else 'no column'} {label(name)}. "
                f"Its columns are {list(header)}."
            )
        positions[name] = found[0]
    return positions
