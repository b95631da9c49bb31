"""What every type of variable can do.

Other code never asks which type a column has. It gets a `Column` from `column_of(series)`, or only
the type from `type_of(series)`, and then reads an attribute of `column.type` or calls a method:

    column.require(column.type.numeric, "this method needs numbers")
    centres = column.array_of(column.type.barycenters(column.cells, members))
    vectors = common_type([ours, theirs]).vectors([ours, theirs])

The fields of `column.cells` are (lower, upper, weight) only if the type is `numeric`, and
(label, weight) only if it is `categorical`. A type may be neither.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.extensions import ExtensionArray, ExtensionDtype

from sda_jax import core
from sda_jax.core.joint import JointMoments
from sda_jax.runtime import pad, padded_size
from sda_jax.variables.arrays.extension import RaggedArray
from sda_jax.variables.arrays.ragged import Ragged
from sda_jax.variables.centres import Members
from sda_jax.variables.column import Column
from sda_jax.variables.errors import cell_namer_of, label
from sda_jax.variables.notation.written import Written
from sda_jax.variables.types.basis import Basis, Space, VectorBasis
from sda_jax.variables.types.description import Description, VectorDescription

# A column's entry in the JSON metadata of a Parquet file. Its "type" is the type's name.
Entry = dict[str, Any]


class StoredColumn(NamedTuple):
    """A column as Arrow is to get it, and the entry that restores it."""

    array: ExtensionArray
    entry: Entry


class VariableType(ABC):
    """One type of variable. Each has a single instance, which `register` makes known.

    A new type sets `name`, `holds` and `array_class`, and defines `vectors` and `barycenters`.
    The defaults then give it distances, clustering, `describe`, printing and Parquet.

    Attributes
    ----------
    name
        The type's name in files.
    holds
        What errors call its cells, as in "Variable 'x' holds intervals".
    other_form
        What errors advise where a method needs numeric cells, after "Leave it out, or".
    array_class
        The `RaggedArray` of its columns, or None if pandas has an array for them.
    numeric
        Whether cells are distributions of one number, in bins of (lower, upper, weight). Those of
        numbers, intervals, histograms and sets of numbers are.
    categorical
        Whether cells are rows of (label, weight). Those of modal variables, sets of categories and
        single categories are. `ModalDtype.of(column.dtype)` has their order and scale.
    one_bin
        Whether each cell is one bin: a number or an interval.
    single_valued
        Whether each cell is one number or one category.
    weighted
        Whether users give the weights, as in histograms and modal cells. A set's members get equal
        weights.
    exact_barycenters
        Whether the `vectors` of a barycenter are the mean of those of its cells. If they are only
        near it, the type defines `for_means`.
    """

    name: ClassVar[str]
    holds: ClassVar[str]
    other_form: ClassVar[str] = "read cells that are in notation with sda.parse"
    array_class: ClassVar[type[RaggedArray] | None] = None
    numeric: ClassVar[bool] = False
    categorical: ClassVar[bool] = False
    one_bin: ClassVar[bool] = False
    single_valued: ClassVar[bool] = False
    weighted: ClassVar[bool] = False
    exact_barycenters: ClassVar[bool] = True
    _instance: ClassVar[Any]

    def __new__(cls) -> Self:
        # Copies and pickles give the same object too, so types can be compared with `is`.
        if "_instance" not in vars(cls):
            cls._instance = super().__new__(cls)
        return cls._instance

    def __repr__(self) -> str:
        return f"<type of variable {self.name!r}>"

    @property
    def family(self) -> str:
        """A name shared by the types whose cells can be compared with each other."""
        return self.name

    def refusal(self, variable: Hashable, why: str) -> TypeError:
        """The error for a variable of this type that a method cannot use. See `Column.require`."""
        return TypeError(f"Variable {label(variable)} holds {self.holds}, and {why}.")

    def in_words(self, dtype: ExtensionDtype | np.dtype | None) -> str:
        """Words for a column of this dtype, on which all parts of one table must agree."""
        return self.name

    # Columns

    def recognises(self, series: pd.Series, classes: set[type]) -> bool:
        """Whether a Series is of this type.

        `classes` are those of its cells if pandas holds them as objects, and else it is empty.
        """
        return self.array_class is not None and isinstance(series.array, self.array_class)

    def column(self, series: pd.Series) -> Column:
        """The checked cells of a Series that this type recognises."""
        return Column(series.name, series.index, self, series.array.rows, series.dtype)

    def array_of(
        self, cells: Ragged, dtype: ExtensionDtype | None = None
    ) -> ExtensionArray | np.ndarray:
        """Cells like those of `column`, or their barycenters, as a pandas array.

        It has this type if that can hold a barycenter. Sets of numbers become histograms, and all
        categories become modal. `dtype` is that of the `Column`.
        """
        assert self.array_class is not None
        return self.array_class(cells)

    def components(self, dtype: ExtensionDtype | None) -> tuple[str, ...]:
        """The names of the numbers that a cell is a distribution of, if they are several.

        A type that has any defines `moments`. `dtype` is that of the `Column`.
        """
        return ()

    def moments(self, sides: Sequence[Column]) -> list[JointMoments]:
        """For one variable in each of several tables, the cells' moments in their `components`."""
        raise self.refusal(sides[0].name, "they have no components. Use a joint variable")

    # Averages

    @abstractmethod
    def barycenters(self, cells: Ragged, members: Members) -> Ragged:
        """The weighted barycenter of each group of complete cells."""

    def for_means(self, column: Column) -> Column:
        """The column in a form with the same `vectors`, whose barycenters are their exact means.

        Inertia and the prototypes of clusters use it. Users never see it.
        """
        return column

    def mixtures(self, cells: Ragged, members: Members) -> Ragged:
        """The pooled records of each group of complete cells, for `pooled_array`."""
        raise TypeError(f"Cells that are {self.holds} cannot be pooled. Leave such variables out.")

    def pooled_array(self, cells: Ragged, dtype: ExtensionDtype | None = None) -> ExtensionArray:
        """The result of `mixtures` as a pandas array. All numeric types pool into histograms."""
        return self.array_of(cells, dtype)

    def describe(self, column: Column, weights: np.ndarray) -> Description:
        """What `describe` shows of one batch, as sums that merge with those of other batches.

        Cells that are missing or have no weight are skipped, and all may be.
        """
        keep = column.present & (weights > 0)
        return self.describe_complete(column.select(keep), weights[keep])

    def describe_complete(self, column: Column, weights: np.ndarray) -> Description:
        """The work of `describe`, on any number of complete cells with positive weights."""
        if not len(weights):
            return VectorDescription.empty()
        return VectorDescription.of(self.own_vectors(column), weights)

    # Geometry. These methods take complete columns.

    @abstractmethod
    def vectors(self, sides: Sequence[Column], metric: str = "mallows") -> list[np.ndarray] | None:
        """One variable's cells in each of several tables, as rows in the same coordinates.

        Euclidean distances between the rows are the cells' distances in the `metric`, which is
        `"mallows"` or `"euclidean"`, or without `components` also `"bures"`. Call it on the
        `common_type` of the sides. Only a numeric type may give None: its cells must then be
        compared bin by bin.
        """

    def own_vectors(self, column: Column) -> np.ndarray:
        """The `vectors` of one column that is not numeric."""
        vectors = self.vectors([column])
        assert vectors is not None
        return vectors[0]

    def basis(self, column: Column, resolution: int) -> Basis:
        """Coordinates that a fit keeps, so as to place other batches and new units in them.

        Where cells have no exact coordinates, `resolution` says how finely to approximate them.
        The default suits a type whose `vectors` have the same coordinates in every table.
        """
        return VectorBasis(self.family, self.own_vectors(column.take(np.arange(1))).shape[1])

    def space(self, column: Column, groups: np.ndarray) -> Space:
        """The cells, padded, for the core's exact sums over `groups`, as in `core.huygens`."""
        size = padded_size(len(column.cells))
        return Space(core.Embedded(pad(self.own_vectors(column), size)))

    # Scaling

    def standardized(
        self, column: Column, centre: np.ndarray, scale: np.ndarray, inverse: bool = False
    ) -> ExtensionArray | np.ndarray:
        """The cells with their distances divided by `scale`, or with `inverse`, as they were.

        Both arrays have a value for each of the `components`, or else one. Only distributions of
        numbers subtract the `centre`.
        """
        raise self.refusal(column.name, "they cannot be rescaled. Leave it out")

    def least_spread(self, column: Column) -> float:
        """The standard deviation up to which a variable is constant but for rounding."""
        return 0.0

    # Text

    def is_notation(self, text: str) -> bool:
        """Whether text is meant as a cell of this type. It must open with a bracket or a brace."""
        return False

    def parse(self, written: Written) -> ExtensionArray | None:
        """The column that `sda.parse` gives, or None if the text is in another type's notation."""
        if self.array_class is None or not any(map(self.is_notation, written.texts)):
            return None
        return self.array_class(self.array_class.rows_from(written.cells, written.where))

    def write(self, series: pd.Series) -> pd.Series:
        """A column in notation with every digit, as `parse` reads it. Missing cells stay so."""
        return series.astype("str")

    def in_brief(self, series: pd.Series) -> Callable[[Any], str] | None:
        """A function that shows one cell of this column in few characters, or None for `str`."""
        return series.array._in_brief() if isinstance(series.array, RaggedArray) else None

    # Parquet

    def store(self, series: pd.Series) -> StoredColumn | None:
        """A column for a Parquet file, or None if pandas stores and restores it unaided."""
        if self.array_class is None:
            return None
        return StoredColumn(series.array, {"type": self.name})

    def restore(self, entry: Entry, stored: pa.ChunkedArray, read: pd.Series) -> ExtensionArray:
        """The checked column that `store` was given.

        `read` has the names of the variable and its units. It has pandas' reading of the values
        too, unless Arrow holds them as lists or structs.
        """
        if self.array_class is None:
            raise ValueError(f"variable {label(read.name)} has the unknown type {self.name!r}.")
        return self.array_class.from_arrow(stored, cell_namer_of(read))

    def is_evident(self, arrow_type: pa.DataType) -> bool:
        """Whether a column of this Arrow type is ours, even in a file without our metadata."""
        return False


def common_type(sides: Sequence[Column], why: str = "{} in the other table") -> VariableType:
    """The type that compares one variable's columns in several tables.

    A column of another family is refused, with what the others hold in place of `{}` in `why`.
    """
    leading = next((side.type for side in sides if not side.type.numeric), sides[0].type)
    for side in sides:
        side.require(side.type.family == leading.family, why.format(leading.holds))
    return leading
