"""Tables from CSV and TSV: in notation, as pairs of bounds, with a row for each bin, or RSDA's."""

from functools import partial
from pathlib import Path

import pandas as pd

from sda_jax.io.reading import IndexColumns, ReadOptions, VariableReader, assemble
from sda_jax.io.text.fields import bounds_from, holds_numbers, names_from, names_units, values_from
from sda_jax.io.text.layout import has_unit_mark, without_unit_mark
from sda_jax.io.text.rsda_reader import first_marker, has_markers, rsda_variables
from sda_jax.tables.layouts import LONG, bound_pairs, from_long
from sda_jax.tables.text.delimited import TextFile, read_text
from sda_jax.tables.text.guards import unguarded
from sda_jax.tables.text.header import locate
from sda_jax.tables.text.totals import without_totals
from sda_jax.variables import RECORD_FIELDS


def distinct_keys(header: list[str]) -> dict[str, int]:
    """Each column's position by a key: its name, with its number if that repeats or is empty."""
    repeated = pd.Index(header).duplicated(keep=False)
    return {f"{x} ({j + 1})" if repeated[j] or not x else x: j for j, x in enumerate(header)}


def _layout_of(header: list[str]) -> str | None:
    """The layout that a header shows. Bounds and notation are told apart column by column."""
    if has_markers(header):
        return "rsda"
    return "long" if {name.lower() for name in header} >= set(LONG) else None


def _index_positions(file: TextFile, layout: str | None, wanted: IndexColumns) -> list[int]:
    """The positions of the columns that name the units."""
    header = file.header
    if wanted is False:
        return []
    if wanted is not None:
        names = [unguarded(without_unit_mark(name)) for name in header]
        positions = locate(wanted if isinstance(wanted, list) else [wanted], file.path, names)
        return list(positions.values())
    if layout == "rsda":
        return list(range(first_marker(header)))
    if marked := [j for j, name in enumerate(header) if has_unit_mark(name)]:
        return marked
    return [0] if len(header) > 1 and names_units(header[0], file.text_at(0)) else []


def _units(file: TextFile, positions: list[int]) -> pd.Index:
    """The units' names from the columns at these positions, or else their numbers."""
    if not positions:
        return pd.RangeIndex(len(file.text_at(0)))
    levels = [names_from(file.text_at(j)) for j in positions]
    units = pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else levels[0]
    titles = [without_unit_mark(file.header[j]) for j in positions]
    return units.set_names([unguarded(title) if title else None for title in titles])


def _read_long(file: TextFile, options: ReadOptions) -> pd.DataFrame:
    """The histograms of a file that has a row for each bin."""
    optional = [name for name in RECORD_FIELDS if name in map(str.lower, file.header)]
    positions, keys = locate([*LONG, *optional], file.path, file.header), file.keys
    if extra := [x for j, x in enumerate(file.header) if x and j not in positions.values()]:
        allowed = [*LONG, *RECORD_FIELDS]
        raise ValueError(f"a row for each bin has only the columns {allowed}. Remove {extra}.")
    unit, variable = positions.pop("unit"), positions.pop("variable")
    frame = {name: file.numbers(keys[j]) for name, j in positions.items()}
    frame["unit"] = names_from(file.text_at(unit))
    frame["variable"] = file.text_at(variable).map(unguarded, na_action="ignore")
    return from_long(pd.DataFrame(frame), **options.repairs()).rename_axis(index=None)


def _variables(
    file: TextFile, positions: list[int], units: pd.Index, options: ReadOptions
) -> list[VariableReader]:
    """A reader for each column at these positions, or for each pair of them that are bounds."""
    header, keys = file.header, file.keys
    pairs = {}
    if options.layout != "notation":
        names = pd.Index(header)[positions]
        pairs = bound_pairs(names, lambda name: holds_numbers(file, keys[header.index(name)]))
    if options.layout == "bounds" and not pairs:
        raise ValueError(f"no columns pair up as bounds among {header}.")
    uppers = {upper for _, upper in pairs.values()}
    readers = []
    for j in positions:
        key = header[j]
        if keys[j] != key:
            raise ValueError(f"column {j + 1} needs a name of its own, and has {key!r}.")
        if key in uppers:
            continue
        if key in pairs:
            stem, upper = pairs[key]
            name, read = unguarded(stem), partial(bounds_from, file, key, upper)
        else:
            name, read = unguarded(key), partial(values_from, file, key)
        readers.append(VariableReader(name, partial(read, name, units, options)))
    return readers


def table_from(file: TextFile, options: ReadOptions) -> pd.DataFrame:
    """The table that a file's fields hold."""
    file = without_totals(file, options.totals)
    layout = options.layout or _layout_of(file.header)
    if layout == "long":
        return _read_long(file, options)
    index_positions = _index_positions(file, layout, options.index)
    units = _units(file, index_positions)
    if layout == "rsda":
        return assemble(rsda_variables(file, units, options), units)
    positions = [
        j
        for j, name in enumerate(file.header)
        if j not in index_positions and (name or file.text_at(j).count())
    ]
    return assemble(_variables(file, positions, units, options), units)


def read_delimited(path: Path, options: ReadOptions) -> pd.DataFrame:
    """The table in a CSV or TSV file of any layout."""
    return table_from(read_text(path, distinct_keys, options.encoding), options)
