"""Operations on whole pytrees."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Bool


def add_up[Tree](a: Tree, b: Tree) -> Tree:
    """Add two pytrees, leaf by leaf."""
    return jax.tree.map(jnp.add, a, b)


def tree_where[Tree](condition: Bool[Array, "..."], a: Tree, b: Tree) -> Tree:
    """Take the pytree `a` where `condition` holds, and `b` elsewhere.

    The condition is a scalar, or a vector along the first axis of every leaf.
    """
    return jax.tree.map(lambda x, y: jnp.where(condition, x.T, y.T).T, a, b)


def stack_of_one[Tree](tree: Tree) -> Tree:
    """Give every leaf a new first axis of length 1."""
    return jax.tree.map(lambda leaf: jnp.expand_dims(leaf, 0), tree)


def take_rows[Tree](tree: Tree, rows: ArrayLike | slice) -> Tree:
    """Index every leaf along its first axis."""
    return jax.tree.map(lambda leaf: leaf[rows], tree)


def stored[Tree](function: Callable[[], Tree], true: Bool[Array, ""]) -> Tree:
    """The result of `function`, written to memory rather than fused with the code that reads it.

    On a CPU, XLA fuses across an `optimization_barrier`, but not across a branch. `true` must hold,
    and be unknown while compiling.
    """
    shapes = jax.eval_shape(function)
    return jax.lax.cond(true, function, lambda: jax.tree.map(jnp.zeros_like, shapes))
