"""Rows of different lengths, stored as flat values and offsets, as in Arrow's lists."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False)
class Ragged:
    """Row `i` is `field[offsets[i]:offsets[i + 1]]` in each field. An empty row is missing.

    A field's values may themselves be vectors or matrices, on further axes.
    `records`, if any row knows them, holds each row's count of records and their mass, or NaN.
    Nothing writes to the arrays once they are here, so rows and copies may share them.
    """

    offsets: np.ndarray
    fields: tuple[np.ndarray, ...]
    records: np.ndarray | None = None

    @classmethod
    def of_lengths(cls, lengths: np.ndarray, fields: Sequence[np.ndarray]) -> "Ragged":
        """The rows that have these lengths."""
        offsets = np.zeros(len(lengths) + 1, np.int64)
        np.cumsum(lengths, out=offsets[1:])
        return cls(offsets, tuple(fields))

    @classmethod
    def of_blocks(cls, *blocks: np.ndarray) -> "Ragged":
        """The rows of one `(n, k)` array for each field."""
        n, k, *_ = blocks[0].shape
        fields = (np.ascontiguousarray(x).reshape(n * k, *x.shape[2:]) for x in blocks)
        return cls(np.arange(n + 1) * k, tuple(fields))

    @classmethod
    def concatenate(cls, parts: Sequence["Ragged"]) -> "Ragged":
        """The rows of all parts, in turn."""
        if len(parts) == 1:
            return parts[0]
        fields = [np.concatenate(field) for field in zip(*(p.fields for p in parts), strict=True)]
        rows = cls.of_lengths(np.concatenate([part.lengths for part in parts]), fields)
        if all(part.records is None for part in parts):
            return rows
        return rows.with_records(np.concatenate([part.known_records() for part in parts]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def lengths(self) -> np.ndarray:
        """The length of each row."""
        return np.diff(self.offsets)

    @cached_property
    def width(self) -> int:
        """The length that all rows have, or 0 if there is none."""
        lengths = self.lengths
        return int(lengths[0]) if len(lengths) and (lengths == lengths[0]).all() else 0

    @property
    def weights(self) -> np.ndarray:
        """The last field, in which bins and weighted categories both have their weights."""
        return self.fields[-1]

    def with_fields(self, *fields: np.ndarray) -> "Ragged":
        """The same rows and records, with other values."""
        return replace(self, fields=fields)

    def with_records(self, records: np.ndarray | None) -> "Ragged":
        """The same rows, with an `(n, 2)` array of counts and masses, or without any."""
        return replace(self, records=records)

    def known_records(self) -> np.ndarray:
        """Each row's count and mass, with NaN where they are unknown or the row is missing."""
        if self.records is None:
            return np.full((len(self), 2), np.nan)
        return np.where(self.lengths[:, None] > 0, self.records, np.nan)

    def counts(self) -> np.ndarray:
        """Each row's number of records, or NaN."""
        return self.known_records()[:, 0]

    def masses(self) -> np.ndarray:
        """The sum of the weights of each row's records, or NaN."""
        return self.known_records()[:, 1]

    def owners(self) -> np.ndarray:
        """The row of each value."""
        return np.repeat(np.arange(len(self)), self.lengths)

    def row(self, i: int) -> tuple[np.ndarray, ...]:
        """The fields of one row."""
        return tuple(field[self.offsets[i] : self.offsets[i + 1]] for field in self.fields)

    def between(self, start: int, stop: int) -> "Ragged":
        """Consecutive rows, without a copy of their values."""
        offsets = self.offsets[start : max(start, stop) + 1]
        fields = tuple(field[offsets[0] : offsets[-1]] for field in self.fields)
        records = None if self.records is None else self.records[start:stop]
        return Ragged(offsets - offsets[0], fields, records)

    def take(self, rows: np.ndarray) -> "Ragged":
        """The rows at these positions, where −1 gives an empty row."""
        records = None if self.records is None or not len(self) else self.records[rows]
        if self.width and (rows >= 0).all():
            blocks = (
                x.reshape(len(self), self.width, *x.shape[1:]).take(rows, 0) for x in self.fields
            )
            return Ragged.of_blocks(*blocks).with_records(records)
        lengths = np.append(self.lengths, 0)[rows]
        shift = self.offsets[rows] - (np.cumsum(lengths) - lengths)
        index = np.repeat(shift, lengths) + np.arange(lengths.sum())
        fields = [field.take(index, 0) for field in self.fields]
        return Ragged.of_lengths(lengths, fields).with_records(records)

    def select(self, keep: np.ndarray) -> "Ragged":
        """The rows where `keep` is true."""
        return self if keep.all() else self.take(np.flatnonzero(keep))

    def spread(self, rows: np.ndarray, n: int) -> "Ragged":
        """`n` rows, with ours at the positions `rows` and the others empty."""
        source = np.full(n, -1)
        source[rows] = np.arange(len(self))
        return self if len(self) == n and (source == np.arange(n)).all() else self.take(source)

    def filter(self, keep: np.ndarray) -> "Ragged":
        """The same rows, with only the values where `keep` is true."""
        if keep.all():
            return self
        kept = np.flatnonzero(keep)
        fields = tuple(field.take(kept, 0) for field in self.fields)
        return Ragged(np.searchsorted(kept, self.offsets), fields, self.records)

    def merge_repeats(self) -> "Ragged":
        """The same rows, with the last field added up over runs that agree in the other fields."""
        *values, weight = self.fields
        opens = np.logical_or.reduce([field != np.roll(field, 1) for field in values])
        opens[self.offsets[:-1][self.lengths > 0]] = True
        runs, totals = self.filter(opens), np.add.reduceat(weight, np.flatnonzero(opens))
        return runs.with_fields(*runs.fields[:-1], totals)

    def reduce(self, function: np.ufunc, values: np.ndarray) -> np.ndarray:
        """Reduce flat `values` within each row. An empty row gives 0."""
        result, present = np.zeros(len(self), values.dtype), self.lengths > 0
        result[present] = function.reduceat(values, self.offsets[:-1][present])
        return result

    def length_classes(self) -> Iterator[tuple[np.ndarray, int]]:
        """The positions of the rows of each length but 0, with that length."""
        order = np.argsort(self.lengths, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(self.lengths[order])) + 1):
            if len(rows) and (length := self.lengths[rows[0]]):
                yield rows, int(length)

    def accumulate(self, function: np.ufunc, values: np.ndarray) -> np.ndarray:
        """Accumulate flat `values` within each row."""
        if self.width:
            return function.accumulate(values.reshape(-1, self.width), axis=1).ravel()
        result = np.empty_like(values)
        for rows, length in self.length_classes():
            index = self.offsets[rows, None] + np.arange(length)
            result[index] = function.accumulate(values[index], axis=1)
        return result

    def fill(self, blocks: Sequence[np.ndarray]) -> None:
        """Write each field into an `(n, k)` array, with zeros after each row."""
        pairs = zip(blocks, self.fields, strict=False)
        if self.width:
            for block, field in pairs:
                block[:, : self.width] = field.reshape(-1, self.width)
                block[:, self.width :] = 0
            return
        inside = np.arange(blocks[0].shape[1]) < self.lengths[:, None]
        for block, field in pairs:
            block[:] = 0
            block[inside] = field
