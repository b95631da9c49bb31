"""Fréchet regression as a scikit-learn estimator."""

from collections.abc import Hashable, Sequence
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from sda_jax.core.cells import Cells
from sda_jax.core.regression import FrechetFit
from sda_jax.models.regression.baseline import response_variance
from sda_jax.models.regression.checks import require_response, require_two_units
from sda_jax.models.regression.frechet.bands import check_confidence, effect_bands
from sda_jax.models.regression.frechet.base import MOST_RESAMPLES, CovariateModel
from sda_jax.models.regression.frechet.dependence import Dependence
from sda_jax.models.regression.frechet.design import Design
from sda_jax.models.regression.frechet.global_fit import fit_global
from sda_jax.models.regression.frechet.local import Bandwidth, Nodes, check_local, fit_local
from sda_jax.models.regression.frechet.prediction import linear_predictor, predicted_cells
from sda_jax.models.regression.frechet.selection import Problem, Tau, fit_selection
from sda_jax.models.regression.frechet.summary import effects_on_moments, explanations
from sda_jax.models.regression.frechet.testing import FrechetTest, flip_test
from sda_jax.models.regression.frechet.training import Training
from sda_jax.models.summary import Summary
from sda_jax.runtime import check_count, in_float64
from sda_jax.stats.scores import explained_share
from sda_jax.tables.arguments import Keys, PerUnit, RandomState, Table, Target
from sda_jax.tables.callers import for_caller
from sda_jax.tables.pytrees import as_histograms, as_intervals, is_pytree
from sda_jax.tables.sources.batch import Batch
from sda_jax.tables.sources.opening import open_source
from sda_jax.tables.sources.source import Source
from sda_jax.variables import Limits, Ragged, check_levels, checked_limits

DEFAULT_LEVELS = np.arange(1, 20) / 20
# A score predicts cells that hold about this many bins at a time.
_SCORED_BINS = 2**20
_AFTER_SELECTION = (
    "the covariates were selected on these units, so that a test would often reject pure noise. "
    "Fit the selected covariates on other units, without tau."
)
_OF_LOCAL_FIT = "a local fit has no coefficients. Fit without a bandwidth."


class FrechetRegression(CovariateModel):
    """Regress distributions on covariates (Petersen and Müller, 2019).

    Each level of the response's quantile function is fitted by least squares, and a prediction is
    the nearest valid cell. Predictors may be numbers, booleans, categories, intervals and
    histograms. A distribution Ψ adds αΨ(t) − βΨ(1 − t).

    Parameters
    ----------
    bounds
        The `(lowest, highest)` values that the response can take. Either may be None.
    bandwidth
        Makes the fit local, on up to three numbers. It is the deviation of a Gaussian kernel in the
        covariates' units: one number, one for each covariate, or `"cv"` to cross-validate.
    tau
        Selects covariates, and shrinks their effects, with the total allowance of `frechet_path`.
        With `"cv"`, it is cross-validated, and the selected covariates are fitted unshrunken.

    Attributes
    ----------
    alpha_, beta_ : ndarray
        The coefficients of the predictors that are intervals or histograms, in their order.
    r2_ : float
        The `score` of the training units.
    bandwidth_ : Series
        In a local fit, each covariate's bandwidth.
    tau_, lambda_, selected_
        After selection: the total allowance, a Series of each covariate's, and a list of the
        covariates that have any.

    Examples
    --------
    >>> import sda_jax as sda
    >>> X = pd.DataFrame({"dose": [0.0, 1.0, 2.0]})
    >>> model = sda.FrechetRegression().fit(X, sda.intervals([0, 1, 2], [1, 4, 7]))
    >>> cell = model.predict(pd.DataFrame({"dose": [3.0]})).iloc[0]
    >>> print(round(cell.left, 6), round(cell.right, 6))
    3.0 10.0
    """

    _model: FrechetFit | Nodes

    def __init__(
        self,
        bounds: Limits | None = None,
        bandwidth: Bandwidth | None = None,
        tau: Tau | None = None,
    ) -> None:
        self.bounds = bounds
        self.bandwidth = bandwidth
        self.tau = tau

    def fit(
        self,
        X: Table,
        y: Target,
        sample_weight: PerUnit | None = None,
        groups: Keys | None = None,
    ) -> Self:
        """Fit the model. It keeps the training units, for its tests and its summary.

        Parameters
        ----------
        X
            The predictors. The global fit also takes a table from `scan` or `shard`.
        y
            The response: a column of histograms or intervals with the units of `X`, or core cells.
        sample_weight
            A relative weight for each unit, or the name of the column that holds them.
        groups
            Labels of units whose errors may be dependent, such as the days of one patient, or the
            name of their index level or column. Such a column is not a predictor. Tests, bands and
            cross-validation keep a group together.

        Returns
        -------
        Self
            The fitted model.
        """
        require_response(y)
        if self.bandwidth is not None and self.tau is not None:
            raise ValueError("Selection is for the global fit. Pass bandwidth or tau, not both.")
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        with open_source(X, sample_weight, target=y, by=groups) as source:
            require_two_units(source)
            self._design = Design.of(source, checked_limits(self.bounds))
            self._fit_model(source, self._design)
            self._source, self._predicts_core_cells = source, is_pytree(y)
            # `r2_` can wait only for units that are sure to be at hand later.
            self._r2 = None if source.in_memory else self._training_score()
        self._remember(source)
        return self

    def _fit_model(self, source: Source, design: Design) -> None:
        self._why_no_tests: str | None = None
        self._barycenter: np.ndarray
        if self.bandwidth is not None:
            check_local(design)
            units = design.units(source, "A local fit")
            self._model = fit_local(units, design, Dependence.of(source), self.bandwidth)
            self.bandwidth_ = pd.Series(self._model.bandwidths, source.names, name="bandwidth")
            self._why_no_tests = _OF_LOCAL_FIT
            return
        if self.tau is None:
            self._model, self._barycenter, self._terms_in = fit_global(source, design)
        else:
            self._model, self.tau_, allowances = fit_selection(Problem.of(source, design), self.tau)
            self.lambda_ = pd.Series(allowances, source.names, name="lambda")
            self.selected_ = list(source.names[allowances > 0])
            self._barycenter, self._why_no_tests = self._model.intercept, _AFTER_SELECTION
        self.alpha_, self.beta_ = self._model.alpha.copy(), self._model.beta.copy()

    def _predicted(self, x: np.ndarray, predictors: list[Ragged]) -> Ragged:
        model, design = self._model, self._design
        if isinstance(model, Nodes):
            return predicted_cells(lambda at, _: model.predict(at, design.limits), design, x, [])
        return predicted_cells(linear_predictor(model, design), design, x, predictors)

    def _predict_batch(self, batch: Batch) -> pd.Series:
        design = self._design
        columns = design.distribution_columns(batch)
        cells = self._predicted(design.covariates(batch), [column.cells for column in columns])
        array = design.predicted_type.array_of(cells)
        return pd.Series(array, batch.table.index, name=design.response, copy=False)

    def predict(self, X: Table) -> pd.Series | Cells:
        """Predict each unit's cell, which is valid and within the bounds.

        Parameters
        ----------
        X
            A table whose columns are matched to those of the fit by name.

        Returns
        -------
        Series or core cells
            A Series over the units of `X`, or core cells if the fit's response was. Intervals stay
            intervals unless a predictor is a histogram.
        """
        predicted = self._new_units(X).per_unit(self._predict_batch)
        if not self._predicts_core_cells:
            return predicted
        are_intervals = isinstance(predicted.dtype, pd.IntervalDtype)
        with in_float64():
            cells = as_intervals(predicted) if are_intervals else as_histograms(predicted)
        assert self._source.target is not None
        return for_caller(cells, self._source.target.data)

    def _error_sums(self, batch: Batch) -> np.ndarray:
        """The weighted sum of a batch's squared errors, and the sum of its weights."""
        assert batch.target is not None
        (response,) = batch.target.complete_columns()
        x, columns = self._design.covariates(batch), self._design.distribution_columns(batch)
        size, total = max(1, _SCORED_BINS // len(self._design.grid.widths)), 0.0
        for first in range(0, len(x), size):
            stop = min(first + size, len(x))
            predictors = [column.cells.between(first, stop) for column in columns]
            predicted = self._predicted(x[first:stop], predictors)
            squares = self._design.grid.squared_distances(
                response.cells.between(first, stop), predicted
            )
            total += batch.weights[first:stop] @ squares
        return np.array([total, batch.weights.sum()])

    def _error_and_variance(self, source: Source) -> tuple[float, float]:
        assert source.target is not None
        squares, weight = source.host_total(self._error_sums)
        return float(squares / weight), response_variance(source.target)

    def _training_score(self) -> float:
        error, variance = self._error_and_variance(self._source)
        return 1.0 if variance == 0 else 1 - error / variance

    @property
    def r2_(self) -> float:
        """The `score` of the training units. For a table in memory, it is computed on first use."""
        check_is_fitted(self)
        if self._r2 is None:
            self._r2 = self._training_score()
        return self._r2

    def score(self, X: Table, y: Target, sample_weight: PerUnit | None = None) -> float:
        """R²: 1 − SSE/SST in the Mallows distance, where SST is about the barycenter of this `y`.

        Parameters
        ----------
        X, y, sample_weight
            The predictors, the observed response and the units' weights, as `fit` takes them.

        Returns
        -------
        float
            At most 1, and negative if the barycenter predicts better.
        """
        with self._scored_units(X, sample_weight, y) as source:
            return explained_share(*self._error_and_variance(source), self._design.response)

    def _training(self, what: str) -> tuple[Training, Dependence]:
        """The units for tests and bands, which are refused where they would mislead."""
        check_is_fitted(self)
        if self._why_no_tests is not None:
            raise ValueError(f"There are no {what} here: {self._why_no_tests}")
        units = self._design.units(self._source, f"Finding {what}")
        return Training.of(self._design, units, self._terms_in), Dependence.of(self._source)

    def test(
        self,
        names: Hashable | Sequence[Hashable] | None = None,
        *,
        n_resamples: int = 999,
        random_state: RandomState = 0,
    ) -> FrechetTest:
        """Test whether some predictors have any effect, given the others.

        The p-value comes from flipping the signs of residuals, so the noise may differ between
        units. The units of a group flip together. If the index or one of its levels is time, so do
        those in a block of times, whose length follows the residuals' autocorrelation.

        Parameters
        ----------
        names
            A predictor or a list of them, and by default all. A category is tested as a whole.
        n_resamples
            How many resamples to draw. The least p-value is 1 / (n_resamples + 1).
        random_state
            A seed, a NumPy generator, or None for other resamples in each call.

        Returns
        -------
        FrechetTest
            The `statistic` and the `pvalue`.
        """
        check_count("n_resamples", n_resamples, 1, MOST_RESAMPLES)
        training, dependence = self._training("tests")
        rng = np.random.default_rng(random_state)
        return flip_test(training, dependence, self._positions_of(names), n_resamples, rng)

    def effects(
        self,
        levels: ArrayLike = DEFAULT_LEVELS,
        *,
        confidence: float = 0.95,
        n_resamples: int = 999,
        random_state: RandomState = 0,
    ) -> pd.DataFrame:
        """Each covariate's effect on some quantiles, with a band that covers all of them at once.

        The bands allow for unequal noise, groups and time as `test` does. A band is infinite if its
        coefficient rests on a single unit, group or block of times.

        Parameters
        ----------
        levels
            The quantiles' levels, in increasing order. By default they are 0.05, 0.1, …, 0.95.
        confidence
            The probability that a covariate's band covers its whole effect.
        n_resamples, random_state
            The number of resamples, and their seed.

        Returns
        -------
        DataFrame
            `estimate`, `lower` and `upper`, indexed by covariate and level. A category such as
            `"carrier[UA]"` is compared with the first, and `"(intercept)"` is the constant.
        """
        check_count("n_resamples", n_resamples, 1, MOST_RESAMPLES)
        check_confidence(confidence)
        training, dependence = self._training("bands")
        levels, rng = check_levels(levels, "effects"), np.random.default_rng(random_state)
        return effect_bands(training, dependence, levels, confidence, n_resamples, rng)

    def summary(self) -> Summary:
        """Describe each covariate's effect on the response's mean and spread, with its p-value.

        Returns
        -------
        Summary
            It prints as text, and holds the table as `coefficients`. There are no p-values after
            selection, in a local fit, or for a table that is not in one memory.
        """
        check_is_fitted(self)
        design, source = self._design, self._source
        heading = f"Fréchet regression of {design.response}, {source.n_weighted:,} units"
        notes = [f"R² = {self.r2_:.6f}, against the barycenter"]
        if isinstance(self._model, Nodes):
            notes.append(f"No p-values: {_OF_LOCAL_FIT}")
            return Summary(f"Local {heading}", self.bandwidth_.to_frame(), "\n".join(notes))
        table, owners = effects_on_moments(design, self._model, self._barycenter)
        notes += explanations(design)
        if hasattr(self, "lambda_"):
            table["lambda"] = self.lambda_.to_numpy()[owners]
            notes.append(f"τ = {self.tau_:g}. No p-values: {_AFTER_SELECTION}")
        elif not source.in_memory:
            notes.append("No p-values: tests need all units in one memory")
        elif source.n_weighted <= 1 + len(design.columns):
            notes.append("No p-values: the model has as many coefficients as units")
        else:
            training, dependence = self._training("tests")
            tests = [
                flip_test(training, dependence, [j], 999, np.random.default_rng(0))
                for j in range(len(design.predictors))
            ]
            table["pvalue"] = [tests[j].pvalue for j in owners]
            notes.append("Each p-value is of a whole variable at all levels, given the others")
        return Summary(heading, table, "\n".join(notes))
