"""Single categories: text, or a pandas categorical."""

import base64

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype

from sda_jax.variables.arrays.labels import labels_of
from sda_jax.variables.arrays.modal import ModalDtype
from sda_jax.variables.arrays.ragged import Ragged
from sda_jax.variables.column import Column
from sda_jax.variables.errors import label
from sda_jax.variables.notation.reading import looks_like_cell
from sda_jax.variables.types.base import Entry, StoredColumn
from sda_jax.variables.types.categorical import CategoricalType


def _refuse_unread_text(name: object, labels: np.ndarray) -> None:
    """Refuse text that looks like notation or like numbers, since it was hardly meant as names."""
    some = pd.Series(pd.unique(labels[:1000]))
    if any(map(looks_like_cell, some)) or pd.to_numeric(some, errors="coerce").notna().mean() > 0.5:
        raise TypeError(
            f"Variable {label(name)} holds text such as {some[0]!r}. Read it with "
            "sda.parse or pd.to_numeric, or mark it as categories with .astype('category')."
        )


class CategoryType(CategoricalType):
    """One category for each unit."""

    name = "category"
    single_valued = True

    def recognises(self, series: pd.Series, classes: set[type]) -> bool:
        """Any categorical counts, whatever its categories are, and so does text."""
        if isinstance(series.dtype, pd.CategoricalDtype):
            return True
        return series.dtype.kind in "OU" and infer_dtype(series) == "string"

    def column(self, series: pd.Series) -> Column:
        """A category has all of its cell's weight. An ordered categorical keeps its order."""
        present = series.notna().to_numpy()
        labels = labels_of(series[present])
        if len(labels) and not isinstance(series.dtype, pd.CategoricalDtype):
            _refuse_unread_text(series.name, labels)
        cells = Ragged.of_lengths(present, (labels, np.ones(len(labels))))
        return Column(series.name, series.index, self, cells, ModalDtype.of(series.dtype))

    def store(self, series: pd.Series) -> StoredColumn | None:
        """Parquet keeps only the values of a categorical, so the entry holds its categories."""
        if not isinstance(series.dtype, pd.CategoricalDtype):
            return None
        categories = series.dtype.categories
        table, sink = pa.table(pd.DataFrame({"x": categories})), pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as stream:
            stream.write(table)
        entry = {
            "type": self.name,
            "categories": base64.b64encode(sink.getvalue()).decode(),
            "ordered": bool(series.dtype.ordered),
            "name": categories.name,
        }
        return StoredColumn(categories.array.take(series.array.codes, allow_fill=True), entry)

    def restore(self, entry: Entry, stored: pa.ChunkedArray, read: pd.Series) -> pd.Categorical:
        """Give the values that pandas has read the categories in the entry."""
        table = pa.ipc.open_stream(base64.b64decode(entry["categories"])).read_all()
        table.validate(full=True)
        categories = pd.Index(table.to_pandas()["x"]).rename(entry["name"])
        return read.astype(pd.CategoricalDtype(categories, entry["ordered"])).array


CATEGORY = CategoryType()
