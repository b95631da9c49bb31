"""Joint variables: cells that are distributions of several numbers, their components."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.extensions import ExtensionDtype

from sda_jax.core.joint import JointCells, JointMoments
from sda_jax.variables.arrays.arrow import lists_have_fields
from sda_jax.variables.arrays.ragged import Ragged
from sda_jax.variables.centres import Members
from sda_jax.variables.column import Column, require_components
from sda_jax.variables.errors import cell_namer_of
from sda_jax.variables.joint.array import Joint, JointArray, JointDtype, joint_array
from sda_jax.variables.joint.batches import moments_of
from sda_jax.variables.joint.centres import barycenters_of, mixtures_of
from sda_jax.variables.joint.notation import OPENING
from sda_jax.variables.joint.sliced import SlicedBasis, vectors_of
from sda_jax.variables.notation.written import Written
from sda_jax.variables.types.base import StoredColumn, VariableType
from sda_jax.variables.types.basis import Basis
from sda_jax.variables.validation import EPS


def _as_joint_array(series: pd.Series) -> JointArray:
    if isinstance(series.array, JointArray):
        return series.array
    return joint_array(series, cell_namer_of(series))


def _require_same_components(sides: Sequence[Column]) -> None:
    first, *others = sides
    for other in others:
        require_components(first, other.components, "in the other table")


class JointType(VariableType):
    """Joint distributions, in the sliced Mallows geometry. A `Column` of it has a `JointDtype`."""

    name = "joint"
    holds = "joint distributions"
    other_form = "take its components one by one with .sda.marginal(name)"
    array_class = JointArray
    exact_barycenters = False

    def in_words(self, dtype: ExtensionDtype | np.dtype | None) -> str:
        """The parts of a table must agree on the components."""
        return str(dtype)

    def recognises(self, series: pd.Series, classes: set[type]) -> bool:
        """pandas may hold joint cells as objects."""
        return super().recognises(series, classes) or classes == {Joint}

    def column(self, series: pd.Series) -> Column:
        """The column's dtype names the components."""
        array = _as_joint_array(series)
        column = Column(series.name, series.index, self, array.rows, array.dtype)
        why = "it has no cell that names its components. Leave it out"
        column.require(bool(array.dtype.components), why)
        return column

    def array_of(self, cells: Ragged, dtype: ExtensionDtype | None = None) -> JointArray:
        """The array takes its components from the dtype."""
        assert isinstance(dtype, JointDtype)
        return JointArray(cells, dtype)

    def components(self, dtype: ExtensionDtype | None) -> tuple[str, ...]:
        """They are those of the dtype."""
        assert isinstance(dtype, JointDtype)
        return dtype.components

    def moments(self, sides: Sequence[Column]) -> list[JointMoments]:
        """All sides must have the same components."""
        _require_same_components(sides)
        return [moments_of(side.cells) for side in sides]

    def barycenters(self, cells: Ragged, members: Members) -> Ragged:
        """They are near the means of the cells' projections, which no distribution need have."""
        return barycenters_of(cells, members)

    def mixtures(self, cells: Ragged, members: Members) -> Ragged:
        """Put the cells' pieces together, and merge them if they are many."""
        return mixtures_of(cells, members.shares(), members.groups)

    def for_means(self, column: Column) -> Column:
        """Only the cells' projections have exact means."""
        vectors = vectors_of(column.cells)[column.present]
        cells = Ragged.of_lengths(column.present, [vectors])
        return column._replace(type=ProjectedType(), cells=cells)

    def vectors(self, sides: Sequence[Column], metric: str = "mallows") -> list[np.ndarray]:
        """The `"mallows"` distance is sliced, and there is no `"euclidean"` one."""
        why = f"metric={metric!r} does not compare them. Use metric='mallows' or 'bures'"
        sides[0].require(metric == "mallows", why)
        _require_same_components(sides)
        return [side.type.own_vectors(side) for side in sides]

    def own_vectors(self, column: Column) -> np.ndarray:
        """The means, and the shapes of the projections."""
        return vectors_of(column.cells)

    def basis(self, column: Column, resolution: int) -> Basis:
        """The coordinates depend on the components alone."""
        return SlicedBasis(column.components)

    def standardized(
        self, column: Column, centre: np.ndarray, scale: np.ndarray, inverse: bool = False
    ) -> JointArray:
        """Move and stretch each component."""
        if inverse:
            centre, scale = -centre / scale, 1 / scale
        pieces = JointCells(*column.cells.fields)
        mean, lower, upper = (
            (x - centre) / scale for x in (pieces.mean, pieces.lower, pieces.upper)
        )
        covariance = pieces.covariance / np.outer(scale, scale)
        cells = column.cells.with_fields(*JointCells(mean, covariance, lower, upper, pieces.weight))
        return self.array_of(cells, column.dtype)

    def least_spread(self, column: Column) -> float:
        """The projections keep half the digits of the cells' own spread."""
        variances = moments_of(column.cells).covariance[column.present]
        return float(np.sqrt(EPS * variances.max(initial=0)))

    def is_notation(self, text: str) -> bool:
        """The notation is JSON that starts with the components."""
        return text.lstrip().startswith(OPENING)

    def parse(self, written: Written) -> JointArray | None:
        """One joint cell makes a joint column."""
        has_cell = any(isinstance(cell, Joint) for cell in written.cells)
        if not has_cell and not any(map(self.is_notation, written.texts)):
            return None
        return joint_array(written.cells, written.where)

    def store(self, series: pd.Series) -> StoredColumn:
        """Arrow's structs name the components, so the entry needs only the type."""
        return StoredColumn(_as_joint_array(series), {"type": self.name})

    def is_evident(self, arrow_type: pa.DataType) -> bool:
        """Lists of `mean`, `covariance`, `lower`, `upper` and `weight` are joint cells."""
        return lists_have_fields(arrow_type, JointArray.field_names)


class ProjectedType(VariableType):
    """The `for_means` of joint cells, each of which is its vector. No table has such a column."""

    name = "projected"
    holds = JointType.holds
    family = JointType.name

    def components(self, dtype: ExtensionDtype | None) -> tuple[str, ...]:
        """They are those of the joint cells."""
        return JOINT.components(dtype)

    def vectors(self, sides: Sequence[Column], metric: str = "mallows") -> list[np.ndarray]:
        """The other sides may be joint cells."""
        return JOINT.vectors(sides, metric)

    def own_vectors(self, column: Column) -> np.ndarray:
        """The cells are their vectors."""
        (vectors,) = column.cells.fields
        return vectors

    def barycenters(self, cells: Ragged, members: Members) -> Ragged:
        """Average the vectors."""
        return Ragged.of_blocks(members.mean_vectors(*cells.fields)[:, None])


JOINT = JointType()
