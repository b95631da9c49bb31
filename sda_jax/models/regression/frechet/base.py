"""What the regressions on a `Design` share: matching later tables, and naming predictors."""

from collections.abc import Hashable, Sequence
from typing import cast

from pandas.api.types import is_list_like
from sklearn.base import RegressorMixin

from sda_jax.models.base import SymbolicEstimator
from sda_jax.tables.sources.source import Source
from sda_jax.variables import label

MOST_RESAMPLES = 10**5


class CovariateModel(RegressorMixin, SymbolicEstimator):
    """A regression that keeps the source of its fit, for tests of its predictors."""

    _source: Source

    def _matched(self, source: Source, named: bool) -> Source:
        """Later tables may also have the columns that gave the fit its groups."""
        if self._source.groups is not None:
            keys = set(self._source.groups.names.names) - set(self._variables)
            source = source.select(j for j, name in enumerate(source.names) if name not in keys)
        return super()._matched(source, named)

    def _positions_of(self, names: Hashable | Sequence[Hashable] | None) -> list[int]:
        known = self._variables
        if names is None:
            return list(range(len(known)))
        is_one = not is_list_like(names) or (isinstance(names, tuple) and names in known)
        wanted = [names] if is_one else list(cast(Sequence[Hashable], names))
        if unknown := [name for name in wanted if name not in known]:
            raise ValueError(f"{label(unknown[0])} is not a predictor. Choose among {known}.")
        if not wanted:
            raise ValueError(f"names is empty. Choose among {known}, or pass None for all.")
        return list(dict.fromkeys(map(known.index, wanted)))
