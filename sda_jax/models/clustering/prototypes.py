"""The distances from units to the prototypes of clusters, and the assignments that follow."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from jax import Array
from jaxtyping import Float, Int

from sda_jax import core
from sda_jax.core.cells import Cells, Histograms, centered
from sda_jax.core.clustering import memberships
from sda_jax.core.numerics import Leaf, block_size
from sda_jax.runtime import by_rows, launch
from sda_jax.stats.distances import distances_by_part, summed_terms
from sda_jax.tables.frames import complete_columns
from sda_jax.tables.on_device import widened
from sda_jax.tables.sources.batch import Batch
from sda_jax.tables.sources.source import join_on_host
from sda_jax.tables.sources.vectors import coordinates
from sda_jax.variables import Column, common_grid, padded_cells

# The distances to the prototypes that are held at once: usually, and at most.
USUAL_DISTANCES, MOST_DISTANCES = 2**17, 2**24
# The differences between coordinates of core cells and of prototypes that are held at once.
DIFFERENCES = 2**19


class Assignment(NamedTuple):
    """Each unit's nearest prototype, its term in the criterion, and any fuzzy memberships."""

    labels: Int[Leaf, " n"]
    costs: Float[Leaf, " n"]
    memberships: Float[Leaf, "n k"] | None


class _CorePrototypes(NamedTuple):
    """Prototypes, the weights of their positions and dispersions, and any grid of all levels."""

    cells: Histograms
    scales: Float[Leaf, "k p sides"]
    grid: Float[Leaf, " levels"] | None


def _memberships(squares: Float[Array, "n k"], fuzziness: Leaf) -> Float[Array, "n k"]:
    return memberships(squares.T, fuzziness).T


def _assignment(
    squares: Float[Leaf, "n k"], shares: Float[Leaf, "n k"] | None, fuzziness: float | None
) -> Assignment:
    labels = squares.argmin(1)
    if shares is None:
        return Assignment(labels, squares[np.arange(len(squares)), labels], None)
    return Assignment(labels, (shares**fuzziness * squares).sum(1), shares)


def _squares_of_cells(cells: Cells, prototypes: _CorePrototypes) -> Float[Array, "n k"]:
    scales = prototypes.scales
    if prototypes.grid is None:
        pairs = widened(cells)[:, None], prototypes.cells
        position = (core.mean(pairs[0]) - core.mean(pairs[1])) ** 2
        dispersion = core.squared_mallows(*map(centered, pairs))
        return (scales[..., 0] * position + scales[..., -1] * dispersion).sum(-1)
    centres = coordinates(prototypes.cells, prototypes.grid)

    def of_unit(unit: Float[Array, "p d"]) -> Float[Array, " k"]:
        squares = (unit - centres) ** 2
        position, dispersion = squares[..., 0], squares[..., 1:].sum(-1)
        return (scales[..., 0] * position + scales[..., -1] * dispersion).sum(1)

    at_once = max(block_size(DIFFERENCES, 32) // centres.size, 1)
    return jax.lax.map(of_unit, coordinates(cells, prototypes.grid), batch_size=at_once)


def _assign_cells(cells: Cells, prototypes: _CorePrototypes, fuzziness: float | None) -> Assignment:
    squares = _squares_of_cells(cells, prototypes)
    shares = None if fuzziness is None else _memberships(squares, fuzziness)
    return _assignment(squares, shares, fuzziness)


@dataclass(frozen=True)
class FittedPrototypes:
    """The clusters' barycenters, and any adaptive weights.

    `scales` has a weight for each cluster and variable, or one for position and one for dispersion.
    """

    columns: list[Column]
    scales: Float[np.ndarray, "k p sides"] | None

    @classmethod
    def of(
        cls, centres: pd.DataFrame, means: dict[int, Column], relevance: pd.DataFrame | None
    ) -> "FittedPrototypes":
        """The prototypes behind an estimator's `cluster_centers_` and `relevance_`.

        `means` take the place of the centres at their positions.
        """
        scales = None if relevance is None else relevance.to_numpy().reshape(*centres.shape, -1)
        columns = complete_columns(centres, categorical=True)
        return cls([means.get(j, column) for j, column in enumerate(columns)], scales)

    def __len__(self) -> int:
        return len(self.columns[0].cells)

    def squares(self, batch: Batch) -> Leaf:
        """The squared distance from each unit to each prototype."""
        if (prototypes := self._for_core_cells(batch)) is not None:
            return launch(_squares_of_cells, batch.data, prototypes)
        return self._squares_of_columns(batch.complete_columns(categorical=True))

    def assign(self, batch: Batch, fuzziness: float | None) -> Assignment:
        """Assign core cells on their device, and a table a slice at a time."""
        if (prototypes := self._for_core_cells(batch)) is not None:
            return launch(_assign_cells, batch.data, prototypes, fuzziness)
        # Each slice passes over all bins of the prototypes, so it should have about as many.
        k, bins = len(self), max(column.cells.offsets[-1] for column in self.columns)
        size = int(min(max(USUAL_DISTANCES // k, 4096, bins), MOST_DISTANCES // k))
        table, found = batch.table, []
        for first in range(0, len(table), size):
            if len(table) <= size:
                columns = batch.complete_columns(categorical=True)
            else:
                columns = complete_columns(table.iloc[first : first + size], categorical=True)
            squares, shares = self._squares_of_columns(columns), None
            if fuzziness is not None:
                shares = by_rows(_memberships, squares, len(squares), fuzziness)
            found.append(_assignment(squares, shares, fuzziness))
        return join_on_host(*found)

    def _for_core_cells(self, batch: Batch) -> _CorePrototypes | None:
        """The prototypes for a batch of core cells, unless that is better off as a table."""
        if not (batch.is_pytree and all(column.type.numeric for column in self.columns)):
            return None
        cells, grid = [column.cells for column in self.columns], None
        if batch.template is not None:
            grid = common_grid([*cells, *(column.cells for column in batch.template)])
        if grid is None and not batch.on_accelerator:
            return None
        scales = np.ones((1, 1, 1)) if self.scales is None else self.scales
        return _CorePrototypes(
            padded_cells(cells, max(int(x.lengths.max()) for x in cells)), scales, grid
        )

    def _squares_of_columns(self, columns: list[Column]) -> np.ndarray:
        if self.scales is None:
            return summed_terms([columns, self.columns])
        total = np.zeros((len(columns[0].cells), len(self)))
        for j, (column, centres) in enumerate(zip(columns, self.columns, strict=True)):
            position, dispersion = distances_by_part(column, centres)
            total += self.scales[:, j, 0] * position + self.scales[:, j, -1] * dispersion
        return total
