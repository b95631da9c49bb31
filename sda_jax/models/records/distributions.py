"""A distribution for the records behind each cell of a column."""

import numpy as np
import pandas as pd

from sda_jax.core.cells import Cells
from sda_jax.core.records import family_of
from sda_jax.models.records.bias import unbiased
from sda_jax.models.records.fitting import fit_cells, parameters_with_errors
from sda_jax.models.records.summaries import Kind, summaries_of
from sda_jax.tables.arguments import ColumnLike, PerUnit
from sda_jax.tables.frames import as_series
from sda_jax.tables.pytrees import is_pytree
from sda_jax.tables.sources.whole import whole_frame, whole_source
from sda_jax.tables.targets import like_the_table


def fit_distributions(
    column: ColumnLike | Cells,
    family: str = "normal",
    *,
    counts: PerUnit | None = None,
    kind: Kind | None = None,
) -> pd.DataFrame:
    """Fit a distribution to the records behind each cell, by maximum likelihood.

    Parameters
    ----------
    column
        Modal cells whose labels are classes, which may be open-ended; histograms of class counts
        or of quantiles; or intervals from the records' minimum to their maximum. The default cells
        of `aggregate` are fitted by their bins' means, without bias for their count.
    family
        `"normal"`, `"lognormal"`, `"gamma"` or `"weibull"`.
    counts
        The number of records behind each cell, in place of those that the cells have.
    kind
        What the bins of histograms are: `"classes"`, `"quantiles"` or `"means"`. By default, cells
        that share their weights and differ in their edges are quantiles.

    Returns
    -------
    DataFrame
        A row for each unit. It has `mu` and `sigma`, or else `shape` and `scale`; their standard
        errors, such as `mu_se`; the `log_likelihood`; and the `reason` why a cell has no fit, which
        is otherwise empty. A cell without a count has no standard errors, and the mean
        log-likelihood of one record. `attrs["kind"]` says how the bins were read.

    Examples
    --------
    >>> import sda_jax as sda
    >>> incomes = sda.modal([[16, 68, 16]], ["under 40", "[40, 60)", "60 or more"], counts=[100])
    >>> fit_distributions(incomes)[["mu", "sigma", "mu_se"]].round(2)
         mu  sigma  mu_se
    0  50.0  10.06   1.17
    """
    names = family_of(family).names
    series = as_series(whole_frame(whole_source(column)) if is_pytree(column) else column)
    summaries = summaries_of(series, like_the_table(counts, column), kind)
    fits = fit_cells(summaries, family)
    if summaries.kind == "means":
        fits = fits._replace(points=unbiased(summaries, fits.points, family))
    values = np.column_stack([parameters_with_errors(fits, family), fits.log_likelihoods])
    labels = [*names, *(f"{name}_se" for name in names), "log_likelihood"]
    table = pd.DataFrame(values, series.index, labels)
    table["reason"] = pd.array(fits.reasons, "str")
    table.attrs["kind"] = summaries.kind
    return table
