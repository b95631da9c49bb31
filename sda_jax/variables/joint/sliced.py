"""The coordinates of joint cells, in which the sliced Mallows distance is Euclidean."""

from dataclasses import dataclass, field
from functools import cache
from weakref import WeakKeyDictionary

import numpy as np
from jax.tree_util import register_dataclass
from scipy.special import ndtri

from sda_jax.core.joint import JointCells, projected_edges, sliced_vectors
from sda_jax.runtime import compute, require_memory
from sda_jax.variables.arrays.ragged import Ragged
from sda_jax.variables.column import Column, require_components
from sda_jax.variables.joint.batches import in_batches, n_components
from sda_jax.variables.types.basis import Basis

# The directions for each component after the first.
DIRECTIONS = 12
# The levels that all projections share. They crowd towards the tails, down to 0.0003.
_RISING = np.linspace(0, 1, 25) ** 2.6
GRID = _RISING / (_RISING + _RISING[::-1])
_PRIMES = (2, 3, 5, 7, 11, 13, 17, 19)
# A fit needs a column's vectors several times. They go when its cells do.
_VECTORS: WeakKeyDictionary[Ragged, np.ndarray] = WeakKeyDictionary()


def _spread_directions(count: int, d: int) -> np.ndarray:
    """Unit vectors whose lines have repelled each other, from a sequence that has no seed."""
    directions = ndtri(np.outer(np.arange(1, count + 1), np.sqrt(_PRIMES[:d])) % 1)
    for _ in range(200):
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        pushes = (directions @ directions.T) ** 7
        directions -= 0.5 * (pushes @ directions) / np.abs(pushes).sum(1, keepdims=True)
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)


@cache
def frame_of(d: int) -> np.ndarray:
    """Evenly spread directions, as rows whose outer products add up to the identity."""
    count = DIRECTIONS * (d - 1)
    if d == 2:
        angles = np.pi * np.arange(count) / count
        cosines, sines = np.cos(angles), np.sin(angles)
        return np.column_stack([cosines, sines]) * (2 / count) ** 0.5
    left, _, right = np.linalg.svd(_spread_directions(count, d), full_matrices=False)
    return left @ right


def vectors_of(cells: Ragged) -> np.ndarray:
    """A read-only row for each complete cell: its means, and the shapes of its projections."""
    if (known := _VECTORS.get(cells)) is not None:
        return known
    frame = frame_of(n_components(cells))
    require_memory(
        4 * len(cells) * len(frame) * len(GRID),
        f"Projecting {len(cells):,} joint cells",
        "Store them with sda.write, and open them with sda.scan.",
    )

    def of_batch(batch: JointCells) -> np.ndarray:
        edges = compute(projected_edges, batch, frame)
        return compute(sliced_vectors, batch, frame, GRID, (edges, np.argsort(edges)))

    vectors = _VECTORS[cells] = in_batches(of_batch, cells, room=len(frame))
    vectors.flags.writeable = False
    return vectors


@register_dataclass
@dataclass(frozen=True, eq=False)
class SlicedBasis(Basis):
    """The mean of each component, and the heights and slopes of each centred projection."""

    components: tuple[str, ...] = field(metadata={"static": True})
    family = "joint"

    def names(self) -> list[str]:
        """The coordinates are such as `x_mean`, `direction0_height0` and `direction0_slope0`."""
        shapes = [
            f"direction{i}_{word}{step}"
            for i in range(len(frame_of(len(self.components))))
            for word in ("height", "slope")
            for step in range(len(GRID) - 1)
        ]
        return [*(f"{name}_mean" for name in self.components), *shapes]

    @property
    def size(self) -> int:
        """The number of coordinates."""
        d = len(self.components)
        return d + 2 * (len(GRID) - 1) * len(frame_of(d))

    @property
    def is_position(self) -> np.ndarray:
        """Only the means tell where a cell lies."""
        return np.arange(self.size) < len(self.components)

    @property
    def means(self) -> list[str | None]:
        """The first coordinates are the means of the components."""
        return list(self.components)

    def matches(self, other: Basis) -> bool:
        """Whether both have the same components."""
        return isinstance(other, SlicedBasis) and self.components == other.components

    def _fill(self, column: Column, vectors: np.ndarray) -> np.ndarray:
        require_components(column, self.components, "in the fit")
        vectors[:] = column.type.own_vectors(column)
        return np.zeros(len(vectors))
