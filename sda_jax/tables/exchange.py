"""Tables and keys that the processes behind a `Source` give each other."""

import numpy as np
import pandas as pd
import pyarrow as pa

from sda_jax.runtime import Processes, require_memory
from sda_jax.tables.arguments import Keys
from sda_jax.tables.frames import columns_of
from sda_jax.tables.grouping import Groups, groups_of, key_values
from sda_jax.variables import Ragged


def require_collectable(n_bytes: float) -> None:
    """Refuse to collect cells that, with their sorted knots, would not fit in memory."""
    remedy = "Give them shared weights with .sda.rebin(20, keep_mean=True), and store them so."
    require_memory(int(n_bytes), "The exact barycenter of cells with their own weights", remedy)


def joined_table(table: pd.DataFrame, processes: Processes) -> pd.DataFrame:
    """The cells of all processes' tables, with their records but without their units' names."""
    if processes.count == 1:
        return table
    columns = columns_of(table, categorical=True)
    own = [(x.cells.lengths, x.cells.fields, x.cells.known_records()) for x in columns]
    arrays = []
    for column, (lengths, fields, records) in zip(columns, processes.joined(own), strict=True):
        known = None if np.isnan(records).all() else records
        arrays.append(column.array_of(Ragged.of_lengths(lengths, fields).with_records(known)))
    return pd.DataFrame(dict(enumerate(arrays))).set_axis(table.columns, axis=1)


def _plain_frames(frame: pd.DataFrame, processes: Processes) -> list[pd.DataFrame]:
    """Each process's frame of plain columns. They travel in Arrow's form, never as pickles."""
    table, sink = pa.Table.from_pandas(frame, preserve_index=False), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write(table)
    found = processes.each(np.frombuffer(sink.getvalue(), np.uint8))
    return [pa.ipc.open_stream(data.tobytes()).read_pandas() for data in found]


def shared_groups(frame: pd.DataFrame, keys: list[Keys], processes: Processes) -> Groups:
    """The groups of this process's rows, numbered and named as among the rows of all."""
    if processes.count == 1:
        return groups_of(frame, keys)
    values = [key_values(frame, key) for key in keys]
    own = pd.DataFrame({str(i): x.array for i, x in enumerate(values)})
    every = pd.concat([own, *_plain_frames(own.drop_duplicates(), processes)], ignore_index=True)
    renamed = [
        pd.Grouper(key=name, **_period_options(key)) if getattr(key, "freq", None) else name
        for name, key in zip(own.columns, keys, strict=True)
    ]
    codes, names = groups_of(every, renamed)
    return Groups(codes[: len(frame)], names.set_names([x.name for x in values]))


def _period_options(grouper: pd.Grouper) -> dict[str, object]:
    options = "freq", "closed", "label", "convention", "origin", "offset"
    return {name: getattr(grouper, name) for name in options}
