"""How a table's variables enter a Fréchet model: as columns of numbers, or as curves."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from sda_jax.core.numerics import block_size
from sda_jax.models.regression.frechet.grid import Grid, grid_of, mirrored
from sda_jax.runtime import Block, pad, padded_size, require_memory
from sda_jax.tables.sources.batch import Batch
from sda_jax.tables.sources.source import Source
from sda_jax.variables import (
    CATEGORY,
    HISTOGRAM,
    INTERVAL,
    NUMBER,
    Column,
    Ragged,
    VariableType,
    cell_namer,
    column_of,
    ends,
    label,
    refuse,
    refuse_missing,
    type_of,
)

# The most columns of numbers. A fit takes time for the cube of their number.
MOST_COLUMNS = 4096
# On a CPU, the curves of a block of units hold about this many numbers.
_BLOCK_NUMBERS = 2**21
type Kind = Literal["numbers", "categories", "distributions"]


class Predictor(NamedTuple):
    """A variable of X. Its first category is the reference, and each other one has a column."""

    name: Hashable
    kind: Kind
    categories: pd.Index | None = None

    @property
    def columns(self) -> list[Hashable]:
        """The names of its columns of numbers."""
        if self.categories is not None:
            return [f"{self.name}[{category}]" for category in self.categories[1:]]
        return [self.name] if self.kind == "numbers" else []


def _kind_of(series: pd.Series) -> Kind:
    found = type_of(series)
    if found is CATEGORY:
        column_of(series.iloc[:1000], categorical=True)  # which refuses numbers saved as text
        return "categories"
    if found is None or not found.numeric:
        raise TypeError(
            f"Variable {label(series.name)} holds {series.dtype} values, which are not numbers, "
            "booleans, categories, intervals or histograms. Convert it, or leave it out."
        )
    return "numbers" if found.single_valued else "distributions"


def _labels_of(batch: Batch, position: int) -> pd.Series:
    labels = batch.series[position]
    refuse_missing(labels.isna().to_numpy(), cell_namer(labels.index, labels.name))
    return labels


def _predictor_of(source: Source, position: int, series: pd.Series) -> Predictor:
    """Describe a variable. Its categories are those of the units that have a weight."""
    if (kind := _kind_of(series)) != "categories":
        return Predictor(series.name, kind)
    labels = source.select([position]).per_unit(partial(_labels_of, position=0))
    grouped = source.grouped_by(labels)
    names = grouped.group_names("all")[grouped.group_totals(source.weights) > 0]
    return Predictor(series.name, kind, pd.Index(list(names), tupleize_cols=False))


def predictors_of(source: Source) -> list[Predictor]:
    """Describe each variable, and refuse them if they give too many columns."""
    series = next(source.batches()).series
    predictors = [_predictor_of(source, j, each) for j, each in enumerate(series)]
    sizes = [len(each.columns) for each in predictors]
    if sum(sizes) > MOST_COLUMNS:
        largest = predictors[int(np.argmax(sizes))].name
        raise ValueError(
            f"X gives {sum(sizes):,} columns, {max(sizes):,} of them from {label(largest)}, "
            f"and the limit is {MOST_COLUMNS:,}. Merge categories, or drop variables."
        )
    return predictors


def _indicators(batch: Batch, position: int, categories: pd.Index) -> np.ndarray:
    labels = _labels_of(batch, position)
    codes = categories.get_indexer(labels)
    if (unseen := (codes < 0) & (batch.weights > 0)).any():
        refuse(
            unseen,
            cell_namer(labels.index, labels.name),
            f"the fit has not seen the category {label(labels.iloc[unseen.argmax()])}. Drop such "
            "units, or fit on a table that has the category.",
        )
    return codes[:, None] == np.arange(1, len(categories))


def _simplest_for(types: list[VariableType]) -> VariableType:
    """The simplest type that can hold a sum of cells of these types."""
    if all(each.single_valued for each in types):
        return NUMBER
    return INTERVAL if all(each.one_bin for each in types) else HISTOGRAM


class HeldUnits(NamedTuple):
    """Units in memory: their columns, the curves of their terms, and weights whose mean is 1."""

    x: np.ndarray
    terms: np.ndarray
    weights: np.ndarray

    @property
    def response(self) -> np.ndarray:
        """The curves of the response."""
        return self.terms[:, -1]


@dataclass(frozen=True, eq=False)
class Design:
    """A model's predictors and grid, its response's name, and its predictions' type and limits."""

    predictors: list[Predictor]
    response: Hashable
    predicted_type: VariableType
    grid: Grid
    limits: np.ndarray
    # What an error offers beside dropping covariates.
    other_remedy: ClassVar[str] = ", or select among them with tau='cv'"

    @classmethod
    def of(cls, source: Source, limits: np.ndarray) -> Self:
        """Find the design of a source that has a target."""
        first = next(source.batches())
        assert first.target is not None
        predictors, response = predictors_of(source), first.target.column(0)
        distributions = [j for j, each in enumerate(predictors) if each.kind == "distributions"]
        types = [response.type, *(first.column(j).type for j in distributions)]
        grid = grid_of(source, distributions)
        return cls(predictors, response.name, _simplest_for(types), grid, limits)

    @property
    def columns(self) -> list[Hashable]:
        """The names of the columns of numbers."""
        return [name for predictor in self.predictors for name in predictor.columns]

    @property
    def owners(self) -> np.ndarray:
        """For each column of numbers, the position of its variable."""
        sizes = [len(predictor.columns) for predictor in self.predictors]
        return np.repeat(np.arange(len(sizes)), sizes)

    @property
    def distributions(self) -> list[int]:
        """The positions of the variables that are intervals or histograms."""
        return [j for j, each in enumerate(self.predictors) if each.kind == "distributions"]

    def refuse_kind(self, kind: Kind, why: str) -> None:
        """Name the first variable of this kind, if there is one."""
        for predictor in self.predictors:
            if predictor.kind == kind:
                raise ValueError(f"Variable {label(predictor.name)} holds {kind}, and {why}")

    def _numeric_column(self, batch: Batch, position: int) -> Column:
        column, predictor = batch.column(position), self.predictors[position]
        column.require(
            column.type.single_valued or predictor.kind != "numbers", "it held numbers in the fit"
        )
        column.require_complete()
        return column

    def covariates(self, batch: Batch) -> np.ndarray:
        """A row of numbers for each unit."""
        n, n_columns = len(batch.weights), len(self.columns)
        require_memory(2 * n * n_columns, "The table of covariates", "Merge categories.")
        parts = [np.empty((n, 0))]
        for j, predictor in enumerate(self.predictors):
            if predictor.categories is not None:
                parts.append(_indicators(batch, j, predictor.categories))
            elif predictor.kind == "numbers":
                parts.append(self._numeric_column(batch, j).cells.fields[0][:, None])
        return np.hstack(parts)

    def distribution_columns(self, batch: Batch) -> list[Column]:
        """The predictors that are intervals or histograms."""
        return [self._numeric_column(batch, j) for j in self.distributions]

    def response_cells(self, batch: Batch) -> Ragged:
        """The response, which must be complete and within the limits."""
        assert batch.target is not None
        (column,) = batch.target.complete_columns()
        if np.isfinite(self.limits).any():
            lowest, highest = ends(column.cells)
            outside = (lowest < self.limits[0]) | (highest > self.limits[1])
            i = int(outside.argmax())
            problem = f"the cell runs from {lowest[i]:.15g} to {highest[i]:.15g}, which is outside"
            refuse(outside, column.where, f"{problem} the bounds. Correct it, or widen the bounds.")
        return column.cells

    def terms(self, predictors: list[Ragged], response: Ragged | None = None) -> np.ndarray:
        """The curves of the predictors, of their symmetric cells, and of any response."""
        cells = [*predictors, *map(mirrored, predictors)]
        if response is not None:
            cells.append(response)
        curves = [self.grid.curves(each)[:, None] for each in cells]
        return curves[0] if len(curves) == 1 else np.concatenate(curves, axis=1)

    def block_units(self, n: int) -> int:
        """The padded size of about equal blocks, in which `n` units are worked on."""
        numbers = (1 + 2 * len(self.distributions)) * self.grid.n_ends * len(self.grid.widths)
        room = max(32, block_size(_BLOCK_NUMBERS, 16) // (numbers + len(self.columns)))
        n_blocks = -(-n // room)
        return padded_size(-(-n // n_blocks))

    def blocks(self, batch: Batch) -> Iterator[Block]:
        """A batch's covariates and terms in padded blocks, for `frechet_moments`."""
        x, response = self.covariates(batch), self.response_cells(batch)
        predictors = [column.cells for column in self.distribution_columns(batch)]
        size = self.block_units(len(x))
        for first in range(0, len(x), size):
            stop = min(first + size, len(x))
            own = [cells.between(first, stop) for cells in predictors]
            terms = self.terms(own, response.between(first, stop))
            arrays = x[first:stop], terms, batch.weights[first:stop]
            *data, weights = (each if len(each) == size else pad(each, size) for each in arrays)
            yield Block(tuple(data), weights, (self.grid.widths,))

    def units(self, source: Source, job: str) -> HeldUnits:
        """The units that have a weight, for a `job` that needs them all at once."""
        if not source.in_memory:
            raise ValueError(f"{job} needs all units in one memory. Load them with .to_pandas().")
        size = source.n_own * (1 + 2 * len(self.distributions)) * int(np.prod(self.grid.shape))
        require_memory(4 * size, job, "Use a sample of the units, or fewer levels.")
        batch = next(source.batches())
        predictors = [column.cells for column in self.distribution_columns(batch)]
        x, terms = self.covariates(batch), self.terms(predictors, self.response_cells(batch))
        keep = slice(None) if source.weights.all() else source.weights > 0
        weights = source.weights[keep]
        return HeldUnits(x[keep], terms[keep], weights / weights.mean())
