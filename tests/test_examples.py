"""Every example runs, and finds what it says."""

import runpy
from pathlib import Path

import chex
import numpy as np
import pytest
from scipy.stats import multivariate_t

from sda_jax import core


def run(name):
    return runpy.run_path(str(Path(__file__).parent.parent / "examples" / name))


def test_flights_example():
    found = run("flights.py")
    model = found["model"]
    assert [len(found[name]) for name in ("flights", "routes", "complete")] == [336_776, 224, 223]
    figures = [model.intercept_, *model.alpha_, *model.beta_, model.omega_, model.r2_]
    assert figures == pytest.approx([-5.130266, 1.033673, 0.139216, 0.966301, 0.756944], abs=1e-6)


def test_hematocrit_example(capsys):
    run("hematocrit.py")
    assert "-1.95278 + 3.5598 Ψ[hemoglobin](t) − 0.412865" in capsys.readouterr().out


def test_custom_likelihood_recovers_its_parameters():
    found = run("skew_regression.py")
    chex.assert_trees_all_close(found["fitted"], found["truth"], rtol=0.06, atol=0.02)


def test_posterior_is_around_the_maximum():
    found = run("bayesian_skew_normal.py")
    draws, best = found["draws"]["skewness"], core.free_to_centered(*found["best"][:3]).skewness
    assert (np.abs(draws.mean(0) - best) < draws.std(0)).all()
    assert (draws.std(0) < 0.15).all()


def test_network_beats_the_barycenter():
    found = run("histogram_network.py")
    assert found["error"] < 0.7 * found["baseline"]
    assert found["predicted"].index.equals(found["observed"].index)


def test_student_t_recovers_its_degrees_of_freedom():
    found = run("student_t.py")
    model, y = found["model"], found["y"]
    estimates, errors = model.estimates_, model.standard_errors()
    assert abs(estimates["df"] - 5) < 2 * errors["df"] < 1
    assert model.n_parameters_ == 6
    expected = multivariate_t(estimates["location"], estimates["scale"], estimates["df"]).logpdf(y)
    assert model.log_likelihood_ == pytest.approx(expected.sum(), rel=1e-6)


def test_simulation_study():
    assert run("simulation_study.py")["rejected"] == pytest.approx(0.31, abs=0.025)


@pytest.mark.usefixtures("optimised")
@pytest.mark.slow
def test_weather_example():
    found = run("weather.py")
    assert found["mixture"].n_components_ > 3
    assert 0 < len(found["outliers"]) < 50


def test_routes_example():
    found = run("routes.py")
    assert sum(rule.extent(found["routes"]).sum() for rule in found["tree"].rules_) == len(
        found["routes"]
    )


def test_other_models_example():
    found = run("other_models.py")
    assert found["accuracy"] > 0.5
    assert found["stress"] < 0.2
