"""Work on arrays whose sharding is a part of their type, as under a mesh of explicit axes."""

from collections.abc import Callable

import jax
from jax import Array
from jax.sharding import PartitionSpec, auto_axes, get_abstract_mesh
from jaxtyping import PyTree


def on_automatic_axes[Result](function: Callable[..., Result], *args: PyTree) -> Result:
    """Call a function, and let the compiler place its work even if the mesh's axes are explicit.

    A result that has a row for each unit of a sharded argument is sharded like it. Any other result
    is replicated.
    """
    if not get_abstract_mesh().explicit_axes:
        return function(*args)
    leaves, structure = jax.tree.flatten(args)
    arrays = {i: leaf for i, leaf in enumerate(leaves) if isinstance(leaf, Array)}
    if not arrays:
        return function(*args)

    def of_arrays(arrays: dict[int, Array]) -> Result:
        return function(*jax.tree.unflatten(structure, (dict(enumerate(leaves)) | arrays).values()))

    axes = {x.shape[:1]: axis for x in arrays.values() if (axis := _axis_of_rows(x))}
    shapes = jax.eval_shape(auto_axes(of_arrays, out_sharding=PartitionSpec()), arrays)
    specs = jax.tree.map(lambda result: PartitionSpec(*axes.get(result.shape[:1], ())), shapes)
    return auto_axes(of_arrays, out_sharding=specs)(arrays)


def _axis_of_rows(array: Array) -> tuple[object, ...]:
    """The first entry of an array's partition spec, as a tuple that is empty if there is none."""
    return tuple(axis for axis in tuple(jax.typeof(array).sharding.spec)[:1] if axis is not None)
