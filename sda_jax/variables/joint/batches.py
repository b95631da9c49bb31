"""Joint columns to and from the core's fixed shapes."""

from collections.abc import Callable

import jax
import numpy as np
from jaxtyping import PyTree

from sda_jax.core.joint import JointCells, JointMoments, joint_moments
from sda_jax.core.numerics import block_size, take_rows
from sda_jax.runtime import compute, pad, padded_size, run_jobs
from sda_jax.variables.arrays.ragged import Ragged
from sda_jax.variables.batches import length_classes

# A batch holds about this many pieces, or fewer in proportion if each takes more room.
BATCH_PIECES = 2**16


def n_components(cells: Ragged) -> int:
    """The number of components of joint cells."""
    return int(JointCells(*cells.fields).mean.shape[1])


def with_components(cells: Ragged, chosen: list[int]) -> Ragged:
    """The same cells, with only the components at these positions."""
    mean, covariance, lower, upper, weight = cells.fields
    covariance = covariance[:, np.array(chosen)[:, None], chosen]
    return cells.with_fields(
        mean[:, chosen], covariance, lower[:, chosen], upper[:, chosen], weight
    )


def _padded_length(k: int) -> int:
    """One of two sizes for each doubling, so that similar columns share compiled code."""
    size = padded_size(k, 8)
    return 3 * size // 4 if 32 < k <= 3 * size // 4 else size


def _padded(cells: Ragged, rows: np.ndarray, k: int) -> JointCells:
    """The cells at `rows`, each with copies of its last piece that have no weight."""
    lengths, places = cells.lengths[rows, None], np.arange(k)
    firsts, within = cells.offsets[rows, None], np.minimum(places, lengths - 1)
    index = firsts + within
    pieces = JointCells(*(field[index] for field in cells.fields))
    return pieces._replace(weight=pieces.weight * (places < lengths))


def in_batches[Result](
    function: Callable[[JointCells], Result], cells: Ragged, room: int = 1
) -> Result:
    """Join the rows that a function gives for batches of padded cells. Missing cells give NaN.

    `room` says how many times the usual memory the function needs for a piece.
    """
    present = np.flatnonzero(cells.lengths)
    if not len(present):  # any cell shows the shapes of the results
        point = Ragged.of_blocks(*(np.ones((1, 1, *field.shape[1:])) for field in cells.fields))
        example = in_batches(function, point)
        return jax.tree.map(lambda x: np.full((len(cells), *x.shape[1:]), np.nan), example)
    jobs = []
    for members in length_classes(cells.lengths[present]):
        rows = present[members]
        k = _padded_length(int(cells.lengths[rows].max()))
        most = max(block_size(BATCH_PIECES, 32) // (k * room), 1)
        size = min(padded_size(len(rows)) if len(rows) > 1 else 1, 1 << (most.bit_length() - 1))
        jobs += [(rows[first : first + size], size, k) for first in range(0, len(rows), size)]

    def of_batch(job: tuple[np.ndarray, int, int]) -> Result:
        rows, size, k = job
        return take_rows(function(_padded(cells, pad(rows, size, rows[0]), k)), slice(len(rows)))

    def joined(*parts: np.ndarray) -> np.ndarray:
        result = np.full((len(cells), *parts[0].shape[1:]), np.nan)
        for (rows, _, _), part in zip(jobs, parts, strict=True):
            result[rows] = part
        return result

    # The first batch compiles the code that the threads then share.
    return jax.tree.map(joined, of_batch(jobs[0]), *run_jobs(of_batch, jobs[1:]))


def per_joint_cell[Result](function: Callable[..., Result], cells: Ragged, *args: PyTree) -> Result:
    """A row of a core function's results for each cell, or NaN if it is missing."""
    return in_batches(lambda batch: compute(function, batch, *args), cells, n_components(cells))


def per_piece(function: Callable[..., PyTree], cells: Ragged, *rows: np.ndarray) -> PyTree:
    """A row of a core function's results for each piece, from it and its cell's row of `rows`."""
    n, owners = int(cells.offsets[-1]), cells.owners()
    size = min(padded_size(n, 512), block_size(BATCH_PIECES // 4, 32))

    def of_block(first: int) -> PyTree:
        index = np.minimum(np.arange(first, first + size), n - 1)
        pieces = JointCells(*(field[index] for field in cells.fields))
        found = compute(function, pieces, *(each[owners[index]] for each in rows))
        return take_rows(found, slice(n - first))

    blocks = run_jobs(of_block, range(0, n, size))
    return jax.tree.map(lambda *parts: np.concatenate(parts), *blocks)


def moments_of(cells: Ragged) -> JointMoments:
    """Each cell's mean and covariance, or NaN if it is missing."""
    return per_joint_cell(joint_moments, cells)
