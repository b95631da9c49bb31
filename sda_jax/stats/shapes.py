"""Exact sums over groups of centred cells that have their own weights."""

from functools import cached_property

import jax
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from sda_jax.core.cells import Bins
from sda_jax.core.geometry import Shapes, knots_of_bins, shapes_of
from sda_jax.runtime import aligned, by_group, compute, pad, stable_order
from sda_jax.variables import Ragged, flat_bins, flat_size

# For more bins than this, products without groups are worth compiling apart.
_SECOND_PROGRAM = 2**15


def _shapes(bins: Bins, order: Int[Array, " bins"], n: int) -> Shapes:
    return shapes_of(knots_of_bins(bins, n), order)


def sorted_shapes(cells: Ragged, n: int, size: int) -> Shapes:
    """Complete cells less their means, with sorted knots, padded to `n` cells and `size` bins."""
    bins = flat_bins(cells, size)
    return compute(_shapes, bins, stable_order(bins.start), n=n)


def stacked_shapes(columns: list[Ragged], n: int) -> Shapes:
    """The `sorted_shapes` of several variables, on a new first axis."""
    size, stack = max(map(flat_size, columns)), list[np.ndarray]()
    for j, cells in enumerate(columns):
        leaves, tree = jax.tree.flatten(sorted_shapes(cells, n, size))
        if not stack:
            stack = [aligned((len(columns), *leaf.shape), leaf.dtype) for leaf in leaves]
        for stacked, leaf in zip(stack, leaves, strict=True):
            stacked[j] = leaf
    return jax.tree.unflatten(tree, stack)


def _products(
    shapes: Shapes,
    weights: Float[Array, " n"],
    groups: Int[Array, " n"],
    order: Int[Array, " bins"],
) -> Float[Array, " n"]:
    return shapes.reordered(order).products(weights, groups)


class GroupedShapes:
    """One variable's weighted, centred cells, whose inertia can be divided by any groups."""

    def __init__(self, cells: Ragged, weights: np.ndarray) -> None:
        # One number sets both padded sizes, so that few sizes are ever compiled.
        size = 1 << max(int(cells.offsets[-1]) - 1, 2047).bit_length()
        if size in (2**12, 2**14):  # they would take longer to compile than they could save
            size *= 2
        self._size = size if 4 * len(cells) > size else size // 4
        self._shapes, self.weights = sorted_shapes(cells, self._size, size), weights
        self._order, self._unit = np.asarray(self._shapes.order), np.asarray(self._shapes.bins.unit)
        self._cells = cells

    @cached_property
    def _with_all(self) -> np.ndarray:
        """Each weighted cell's inner product with the weighted sum of all."""
        return self.weights * self._products(self.weights)

    def _products(self, weights: np.ndarray, groups: np.ndarray | None = None) -> np.ndarray:
        """Each cell's inner product with the weighted sum of its group, or of all."""
        if groups is None and len(self._order) > _SECOND_PROGRAM:
            products = compute(Shapes.products, self._shapes, pad(weights, self._size))
            return products[: len(weights)]
        groups = np.zeros(len(weights), np.int64) if groups is None else groups
        order = by_group(self._order, groups[self._unit])
        data = pad(weights, self._size), pad(groups, self._size), order
        return compute(_products, self._shapes, *data)[: len(weights)]

    def _squared_sums(self, groups: np.ndarray) -> np.ndarray:
        """The squared norm of each group's weighted sum."""
        return np.bincount(groups, self.weights * self._products(self.weights, groups))

    def inertia(self) -> float:
        """The weighted squared distances to the barycenter."""
        norms = np.asarray(self._shapes.norms)[: len(self.weights)]
        return max(self.weights @ norms - self._with_all.sum() / self.weights.sum(), 0)

    def between(self, groups: np.ndarray) -> float:
        """The inertia between groups, all of whose units have a weight."""
        groups = np.unique(groups, return_inverse=True)[1]
        parts = self._squared_sums(groups) / np.bincount(groups, self.weights)
        return max(parts.sum() - self._with_all.sum() / self.weights.sum(), 0)

    def _steps(self, groups: np.ndarray) -> np.ndarray:
        """What each group adds to the squared norm of the weighted sum of those before it.

        The products between groups take log₂(groups) rounds. In each, the second half of a block
        meets the sum of its first half, and then the blocks double.
        """
        weights, steps = self.weights, self._squared_sums(groups)
        for bit in range(int(groups.max()).bit_length()):
            second = (groups >> bit) & 1
            products = self._products(weights * (1 - second), groups >> bit + 1)
            steps += 2 * np.bincount(groups, weights * second * products)
        return steps

    def prefix_squares(self, groups: np.ndarray) -> np.ndarray:
        """For each group but the last: the squared norm of the cells up to it, summed and centred.

        They are centred on the barycenter of all. The first and the last group may be large, since
        only the cells of the others take many rounds.
        """
        weights, last = self.weights, groups.max()
        steps = np.bincount(groups, weights * self._products(weights * (groups == 0)))[:last]
        if (inner := (groups > 0) & (groups < last)).any():
            others = GroupedShapes(self._cells.select(inner), weights[inner])
            steps[1:] = 2 * steps[1:] + others._steps(groups[inner] - 1)
        share = np.bincount(groups, weights).cumsum()[:last] / weights.sum()
        with_all = np.bincount(groups, self._with_all).cumsum()
        return steps.cumsum() - 2 * share * with_all[:last] + share**2 * with_all[last]
