"""The training units of a global fit, as the weighted vectors that its tests and bands take."""

from typing import NamedTuple, Self

import numpy as np

from sda_jax.models.regression.frechet.design import Design, HeldUnits
from sda_jax.models.regression.frechet.span import Span, as_vectors, flat
from sda_jax.variables import EPS


class Training(NamedTuple):
    """Units whose rows are multiplied by the roots of their weights.

    Attributes
    ----------
    columns
        `(n, p)`: the constant, and the covariates less their `center`.
    terms, response
        `(k, n, d)` for the predictors' terms that are in the model, and `(n, d)`.
    term_owners
        The position of each term's variable.
    rounding
        A sum of squares that the response's rounding could explain.
    """

    design: Design
    columns: np.ndarray
    center: np.ndarray
    terms: np.ndarray
    term_owners: np.ndarray
    response: np.ndarray
    rounding: float

    @classmethod
    def of(cls, design: Design, units: HeldUnits, terms_in: np.ndarray) -> Self:
        """Prepare the units. `terms_in` says which terms are independent of those before them."""
        n, roots = len(units.x), np.sqrt(units.weights)
        if n <= 1 + len(design.columns):
            raise ValueError(
                f"The model fits its {n} units exactly, which leaves no noise to compare an effect "
                "with. Add units, or drop covariates."
            )
        center = units.weights @ units.x / n
        columns = roots[:, None] * np.column_stack([np.ones(n), units.x - center])
        vectors = flat(as_vectors(units.terms, design.grid.widths), 2)
        vectors *= roots[:, None, None]
        terms, response = vectors[:, :-1][:, terms_in].transpose(1, 0, 2), vectors[:, -1]
        owners = np.tile(design.distributions, 2)[terms_in]
        rounding = (1e3 * EPS) ** 2 * float(np.einsum("nd,nd->", response, response))
        return cls(design, columns, center, terms, owners, response, rounding)

    def spans(self, tested: list[int]) -> tuple[Span, Span]:
        """The full model, with the `tested` variables last, and the model without them."""
        column_tested = np.append(False, np.isin(self.design.owners, tested))
        term_tested = np.isin(self.term_owners, tested)
        columns = np.linalg.qr(self.columns[:, np.argsort(column_tested, kind="stable")]).Q
        terms = self.terms[np.argsort(term_tested, kind="stable")]
        p, k = np.count_nonzero(~column_tested), np.count_nonzero(~term_tested)
        return Span.of(columns, terms), Span.of(columns[:, :p], terms[:k])
