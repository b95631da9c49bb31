"""Tables and keys that the processes behind a `Source` give each other."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
import pyarrow as pa

from sda_jax.runtime import Processes, require_memory
from sda_jax.tables.arguments import Keys
from sda_jax.tables.frames import columns_of
from sda_jax.tables.grouping import Groups, groups_of, key_values
from sda_jax.tables.sources.batch import GroupedColumn
from sda_jax.variables import Ragged


class Refusal(NamedTuple):
    """What a refusal for lack of memory names, and the remedy that it gives."""

    what: str
    remedy: str


OWN_WEIGHTS = Refusal(
    "The exact barycenter of cells with their own weights",
    "Give them shared weights with .sda.rebin(20, keep_mean=True), and store them so.",
)


def require_collectable(n_bytes: float, refusal: Refusal = OWN_WEIGHTS) -> None:
    """Refuse to collect cells that would not fit in memory."""
    # Sorting their knots takes about a float for each of their bytes.
    require_memory(int(n_bytes), refusal.what, refusal.remedy)


def _joined_cells(cells: Ragged, processes: Processes) -> Ragged:
    """The cells of all processes, with their records."""
    if processes.count == 1:
        return cells
    lengths, fields, records = processes.joined(
        (cells.lengths, cells.fields, cells.known_records())
    )
    fields = [x.astype(own.dtype, copy=False) for x, own in zip(fields, cells.fields, strict=True)]
    return Ragged.of_lengths(lengths, fields).with_records(
        None if np.isnan(records).all() else records
    )


def joined_table(table: pd.DataFrame, processes: Processes) -> pd.DataFrame:
    """The cells of all processes' tables, with their records but without their units' names."""
    if processes.count == 1:
        return table
    columns = columns_of(table, categorical=True)
    arrays = [column.array_of(_joined_cells(column.cells, processes)) for column in columns]
    return pd.DataFrame(dict(enumerate(arrays))).set_axis(table.columns, axis=1)


def joined_column(parts: Sequence[GroupedColumn], processes: Processes) -> GroupedColumn:
    """One variable's cells from all batches of all processes."""
    cells = _joined_cells(Ragged.concatenate([part.column.cells for part in parts]), processes)
    values = [(part.weights, part.groups, part.scatter) for part in parts]
    own = jax.tree.map(lambda *leaves: np.concatenate(leaves), *values)
    return GroupedColumn.of_cells(parts[0].column, cells, *processes.joined(own))


def _packed(values: pd.Series | pd.Index) -> np.ndarray:
    """Plain values as bytes in Arrow's form, so that nothing is ever unpickled."""
    table = pa.Table.from_pandas(pd.DataFrame({"values": values.array}), preserve_index=False)
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write(table)
    return np.frombuffer(sink.getvalue(), np.uint8)


def _joined_key(values: pd.Series, processes: Processes) -> pd.Series:
    """The values of one key in all processes.

    Categories travel apart from their codes, since Arrow cannot restore those of `pd.cut`.
    """
    if isinstance(values.dtype, pd.CategoricalDtype):
        own = _packed(values.cat.categories), values.array.codes, values.cat.ordered
    else:
        own = _packed(values), np.zeros(0, int), False
    parts = []
    for data, codes, ordered in processes.each(own):
        found = pa.ipc.open_stream(data.tobytes()).read_pandas()["values"]
        if len(codes):
            found = pd.Series(
                pd.Categorical.from_codes(codes, pd.Index(found.array), bool(ordered))
            )
        parts.append(found)
    return pd.concat(parts, ignore_index=True)


def shared_groups(frame: pd.DataFrame, keys: list[Keys], processes: Processes) -> Groups:
    """The groups of this process's rows, numbered and named as among the rows of all."""
    if processes.count == 1:
        return groups_of(frame, keys)
    values = [key_values(frame, key) for key in keys]
    own = pd.DataFrame({str(i): x.array for i, x in enumerate(values)})
    distinct = groups_of(own, list(own.columns))
    examples = np.empty(len(distinct.names), np.int64)
    examples[distinct.codes] = np.arange(len(own))
    # All processes group the very same frame, and so agree on the groups' order.
    every = pd.DataFrame(
        {name: _joined_key(x.iloc[examples], processes) for name, x in own.items()}
    )
    renamed = [_same_key(key, name) for name, key in zip(own.columns, keys, strict=True)]
    codes, names = groups_of(every, renamed)
    first = processes.joined(np.array([len(examples)]))[: processes.index].sum()
    return Groups(codes[first + distinct.codes], names.set_names([x.name for x in values]))


def _same_key(key: Keys, name: str) -> str | pd.Grouper:
    """A key that groups the column `name` as `key` groups its own values."""
    if not isinstance(key, pd.Grouper) or key.freq is None:
        return name
    options = "freq", "closed", "label", "convention", "origin", "offset"
    return pd.Grouper(key=name, **{option: getattr(key, option) for option in options})
