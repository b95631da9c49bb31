"""Tests of a Fréchet model's predictors, by flipping the signs of its residuals."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sda_jax.models.regression.frechet.blocks import Blocks, enlargement
from sda_jax.models.regression.frechet.dependence import Dependence
from sda_jax.models.regression.frechet.span import Span, flat
from sda_jax.models.regression.frechet.training import Training
from sda_jax.runtime import require_memory

_STACK_NUMBERS = 2**22


@dataclass(frozen=True)
class FrechetTest:
    """The result of `FrechetRegression.test` and `RecordsRegression.test`.

    Attributes
    ----------
    names : list
        The predictors that were tested, given the others.
    statistic : float
        The sum over units of the squared distance between the fits with and without them.
    pvalue : float
        The p-value of no effect at any level.
    n_resamples : int
        How many resamples were drawn.
    method : str
        What the resamples flipped.
    """

    names: list[Hashable]
    statistic: float
    pvalue: float
    n_resamples: int
    method: str

    def __repr__(self) -> str:
        return (
            f"Test of {', '.join(map(str, self.names))}: statistic {self.statistic:.6g}, "
            f"p = {self.pvalue:.4g} ({self.method}, {self.n_resamples:,} resamples)"
        )


class _Comparison(NamedTuple):
    """A full model, and the restricted one that has the first of its columns and of its terms."""

    full: Span
    restricted: Span

    @property
    def tested(self) -> Span:
        """What the full model adds."""
        p, k = self.restricted.columns.shape[1], len(self.restricted.terms)
        return Span(self.full.columns[:, p:], self.full.terms[k:])

    def noise_weights(self) -> np.ndarray:
        """The (h − h⁰)/(1 − h) that turn squared residuals into the statistic's expectation."""
        return self.tested.leverages() * enlargement(self.full.leverages()) ** 2


def _resampled(
    models: _Comparison, residuals: np.ndarray, blocks: Blocks, signs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The statistic and its estimated expectation, for each row of signs of the blocks.

    Both are quadratic in a few sums of the flipped residuals, so no resample sees the units.
    """
    (columns, terms), restricted = models
    p, k, d = columns.shape[1], len(terms), residuals.shape[1]
    require_memory(
        4 * blocks.n_blocks * p * d, "The test", "Merge categories, or use fewer levels."
    )
    noise = models.noise_weights()[:, None]
    on_terms = models.full.products(residuals)
    of_terms = np.hstack([on_terms, noise * on_terms, restricted.products(residuals)])
    term_sums = blocks.totals(of_terms)
    column_sums = flat(blocks.sums(np.hstack([columns, noise * columns]), residuals))

    # The products of the basis with itself, where each unit counts with its `noise`.
    between_columns = columns.T @ (noise * columns)
    across = flat((noise * columns).T @ terms)
    between_terms = flat(noise * terms) @ flat(terms).T
    total = np.einsum("nd,nd->n", residuals, residuals) @ noise[:, 0]

    def of_stack(signs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        fits, noisy_fits = np.moveaxis((signs @ column_sums).reshape(-1, 2, p, d), 1, 0)
        factors, noisy_factors, restricted_factors = np.hsplit(signs @ term_sums, [k, 2 * k])
        statistic = (flat(fits[:, restricted.columns.shape[1] :]) ** 2).sum(1)
        statistic += (factors**2).sum(1) - (restricted_factors**2).sum(1)
        along_columns = np.einsum("bpd,bpd->b", fits, between_columns @ fits - 2 * noisy_fits)
        along_terms = factors @ between_terms + 2 * (flat(fits) @ across.T - noisy_factors)
        return statistic, total + along_columns + (factors * along_terms).sum(1)

    stacks = np.array_split(signs, -(-len(signs) * 2 * p * d // _STACK_NUMBERS))
    statistics, expected = np.hstack([of_stack(stack) for stack in stacks])
    return statistics, np.maximum(expected, 0)


def flip_test(
    training: Training,
    dependence: Dependence,
    tested: list[int],
    n_resamples: int,
    rng: np.random.Generator,
) -> FrechetTest:
    """Test the variables at these positions, given the others.

    With both groups and time, each is flipped in turn, and the larger p-value counts.
    """
    models = _Comparison(*training.spans(tested))
    left = training.response - models.restricted.fitted(training.response)
    effect = models.full.fitted(left)
    errors = left - effect
    statistic = float(np.vdot(effect, effect))
    expected = np.einsum("nd,nd->n", errors, errors) @ models.noise_weights()

    results = []
    for scheme in dependence.schemes(left, errors):
        blocks = scheme.blocks
        if dependence.groups is None and dependence.times is None:
            residuals = left * enlargement(models.restricted.leverages())[:, None]
        else:
            residuals = blocks.enlarged(models.restricted.columns, left)
        signs = 2.0 * rng.integers(2, size=(n_resamples, blocks.n_blocks), dtype=np.int8) - 1
        statistics, expectations = _resampled(models, residuals, blocks, signs)
        statistics /= scheme.share_within_blocks(
            np.hstack([models.tested.columns, *models.tested.terms])
        )
        # Flipping all or none repeats the data, apart from the residuals' scaling.
        is_as_large = np.abs(signs.sum(1)) == blocks.n_blocks
        is_as_large |= statistics * expected >= (1 - 1e-9) * statistic * expectations
        results.append(((1 + int(is_as_large.sum())) / (1 + n_resamples), blocks.name))
    pvalue, flipped = max(results)
    if statistic <= training.rounding:
        pvalue = 1.0
    names = [training.design.predictors[j].name for j in tested]
    return FrechetTest(names, statistic, pvalue, n_resamples, f"flips of {flipped}")
