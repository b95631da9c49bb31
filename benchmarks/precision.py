"""The error and the time of `dtype="float32"` beside float64: `python -m benchmarks.precision`."""

import numpy as np
import pandas as pd
from sklearn.base import clone

import sda_jax as sda
from benchmarks.data import clustered_intervals, interval_table, table
from benchmarks.peers import timed

N = 10**6
# Each estimator, its data, whether the first variable is its response, and its estimates.
MODELS = [
    (sda.DSDRegression(), table(N), True, ["alpha_", "beta_"]),
    (sda.TwoComponentRegression(), table(N), True, ["coef_mean_", "coef_centered_"]),
    (sda.IntervalRegression(), interval_table(N), True, ["coef_"]),
    (sda.IntervalGaussian(), interval_table(N), False, ["mean_", "covariance_"]),
    (sda.IntervalSkewNormal("C1"), interval_table(N), False, ["covariance_", "skewness_"]),
    (sda.IntervalMixture(5, False, "C1"), clustered_intervals(N), False, ["covariances_"]),
    (sda.KMeans(8), table(N // 5, shared=True), False, ["inertia_"]),
]


def compared(model, make, supervised, names):
    data, estimates, row = make(0), [], {}
    arguments = (data.iloc[:, 1:], data.iloc[:, 0]) if supervised else (data,)
    for dtype in ("float64", "float32"):
        fitted = clone(model).set_params(dtype=dtype).fit(*arguments)
        row[f"{dtype}_s"] = timed(lambda x, fitted=fitted: fitted.fit(*x), arguments)[0]
        values = [getattr(fitted, name) for name in names]
        if hasattr(fitted, "means_"):  # components of equal weight come in any order
            values = [x[fitted.means_[:, 0].argsort()] for x in values]
        estimates.append(np.concatenate([np.ravel(x) for x in values]))
    return row | {"error": np.abs(np.subtract(*estimates)).max() / np.abs(estimates[0]).max()}


if __name__ == "__main__":
    found = pd.DataFrame({type(x[0]).__name__: compared(*x) for x in MODELS}).T
    print(found.to_string(float_format="{:.2g}".format))
