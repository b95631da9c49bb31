"""Sort orders for the core's knots. On a CPU, NumPy finds them many times faster than XLA."""

import numpy as np
import pandas as pd


def stable_order(values: np.ndarray) -> np.ndarray:
    """`np.argsort(values, kind="stable")` for float64 without NaN, but several times faster.

    NumPy's vectorised sort carries no indices, so each index replaces its value's lowest bits.
    The few values that differ only in those bits are then put right by an adaptive sort.
    """
    index_bits = (1 << len(values).bit_length()) - 1
    # Integers that sort as the floats do. Adding 0 turns −0 into 0.
    order = (values + 0.0).view(np.int64)
    np.bitwise_xor(order, np.iinfo(np.int64).max, out=order, where=order < 0)
    order &= ~index_bits
    order |= np.arange(len(values))
    order.sort()
    as_next = (order[1:] ^ order[:-1]).view(np.uint64) <= index_bits
    order &= index_bits
    doubtful = np.zeros(len(values), bool)
    doubtful[:-1] = as_next
    doubtful[1:] |= as_next
    some = order[doubtful]
    nearly_sorted = values.take(some)
    if (nearly_sorted[1:] < nearly_sorted[:-1]).any():
        order[doubtful] = some.take(np.argsort(nearly_sorted, kind="stable"))
    return order


def by_group(order: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The order that sorts by group, and within each group as `order` does."""
    if groups.max(initial=0) < 2**16 and groups.min(initial=0) >= 0:
        # NumPy sorts short integers by counting, and more of them fit in the cache.
        short = groups.astype(np.min_scalar_type(int(groups.max(initial=0))))
        return order.take(np.argsort(short.take(order), kind="stable"))
    return order.take(stable_order(groups.take(order).astype(np.float64)))


def first_copies(rows: np.ndarray) -> np.ndarray:
    """For each row of floats, the position of the first that equals it."""
    hashes = np.zeros(len(rows), np.uint64)
    for column in rows.T:
        hashes = pd.util.hash_array(hashes ^ (column + 0.0).view(np.uint64))
    codes, _ = pd.factorize(hashes)
    # Codes count up in order of appearance. A row whose hash collides is its own first copy.
    first = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))[codes]
    return np.where((rows == rows[first]).all(1), first, np.arange(len(rows)))
