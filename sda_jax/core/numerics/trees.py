"""Operations on whole pytrees."""

from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array


def add_up(a: Any, b: Any) -> Any:
    """The sum of two pytrees."""
    return jax.tree.map(jnp.add, a, b)


Tree = TypeVar("Tree")


def tree_where(condition: Array, a: Any, b: Any) -> Any:
    """`jnp.where` on pytrees, for one condition or for one along their leaves' first axis."""
    return jax.tree.map(lambda x, y: jnp.where(condition, x.T, y.T).T, a, b)


def stack_of_one(start: Tree) -> Tree:
    """One start as a stack of one."""
    return jax.tree.map(lambda leaf: leaf[None], start)
