"""The estimators of interval data."""

import pickle

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, LeaveOneOut, cross_val_score

import sda_jax as sda
from sda_jax import core
from sda_jax.core.solvers.searching import finish
from sda_jax.datasets import make_intervals
from sda_jax.models.interval import skew_fitter
from tests import definitions as d

CONFIGURATIONS = ["C1", "C2", "C3", "C4"]
pytestmark = pytest.mark.filterwarnings("ignore::sda_jax.BoundaryWarning")


def mask(configuration):
    return np.asarray(core.configuration_mask(configuration, 2))


def rescaled(table, factor=1e6, offset=3e7):
    array = table["x0"].array
    return table.assign(
        x0=sda.intervals(array.left * factor + offset, array.right * factor + offset)
    )


@pytest.fixture
def table():
    return make_intervals(200, 2, configuration="C3", alpha_star=3, random_state=0)


@pytest.fixture
def grouped():
    table = make_intervals(200, 2, 3, alpha_star=3, random_state=0)
    return table, table.pop("group").map(dict(enumerate("cab")))


@pytest.mark.parametrize(
    ("configuration", "count"), list(zip(CONFIGURATIONS, [14, 10, 10, 8], strict=True))
)
def test_gaussian(table, configuration, count):
    y, model = d.coordinates(table), sda.IntervalGaussian(configuration).fit(table)
    covariance = np.cov(y.T, ddof=0) * mask(configuration)
    densities = stats.multivariate_normal(y.mean(0), covariance).logpdf(y)
    assert_allclose(model.covariance_, covariance)
    assert_allclose(model.score_samples(table[["x1", "x0"]]), densities)
    assert model.score(table) == pytest.approx(densities.mean())
    assert_allclose(
        [model.bic_, model.aic_], np.array([np.log(200), 2]) * count - 2 * densities.sum()
    )


@pytest.mark.parametrize("truth", CONFIGURATIONS)
def test_bic_finds_the_true_configuration(truth):
    model = sda.IntervalGaussian().fit(make_intervals(500, 3, configuration=truth, random_state=1))
    assert (model.configuration_, list(model.selection_.index)) == (truth, CONFIGURATIONS)


def test_skew_normal_in_direct_and_centred_parameters(table):
    model, y = sda.IntervalSkewNormal().fit(table), d.coordinates(table)
    densities = d.skew_normal_logpdf(y, model.location_, model.scale_, model.shape_)
    assert (model.configuration_, model.n_parameters_, model.at_boundary_) == ("C3", 14, False)
    assert_allclose(model.score_samples(table), densities)
    assert model.log_likelihood_ == pytest.approx(densities.sum())
    drawn = d.coordinates(model.sample(200_000, random_state=0))
    assert_allclose(
        np.c_[drawn.mean(0), stats.skew(drawn)], np.c_[model.mean_, model.skewness_], atol=0.03
    )
    assert_allclose(np.cov(drawn.T), model.covariance_, atol=0.02)
    assert_array_equal(
        pickle.loads(pickle.dumps(model)).score_samples(table), model.score_samples(table)
    )


@pytest.mark.parametrize("seed", range(4))
def test_no_model_is_worse_than_one_nested_in_it(seed):
    table = make_intervals(200, 2, configuration="C4", random_state=seed)
    found = {
        c: sda.IntervalSkewNormal(c, n_init=1).fit(table).log_likelihood_ for c in CONFIGURATIONS
    }
    assert (
        found["C1"] >= max(found["C2"], found["C3"]) >= min(found["C2"], found["C3"]) >= found["C4"]
    )
    models = sda.compare_models(table, penalized=False, n_init=1)
    assert_allclose(models.loc["skew_normal", "log_likelihood"], list(found.values()))
    assert (
        models.loc["skew_normal", "log_likelihood"] >= models.loc["gaussian", "log_likelihood"]
    ).all()
    assert models["bic"][models["best"]].item() == models["bic"].min()


@pytest.mark.slow
def test_large_tables_are_screened():
    table = make_intervals(25_000, 2, configuration="C3", alpha_star=4, random_state=0)
    c1, c3 = (sda.IntervalSkewNormal(c).fit(table) for c in ("C1", "C3"))
    assert 0 <= c1.log_likelihood_ - c3.log_likelihood_ < 10
    assert c3.alpha_star_ == pytest.approx(4, abs=0.25)
    assert c1.score(table) * len(table) == pytest.approx(c1.log_likelihood_)


@pytest.mark.slow
def test_a_large_fit_finishes_one_start_of_one_model(monkeypatch):
    finished = []

    def recorded(*arguments):
        finished.append(finish(*arguments))
        return finished[-1]

    monkeypatch.setattr(skew_fitter, "finish", recorded)
    for seed in range(4):
        table = make_intervals(25_000, 2, configuration="C1", alpha_star=4, random_state=seed)
        sda.IntervalSkewNormal("C1").fit(table)
    assert [np.count_nonzero(runs.n_iter * ~np.isnan(runs.score)) for runs in finished] == [1] * 4
    assert max(runs.winner().n_iter for runs in finished) <= 5


@pytest.mark.parametrize(("truth", "count"), [("C1", 1), ("C4", 4)])
def test_nested_models_are_fitted_only_if_they_are_near(monkeypatch, truth, count):
    asked, fit = [], skew_fitter.SkewFitter.fit

    def recorded(self, names, *arguments):
        asked.extend(names)
        return fit(self, names, *arguments)

    monkeypatch.setattr(skew_fitter.SkewFitter, "fit", recorded)
    table = make_intervals(200, 2, configuration=truth, random_state=0)
    found = sda.IntervalSkewNormal("C1").fit(table).log_likelihood_
    assert len(asked) == count
    assert found == sda.IntervalSkewNormal().fit(table).selection_["log_likelihood"].max()


def test_bound_and_convergence_are_reported(table):
    with pytest.warns(sda.BoundaryWarning, match="penalized=True"):
        model = sda.IntervalSkewNormal("C1").fit(table.iloc[:15])
    assert model.at_boundary_
    assert model.alpha_star_ == pytest.approx(999**0.5)
    assert "on the bound" in str(model.summary())
    with pytest.raises(ValueError, match="no standard errors"):
        model.standard_errors()
    penalised = sda.IntervalSkewNormal("C1", penalized=True).fit(table.iloc[:15])
    assert not penalised.at_boundary_
    assert penalised.score(table.iloc[15:]) > model.score(table.iloc[15:])
    with pytest.warns(ConvergenceWarning):
        assert "did not converge" in str(sda.IntervalSkewNormal(max_iter=2).fit(table).summary())


@pytest.mark.parametrize("estimator", [sda.IntervalGaussian, sda.IntervalSkewNormal])
def test_standard_errors_invert_the_information_in_centred_parameters(table, estimator):
    model, y = estimator("C3").fit(table), d.coordinates(table)
    rows, columns = np.nonzero(np.tril(mask("C3")))
    point = np.r_[model.mean_, model.covariance_[rows, columns], getattr(model, "skewness_", [])]

    def loss(x):
        covariance = (
            jax.numpy.zeros((4, 4)).at[rows, columns].set(x[4:10]).at[columns, rows].set(x[4:10])
        )
        if len(x) == 10:
            return -core.gaussian_logpdf(y, x[:4], covariance).sum()
        return -core.skew_normal_logpdf(y, x[:4], covariance, x[10:]).sum()

    with jax.enable_x64(True):
        expected = np.diag(np.linalg.inv(jax.jit(jax.hessian(loss))(point))) ** 0.5
    errors = model.standard_errors()
    found = np.r_[
        errors["mean"], errors["covariance"].to_numpy()[rows, columns], errors.get("skewness", [])
    ]
    assert_allclose(found, expected, 1e-5)
    assert model.summary().coefficients.loc["x1_log_range", "mean_se"] == pytest.approx(
        expected[3], 1e-5
    )


@pytest.mark.parametrize("estimator", [sda.IntervalGaussian, sda.IntervalSkewNormal])
def test_weights_are_relative_and_count_the_units(table, estimator):
    weights = np.arange(200) % 3
    model = estimator("C3").fit(table, sample_weight=1000 * weights)
    repeated = estimator("C3").fit(table.iloc[np.arange(200).repeat(weights)])
    assert_allclose(model.covariance_, repeated.covariance_, atol=1e-6)
    assert model.n_units_ == 133
    assert model.log_likelihood_ == pytest.approx(repeated.log_likelihood_ * 133 / weights.sum())


def test_units_of_measurement_decide_nothing(grouped):
    table, labels = grouped
    tables = table, rescaled(table), rescaled(table, 1e-7, 0)
    models = [sda.compare_models(x) for x in tables]
    for model in models[1:]:
        assert_allclose(np.diff(model["bic"]), np.diff(models[0]["bic"]), atol=1e-5)
    found = [
        sda.IntervalDiscriminant("skew_normal").fit(x, labels).predict_proba(x) for x in tables
    ]
    assert_allclose(found[1:], [found[0]] * 2, atol=1e-5)
    assert len({sda.manova(x, np.arange(200) % 4).pvalue for x in tables}) == 1


def test_pytrees(table):
    with jax.enable_x64(True):
        cells = sda.as_intervals(table)
    model = sda.IntervalGaussian().fit(cells)
    assert_allclose(
        model.score_samples(cells), sda.IntervalGaussian().fit(table).score_samples(table)
    )


def test_min_range(table):
    table.loc[3, "x1"] = pd.Interval(2.0, 2.0, "both")
    with pytest.raises(ValueError, match="Unit 3, variable 'x1'.*min_range="):
        sda.IntervalGaussian().fit(table)
    model = sda.IntervalGaussian(min_range={"x1": 0.5}).fit(table)
    assert model.mean_[3] == pytest.approx(
        np.log(np.maximum(table["x1"].array.length.to_numpy(), 0.5)).mean()
    )


def same_width(table):
    return sda.intervals(left := table["x0"].array.left ** 2 * 1e3, left + 0.1)


@pytest.mark.parametrize(
    ("change", "configuration", "message"),
    [
        (lambda t: t.iloc[:4], "C1", "singular.*at least 5 units, and has 4.*'C2' or 'C3' or 'C4'"),
        (lambda t: t.iloc[:1], "bic", "at least 2 units.*No configuration works"),
        (lambda t: t.iloc[:0], "bic", "empty"),
        (
            lambda t: t.assign(x1=t["x0"]),
            "C3",
            "singular.*of 'x0' and the .* of 'x1' are collinear",
        ),
        (lambda t: t.assign(x1=same_width(t)), "bic", "the log-range of 'x1' is constant"),
        (lambda t: t.reindex(range(201)), "bic", "Unit 200, variable 'x0'.*missing"),
        (lambda t: t.astype({"x1": "histogram"}), "C1", "log-gap from .* of 'x1' are collinear"),
        (lambda t: t.assign(kind="a"), "bic", "'kind' holds str"),
        (lambda t: t, "C5", "configuration must be one of"),
    ],
)
@pytest.mark.parametrize("estimator", [sda.IntervalGaussian, sda.IntervalSkewNormal])
def test_bad_input(table, estimator, change, configuration, message):
    with pytest.raises((ValueError, TypeError), match=message):
        estimator(configuration).fit(change(table))


def test_singular_candidates_are_listed_and_never_win(table):
    models = sda.compare_models(table.assign(x1=table["x0"]))
    singular = models["reason"].str.contains("collinear")
    assert singular.tolist() == [True, False, True, False] * 2
    assert not models["best"][singular].any()


def test_linear_rule_is_scikit_learns(grouped):
    table, labels = grouped
    model = sda.IntervalDiscriminant(configuration="C1").fit(table, labels)
    classical = LinearDiscriminantAnalysis("lsqr").fit(y := d.coordinates(table), labels)
    assert_allclose(model.predict_proba(table), classical.predict_proba(y), atol=1e-10)
    assert_array_equal(model.predict(table), classical.predict(y))
    assert list(model.summary().coefficients) == list("abc")


@pytest.mark.parametrize("configuration", CONFIGURATIONS)
@pytest.mark.parametrize("estimator", [sda.IntervalGaussian, sda.IntervalSkewNormal])
def test_separate_groups_are_their_own_fits(grouped, estimator, configuration):
    table, labels = grouped
    priors = {"c": 5, "a": 2, "b": 3}
    model = sda.IntervalDiscriminant(
        estimator.distribution, False, configuration, priors=priors, penalized=False
    )
    each = [estimator(configuration).fit(table[labels == g]) for g in "abc"]
    joint = np.transpose([x.score_samples(table) for x in each]) + np.log([2, 3, 5])
    found = model.fit(table, labels).predict_log_proba(table)
    assert_allclose(found, special.log_softmax(joint, 1), 1e-4, 1e-5)
    assert model.log_likelihood_ == pytest.approx(sum(x.log_likelihood_ for x in each))


def test_the_classifier_penalises_only_the_groups_on_the_bound(table):
    labels, options = np.arange(200) < 15, {"pooled": False, "configuration": "C1"}
    model = sda.IntervalDiscriminant("skew_normal", **options).fit(table, labels)
    large = sda.IntervalSkewNormal("C1").fit(table[~labels])
    small = sda.IntervalSkewNormal("C1", penalized=True).fit(table[labels])
    assert_allclose(model.skewness_, [large.skewness_, small.skewness_], atol=1e-4)
    assert (model.penalized_, model.at_boundary_) == (True, False)
    plain = sda.IntervalDiscriminant("skew_normal", penalized=False, **options).fit(table, labels)
    assert (plain.penalized_, plain.at_boundary_) == (False, True)
    # The labels mean nothing, so no unit should be ruled out of the small group.
    sure, modest = (x.predict_log_proba(table)[:, 1].mean() for x in (plain, model))
    assert sure < -10 < -5 < modest
    with pytest.raises(ValueError, match="penalized must be"):
        sda.IntervalDiscriminant("skew_normal", penalized="no").fit(table, labels)


def test_the_penalty_grows_until_the_classifier_is_modest():
    weather = sda.datasets.load_weather().sample(frac=1, random_state=4)
    X, y = weather[["temperature", "humidity"]], weather["season"]
    losses = []
    for penalized in ("auto", True):
        model = sda.IntervalDiscriminant("skew_normal", True, "C1", penalized=penalized)
        losses.append(log_loss(y[100:], model.fit(X[:100], y[:100]).predict_proba(X[100:])))
    assert losses[0] < np.log(4) < losses[1]


def test_no_fit_on_the_bound_is_the_best_model(table):
    models, plain = (sda.compare_models(table.iloc[:15], penalized=x) for x in ("auto", False))
    assert plain["at_boundary"].any()
    assert models["penalized"].equals(plain["at_boundary"])
    assert not sda.compare_models(table.iloc[:15])["at_boundary"].any()


def test_classes_and_weights_are_not_paired_against_their_index(grouped):
    table, labels = grouped
    model, weights = sda.IntervalDiscriminant().fit(table, labels), pd.Series(np.arange(200.0))
    expected = np.average(model.predict(table) == labels, weights=weights)
    assert model.score(table, labels, weights[::-1]) == pytest.approx(expected)
    for method in (model.score, model.fit):
        with pytest.raises(ValueError, match="index"):
            method(table, labels[::-1])
    assert sda.anova(table, labels[::-1]).equals(sda.anova(table, labels))


def test_wide_tables_in_summaries_continue_below():
    table = make_intervals(20, 12, random_state=0).add_prefix("long name " * 15)
    notes = sda.IntervalGaussian().fit(table).summary().notes
    assert max(map(len, notes.splitlines())) <= 120
    assert "x11_log_range" in notes
    assert "C1: singular covariance: it needs at least 25 units" in notes


def test_location_model_shifts_one_distribution(grouped):
    table, labels = grouped
    model, y = sda.IntervalDiscriminant("skew_normal").fit(table, labels), d.coordinates(table)
    means = model.means_[np.searchsorted(model.classes_, labels)]
    with jax.enable_x64(True):
        density = float(
            core.skew_normal_logpdf(y, means, model.covariances_[0], model.skewness_[0]).sum()
        )
    assert model.log_likelihood_ == pytest.approx(density)
    assert model.log_likelihood_ > sda.IntervalDiscriminant().fit(table, labels).log_likelihood_


@pytest.mark.parametrize(
    "options", [{}, {"pooled": False}, {"distribution": "skew_normal", "n_init": 4}]
)
@pytest.mark.slow
def test_leave_one_out_compiles_once(grouped, compilations, options):
    table, labels = (x.iloc[:33] for x in grouped)
    scores = cross_val_score(sda.IntervalDiscriminant(**options), table, labels, cv=LeaveOneOut())
    assert scores.mean() > 1 / 3
    assert len(compilations) == len(set(compilations))


def test_many_classes(table):
    assert len(sda.IntervalDiscriminant().fit(table, np.arange(200) % 50).classes_) == 50


def test_grid_search(grouped):
    search = GridSearchCV(sda.IntervalDiscriminant(), {"configuration": CONFIGURATIONS}, cv=3)
    assert clone(search.fit(*grouped).best_estimator_).configuration in CONFIGURATIONS


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (["a"] * 199 + ["b"], {}, "Group 'b' has one unit"),
        (["a"] * 200, {}, "one class 'a'"),
        (
            ["a"] * 197 + ["b"] * 3,
            {"pooled": False, "configuration": "C1"},
            "singular.*in group 'b'.*'C2'",
        ),
        (["a", "b"] * 99 + ["a", None], {}, "Unit 199: it has no class"),
        (["a", "b"] * 100, {"priors": {"a": 1}}, "priors needs"),
        (["a", "b"] * 100, {"distribution": "t"}, "distribution must be"),
    ],
)
def test_bad_groups(table, labels, options, message):
    with pytest.raises(ValueError, match=message):
        sda.IntervalDiscriminant(**options).fit(table, labels)


def test_weather():
    weather = sda.datasets.load_weather()
    seasons = weather.pop("season")
    assert weather.shape == (1092, 5)
    assert weather["wind_speed"].array.right.max() < 50
    assert sda.IntervalDiscriminant().fit(weather, seasons).score(weather, seasons) > 0.6
