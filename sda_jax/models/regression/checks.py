"""What a regression's variables hold, and the errors for arguments that it cannot take."""

from collections.abc import Hashable
from typing import NamedTuple

from numpy.typing import DTypeLike

from sda_jax import core
from sda_jax.runtime import DTYPES, check_choice
from sda_jax.tables.arguments import Table, Target
from sda_jax.tables.pytrees import is_pytree
from sda_jax.tables.sources.batch import Batch
from sda_jax.tables.sources.source import Source
from sda_jax.variables import HISTOGRAM, INTERVAL, VariableType, label


class Variable(NamedTuple):
    """A variable's name, and the type of its cells."""

    name: Hashable
    type: VariableType


def variables_of(batch: Batch) -> list[Variable]:
    """The variables of a batch, which must be numeric and complete."""
    if not batch.is_pytree:
        return [Variable(column.name, column.type) for column in batch.complete_columns()]
    variable_type = HISTOGRAM if isinstance(batch.data, core.Histograms) else INTERVAL
    return [Variable(name, variable_type) for name in batch.names]


def predictors_and_response_of(source: Source) -> tuple[list[Variable], Variable]:
    """The variables of a source, and that of its target."""
    batch = next(source.batches())
    assert batch.target is not None
    return variables_of(batch), variables_of(batch.target)[0]


def check_response(X: Table, y: Target | None) -> None:
    """Refuse a response that is absent, or in another form than the predictors."""
    if is_pytree(X) != is_pytree(y):
        raise TypeError("Pass X and y both as pandas objects, or both as core pytrees.")
    require_response(y)


def require_response(y: Target | None) -> None:
    """Refuse a response that is absent."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")


def require_two_units(source: Source) -> None:
    """Refuse a source in which fewer than two units have a weight."""
    if source.n_weighted < 2:
        raise ValueError("A regression needs at least 2 units with a weight, and has 1 sample.")


def precision_of(dtype: DTypeLike) -> str:
    """The checked name of the precision that a user has chosen."""
    name = dtype if isinstance(dtype, str) else getattr(dtype, "__name__", str(dtype))
    check_choice("dtype", name, DTYPES)
    return name


def refuse_histograms(variables: list[Variable], why: str) -> None:
    """Name the first variable that holds histograms, if there is one."""
    for variable in variables:
        if not variable.type.one_bin:
            raise variable.type.refusal(variable.name, why)


def no_spread_to_predict_from(response: Variable) -> ValueError:
    """The error for a response with a spread, where the model could only predict points."""
    return ValueError(
        f"The cells of {label(response.name)} have a spread, and the predictors are only numbers. "
        "Numbers cannot predict a spread in this model. Use sda.FrechetRegression, or add an "
        "interval or a histogram as a predictor."
    )
