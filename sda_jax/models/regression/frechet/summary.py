"""The table of a Fréchet model's summary."""

import numpy as np
import pandas as pd

from sda_jax.core.regression import FrechetFit, squared_norms, weighted
from sda_jax.models.regression.frechet.design import Design


def effects_on_moments(
    design: Design, fit: FrechetFit, barycenter: np.ndarray
) -> tuple[pd.DataFrame, np.ndarray]:
    """What each column adds to the response's mean and spread, and the position of its variable.

    The effect on the spread is the derivative of the standard deviation, at the `barycenter`. A
    distribution has α − β and α + β.
    """
    widths = design.grid.widths
    shape = barycenter - barycenter.mean(0) @ widths
    deviation = np.sqrt(squared_norms(shape, widths))
    direction = weighted(shape, widths) / deviation if deviation > 0 else 0 * shape
    means = np.append(fit.slopes.mean(1) @ widths, fit.alpha - fit.beta)
    spreads = np.append((fit.slopes * direction).sum((1, 2)), fit.alpha + fit.beta)
    names = [*design.columns, *(design.predictors[j].name for j in design.distributions)]
    owners = np.array([*design.owners, *design.distributions], int)
    order = np.argsort(owners, kind="stable")
    table = pd.DataFrame({"mean": means, "spread": spreads}, pd.Index(names, tupleize_cols=False))
    return table.iloc[order], owners[order]


def references(design: Design) -> list[str]:
    """The notes that say with which category the others are compared."""
    return [
        f"{each.name} is compared with {each.categories[0]}"
        for each in design.predictors
        if each.categories is not None
    ]


def explanations(design: Design) -> list[str]:
    """The notes that say how to read the table."""
    distributions = (design.predictors[j].name for j in design.distributions)
    return [
        "mean and spread are the effects on the response's mean and standard deviation",
        *references(design),
        *(f"For {name}, they are α − β and α + β" for name in distributions),
    ]
