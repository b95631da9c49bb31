"""What all estimators do with their weights and with values far from zero."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import sda_jax as sda
from tests.samples import interval_table


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (sda.KMeans(2), "transform"),
        (sda.DivisiveClustering(3), "predict"),
        (sda.PCA(2), "transform"),
        (sda.IntervalGaussian("C4"), "score_samples"),
        (sda.IntervalMixture(1, False, "C4"), "score_samples"),
        (sda.IntervalDiscriminant(configuration="C4"), "predict_proba"),
        (sda.DSDRegression(), "predict"),
        (sda.StandardScaler(), "transform"),
    ],
)
def test_a_column_of_weights_is_no_variable(model, method):
    rng = np.random.default_rng(0)
    X, y, w = interval_table(rng.normal(size=(30, 4))), np.arange(30) % 2, rng.integers(1, 99, 30)
    both = X.assign(w=w)
    named, given = clone(model).fit(both, y, "w"), clone(model).fit(X, y, w)
    assert named.n_features_in_ == 2
    expected = pd.DataFrame(getattr(given, method)(X))
    assert all(pd.DataFrame(getattr(named, method)(x)).equals(expected) for x in (X, both))
    if hasattr(model, "score"):
        assert named.score(both, y, "w") == given.score(both.drop(columns="w"), y, w)


def test_rows_of_edges_and_weights_are_not_paired_against_their_index():
    edges = pd.Series([[0, 1], [5, 6]], ["a", "b"])
    with pytest.raises(ValueError, match="different indexes"):
        sda.histograms(edges, pd.Series([[1], [1]], ["b", "a"]))


@pytest.mark.parametrize("model", [sda.IntervalGaussian("C1"), sda.IntervalMixture(1, False, "C1")])
def test_float32_far_from_zero(model):
    y = np.random.default_rng(0).normal(size=(9000, 2)) + np.array([1.7e9, 0])
    fitted = clone(model).set_params(dtype="float32").fit(interval_table(y))
    found = fitted.covariances_[0] if hasattr(fitted, "covariances_") else fitted.covariance_
    assert_allclose(found, np.cov(y.T, bias=True), atol=1e-5)
