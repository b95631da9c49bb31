"""The global fit, which needs only sums over the units, and the designs that it refuses."""

import numpy as np

from sda_jax.core.regression import (
    FrechetFit,
    FrechetMoments,
    frechet_moments,
    merge_frechet_moments,
    solve_frechet,
)
from sda_jax.models.regression.frechet.design import Design
from sda_jax.runtime import compute
from sda_jax.tables.sources.source import Source
from sda_jax.variables import label


def _collinear(design: Design, moments: FrechetMoments, column: int) -> ValueError:
    """The error for the first column that adds nothing to those before it."""
    names, covariance = design.columns, moments.between_covariates
    if not covariance[column, column] > 0:
        return ValueError(f"Variable {label(names[column])} is constant. Leave it out.")
    scale = np.sqrt(np.diag(covariance)[: column + 1])
    correlation = covariance[: column + 1, : column + 1] / np.outer(scale, scale)
    slopes = np.linalg.lstsq(correlation[:-1, :-1], correlation[:-1, -1])[0]
    owners = dict.fromkeys(design.owners[:column][np.abs(slopes) > 1e-4])
    others = ", ".join(label(design.predictors[j].name) for j in owners)
    return ValueError(
        f"{label(names[column])} is collinear with {others}, so their effects cannot be told "
        f"apart. Leave one of them out{design.other_remedy}."
    )


def fit_global(source: Source, design: Design) -> tuple[FrechetFit, np.ndarray, np.ndarray]:
    """The coefficients, the response's mean curve, and which of the predictors' terms are in."""
    n_coefficients = 1 + len(design.columns)
    if n_coefficients > source.n_weighted:
        raise ValueError(
            f"The model has {n_coefficients:,} coefficients at each level, and only "
            f"{source.n_weighted:,} units. Drop covariates{design.other_remedy}."
        )
    for predictor in design.predictors:
        if predictor.kind == "categories" and not predictor.columns:
            raise ValueError(f"Variable {label(predictor.name)} is constant. Leave it out.")
    moments = source.total(frechet_moments, blocks=design.blocks, merge=merge_frechet_moments)
    fit, covariates_in, terms_in = compute(solve_frechet, moments, design.grid.levels)
    if not covariates_in.all():
        raise _collinear(design, moments, int(covariates_in.argmin()))
    for position, has_alpha, has_beta in zip(
        design.distributions, *np.split(terms_in, 2), strict=True
    ):
        if not (has_alpha or has_beta):
            raise ValueError(
                f"Variable {label(design.predictors[position].name)} is constant, or collinear "
                "with the other predictors. Leave it out."
            )
    return fit, moments.mean_terms[-1], terms_in
