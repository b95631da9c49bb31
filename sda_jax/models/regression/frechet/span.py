"""An orthonormal basis of the fits that a model can give, for its tests and bands."""

from typing import NamedTuple, Self

import numpy as np

from sda_jax.core.regression import weighted


def flat(curves: np.ndarray, n_leading: int = 1) -> np.ndarray:
    """The array with all axes after the first `n_leading` as one."""
    return curves.reshape(*curves.shape[:n_leading], int(np.prod(curves.shape[n_leading:])))


def as_vectors(curves: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Curves in coordinates whose dot products are the curves' Mallows products."""
    n_ends = curves.shape[-2]
    metric = weighted(np.eye(n_ends)[..., None], np.ones(1))[..., 0]
    factor = np.linalg.cholesky(metric).T
    return (curves if n_ends == 1 else factor @ curves) * np.sqrt(widths)


def as_curves(vectors: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """The inverse of `as_vectors`."""
    factor = as_vectors(np.eye(vectors.shape[-2])[..., None], np.ones(1))[..., 0].T
    return np.linalg.inv(factor) @ vectors / np.sqrt(widths)


class Span(NamedTuple):
    """The fits of `n` units, each a vector of `d` coordinates.

    Attributes
    ----------
    columns
        `(n, p)` orthonormal columns, each of which may be multiplied by any vector.
    terms
        `(k, n, d)` orthonormal fits, each of which may be multiplied by a number. They are
        orthogonal to the columns.
    """

    columns: np.ndarray
    terms: np.ndarray

    @classmethod
    def of(cls, columns: np.ndarray, terms: np.ndarray) -> Self:
        """The span of orthonormal columns and of any independent terms, which keep their order."""
        if len(terms):
            left = flat(terms - columns @ (columns.T @ terms))
            terms = np.linalg.qr(left.T).Q.T.reshape(terms.shape)
        return cls(columns, terms)

    def fitted(self, vectors: np.ndarray) -> np.ndarray:
        """The least-squares fit to an `(n, d)` response."""
        fit = self.columns @ (self.columns.T @ vectors)
        for term in self.terms:
            fit += np.vdot(term, vectors) * term
        return fit

    def leverages(self) -> np.ndarray:
        """Each unit's share in its own fit."""
        return (self.columns**2).sum(1) + (self.terms**2).sum((0, 2))

    def products(self, vectors: np.ndarray) -> np.ndarray:
        """The `(n, k)` product of each unit's vector with its part of each term."""
        return np.einsum("knd,nd->nk", self.terms, vectors)
