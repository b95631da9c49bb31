"""Joint cells of a bounded size, from records or from the pieces of other cells."""

from itertools import combinations_with_replacement, pairwise

import numpy as np

from sda_jax.core.joint import JointCells
from sda_jax.runtime import first_copies, run_jobs
from sda_jax.variables.arrays.ragged import Ragged
from sda_jax.variables.joint.splitting import Division, Points, divide_points, look_up
from sda_jax.variables.validation import with_normalized_weights

# Up to this many records are kept as they are. Of more, no piece has more than this share.
FEW_RECORDS, HEAVIEST_OF_RECORDS = 512, 1 / 64
# The same for the pieces of pooled cells. Those overlap once they are merged, so they stay finer.
FEW_PIECES, HEAVIEST_OF_PIECES = 1024, 1 / 256
# The points that are divided at once, which stay in the cache.
POINTS_AT_ONCE = 3 * 2**15


def _extremes(function: np.ufunc, division: Division, values: np.ndarray) -> np.ndarray:
    """Each piece's `np.minimum` or `np.maximum` of the values."""
    found = np.full(len(division.units), np.inf if function is np.minimum else -np.inf)
    function.at(found, division.pieces, values)
    return found


def _merged(points: Points, division: Division, inner: JointCells | None = None) -> Ragged:
    """The units' cells, whose pieces have the moments and the extremes of their points.

    The points may be the means of `inner` pieces, which have a spread of their own.
    """
    pieces, count, d = division.pieces, len(division.units), len(points.components)
    masses = np.bincount(pieces, points.weights, count)
    order = np.flatnonzero(masses)
    order = order[np.argsort(division.units[order], kind="stable")]
    masses = masses[order].astype(float)

    def average(values: np.ndarray) -> np.ndarray:
        terms = values if points.weights is None else values * points.weights
        sums: np.ndarray = np.bincount(pieces, terms, count)
        return look_up(sums, order) / masses

    mean, lower, upper = (np.empty((len(order), d)) for _ in range(3))
    gaps, shifts = [], []
    for j, values in enumerate(points.components):
        lowest = _extremes(np.minimum, division, values if inner is None else inner.lower[:, j])
        highest = _extremes(np.maximum, division, values if inner is None else inner.upper[:, j])
        # Measured from its own lowest value, a piece keeps its digits, and a tie stays exact.
        gaps.append(values - look_up(lowest, pieces))
        shifts.append(average(gaps[j]))
        lower[:, j], upper[:, j] = lowest.take(order), highest.take(order)
        centres: np.ndarray = lower[:, j] + shifts[j]
        mean[:, j] = centres.clip(max=highest.take(order))
    covariance, products = np.empty((len(order), d, d)), np.empty(len(pieces))
    for i, j in combinations_with_replacement(range(d), 2):
        np.multiply(gaps[i], gaps[j], out=products)
        if inner is not None:
            products += inner.covariance[:, i, j]
        found = average(products) - shifts[i] * shifts[j]
        covariance[:, i, j] = covariance[:, j, i] = np.maximum(found, 0) if i == j else found
    lengths = np.bincount(division.units[order], minlength=len(points.offsets) - 1)
    cells = Ragged.of_lengths(lengths, JointCells(mean, covariance, lower, upper, masses))
    return with_normalized_weights(cells)


def _blocks(rows: Ragged) -> list[Ragged]:
    """Consecutive rows, in blocks of about `POINTS_AT_ONCE` values."""
    cuts = np.searchsorted(rows.offsets, np.arange(0, rows.offsets[-1], POINTS_AT_ONCE))
    firsts: list[int] = cuts.tolist()
    return [rows.between(*ends) for ends in pairwise(sorted({0, *firsts, len(rows)}))]


def _interleaved(first: Ragged, second: Ragged, is_first: np.ndarray) -> Ragged:
    """Rows that come from `first` where `is_first`, and from `second` elsewhere."""
    sources = np.argsort(np.argsort(~is_first, kind="stable"))
    return Ragged.concatenate([first, second]).take(sources)


def _as_point_pieces(records: Ragged, d: int) -> Ragged:
    """Cells in which each record is a piece."""
    values, n = np.column_stack(records.fields[:d]), int(records.offsets[-1])
    if len(records.fields) > d:
        weights = with_normalized_weights(records).weights
    else:
        weights = np.repeat(1 / np.maximum(records.lengths, 1), records.lengths)
    covariance = np.broadcast_to(0.0, (n, d, d))
    return records.with_fields(*JointCells(values, covariance, values, values, weights))


def cells_of_records(records: Ragged, d: int) -> Ragged:
    """A joint cell for each row, whose fields are `d` components and then any positive weights."""

    def summarised(block: Ragged) -> Ragged:
        is_few = block.lengths <= FEW_RECORDS
        if is_few.all():
            return _as_point_pieces(block, d)
        many = block.select(~is_few)
        points = Points(many.offsets, many.fields[:d], many.weights if many.fields[d:] else None)
        cells = _merged(points, divide_points(points, HEAVIEST_OF_RECORDS))
        if not is_few.any():
            return cells
        return _interleaved(_as_point_pieces(block.select(is_few), d), cells, is_few)

    if records.lengths.max() <= FEW_RECORDS:
        return _as_point_pieces(records, d)
    return Ragged.concatenate(run_jobs(summarised, _blocks(records)))


def _means_as_points(cells: Ragged) -> Points:
    pieces = JointCells(*cells.fields)
    return Points(cells.offsets, list(np.ascontiguousarray(pieces.mean.T)), pieces.weight)


def _without_copies(cells: Ragged) -> Ragged:
    """The same cells, in which pieces that have one mean and one box are merged."""
    pieces, units = JointCells(*cells.fields), cells.owners()
    firsts = first_copies(np.column_stack([units, pieces.mean, pieces.lower, pieces.upper]))
    if (firsts == np.arange(len(firsts))).all():
        return with_normalized_weights(cells)
    return _merged(_means_as_points(cells), Division(firsts, units), pieces)


def condensed(cells: Ragged, longest: np.ndarray) -> Ragged:
    """Cells with the same moments and range, from rows of pieces with any positive weights.

    A row is left as fine as it is, unless it has many pieces: more than twice its `longest` source.
    So cross tables on the same edges keep all their boxes.
    """

    def coarser(block: Ragged) -> Ragged:
        points = _means_as_points(block)
        division = divide_points(points, HEAVIEST_OF_PIECES)
        return _merged(points, division, JointCells(*block.fields))

    cells = Ragged.concatenate(run_jobs(_without_copies, _blocks(cells)))
    is_few = cells.lengths <= np.maximum(FEW_PIECES, 2 * longest)
    if is_few.all():
        return cells
    merged = Ragged.concatenate(run_jobs(coarser, _blocks(cells.select(~is_few))))
    return _interleaved(cells.select(is_few), merged, is_few)
