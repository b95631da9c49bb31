"""Tables on the devices of a mesh, in one process or in several."""

from typing import Any

import jax
import numpy as np
import pandas as pd
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from sda_jax import core
from sda_jax.runtime import Placement, Processes, padded_units
from sda_jax.tables.frames import complete_columns
from sda_jax.tables.parts import TableParts, parts_of, unit_weights
from sda_jax.variables import is_categorical, kind_of, order_and_scale, padded_cells


def _variables(table: pd.DataFrame) -> str:
    kinds = {
        name: f"categories{order_and_scale(x.dtype)}"
        if is_categorical(x)
        else kind_of(x) or str(x.dtype)
        for name, x in table.items()
    }
    return str(kinds)


def shard(table: Any, mesh: Mesh | None = None) -> TableParts:
    """A table whose units are divided over the devices of a mesh.

    Under `jax.distributed`, each process passes its own units, and then makes the same calls as
    the others. A fit moves the numbers that it needs to the devices once, padded with units of
    weight 0, and they exchange sums.

    Parameters
    ----------
    table
        A DataFrame, or a stored table from `scan`.
    mesh
        By default, all devices of all processes. Units are divided over all of its axes.

    Examples
    --------
    >>> import sda_jax as sda
    >>> blood = shard(sda.datasets.load_hematocrit())
    >>> round(sda.DSDRegression().fit(blood[["hemoglobin"]], blood["hematocrit"]).omega_, 2)
    0.96
    """
    mesh = Mesh(np.array(jax.devices()), "units") if mesh is None else mesh
    if not isinstance(mesh, Mesh):
        raise TypeError(f"mesh must be a jax.sharding.Mesh, not {type(mesh).__name__}.")
    owners = {device.process_index for device in mesh.devices.flat}
    if owners not in ({jax.process_index()}, set(range(jax.process_count()))):
        raise ValueError("The mesh must have devices of every process, or only of this one.")
    processes = Processes(len(owners))
    with processes.together():
        parts = parts_of(table)
        first = next(parts.batches())
        found = processes.joined(np.array([_variables(first)], object))
        if (differs := found != found[0]).any():
            raise ValueError(
                f"Process 0 has the variables {found[0]}, and process {differs.argmax()} has "
                f"{found[differs.argmax()]}. Give all the same, in the same order."
            )
    ids = tuple(device.id for device in mesh.local_devices)
    source = parts.source if parts.stored else first.copy(deep=False)
    return TableParts(source, Placement(ids, processes), mesh)


def as_sharded(table: TableParts, weights: Any = None) -> tuple[core.Histograms, jax.Array]:
    """A table from `shard` as `(n, p, k)` core histograms on its mesh, and the units' weights.

    The arrays span all processes, in JAX's current precision. Padding has the weight 0.
    """
    if getattr(table, "mesh", None) is None:
        raise TypeError("Pass a table from sda.shard.")
    processes, local = table.processes, len(table.placement.devices)
    with processes.together():
        cells = [column.cells for column in complete_columns(table.to_pandas())]
        needs = -(-len(table) // local), max(x.lengths.max() for x in cells)
        each, k = processes.joined(np.array([needs])).max(0)
        data = padded_cells(cells, int(k)), unit_weights(table, weights, "weights")
    sharding = NamedSharding(table.mesh, PartitionSpec(table.mesh.axis_names))
    return jax.tree.map(
        lambda leaf: jax.make_array_from_process_local_data(
            sharding, leaf, (int(each) * table.mesh.size, *leaf.shape[1:])
        ),
        padded_units(*data, int(each) * local),
    )
