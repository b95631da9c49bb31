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
RECORDS_IN_CACHE = 2**17


def _counting_sort(keys: np.ndarray, n_keys: int) -> tuple[np.ndarray, np.ndarray]:
    """The stable order of keys below `n_keys`, and the offsets of the keys' runs in that order.

    This is what SciPy does to turn a sparse column into rows, and NumPy has no such sort.
    """
    index_type = sparse.get_index_dtype(maxval=max(len(keys), n_keys))
    column = np.arange(len(keys)), keys.astype(index_type), np.array([0, len(keys)], index_type)
    rows = sparse.csc_array(column, shape=(n_keys, 1)).tocsr()
    return rows.data, rows.indptr


def in_order_of_units(
    units: np.ndarray, n_units: int, columns: list[np.ndarray]
) -> list[np.ndarray]:
    """Copies of the columns, with the records of one unit after those of another."""
    slices = [slice(i, i + RECORDS_IN_CACHE) for i in range(0, len(units), RECORDS_IN_CACHE)]
    # A unit's lowest bits are its place in its band, and the others are the band's number.
    bits = min((n_units // len(slices)).bit_length(), 16)
    n_bands = ((n_units - 1) >> bits) + 1
    sizes = np.array(run_jobs(lambda x: np.bincount(units[x] >> bits, minlength=n_bands), slices))
    # Where the records start that each slice gives to each band.
    starts = sizes.T.cumsum().reshape(n_bands, -1).T - sizes
    places, results = np.empty(len(units), np.uint16), [np.empty(len(units)) for _ in columns]

    def deal_slice(i: int) -> None:
        own = units[slices[i]]
        order, offsets = _counting_sort(own >> bits, n_bands)
        targets = np.repeat(starts[i] - offsets[:-1], sizes[i]) + np.arange(len(own))
        places[targets] = own.astype(np.uint16).take(order) & (1 << bits) - 1
        for column, result in zip(columns, results, strict=True):
            result[targets] = column[slices[i]].take(order)

    def sort_band(band: slice) -> None:
        order, _ = _counting_sort(places[band], 1 << bits)
        for result in results:
            result[band] = result[band].take(order)

    run_jobs(deal_slice, range(len(slices)))
    if bits:
        run_jobs(sort_band, [slice(*ends) for ends in pairwise([*starts[0], len(units)])])
    return results
