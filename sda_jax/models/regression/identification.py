"""Which coefficients of a least-squares fit its data leave open."""

import numpy as np
from numpy.typing import ArrayLike

from sda_jax.variables import EPS

_SINGULAR = 1e-12


def undetermined(
    products: ArrayLike, sizes: ArrayLike, means: ArrayLike | None = None
) -> np.ndarray:
    """Whether each coefficient can change without changing any fitted value.

    Parameters
    ----------
    products
        The mean products of the terms, which are centred if there is an intercept.
    sizes
        The size of each term's values, beside which a smaller spread is only rounding.
    means
        The terms' means, if there is an intercept. The result then starts with the intercept.
    """
    products = np.asarray(products)
    singular = max(_SINGULAR, 16 * float(np.finfo(products.dtype).eps))
    spread = np.sqrt(np.maximum(np.diag(products), 0))
    constant = spread <= 4 * EPS * np.abs(np.asarray(sizes))
    spread = np.where(constant, 1, spread)
    correlations = np.where(constant[:, None] | constant, 0, products / np.outer(spread, spread))
    values, vectors = np.linalg.eigh(correlations)
    # Along these directions, the coefficients do not change the fit.
    free = vectors[:, values <= singular]
    free[np.abs(free) < 1e-6] = 0
    slopes = np.count_nonzero(free, axis=1) > 0
    if means is None:
        return slopes
    scaled = np.asarray(means) / spread
    intercept = (np.abs(scaled @ free) > 1e-6 * np.abs(scaled) @ np.abs(free)).any()
    return np.r_[intercept, slopes]
