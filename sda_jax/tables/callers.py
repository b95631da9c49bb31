"""JAX arrays that come from a caller and go back to one, whose precision and mesh may be any."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from jaxtyping import PyTree

from sda_jax.core.numerics import Leaf
from sda_jax.runtime import in_float64


def _sharding_of(leaf: Leaf) -> NamedSharding | None:
    sharding = leaf.sharding if isinstance(leaf, Array) else None
    return sharding if isinstance(sharding, NamedSharding) else None


def from_caller[Tree](tree: Tree) -> Tree:
    """The same arrays on the same devices, with automatic axes in place of any explicit ones."""

    def automatic(leaf: Leaf) -> Leaf:
        if (sharding := _sharding_of(leaf)) is None:
            return leaf
        devices, names = sharding.mesh.devices, sharding.mesh.axis_names
        mesh = Mesh(devices, names, (AxisType.Auto,) * len(names))
        return jax.device_put(leaf, NamedSharding(mesh, sharding.spec))

    with in_float64():
        return jax.tree.map(automatic, tree)


def for_caller[Tree](result: Tree, given: PyTree) -> Tree:
    """A result as JAX arrays, on the mesh of the arrays that were `given`.

    It is in JAX's current precision, except that float64 which was given comes back as float64.
    """
    leaves = jax.tree.leaves(given)
    is_wide = any(getattr(leaf, "dtype", None) == np.float64 for leaf in leaves)
    meshes = [sharding.mesh for sharding in map(_sharding_of, leaves) if sharding]

    def dtype_of(leaf: Leaf) -> np.dtype:
        stays = is_wide and leaf.dtype == np.float64
        return leaf.dtype if stays else jax.dtypes.canonicalize_dtype(leaf.dtype)

    def converted(leaf: Leaf, dtype: np.dtype) -> Array:
        array, own = jnp.asarray(leaf, dtype), _sharding_of(leaf)
        if not meshes:
            return array
        return jax.device_put(array, NamedSharding(meshes[0], own.spec if own else PartitionSpec()))

    dtypes = jax.tree.map(dtype_of, result)
    with in_float64():
        return jax.tree.map(converted, result, dtypes)
