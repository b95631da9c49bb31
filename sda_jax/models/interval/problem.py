"""The coordinates and weights to which an interval model is fitted."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import jax
import numpy as np

from sda_jax.core.likelihoods import free_entries
from sda_jax.runtime import HERE, Passes, Placement, even_sample, pad, padded_size, taken
from sda_jax.tables.coordinates import coordinates_of, resolution_of, with_enough_digits
from sda_jax.tables.parts import parts_of, unit_weights


@cache
def mask_of(configuration: str, p: int) -> np.ndarray:
    """`core.configuration_mask`, on the host."""
    return np.array(free_entries(configuration, p))


@dataclass(frozen=True)
class Problem:
    """Padded coordinates of `n` units, with one mean for each group and a common covariance.

    `y` or `groups` may have a leading axis more, which stacks resamples. The arrays are those of
    this process, whose units are in their first `held` rows.
    """

    y: Any
    weights: np.ndarray
    n: int
    held: int
    variables: list[Any]
    resolution: np.ndarray
    groups: np.ndarray | None = None
    n_groups: int = 1
    where: Placement = HERE

    @property
    def stacked(self) -> bool:
        """Whether it is a stack of resamples."""
        return self.y.ndim == 3 or getattr(self.groups, "ndim", 1) == 2

    @property
    def whole(self) -> bool:
        """Whether all units are in this process's memory."""
        return isinstance(self.y, np.ndarray) and self.where.processes.count == 1

    @cached_property
    def passes(self) -> Passes:
        """The units on their devices. A copy made by `replace` leaves them behind."""
        return Passes(self.y, self.weights, self.held, self.where, self.groups)

    def mask(self, configuration: str) -> np.ndarray:
        """The free entries of the covariance matrix."""
        return mask_of(configuration, len(self.variables))

    def block(self, configuration: str) -> int:
        """The most coordinates that covary."""
        return int(self.mask(configuration).sum(1).max())

    def n_parameters(self, distribution: str, configuration: str) -> int:
        """The number of means, covariances and skewness coefficients."""
        d = self.y.shape[-1]
        covariances = (int(self.mask(configuration).sum()) + d) // 2
        return d * (self.n_groups + (distribution == "skew_normal")) + covariances

    def select(self, rows: np.ndarray, size: int | None = None) -> "Problem":
        """The units at each process's `rows`, padded to `size`."""
        size, n = size or padded_size(len(rows)), int(self.where.processes.summed(len(rows)))
        groups = None if self.groups is None else pad(self.groups[rows], size)
        y, weights = taken(self.y, rows, size, on_disk=True), pad(self.weights[rows], size)
        return replace(self, y=y, weights=weights, n=n, held=len(rows), groups=groups)

    def grouped(self, codes: np.ndarray) -> "Problem":
        """The same units, with a mean for each of the groups numbered from 0."""
        count = self.where.processes.joined(codes.max(initial=0, keepdims=True)).max() + 1
        return replace(self, groups=pad(codes, len(self.weights)), n_groups=int(count))

    def _in_memory(self, *arrays: Any) -> "Problem":
        n = len(arrays[0])
        y, weights, groups = jax.tree.map(lambda x: pad(x, padded_size(n)), arrays)
        return replace(self, y=y, weights=weights, n=n, held=n, groups=groups, where=HERE)

    def collected(self) -> "Problem":
        """All units in this process's memory, for a problem that is no larger than a sample."""
        if self.whole:
            return self
        arrays = jax.tree.map(lambda x: x[: self.held], (self.y, self.weights, self.groups))
        return self._in_memory(*self.where.processes.joined(arrays))

    def sample(self, size: int) -> "Problem":
        """An `even_sample` of all units, in this process's memory."""
        y, groups = even_sample(self.weights, size, self.where.processes, self.y, self.groups)
        return self._in_memory(y, np.ones(size), groups)


def problem_of(table: Any, min_range: Any, sample_weight: Any = None) -> tuple[Problem, Any]:
    """The units that have a weight, and their positions. The weights add up to their number."""
    parts = parts_of(table)
    weights, where = unit_weights(parts, sample_weight), parts.placement
    kept = None if weights.all() else weights > 0
    rows = slice(None) if kept is None else np.flatnonzero(kept)
    found = coordinates_of(parts, min_range, kept)
    n, total = parts.processes.summed((found.n, weights.sum()))
    weights = pad(weights[rows], len(found.y))
    weights /= total / n
    where = with_enough_digits(found, where)
    variables, resolution = list(parts.columns), resolution_of(found, where)
    return Problem(found.y, weights, int(n), found.n, variables, resolution, where=where), rows
