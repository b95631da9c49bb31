"""What numbers, intervals, histograms and sets of numbers share: their cells are bins."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import register_dataclass
from pandas.api.extensions import ExtensionArray, ExtensionDtype

from sda_jax import core
from sda_jax.core.cells import centered
from sda_jax.core.geometry import knots_of_bins
from sda_jax.runtime import by_group, compute, launch, pad, padded_size, stable_order
from sda_jax.variables.arrays.histogram import HistogramArray
from sda_jax.variables.arrays.ragged import Ragged
from sda_jax.variables.batches import (
    TOLERANCE,
    common_grid,
    flat_bins,
    padded_batches,
    per_cell,
    shared_weights,
)
from sda_jax.variables.centres import Members, mean_distributions, mean_quantile_functions
from sda_jax.variables.column import Column
from sda_jax.variables.errors import CellNamer, refuse
from sda_jax.variables.types.base import VariableType
from sda_jax.variables.types.basis import Basis, Space
from sda_jax.variables.types.description import Description
from sda_jax.variables.validation import LARGEST, too_large


def rescaled(cells: Ragged, origin: float | np.ndarray, unit: float = 1.0) -> Ragged:
    """Numeric cells measured from `origin`, in a positive `unit`."""
    lower, upper, weight = cells.fields
    return cells.with_fields((lower - origin) / unit, (upper - origin) / unit, weight)


def ends(cells: Ragged) -> tuple[np.ndarray, np.ndarray]:
    """Each numeric cell's lowest and highest value, or NaN if it is missing."""
    cells = cells.filter(cells.weights > 0)
    lower, upper, _ = cells.fields
    present = cells.lengths > 0
    lowest, highest = np.full((2, len(cells)), np.nan)
    first, stop = cells.offsets[:-1][present], cells.offsets[1:][present]
    lowest[present], highest[present] = lower[first], upper[stop - 1]
    return lowest, highest


def require_finite(cells: Ragged, where: CellNamer) -> None:
    """Refuse bins that are infinite, or so large that their squares could overflow."""
    if (large := too_large(cells)).any():
        refuse(
            cells.reduce(np.logical_or, large),
            where,
            f"the cell is infinite or beyond ±{LARGEST}. Make it missing, rescale the variable, or "
            "close open ends with sda.intervals(column, bounds=(lowest, highest)).",
        )


def tail_levels(pieces: int) -> np.ndarray:
    """Levels from 0 to 1 that crowd towards the tails."""
    return (1 - np.cos(np.linspace(0, np.pi, pieces + 1))) / 2


def _vectors(cells: core.Histograms, grid: Array) -> Array:
    return core.embed(cells, grid).vector.reshape(len(cells.lower), -1)


def embedding(columns: Sequence[Ragged], grid: np.ndarray) -> np.ndarray:
    """One vector for each unit of complete columns whose shared levels are all in `grid`."""
    batches = padded_batches(columns, shared=True)
    return np.concatenate([compute(_vectors, b.cells, grid)[: len(b.rows)] for b in batches])


def _coordinates(cells: core.Histograms, grid: Array, on_grid: bool) -> tuple[Array, Array]:
    """Each cell's mean and centred pieces, and the squared distance that those miss."""
    shapes = centered(cells)
    vector = (core.embed if on_grid else core.project)(shapes, grid)
    missed = 0 if on_grid else jnp.maximum(core.variance(cells) - vector.norms(), 0)
    mean = core.mean(cells)
    return jnp.concatenate([mean, vector.vector[:, 0]], axis=1), (missed + 0 * mean)[:, 0]


@register_dataclass
@dataclass(frozen=True, eq=False)
class QuantileBasis(Basis):
    """A cell's mean, and the heights and slopes of its centred quantile function.

    There is a height and a slope between each two levels of `grid`. `kept` lists the coordinates
    that are not always 0.
    """

    grid: np.ndarray
    kept: np.ndarray
    exact: bool = True
    family = "numeric"

    @classmethod
    def of(cls, shared: np.ndarray | None, resolution: int, single_valued: bool = False) -> Self:
        """The basis on the levels that cells have `shared`, or else on `resolution` pieces."""
        grid = tail_levels(resolution) if shared is None else shared
        pieces = np.diff(grid) > 0
        heights, slopes = pieces & (pieces.sum() > 1), pieces & (not single_valued)
        return cls(grid, np.flatnonzero(np.r_[True, heights, slopes]), shared is not None)

    def names(self) -> list[str]:
        """The coordinates are `mean`, `height0`, … and `slope0`, …."""
        pieces = [f"{word}{i}" for word in ("height", "slope") for i in range(len(self.grid) - 1)]
        every_name = ["mean", *pieces]
        return [every_name[i] for i in self.kept]

    @property
    def size(self) -> int:
        """The number of coordinates."""
        return len(self.kept)

    @property
    def is_position(self) -> np.ndarray:
        """Only the mean tells where a cell lies."""
        return self.kept == 0

    @property
    def means(self) -> list[str | None]:
        """The first coordinate is the variable's own mean."""
        return [None]

    def merge(self, other: Self) -> Self:
        """The basis of two batches is exact only if they share their levels."""
        return replace(self, exact=bool(self.exact and other.exact and self.matches(other)))

    def matches(self, other: Basis) -> bool:
        """Whether both have the same coordinates on the same levels, to rounding."""
        return (
            isinstance(other, QuantileBasis)
            and self.grid.shape == other.grid.shape
            and np.array_equal(self.kept, other.kept)
            and bool(np.abs(self.grid - other.grid).max() <= TOLERANCE)
        )

    def _fill(self, column: Column, vectors: np.ndarray) -> np.ndarray:
        cells, missed = column.cells, np.empty(len(column.cells))
        own_grid = common_grid([cells])
        on_grid = own_grid is not None and np.array_equal(own_grid, self.grid)
        for batch in padded_batches([cells], shared_weights(cells) is not None):
            found, lost = compute(_coordinates, batch.cells, self.grid, on_grid=on_grid)
            n, dropped = len(batch.rows), np.delete(np.arange(found.shape[1]), self.kept)
            vectors[batch.span] = found[:n, self.kept] if len(dropped) else found[:n]
            missed[batch.span] = lost[:n] + (found[:n, dropped] ** 2).sum(1)
        return missed


def _cell_summary(cells: core.Histograms) -> Array:
    return jnp.stack([core.mean(cells), core.std(cells), *core.support(cells).arrays], axis=-1)


@register_dataclass
@dataclass(frozen=True, eq=False)
class NumericDescription(Description):
    """The mean of the cells' means and of their standard deviations, and their extremes."""

    mean: float
    cell_std: float
    lowest: float
    highest: float

    def _merge(self, other: Self, share: float) -> Self:
        return replace(
            self,
            mean=self.mean + share * (other.mean - self.mean),
            cell_std=self.cell_std + share * (other.cell_std - self.cell_std),
            lowest=min(self.lowest, other.lowest),
            highest=max(self.highest, other.highest),
        )

    def _rows(self) -> dict[str, float | str]:
        return {
            "mean": float(self.mean),
            "cell_std": float(self.cell_std),
            "min": float(self.lowest),
            "max": float(self.highest),
        }


class NumericType(VariableType):
    """A type whose cells are distributions of one number, in bins of (lower, upper, weight)."""

    numeric = True
    family = "numeric"

    def barycenters(self, cells: Ragged, members: Members) -> Ragged:
        """Average the quantile functions."""
        return mean_quantile_functions(cells, members)

    def mixtures(self, cells: Ragged, members: Members) -> Ragged:
        """Average the distribution functions."""
        return mean_distributions(cells, members)

    def pooled_array(self, cells: Ragged, dtype: ExtensionDtype | None = None) -> ExtensionArray:
        """A mixture of numeric cells is a histogram."""
        return HistogramArray(cells)

    def describe_complete(self, column: Column, weights: np.ndarray) -> Description:
        """Describe the cells by their means, standard deviations and extremes."""
        if not len(weights):
            return NumericDescription(0, 0.0, np.nan, np.nan, np.nan, np.nan)
        moments, lowest, highest = np.hsplit(per_cell(_cell_summary, column.cells), [2, 3])
        mean, cell_std = np.average(moments, 0, weights)
        return NumericDescription(
            len(weights), weights.sum(), mean, cell_std, lowest.min(), highest.max()
        )

    def vectors(self, sides: Sequence[Column], metric: str = "mallows") -> list[np.ndarray] | None:
        """For `"mallows"`, each side must share its weights. `"bures"` takes two moments."""
        if metric == "bures":
            return [per_cell(_cell_summary, side.cells)[:, :2] for side in sides]
        if metric != "mallows" or (grid := common_grid([side.cells for side in sides])) is None:
            return None
        return [embedding([side.cells], grid) for side in sides]

    def basis(self, column: Column, resolution: int) -> Basis:
        """Use the levels that the cells share, or else some that crowd towards the tails."""
        return QuantileBasis.of(common_grid([column.cells]), resolution, self.single_valued)

    def space(self, column: Column, groups: np.ndarray) -> Space:
        """Cells that share their weights are `Embedded`, and others are `Knots`."""
        size = padded_size(len(column.cells))
        if (vectors := self.vectors([column])) is not None:
            return Space(core.Embedded(pad(vectors[0], size)))
        bins = flat_bins(column.cells)
        order = stable_order(bins.start)
        return Space(launch(knots_of_bins, bins, n=size), order, by_group(order, groups[bins.unit]))

    def standardized(
        self, column: Column, centre: np.ndarray, scale: np.ndarray, inverse: bool = False
    ) -> ExtensionArray | np.ndarray:
        """Move and stretch the bins."""
        if inverse:
            centre, scale = -centre / scale, 1 / scale
        return self.array_of(rescaled(column.cells, centre.item(), scale.item()))
