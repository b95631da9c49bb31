"""The location and scale of the records behind a column, as functions of covariates.

One likelihood of all records would mistake the differences between units for an effect of their
counts. So each unit is fitted alone, and Fréchet regression's least squares and tests take the
results, as curves of two stretches.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from sda_jax.core.records import family_of
from sda_jax.models.records.bias import unbiased
from sda_jax.models.records.fitting import fit_cells, frozen
from sda_jax.models.records.summaries import Kind, summaries_of
from sda_jax.models.regression.checks import require_response, require_two_units
from sda_jax.models.regression.frechet.bands import INTERCEPT, check_confidence, effect_bands
from sda_jax.models.regression.frechet.base import MOST_RESAMPLES, CovariateModel
from sda_jax.models.regression.frechet.dependence import Dependence
from sda_jax.models.regression.frechet.design import Design, predictors_of
from sda_jax.models.regression.frechet.global_fit import fit_global
from sda_jax.models.regression.frechet.grid import Grid
from sda_jax.models.regression.frechet.summary import references
from sda_jax.models.regression.frechet.testing import FrechetTest, flip_test
from sda_jax.models.regression.frechet.training import Training
from sda_jax.models.summary import Summary
from sda_jax.runtime import check_count
from sda_jax.tables.arguments import Keys, PerUnit, RandomState, Table, Target
from sda_jax.tables.densities.parametric import from_distributions
from sda_jax.tables.sources.batch import Batch
from sda_jax.tables.sources.opening import open_source
from sda_jax.tables.sources.source import Source
from sda_jax.tables.targets import like_the_table
from sda_jax.variables import EPS, HISTOGRAM, Ragged, checked_limits, is_name, per_row, refuse

PARAMETERS = pd.Index(["location", "log_scale"], name="parameter")
_GRID = Grid(widths=np.array([0.5, 0.5]), n_ends=1)
_MEANINGS = {
    "normal": "The location is the records' mean, and the scale their standard deviation",
    "lognormal": "The location and scale are the mean and deviation of the records' logarithms",
    "gamma": "The location is the logarithm of the records' mean, and the scale is 1/√shape",
    "weibull": "The location is the logarithm of the Weibull's scale, and the scale is 1/shape",
}


@dataclass(frozen=True, eq=False)
class _Design(Design):
    """A design whose response is a row of `points` for each unit: a location and a log scale."""

    points: np.ndarray
    other_remedy: ClassVar[str] = ""

    def response_cells(self, batch: Batch) -> Ragged:
        points = self.points[batch.span]
        return Ragged.of_blocks(points, points, np.broadcast_to(_GRID.widths, points.shape))


def _on_equal_terms(training: Training, tested: list[int]) -> Training:
    """Divide the location and the log scale by their noise, so that neither drowns the other.

    It is that of the residuals which the test flips, and so the same in all resamples.
    """
    _, restricted = training.spans(tested)
    residuals = training.response - restricted.fitted(training.response)
    noise, size = (np.sqrt((x**2).mean(axis=0)) for x in (residuals, training.response))
    varies = noise > 1e3 * EPS * size
    response = np.where(varies, residuals / np.where(varies, noise, 1), 0)
    return training._replace(response=response, rounding=EPS)


class RecordsRegression(CovariateModel):
    """Regress the location and the log scale of each unit's records on covariates.

    Both are first estimated for each unit, without bias for its number of records. Units may then
    differ beyond their covariates, as Fréchet regression's errors may. Covariates are numbers,
    booleans and categories.

    Parameters
    ----------
    family
        The records' distribution: `"normal"`, `"lognormal"`, `"gamma"` or `"weibull"`. The location
        and scale of the first two are μ and σ. Those of the gamma are ln(mean) and 1/√shape, and
        those of the Weibull ln(scale) and 1/shape.
    kind
        What the bins of histograms are, as in `fit_distributions`.

    Attributes
    ----------
    intercept_, coef_ : Series, DataFrame
        The `location` and `log_scale` where all covariates are 0, and each covariate's effects.
    estimates_ : DataFrame
        Each training unit's own `location` and `log_scale`.
    kind_ : str
        How the bins were read. A minimum and a maximum are quantiles.

    Examples
    --------
    >>> import sda_jax as sda
    >>> X = pd.DataFrame({"dose": [0.0, 1.0, 2.0]})
    >>> model = RecordsRegression().fit(X, sda.intervals([0, 2, 4], [9, 11, 13]), counts=[50] * 3)
    >>> print(model.coef_.loc["dose", "location"].round(6))
    2.0
    """

    def __init__(self, family: str = "normal", kind: Kind | None = None) -> None:
        self.family = family
        self.kind = kind

    def _unit_points(
        self, source: Source, counts: PerUnit | None, kind: Kind | None
    ) -> tuple[np.ndarray, Kind, int]:
        """Each unit's unbiased point, or 0 if it has no weight; the kind; and those not counted."""
        if not source.in_memory:
            raise ValueError("The model needs its units in memory. Load them with .to_pandas().")
        assert source.target is not None
        (series,) = next(source.target.batches()).series
        summaries, kept = summaries_of(series, counts, kind), source.weights > 0
        fits = fit_cells(summaries, self.family)
        if (failed := kept & (fits.reasons != "")).any():
            refuse(
                failed,
                summaries.column.where,
                f"{fits.reasons[failed.argmax()]}. sda.fit_distributions lists such units, which "
                "you can leave out or pool with others.",
            )
        points = np.where(kept[:, None], unbiased(summaries, fits.points, self.family), 0)
        return points, summaries.kind, int(np.isnan(summaries.counts[kept]).sum())

    def fit(
        self,
        X: Table,
        y: Target,
        counts: PerUnit | None = None,
        sample_weight: PerUnit | None = None,
        groups: Keys | None = None,
    ) -> Self:
        """Fit the model. It keeps the training units, for its tests and its summary.

        Parameters
        ----------
        X
            The covariates, in memory.
        y
            Intervals from each unit's minimum to its maximum, or any other column that
            `fit_distributions` takes.
        counts
            Each unit's number of records, or the name of the column of `X` that holds them. Such a
            column is not a covariate. By default they are the cells' own.
        sample_weight, groups
            The units' relative weights, and labels of those whose errors may be dependent, as in
            `FrechetRegression.fit`.

        Returns
        -------
        Self
            The fitted model.
        """
        family_of(self.family)
        require_response(y)
        self._count_column = counts if is_name(counts) else None
        with open_source(X, sample_weight, target=y, by=groups) as source:
            require_two_units(source)
            points, kind, n_uncounted = self._unit_points(source, _counts(X, counts), self.kind)
            source = self._without_counts(source)
            assert source.target is not None
            (response,), limits = source.target.names, checked_limits(None)
            design = _Design(predictors_of(source), response, HISTOGRAM, _GRID, limits, points)
            design.refuse_kind("distributions", "this model takes none. Use its .sda.mean().")
            self._model, _, _ = fit_global(source, design)
        self._design, self._source, self._n_uncounted = design, source, n_uncounted
        self._remember(source)
        self.kind_, self._family = kind, self.family
        estimates = np.where(source.weights[:, None] > 0, points, np.nan)
        self.estimates_ = pd.DataFrame(estimates, source.index, PARAMETERS)
        columns = pd.Index(design.columns, tupleize_cols=False)
        self.coef_ = pd.DataFrame(self._model.slopes[:, 0].copy(), columns, PARAMETERS)
        at_zero = self._linear(np.zeros(len(columns)))
        self.intercept_ = pd.Series(at_zero, PARAMETERS, name=INTERCEPT)
        return self

    def _without_counts(self, source: Source) -> Source:
        if self._count_column is None:
            return source
        kept = [j for j, name in enumerate(source.names) if name != self._count_column]
        if not kept:
            raise ValueError(
                "X has no covariate beside the counts. To use them as one, pass their values."
            )
        return source.select(kept)

    def _matched(self, source: Source, named: bool) -> Source:
        """Later tables may also have the column that gave the fit its counts."""
        return super()._matched(self._without_counts(source), named)

    def _linear(self, x: np.ndarray) -> np.ndarray:
        return self._model.intercept[0] + (x - self._model.center) @ self._model.slopes[:, 0]

    def _points(self, batch: Batch) -> np.ndarray:
        return self._linear(self._design.covariates(batch))

    def predict(self, X: Table) -> pd.Series:
        """Predict the distribution of the records within a unit.

        It does not include the differences between units that have the same covariates.

        Parameters
        ----------
        X
            A table whose columns are matched to those of the fit by name.

        Returns
        -------
        Series
            A histogram for each unit, as `from_distributions` makes them.
        """

        def cells(batch: Batch) -> pd.Series:
            array = from_distributions(frozen(self._family, self._points(batch)))
            return pd.Series(array, batch.table.index, name=self._design.response, copy=False)

        return self._new_units(X).per_unit(cells)

    def score(
        self,
        X: Table,
        y: Target,
        sample_weight: PerUnit | None = None,
        counts: PerUnit | None = None,
    ) -> float:
        """The mean of the R² of the units' locations and that of their log scales.

        Parameters
        ----------
        X, y, sample_weight, counts
            As `fit` takes them. A column of `X` that gave the fit its counts gives them here too.

        Returns
        -------
        float
            At most 1, and negative if the units' means predict better.
        """
        with self._scored_units(X, sample_weight, y) as source:
            given = _counts(X, self._count_column if counts is None else counts)
            observed, _, _ = self._unit_points(source, given, self.kind_)
            predicted = source.per_unit(self._points)
            return float(r2_score(observed, predicted, sample_weight=source.weights))

    def _training(self, n_resamples: int) -> tuple[Training, Dependence]:
        check_is_fitted(self)
        check_count("n_resamples", n_resamples, 1, MOST_RESAMPLES)
        units = self._design.units(self._source, "A test")
        return Training.of(self._design, units, np.zeros(0, bool)), Dependence.of(self._source)

    def test(
        self,
        names: Hashable | Sequence[Hashable] | None = None,
        *,
        n_resamples: int = 999,
        random_state: RandomState = 0,
    ) -> FrechetTest:
        """Test whether some covariates affect the location or the scale, given the others.

        It is the test of `FrechetRegression`, which allows for unequal noise, groups and time. The
        location and the log scale are each divided by the deviation of their residuals.

        Parameters
        ----------
        names
            A covariate or a list of them, and by default all. A category is tested as a whole.
        n_resamples, random_state
            The number of resamples, and their seed.

        Returns
        -------
        FrechetTest
            The `statistic` and the `pvalue`.
        """
        training, dependence = self._training(n_resamples)
        tested, rng = self._positions_of(names), np.random.default_rng(random_state)
        return flip_test(_on_equal_terms(training, tested), dependence, tested, n_resamples, rng)

    def effects(
        self, *, confidence: float = 0.95, n_resamples: int = 999, random_state: RandomState = 0
    ) -> pd.DataFrame:
        """Each covariate's effects on the location and the log scale, with limits that cover both.

        Parameters
        ----------
        confidence
            The probability that a covariate's limits cover both of its effects.
        n_resamples, random_state
            The number of resamples, and their seed.

        Returns
        -------
        DataFrame
            `estimate`, `lower` and `upper`, indexed by covariate and parameter.
        """
        check_confidence(confidence)
        training, dependence = self._training(n_resamples)
        middles, rng = np.array([0.25, 0.75]), np.random.default_rng(random_state)
        table = effect_bands(training, dependence, middles, confidence, n_resamples, rng)
        index = table.index.set_levels(PARAMETERS, level=1)
        return table.set_axis(index.set_names(PARAMETERS.name, level=1))

    def summary(self) -> Summary:
        """Describe each covariate's effects on the location and the log scale, with its p-value.

        Returns
        -------
        Summary
            It prints as text, and holds the table as `coefficients`.
        """
        check_is_fitted(self)
        design, n = self._design, self._source.n_weighted
        table = pd.concat([self.intercept_.to_frame().T, self.coef_]).rename_axis(columns=None)
        notes = [_MEANINGS[self._family], *references(design)]
        if self._n_uncounted:
            notes.append(f"{self._n_uncounted:,} units have no count, and so keep any bias for it")
        if n <= len(table):
            notes.append("No p-values: the model has as many coefficients as units")
        else:
            pvalues = [self.test([name]).pvalue for name in self._variables]
            table["pvalue"] = [np.nan, *(pvalues[j] for j in design.owners)]
            notes.append("Each p-value is of a whole variable, for location and scale together")
        heading = f"Regression of the {self._family} records of {design.response}, {n:,} units"
        return Summary(f"{heading}, from their {self.kind_}", table, "\n".join(notes))


def _counts(X: Table, counts: PerUnit | None) -> PerUnit | None:
    """The counts themselves, if they are given by the name of a column of `X`."""
    if counts is not None and is_name(counts) and isinstance(X, pd.DataFrame):
        return per_row(X, counts, "counts")
    return like_the_table(counts, X)
