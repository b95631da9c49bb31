"""The shapes for which the searches of mixtures are compiled.

Candidates that share a shape compile once. They get closer shapes only where a step is so costly
that the work saved outweighs the compiling.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sda_jax.core.likelihoods import Layout, layout_of
from sda_jax.models.interval.mixture.candidates import Candidate
from sda_jax.models.interval.problem import Problem

# A step is costly from this many products of coordinates, or this many densities.
MANY_PRODUCTS, MANY_DENSITIES = 2**19, 2**17
# A costly step's units are padded only to a multiple of this.
FINE_PADDING = 256
# In these configurations, a block holds at most the coordinates of one variable.
NARROW = "C2", "C4"


class Shapes(NamedTuple):
    """The shapes for `candidates` whose starts run on `few` units, which sample a `large` table."""

    few: Problem
    candidates: Sequence[Candidate]
    large: bool

    @property
    def most_components(self) -> int:
        """The components of the largest candidate."""
        return max((candidate.n_components for candidate in self.candidates), default=1)

    @property
    def wide(self) -> bool:
        """Whether a step with full covariances is costly for its many coordinates."""
        n, d = self.few.values.shape
        return (n + 4 * d) * d * d // 2 >= MANY_PRODUCTS

    @property
    def costly(self) -> bool:
        """Whether a step is costly for its coordinates or for its components."""
        return self.wide or len(self.few.values) * self.most_components >= MANY_DENSITIES

    @property
    def n_rows(self) -> int:
        """The number of units, with their padding."""
        n, padded = self.few.n_units, len(self.few.values)
        return min(n + -n % FINE_PADDING, padded) if self.costly else padded

    def n_components(self, candidate: Candidate) -> int:
        """Give a candidate's number of components, with their padding."""
        if candidate.n_components == 1:
            return 1
        if self.large and candidate.n_components <= 4:
            return min(self.most_components, 4)
        return self.most_components if self.costly else max(self.most_components, 5)

    def layout(self, candidate: Candidate) -> Layout:
        """Give the closest layout for a candidate and all whose steps cost about as much."""
        if not self.costly:
            return layout_of(None, self.few.width)
        kind = self._kind(candidate)
        alike = [candidate, *(other for other in self.candidates if self._kind(other) == kind)]
        mask = np.any([self.few.mask(name) for name in {each.configuration for each in alike}], 0)
        mask = mask @ mask  # the blocks that overlap become one
        blocks = {tuple(np.flatnonzero(row).tolist()) for row in mask}
        if len(set(map(len, blocks))) > 1:  # as with histograms; a layout's blocks are equally long
            blocks = {tuple(range(self.few.width))}
        return Layout(tuple(sorted(blocks)), all(other.pooled for other in alike))

    def _kind(self, candidate: Candidate) -> str:
        """Tell apart the candidates whose steps differ widely in cost."""
        if candidate.configuration in NARROW and self.wide:
            return "narrow"
        return "pooled" if candidate.pooled else "separate"
