"""`RecordsRegression`: its two steps, its tests, and its place among scikit-learn's estimators."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

import sda_jax as sda
from benchmarks import records_errors
from tests.models.records.cases import QUARTILES, histograms, ranges, records

N = 32


def sample(location=0.0, log_scale=0.0, between=1.0):
    """Covariates and counts, and the extremes of records on which `dose` has these effects."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"dose": rng.normal(size=N), "site": np.resize([*"abc"], N)})
    X["n"] = np.resize([20, 200], N)
    table, dose = records(stats.norm(), X["n"]), X["dose"].to_numpy()
    centres, scales = 10 + location * dose + between * rng.normal(size=N), np.exp(log_scale * dose)
    table["x"] = centres[table["unit"]] + 2 * scales[table["unit"]] * table["x"]
    return X, ranges(table).set_axis(X.index)


@pytest.fixture(scope="module")
def model():
    return sda.RecordsRegression().fit(*sample(3, 0.3), counts="n")


def expected_log_range(n):
    x = np.linspace(-7, 7, 1401)
    inside = np.maximum(stats.norm.cdf(x) - stats.norm.cdf(x)[:, None], 0)
    density = np.outer(stats.norm.pdf(x), stats.norm.pdf(x)) * inside ** (n - 2)
    return np.average(np.log(np.maximum(x - x[:, None], 1e-9)), weights=density)


def test_a_normal_range_gives_its_midpoint_and_its_log_less_the_expected_one(model):
    X, y = sample(3, 0.3)
    expected = X["n"].map({n: expected_log_range(n) for n in (20, 200)})
    assert_allclose(model.estimates_["location"], y.array.mid, rtol=1e-7)
    assert_allclose(model.estimates_["log_scale"], np.log(y.array.length) - expected, atol=1e-3)


def test_coefficients_and_predictions_are_least_squares_on_the_units_estimates(model):
    X, y = sample(3, 0.3)
    design = np.column_stack([np.ones(N), X["dose"], X["site"] == "b", X["site"] == "c"])
    expected = np.linalg.lstsq(design, model.estimates_)[0]
    assert list(model.coef_.index) == ["dose", "site[b]", "site[c]"]
    assert_allclose(np.vstack([model.intercept_, model.coef_]), expected, atol=1e-9)
    predicted, fitted = model.predict(X[::-1])[::-1], design @ expected
    assert (predicted.name, predicted.dtype) == ("x", "histogram")
    assert_allclose(predicted.sda.mean(), fitted[:, 0])
    assert_allclose(predicted.sda.std(), np.exp(fitted[:, 1]), rtol=5e-3)
    unexplained = (model.estimates_ - fitted).var() / model.estimates_.var()
    assert model.score(X, y) == pytest.approx(1 - unexplained.mean())


def test_effects_and_summary(model):
    effects, summary = model.effects(), model.summary()
    assert_allclose(effects.loc["dose", "estimate"], model.coef_.loc["dose"])
    assert (effects.loc["dose", "lower"] < [3, 0.3]).all()
    assert (effects.loc["dose", "upper"] > [3, 0.3]).all()
    assert effects.index.names == ["covariate", "parameter"]
    assert summary.coefficients.loc["site[b]", "pvalue"] == model.test("site").pvalue > 0.05
    assert "site is compared with a" in repr(summary)


def test_an_effect_on_the_scale_alone_shows_however_much_the_locations_vary():
    X, y = sample(log_scale=0.3, between=1000)
    test = sda.RecordsRegression().fit(X, y, "n").test("dose")
    in_other_units = sda.intervals(y.array.left / 1e6, y.array.right / 1e6)
    assert test.pvalue < 0.01
    assert sda.RecordsRegression().fit(X, in_other_units, "n").test(
        "dose"
    ).statistic == pytest.approx(test.statistic)


def test_units_that_are_all_alike_show_no_effect():
    X, _ = sample()
    fitted = sda.RecordsRegression().fit(X[["dose"]], sda.intervals([1] * N, [5] * N), [20] * N)
    assert fitted.test().pvalue == 1


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"levels": QUARTILES}, {"bins": np.arange(-9, 9, 0.75)}])
def test_small_units_of_histograms_have_no_bias(options):
    counts = np.resize([12, 20], 6000)
    cells = histograms(records(stats.norm(), counts), **options)
    cells = cells[sda.fit_distributions(cells)["reason"] == ""]
    X = cells.sda.count().to_frame("n")
    found = sda.RecordsRegression().fit(X, cells).estimates_.groupby(X["n"]).mean()
    assert_allclose(found, 0, atol=0.015)  # maximum likelihood's log scale is up to 0.09 too low


def test_weights_groups_and_pickles(model):
    X, y = sample(3, 0.3)
    y.iloc[0], weights = np.nan, np.arange(N) > 0
    weighted = clone(model).fit(X, y, "n", weights, groups=np.arange(N) // 2)
    assert_allclose(weighted.coef_, clone(model).fit(X[1:], y[1:], "n").coef_)
    assert "16 groups" in pickle.loads(pickle.dumps(weighted)).test().method


def test_cross_validation_takes_the_counts():
    X, y = sample(3, 0.3)
    assert cross_val_score(sda.RecordsRegression(), X, y, cv=2, params={"counts": "n"}).min() > 0.3


def test_bad_input_is_named():
    (X, y), model = sample(), sda.RecordsRegression()
    for arguments, message in [
        ((X, y), "Unit 0, variable 'x': its extremes need a count"),
        ((X, y, "size"), "there is no column 'size'"),
        ((X, y, np.arange(N)), r"Unit 0.*too few records.*\(2 in all"),
        ((X.assign(z=y), y, "n"), "'z' holds distributions"),
        ((X.assign(z=2 * X["dose"]), y, "n"), r"'z' is collinear with 'dose'.*them out\.$"),
        ((X[["n"]], y, "n"), "no covariate"),
        ((X, None), "requires y"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(*arguments)


@pytest.mark.slow
@pytest.mark.parametrize("family", records_errors.FAMILIES)
def test_the_count_alone_has_no_effect(family):
    rng, counts = np.random.default_rng(0), np.tile([20, 150], 4000)
    X, table = pd.DataFrame({"n": counts}), records_errors.draw(family, counts, rng)
    for summarise in records_errors.SUMMARIES.values():
        fitted = sda.RecordsRegression(family).fit(X, summarise(table, family), counts)
        assert fitted.test().pvalue > 0.002
