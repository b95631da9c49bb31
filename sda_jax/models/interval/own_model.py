"""A distribution of your own for a table of intervals, fitted by maximum likelihood."""

import math
import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import jax
import numpy as np
import pandas as pd
from jax import Array
from jax.flatten_util import ravel_pytree
from jaxtyping import Float, PyTree
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from sda_jax.core.numerics import stack_of_one
from sda_jax.core.solvers import (
    Algorithm,
    LikelihoodSums,
    Model,
    ModelStrategy,
    Runs,
    Start,
    algorithm_of,
    finish,
    likelihood_sums,
    log_density_of,
    new_runs,
    search,
)
from sda_jax.models.interval.estimator import Density
from sda_jax.models.interval.fitting import FitOptions
from sda_jax.models.interval.problem import Problem, problem_of
from sda_jax.models.interval.selection import criteria
from sda_jax.models.summary import Summary
from sda_jax.runtime import Passes, UnitRows, Units, compute
from sda_jax.tables.arguments import PerUnit, RandomState, Table, Target
from sda_jax.tables.sources.coordinates import MinRange
from sda_jax.tables.sources.opening import open_source

# With a unit diagonal, the information is taken as 0 in a direction in which it is less than this.
LEAST_INFORMATION = 1e-8


class _Information(NamedTuple):
    """The observed information, as its eigenvalues and axes once each parameter is `scaled`."""

    scale: Float[np.ndarray, " m"]
    values: Float[np.ndarray, " m"]
    axes: Float[np.ndarray, "m m"]

    @classmethod
    def of(cls, matrix: Float[np.ndarray, "m m"]) -> "_Information":
        scale = np.sqrt(np.abs(np.diag(matrix)))
        scale[scale == 0] = 1
        return cls(scale, *np.linalg.eigh(matrix / np.outer(scale, scale)))

    @property
    def determined(self) -> np.ndarray:
        """Whether the data say anything along each axis."""
        return np.abs(self.values) > LEAST_INFORMATION

    def errors(self, slopes: Float[np.ndarray, "quantities m"]) -> Float[np.ndarray, " quantities"]:
        """The delta method's errors, or NaN for a quantity that the data do not determine."""
        squares, known = ((slopes / self.scale) @ self.axes) ** 2, self.determined
        is_open = squares[:, ~known].sum(1) > LEAST_INFORMATION * squares.sum(1)
        return np.where(is_open, np.nan, np.sqrt(squares[:, known] @ (1 / self.values[known])))


def _coordinates(rows: UnitRows, n_groups: int) -> Array:
    return rows.values


def _sums(y: Array, weights: Array, algorithm: Algorithm, parameters: PyTree) -> LikelihoodSums:
    return likelihood_sums(y, weights, parameters, partial(log_density_of, algorithm))


def _log_densities(y: Array, algorithm: Algorithm, parameters: PyTree) -> Array:
    return jax.vmap(lambda unit: log_density_of(algorithm, unit, parameters))(y)


def _start_at(parameters: PyTree) -> Runs:
    return new_runs(stack_of_one(parameters))


def _reported(
    parameters: PyTree, report: Callable[[PyTree], PyTree] | None
) -> tuple[PyTree, Array]:
    """Give the reported quantities, and their slopes in the flat parameters."""
    point, unravel = ravel_pytree(parameters)

    def quantities(point: Array) -> PyTree:
        return unravel(point) if report is None else report(unravel(point))

    return quantities(point), jax.jacfwd(lambda x: ravel_pytree(quantities(x))[0])(point)


class IntervalModel(Density):
    """A distribution of your own for the midpoints and log-ranges, by maximum likelihood.

    Parameters
    ----------
    model : function or core.Algorithm
        `log_density(y, parameters)`, in JAX, for one unit's `coordinates_`. Any real values of the
        parameters must be admissible. An `Algorithm` replaces Newton's steps, and its score
        must be the weighted log-likelihood of its trial.
    start : function
        `start(key, mean, covariance)` gives a pytree of parameters from which to set out. The first
        start gets the moments of all units, and each other one those of a few random units.
    report : function, optional
        Turns the parameters into a pytree of the quantities to report, such as a variance in place
        of its logarithm.
    n_init, random_state
        The number of starts, and their seed. By default there are up to 64, until 6 agree.
    max_iter, tol
        A start stops after this many steps, or when Newton's step promises less log-likelihood.
    min_range : float or mapping, optional
        The range to which shorter ones are raised, for all variables or by variable.
    warm_start : bool
        Whether to continue from the last fit's parameters, even if Ctrl-C stopped it.
    progress : bool
        Whether a fit that takes over four seconds shows a bar.

    Attributes
    ----------
    parameters_, estimates_ : pytree of ndarray
        The parameters, and what `report` makes of them.
    log_likelihood_, bic_, aic_ : float
    n_parameters_ : int
        The rank of the information, so a parameter that has no effect does not count.
    converged_, n_iter_
        The status of the best start.

    Examples
    --------
    >>> import sda_jax as sda
    >>> def log_density(y, p):
    ...     return jax.scipy.stats.logistic.logpdf(y, p["loc"], jax.numpy.exp(p["log_scale"])).sum()
    >>> def start(key, mean, covariance):
    ...     return {"loc": mean, "log_scale": jax.numpy.log(covariance.diagonal()) / 2}
    >>> IntervalModel(log_density, start).fit(sda.datasets.make_intervals(100, 1)).n_parameters_
    4
    """

    def __init__(
        self,
        model: Model,
        start: Start,
        report: Callable[[PyTree], PyTree] | None = None,
        *,
        n_init: int | None = None,
        max_iter: int = 200,
        tol: float = 1e-8,
        min_range: MinRange = None,
        random_state: RandomState = 0,
        warm_start: bool = False,
        progress: bool = True,
    ) -> None:
        self.model = model
        self.start = start
        self.report = report
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.min_range = min_range
        self.random_state = random_state
        self.warm_start = warm_start
        self.progress = progress

    def fit(self, X: Table, y: Target | None = None, sample_weight: PerUnit | None = None) -> Self:
        """Find the parameters of the highest likelihood.

        Parameters
        ----------
        X : DataFrame, core cells or TableParts
            A table of intervals and histograms, or cells of shape `(n, p)`.
        y : ignored
        sample_weight : optional
            A column's name, a Series, or an array with a weight for each unit.
            Weights are relative: criteria and standard errors count the units.

        Returns
        -------
        self
            The fitted estimator.
        """
        with open_source(X, sample_weight) as source:
            options = FitOptions(
                n_init=self.n_init,
                max_iter=self.max_iter,
                tol=self.tol,
                seed=source.seed(self.random_state),
                memory=self._memory_for(list(source.names)),
            )
            algorithm = algorithm_of(self.model, float(options.tol))
            problem = problem_of(source, self.min_range)
            best = self._best_run(algorithm, problem, options)
            sums = Passes(problem, _coordinates).total(_sums, algorithm, best.parameters)
            likelihood, _, hessian = sums.expansion
            if not math.isfinite(best.score + likelihood + hessian.sum()):
                raise ValueError(
                    "The log-density or its derivatives are not finite at any start. Check them at "
                    "the parameters that start gives, and that no coordinate is constant."
                )
            self._remember(source)
        self._algorithm, self._information = algorithm, _Information.of(-np.asarray(hessian))
        self.parameters_ = jax.tree.map(np.array, best.parameters)
        estimates, self._slopes = compute(_reported, self.parameters_, report=self.report)
        self.estimates_ = jax.tree.map(np.array, estimates)
        self._chart, self.coordinates_ = problem.chart, problem.chart.names
        self.n_units_ = problem.n_units
        self.log_likelihood_ = float(likelihood)
        self.n_parameters_ = int(self._information.determined.sum())
        found = criteria(self.log_likelihood_, self.n_parameters_, self.n_units_)
        self.bic_, self.aic_ = float(found["bic"]), float(found["aic"])
        self.converged_, self.n_iter_ = bool(best.converged), int(best.n_iter)
        if not self.converged_:
            message = "The fit did not converge. Raise max_iter, or check that a maximum exists."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def _best_run(self, algorithm: Algorithm, problem: Problem, options: FitOptions) -> Runs:
        """Search, or go on from the parameters in the options' memory."""
        strategy = ModelStrategy(algorithm, int(options.max_iter), self.start, options.n_init)
        keep = partial(options.memory.__setitem__, "last")
        passes = Passes(problem, _coordinates, "Model" if self.progress else None, keep)
        if "last" in options.memory:
            runs = finish(strategy, passes, compute(_start_at, options.memory["last"]))
        else:
            runs = search(strategy, passes, options.seed)
        keep(runs.take(0).parameters)
        return runs.take(0)

    def _log_density(self, units: Units) -> np.ndarray:
        return units.per_unit(_log_densities, self._algorithm, self.parameters_)

    def _errors(self) -> np.ndarray:
        check_is_fitted(self)
        if not self.converged_ or self._information.values[0] < -LEAST_INFORMATION:
            raise ValueError("The fit is not at a maximum, so it has no standard errors.")
        return self._information.errors(self._slopes)

    def standard_errors(self) -> PyTree:
        """Compute standard errors from the observed information, by the delta method.

        Returns
        -------
        pytree of ndarray
            The error of each of the `estimates_`, or NaN if the data do not determine it.
        """
        errors, (leaves, structure) = self._errors(), jax.tree.flatten(self.estimates_)
        parts = np.split(errors, np.cumsum([leaf.size for leaf in leaves])[:-1])
        shaped = [part.reshape(leaf.shape) for part, leaf in zip(parts, leaves, strict=True)]
        return jax.tree.unflatten(structure, shaped)

    def summary(self) -> Summary:
        """Summarise the fit.

        Returns
        -------
        Summary
            Each of the `estimates_`, with its standard error if the fit is at a maximum.
        """
        check_is_fitted(self)
        estimates = {
            jax.tree_util.keystr(path, simple=True, separator=".") + str(list(i) or ""): leaf[i]
            for path, leaf in jax.tree.leaves_with_path(self.estimates_)
            for i in np.ndindex(leaf.shape)
        }
        table = pd.DataFrame({"estimate": estimates})
        note = f"Coordinates: {', '.join(self.coordinates_)}"
        try:
            table["std_error"] = self._errors()
        except ValueError as error:
            note += f"\n{error}"
        name = getattr(self.model, "__name__", type(self.model).__name__)
        return Summary(f"Model {name} for {self.n_units_:,} units\n{self._criteria()}", table, note)
