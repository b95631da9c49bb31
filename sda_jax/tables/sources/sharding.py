"""Tables on the devices of a mesh, in one process or in several."""

import jax
import numpy as np
import pandas as pd
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from sda_jax import core
from sda_jax.runtime import Placement, Processes, padded_units
from sda_jax.tables.arguments import PerUnit, Table
from sda_jax.tables.frames import complete_columns
from sda_jax.tables.sources.opening import open_source, weights_of_units
from sda_jax.tables.sources.parts import TableParts, parts_of
from sda_jax.variables import padded_cells, type_of


def _variables(table: pd.DataFrame) -> str:
    """The variables' names and types in words, on which all processes must agree."""
    words = {}
    for name, series in table.items():
        found = type_of(series)
        words[name] = str(series.dtype) if found is None else found.in_words(series.dtype)
    return str(words)


def shard(table: Table, mesh: Mesh | None = None) -> TableParts:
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

    Returns
    -------
    TableParts
        A table that the statistics and estimators take in place of a DataFrame.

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
        differs = found != found[0]
        if differs.any():
            raise ValueError(
                f"Process 0 has the variables {found[0]}, and process {differs.argmax()} has "
                f"{found[differs.argmax()]}. Give all the same, in the same order."
            )
    ids = tuple(device.id for device in mesh.local_devices)
    source = parts.source if parts.stored else first.copy(deep=False)
    return TableParts(source, Placement(ids, processes), mesh)


def as_sharded(
    table: TableParts, weights: PerUnit | None = None
) -> tuple[core.Histograms, jax.Array]:
    """A table from `shard` as `(n, p, k)` core histograms on its mesh, and the units' weights.

    Parameters
    ----------
    table : TableParts
        A table of numeric variables without missing cells.
    weights : optional
        A column's name, a Series, or an array with a weight for each of this process's units.

    Returns
    -------
    cells : Histograms
    weights : Array
        Both span all processes, in JAX's current precision. Padding has the weight 0.
    """
    mesh = getattr(table, "mesh", None)
    if mesh is None:
        raise TypeError("Pass a table from sda.shard.")
    n_devices = len(table.placement.devices)
    with open_source(table) as source:
        columns = [column.cells for column in complete_columns(table.to_pandas())]
        needs = -(-len(table) // n_devices), max(cells.lengths.max() for cells in columns)
        per_device, n_bins = source.joined(np.array([needs])).max(0).tolist()
        cells = padded_cells(columns, n_bins)
        unit_weights = weights_of_units(source, weights, "weights")
    sharding = NamedSharding(mesh, PartitionSpec(mesh.axis_names))

    def on_mesh(leaf: np.ndarray) -> jax.Array:
        shape = per_device * mesh.size, *leaf.shape[1:]
        return jax.make_array_from_process_local_data(sharding, leaf, shape)

    return jax.tree.map(on_mesh, padded_units(cells, unit_weights, per_device * n_devices))
