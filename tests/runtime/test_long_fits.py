"""Progress, Ctrl-C and warm starts; float32; and the layouts of an accelerator."""

import signal
import threading
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import sda_jax as sda
from sda_jax.runtime import jobs, passes
from tests import fits

table = fits.make_table
# Each estimator, its variables, and what it raises or lowers.
MODELS = {
    "skew": (sda.IntervalSkewNormal("C1", True, n_init=8), fits.BOXES, "log_likelihood_"),
    "mixture": (sda.IntervalMixture(3, False, "C2", n_init=16), fits.BOXES, "log_likelihood_"),
    "kmeans": (sda.KMeans(3, n_init=2), [*fits.CELLS, "b"], "inertia_"),
}
each_model = pytest.mark.parametrize(("model", "names", "result"), MODELS.values(), ids=MODELS)


def interrupt_at(monkeypatch, count):
    """A real Ctrl-C in the middle of the `count`-th step of a long fit."""
    numbers, original = iter(range(1, 10**6)), passes.Passes._steps

    def steps(*args):
        for step in original(*args):
            if next(numbers) == count:
                signal.raise_signal(signal.SIGINT)
            yield step

    monkeypatch.setattr(passes.Passes, "_steps", steps)
    monkeypatch.setattr(passes, "FIRST_NUMBERS", 0)
    monkeypatch.setattr(passes, "CALL_SECONDS", 0)


def forbid_new_searches(monkeypatch):
    monkeypatch.setattr(passes.Passes, "explore", None)


@each_model
def test_a_fit_stops_on_ctrl_c_and_goes_on_from_there(model, names, result, monkeypatch):
    X = table()[names]
    whole, resumed = clone(model).fit(X), clone(model).set_params(warm_start=True)
    interrupt_at(monkeypatch, 2)
    with pytest.raises(KeyboardInterrupt):
        resumed.fit(X)
    assert not hasattr(resumed, result)
    forbid_new_searches(monkeypatch)
    assert getattr(resumed.fit(X), result) == pytest.approx(getattr(whole, result), rel=1e-5)
    assert resumed.fit(X).n_iter_ <= 3
    with pytest.raises(ValueError, match="warm_start continues a fit of"):
        resumed.fit(X.iloc[:, 1:])


SMALL = [
    (sda.IntervalSkewNormal("C1", n_init=8), fits.BOXES, "log_likelihood_"),
    MODELS["mixture"],
    MODELS["kmeans"],
    (sda.FuzzyCMeans(3, adaptive="cluster", n_init=1), ["x0", "own"], "inertia_"),
]


@pytest.mark.filterwarnings("ignore::sda_jax.BoundaryWarning")
@pytest.mark.parametrize(("model", "names", "result"), SMALL)
@pytest.mark.slow
def test_short_warm_fits_add_up_to_a_long_one(model, names, result):
    X = table()[names].iloc[::150]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        stepwise = clone(model).set_params(max_iter=3, warm_start=True)
        found = [getattr(stepwise.fit(X), result) for _ in range(12)]
    found.append(getattr(stepwise.set_params(max_iter=500).fit(X), result))
    gains = np.diff(found) * (-1 if result == "inertia_" else 1)
    assert (gains >= -1e-5 * np.abs(found[0])).all()
    assert found[-1] == pytest.approx(getattr(clone(model).fit(X), result), rel=0.01)


def test_a_warm_start_takes_other_units_and_categories():
    X = pd.DataFrame({"x": [0, 1, 10, 11, 20, 21.0], "kind": list("aabbcc")})
    model = sda.KMeans(3, warm_start=True).fit(X)
    later = pd.DataFrame({"x": [22, 23, 12, 13, 2, 3.0], "kind": list("cdbbad")})
    assert model.fit(later).cluster_centers_["x"].tolist() == [22.5, 12.5, 2.5]
    with pytest.raises(ValueError, match="types and bin weights"):
        model.fit(later.assign(x=sda.intervals(later["x"], later["x"] + 1)))


def test_ctrl_c_ends_the_threads_of_a_search():
    begun, ended = threading.Barrier(2), threading.Semaphore(0)

    def job(i):
        try:
            begun.wait(60)
            if i == 0:
                raise KeyboardInterrupt
            all(jobs.with_progress(iter(lambda: True, False), None))
        finally:
            ended.release()

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(jobs.os, "cpu_count", lambda: 2)
        jobs.run_jobs(job, [0, 1])
    assert ended.acquire(timeout=60)
    assert ended.acquire(timeout=60)


@each_model
def test_progress_shows_unless_it_is_off(model, names, result, monkeypatch, capsys):
    monkeypatch.setattr(jobs, "PATIENCE", 0)
    clone(model).set_params(progress=False).fit(table()[names])
    assert capsys.readouterr().err == ""
    clone(model).fit(table()[names])
    assert "steps" in capsys.readouterr().err


@each_model
@pytest.mark.slow
def test_float32_is_near_float64(model, names, result):
    exact, single = (
        clone(model).set_params(dtype=x).fit(table()[names]) for x in (np.float64, "float32")
    )
    assert getattr(single, result) == pytest.approx(getattr(exact, result), rel=1e-5)


@pytest.mark.parametrize("model", [sda.DSDRegression, sda.TwoComponentRegression])
@pytest.mark.slow
def test_float32_regressions_cope_with_redundant_predictors(model):
    X, y = table()[["own", "x1", "a"]].assign(copy=table()["x1"]), table()["x0"]
    exact, single = (model(dtype=x).fit(X, y) for x in ("float64", "float32"))
    assert 0 < abs(single.omega_ - exact.omega_) < 1e-5
    assert single.score(X, y) == pytest.approx(exact.r2_, abs=1e-5)
    assert single.summary().coefficients["estimate"].dtype == np.float64


def test_float32_gaussians_are_right_near_zero_and_far_from_it():
    X = table()[fits.BOXES]
    exact, single = (sda.IntervalGaussian(dtype=x).fit(X) for x in ("float64", "float32"))
    assert_allclose(single.covariance_, exact.covariance_, 1e-4, 1e-5)
    far = X.assign(a=sda.intervals(X["a"].array.left + 1e9, X["a"].array.right + 1e9))
    moved = sda.IntervalGaussian(dtype="float32").fit(far)
    assert_allclose(moved.covariance_, exact.covariance_, 1e-4, 1e-5)
    with pytest.raises(ValueError, match="dtype must be one of 'float64', 'float32'"):
        sda.IntervalGaussian(dtype=np.float16).fit(X)


@pytest.mark.slow
def test_the_layouts_of_an_accelerator_give_the_same_results(request):
    def results(run):
        distances = sda.pairwise_distances(table()[["own", "x0"]].iloc[:600])
        return run(fits.regressions) | run(fits.gaussians) | {"distances": distances}

    expected = results(fits.in_memory)
    request.getfixturevalue("gpu_layout")
    fits.assert_same(results(lambda fit: fit(table())), expected)
