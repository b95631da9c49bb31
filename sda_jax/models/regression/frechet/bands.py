"""A Fréchet model's coefficients at some levels, with bands that hold at all of them at once."""

import numpy as np
import pandas as pd
from scipy import stats

from sda_jax.models.regression.frechet.blocks import SATURATED, Blocks, enlargement
from sda_jax.models.regression.frechet.dependence import Dependence
from sda_jax.models.regression.frechet.span import Span, as_curves, flat
from sda_jax.models.regression.frechet.training import Training

INTERCEPT = "(intercept)"


def check_confidence(confidence: float) -> None:
    """Refuse a confidence that is not a probability."""
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must be between 0 and 1, not {confidence!r}.")


def _corrected_contrasts(
    columns: np.ndarray, contrasts: np.ndarray, blocks: Blocks
) -> tuple[np.ndarray, np.ndarray]:
    """Each block's contrasts, enlarged for its leverage, and each one's degrees of freedom.

    A block's residuals are smaller than its errors, most of all where it holds much of a category.
    This is Bell and McCaffrey's (2002) correction. A contrast that rests on one block alone gets 0
    degrees of freedom.
    """
    leverages, axes = np.linalg.eigh(blocks.sums(columns, columns))
    along = contrasts @ axes
    factors = enlargement(leverages)[:, None]
    unseen = ((factors == 0) * along**2).sum((0, 2)) > SATURATED * (contrasts**2).sum(1)
    along *= factors
    # Satterthwaite's approximation, for independent errors of one variance.
    own = (leverages[:, None] * along**2).sum(2)
    fitted = (leverages[:, None] * along) @ axes.mT
    lost = (fitted**2).sum(2)
    shared = np.array([((each.T @ each) ** 2).sum() for each in fitted.transpose(1, 0, 2)])
    squares = (own * (own - 2 * lost)).sum(0) + shared
    freedom = (own - lost).sum(0) ** 2 / np.where(unseen, 1, squares)
    return along @ axes.mT, np.where(unseen, 0, freedom)


def _half_widths(
    influences: np.ndarray, freedom: np.ndarray, confidence: float, multipliers: np.ndarray
) -> np.ndarray:
    """Half the bands' widths, from each block's `(blocks, coefficients, levels)` influence."""
    errors = np.sqrt((influences**2).sum(0))
    standard = influences / np.where(errors > 0, errors, 1)
    largest = [np.abs(multipliers @ each).max(1) for each in standard.transpose(1, 0, 2)]
    normal = np.maximum(
        np.quantile(largest, confidence, axis=1), stats.norm.isf((1 - confidence) / 2)
    )
    factors = stats.t.isf(stats.norm.sf(normal), np.where(freedom > 0, freedom, 1))
    return np.where(freedom[:, None] > 0, factors[:, None] * errors, np.inf)


def effect_bands(
    training: Training,
    dependence: Dependence,
    levels: np.ndarray,
    confidence: float,
    n_resamples: int,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """The table of `FrechetRegression.effects`. With groups and time, the wider band counts."""
    grid, p = training.design.grid, training.columns.shape[1]

    def at_levels(vectors: np.ndarray) -> np.ndarray:
        shaped = vectors.reshape(*vectors.shape[:-1], *grid.shape)
        return grid.values_at(as_curves(shaped, grid.widths), levels)

    columns, triangle = np.linalg.qr(training.columns)
    contrasts = np.linalg.inv(triangle)
    contrasts[0] -= training.center @ contrasts[1:]
    span = Span.of(columns, training.terms)
    residuals = training.response - span.fitted(training.response)
    # What the coefficients lose for each unit of the response along an orthonormal term.
    terms_in_span = flat(training.terms) @ flat(span.terms).T
    of_terms = at_levels(contrasts @ (columns.T @ training.terms))
    losses = np.einsum("ij,jpl->ipl", np.linalg.inv(terms_in_span), of_terms)
    estimates = at_levels(contrasts @ (columns.T @ training.response))
    estimates -= np.einsum("k,kpl->pl", span.products(training.response).sum(0), losses)

    half_widths, errors = np.zeros((p, len(levels))), at_levels(residuals)
    for scheme in dependence.schemes(residuals, residuals):
        blocks = scheme.blocks
        corrected, freedom = _corrected_contrasts(columns, contrasts, blocks)
        along_terms = blocks.totals(span.products(residuals))
        influences = corrected @ blocks.sums(columns, errors)
        influences -= np.einsum("gk,kpl->gpl", along_terms, losses)
        shares = [scheme.share_within_blocks(columns @ each[:, None]) for each in contrasts]
        influences /= np.sqrt(shares)[:, None]
        multipliers = rng.standard_normal((n_resamples, blocks.n_blocks))
        found = _half_widths(influences, freedom, confidence, multipliers)
        half_widths = np.maximum(half_widths, found)

    names = pd.Index([INTERCEPT, *training.design.columns], tupleize_cols=False)
    codes = np.divmod(np.arange(p * len(levels)), len(levels))
    table = {
        "estimate": estimates,
        "lower": estimates - half_widths,
        "upper": estimates + half_widths,
    }
    index = pd.MultiIndex([names, levels], codes, names=["covariate", "level"])
    return pd.DataFrame({name: values.ravel() for name, values in table.items()}, index)
