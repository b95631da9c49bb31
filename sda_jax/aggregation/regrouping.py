"""Records in the order of their units, by counting sorts that stay in the cache.

Sending each record straight to its unit's place would miss the cache nearly every time. So each
slice of the records first deals them out to *bands*, which are ranges of consecutive units. Each
band is then put in order where it lies. Both steps run on all cores.
"""

from itertools import pairwise

import numpy as np
from scipy import sparse

from sda_jax.runtime import run_jobs

# A slice or a band has about this many records.
RECORDS_IN_CACHE = 2**16


def _sorted_by(keys: np.ndarray, n_keys: int, values: np.ndarray) -> np.ndarray:
    """The values in the stable order of their keys, which are below `n_keys`.

    This counting sort is how SciPy turns a sparse column into rows. NumPy could only give the
    order, and taking the values in it would cost as much again.
    """
    index_type = np.int32 if len(keys) < 2**31 else np.int64
    column = values, keys.astype(index_type, copy=False), np.array([0, len(keys)], index_type)
    return sparse.csc_array(column, shape=(n_keys, 1)).tocsr().data


def in_order_of_units(
    units: np.ndarray, n_units: int, columns: list[np.ndarray]
) -> list[np.ndarray]:
    """Copies of the columns, with the records of one unit after those of another."""
    slices = [slice(i, i + RECORDS_IN_CACHE) for i in range(0, len(units), RECORDS_IN_CACHE)]
    # A unit's lowest bits are its place in its band, and the others are the band's number.
    bits = min((n_units // len(slices)).bit_length(), 16)
    n_bands = ((n_units - 1) >> bits) + 1

    def band_sizes(records: slice) -> np.ndarray:
        return np.bincount(units[records] >> bits, minlength=n_bands)

    sizes = np.array(run_jobs(band_sizes, slices))
    # Where the records start that each slice gives to each band.
    starts = sizes.T.cumsum().reshape(n_bands, -1).T - sizes
    # From a record's position in its slice, once that is sorted by band, to that in the results.
    shifts = starts - (sizes.cumsum(axis=1) - sizes)
    positions = np.arange(min(len(units), RECORDS_IN_CACHE))
    places, results = np.empty(len(units), np.uint16), [np.empty(len(units)) for _ in columns]

    def deal_slice(i: int) -> None:
        own = units[slices[i]]
        bands, targets = (own >> bits).astype(np.int32), np.repeat(shifts[i], sizes[i])
        targets += positions[: len(own)]
        if bits:
            places[targets] = _sorted_by(bands, n_bands, own.astype(np.uint16) & (1 << bits) - 1)
        for column, result in zip(columns, results, strict=True):
            result[targets] = _sorted_by(bands, n_bands, column[slices[i]])

    def sort_band(band: slice) -> None:
        for result in results:
            result[band] = _sorted_by(places[band], 1 << bits, result[band])

    run_jobs(deal_slice, range(len(slices)))
    if bits:
        run_jobs(sort_band, [slice(*ends) for ends in pairwise([*starts[0], len(units)])])
    return results
