"""`IntervalMixture`."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import cross_val_score

import sda_jax as sda
from sda_jax.core.numerics.sampling import systematic_sample
from sda_jax.runtime import jobs
from sda_jax.runtime.compiling import compute
from tests import definitions
from tests.samples import interval_table

pytestmark = pytest.mark.usefixtures("optimised")


def grouped(n=120, seed=0, gap=7):
    groups = np.arange(n) % 3
    return np.random.default_rng(seed).normal(size=(n, 4)) + gap * np.eye(3, 4)[groups], groups


@pytest.fixture
@cache
def model():
    return sda.IntervalMixture().fit(interval_table(grouped()[0]))


def test_bic_finds_the_model_that_made_the_data(model):
    y, groups = grouped()
    assert (model.n_components_, model.pooled_, model.configuration_) == (3, True, "C4")
    assert adjusted_rand_score(groups, model.labels_) == 1
    logs = definitions.mixture_logpdf(y, model.weights_, model.means_, model.covariances_)
    assert_allclose(model.score_samples(interval_table(y)), logs, rtol=1e-9)
    assert_allclose(model.bic_, 18 * np.log(120) - 2 * logs.sum())
    assert len(model.selection_) == 72
    assert (model.selection_["bic"].isna() == (model.selection_["reason"] != "")).all()
    single = sda.IntervalGaussian().fit(interval_table(y)).selection_["bic"]
    assert_allclose(model.selection_.loc[(1, False), "bic"], single)


def test_predictions_centres_and_summary(model):
    table = interval_table(grouped()[0])
    assert_array_equal(model.predict(table[["x1", "x0"]]), model.labels_)
    assert_array_equal(
        pickle.loads(pickle.dumps(model)).predict_proba(table).argmax(1), model.labels_
    )
    assert_allclose(definitions.coordinates(model.cluster_centers_), model.means_, atol=1e-12)
    assert "3 components with one covariance" in repr(model.summary())
    assert model.summary().coefficients["units"].tolist() == [40, 40, 40]
    with pytest.raises(NotFittedError):
        clone(model).predict(table)


def test_samples_follow_the_mixture(model):
    table, labels = model.sample(3000, random_state=0, return_labels=True)
    assert table.equals(model.sample(3000, random_state=0))
    assert_allclose(np.bincount(labels) / 3000, model.weights_, atol=0.03)
    means = pd.DataFrame(definitions.coordinates(table)).groupby(labels).mean()
    assert_allclose(means, model.means_, atol=0.12)


@pytest.mark.parametrize("pooled", [True, False])
def test_scale_seed_and_weights(pooled):
    y, model = grouped(gap=2)[0], sda.IntervalMixture(3, pooled, "C3")
    first = clone(model).fit(interval_table(y))
    assert_array_equal(clone(model).fit(interval_table(y)).means_, first.means_)
    rescaled = y * [1e6, 1, 1, 1] + [3e6, 0, np.log(1e6), 0]
    assert_array_equal(model.fit_predict(interval_table(rescaled)), first.labels_)
    counts = np.random.default_rng(1).integers(0, 4, len(y))
    weighted = clone(model).fit(interval_table(y), sample_weight=counts)
    repeated = clone(model).fit(interval_table(y.repeat(counts, 0)))
    assert_allclose(weighted.covariances_, repeated.covariances_, atol=1e-9)
    assert_array_equal(weighted.labels_.repeat(counts), repeated.labels_)
    assert weighted.n_units_ == np.count_nonzero(counts)


def test_no_spurious_component_wins():
    for seed in range(12):
        y = np.random.default_rng(seed).normal(size=(70 + 5 * seed, 4))
        assert sda.IntervalMixture(range(1, 6), n_init=64).fit(interval_table(y)).n_components_ == 1


def test_a_component_cannot_collapse_on_copies_or_on_one_value():
    y = np.random.default_rng(0).normal(size=(100, 4))
    copies = sda.IntervalMixture(range(1, 4), False).fit(interval_table(np.r_[y, y[[0] * 40]]))
    assert np.linalg.eigvalsh(copies.covariances_).min() > 1e-4
    y[:, 2] = np.arange(100) % 2
    model = sda.IntervalMixture([1, 2], False, "C4").fit(interval_table(y))
    assert np.linalg.eigvalsh(model.covariances_).min() > 1e-4


def test_impossible_requests_say_what_would_work():
    y = grouped(20)[0]
    with pytest.raises(
        ValueError, match="needs 53 distinct.*has 20.*n_components=1 or pooled=True"
    ):
        sda.IntervalMixture(5, False, "C1").fit(interval_table(y.repeat(9, 0)))
    with pytest.raises(ValueError, match="midpoint of 'x1' is constant.*leave out variables"):
        sda.IntervalMixture().fit(interval_table(y * [1, 0, 1, 1]))
    far = np.r_[grouped(gap=0)[0], [[1e4, 0, 0, 0]]]
    with pytest.raises(ValueError, match="all starts were set aside.*pooled=True"):
        sda.IntervalMixture(2, False, "C1").fit(interval_table(far))
    assert np.bincount(sda.IntervalMixture(2, True).fit_predict(interval_table(far)))[1] == 1


@pytest.mark.parametrize(
    "options",
    [{"n_components": x} for x in (0, 2.5, [], "3", 10**6)] + [{"pooled": "yes"}, {"n_init": 0}],
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        sda.IntervalMixture(**options).fit(interval_table(grouped()[0]))


def test_an_unfinished_fit_warns():
    with pytest.warns(ConvergenceWarning):
        assert sda.IntervalMixture(3, max_iter=1).fit(interval_table(grouped()[0])).n_iter_ == 1


def test_many_units_are_screened_and_then_all_fitted():
    y, groups = grouped(20_000)
    model = sda.IntervalMixture(3, False, "C1", n_init=16).fit(interval_table(y))
    assert adjusted_rand_score(groups, model.labels_) > 0.999
    logs = definitions.mixture_logpdf(y, model.weights_, model.means_, model.covariances_)
    assert_allclose(model.log_likelihood_, logs.sum(), rtol=1e-10)
    assert_allclose(model.weights_ @ model.means_, y.mean(0), atol=1e-10)


@pytest.mark.slow
def test_folds_and_candidates_compile_once(compilations):
    cross_val_score(sda.IntervalMixture(range(1, 5), n_init=16), interval_table(grouped()[0]), cv=3)
    assert sum("explore" in name for name in compilations) == 1


@pytest.mark.parametrize("progress", [True, False])
def test_a_long_search_shows_a_bar(progress, monkeypatch, capsys):
    monkeypatch.setattr(jobs, "PATIENCE", 0)
    sda.IntervalMixture(2, progress=progress).fit(interval_table(grouped()[0]))
    assert ("Mixtures" in capsys.readouterr().err) == progress


@pytest.mark.parametrize(("pooled", "configuration"), [(True, "C3"), (False, "C2")])
def test_many_variables(pooled, configuration):
    table = sda.datasets.make_intervals(
        500, 20, 2, configuration=configuration, separation=8, random_state=0
    )
    groups = table.pop("group")
    model = sda.IntervalMixture(2, pooled, configuration, n_init=16).fit(table)
    parameters = model.weights_, model.means_, model.covariances_
    expected = definitions.mixture_logpdf(definitions.coordinates(table), *parameters).sum()
    assert model.log_likelihood_ == pytest.approx(expected, rel=1e-10)
    assert abs(np.corrcoef(model.labels_, pd.factorize(groups)[0])[0, 1]) > 0.98


def test_the_default_search_stops_when_starts_agree_and_a_given_one_does_not():
    table = interval_table(grouped()[0])
    default, given = (sda.IntervalMixture(3, True, "C4", n_init=n).fit(table) for n in (None, 256))
    assert default.selection_["n_starts"].item() <= 64
    assert given.selection_["n_starts"].item() == 256
    assert default.log_likelihood_ == pytest.approx(given.log_likelihood_, abs=1e-3)


def test_candidates_out_of_reach_get_few_starts():
    y = np.random.default_rng(0).normal(size=(120, 4)) @ (np.eye(4) + 9) / 18
    starts = sda.IntervalMixture(5, True).fit(interval_table(y)).selection_["n_starts"]
    assert (starts[5, True, "C1"], starts[5, True, "C4"]) == (256, 64)


def test_plain_clusters_in_many_variables_take_one_round():
    groups = np.arange(500) % 2
    y = np.random.default_rng(0).normal(size=(500, 40)) + 2 * groups[:, None]
    model = sda.IntervalMixture(2, False, "C2").fit(interval_table(y))
    assert adjusted_rand_score(groups, model.labels_) == 1
    assert model.converged_
    assert model.selection_["n_starts"].item() == 16


def rounded(n, shift=0, log_range=1.2):
    """Gaussian intervals in one group, or in two that are `shift` apart, with whole bounds."""
    rng = np.random.default_rng(0)
    midpoint = rng.normal(20, 3, (n, 2)) + shift * (np.arange(n) % 2)[:, None]
    half = np.exp(rng.normal(log_range, 0.35, (n, 2))) / 2
    bounds = np.round(midpoint - half).T, np.round(midpoint + half).T
    return pd.DataFrame(
        {f"x{j}": sda.intervals(*x) for j, x in enumerate(zip(*bounds, strict=True))}
    )


@pytest.mark.parametrize(("shift", "expected"), [(0, 1), (15, 2)])
@pytest.mark.parametrize("log_range", [1.2, 0.3])
def test_rounded_bounds_make_no_components_and_hide_none(shift, expected, log_range):
    table = rounded(128, shift, log_range)
    model = sda.IntervalMixture(n_init=16, min_range=0.5).fit(table)
    assert model.n_components_ == expected
    assert adjusted_rand_score(np.arange(128) % expected, model.labels_) == 1
    assert model.log_likelihood_ == pytest.approx(model.score_samples(table).sum())
    assert model.bic_ == model.selection_["bic"].min()


def test_many_stored_units_with_rounded_bounds_are_one_component(tmp_path):
    table = rounded(20_000)
    sda.write(table, tmp_path / "a.parquet")
    model = sda.IntervalMixture([1, 3], False, "C1", n_init=16, min_range=0.5)
    assert model.fit(sda.scan(tmp_path / "a.parquet")).n_components_ == 1
    assert_allclose(model.means_[0], sda.IntervalGaussian(min_range=0.5).fit(table).mean_)


def test_no_component_is_narrower_than_the_gaps_of_its_values():
    y, groups = grouped()
    y[:, 2] = np.where(groups == 0, 5, np.random.default_rng(0).integers(8, size=len(y))) / 2
    model = sda.IntervalMixture(3, False, "C4").fit(interval_table(y))
    assert adjusted_rand_score(groups, model.labels_) == 1
    assert model.covariances_[model.labels_[0], 2, 2] == pytest.approx(0.5**2 / (2 * np.pi))


@pytest.mark.parametrize("pooled", [True, False])
def test_small_distant_clusters_are_found_among_many_units(pooled):
    y, groups = np.random.default_rng(0).normal(size=(20_000, 4)), np.zeros(20_000, int)
    missed = np.setdiff1d(np.arange(20_000), compute(systematic_sample, np.ones(20_000), size=4096))
    groups[missed[:15]], groups[missed[-15:]] = 1, 2
    y += 12 * np.eye(3, 4, -1)[groups]
    model = sda.IntervalMixture(3, pooled, "C1", n_init=16).fit(interval_table(y))
    assert adjusted_rand_score(groups, model.labels_) == 1
