"""Checks on the components and the pieces of joint cells that come from outside."""

from collections.abc import Hashable, Iterable

import numpy as np

from sda_jax.core.joint import JointCells
from sda_jax.variables.arrays.ragged import Ragged
from sda_jax.variables.errors import CellNamer, label, refuse
from sda_jax.variables.notation.writing import write_label
from sda_jax.variables.validation import EPS, LARGEST, with_normalized_weights

# A cell's few hundred pieces say little of the dependence between more components.
MOST_COMPONENTS = 8


def component_names(names: Iterable[Hashable], what: str) -> tuple[str, ...]:
    """The names as text, if they can be the components of `what`."""
    components = tuple(map(write_label, names))
    if not 2 <= len(components) <= MOST_COMPONENTS:
        raise ValueError(
            f"{what} needs from 2 to {MOST_COMPONENTS} components, not {list(components)}. Use a "
            "histogram for one, and several joint variables for more."
        )
    if len(set(components)) < len(components):
        raise ValueError(f"{what} has a component twice in {list(components)}. Name each once.")
    return components


def position_of(name: Hashable, components: tuple[str, ...], variable: Hashable) -> int:
    """The place of the component that a user has named."""
    if write_label(name) not in components:
        subject = "The column" if variable is None else f"Variable {label(variable)}"
        raise ValueError(f"{subject} has no component {label(name)}. Name one of {[*components]}.")
    return components.index(write_label(name))


def clean_joint(cells: Ragged, where: CellNamer) -> Ragged:
    """Valid cells from rows of pieces, with positive weights that add up to 1."""

    def require(valid: np.ndarray, problem: str) -> None:
        is_bad = ~valid.all(tuple(range(1, valid.ndim)))
        refuse(cells.reduce(np.logical_or, is_bad), where, f"{problem}. Correct it.")

    mean, covariance, lower, upper, weight = JointCells(*cells.fields)
    require((weight >= 0) & (weight <= LARGEST), f"a weight is not from 0 to {LARGEST}")
    require((lower >= -LARGEST) & (upper <= LARGEST), f"a piece is incomplete or beyond ±{LARGEST}")
    require((lower <= mean) & (mean <= upper), "a piece's mean is missing or outside its box")
    variances = np.diagonal(covariance, axis1=1, axis2=2)
    widths = upper - lower + 4 * EPS * np.abs(mean) + 1 / LARGEST
    require((variances >= 0) & (variances <= widths**2), "a piece's variance does not fit its box")
    rounding = 1e-9 * widths[:, :, None] * widths[:, None, :]
    deviations = np.sqrt(variances)
    largest = deviations[:, :, None] * deviations[:, None, :] + rounding
    require(np.abs(covariance) <= largest, "a piece's covariance exceeds its variances")
    require(np.abs(covariance - covariance.mT) <= rounding, "a piece's covariance is not symmetric")
    return with_normalized_weights(cells.filter(weight > 0))
