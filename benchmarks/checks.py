"""Whether an answer is right, and how well it agrees with the peer's or with a slow definition."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import sda_jax as sda
from benchmarks.data import scanned
from tests import definitions


def fit(data, model=sda.DSDRegression):
    return model().fit(data.iloc[:, 1:], data.iloc[:, 0])


def within(tolerance, found, expected, source="the peer"):
    """The largest difference, as a share of the largest value."""
    found, expected = np.ravel(found), np.ravel(expected)
    gap = np.abs(found - expected).max() / (np.abs(expected).max() or 1)
    assert gap <= tolerance, f"{gap:.1e} from {source}"
    return f"{gap:.0e} from {source}"


def ahead(what, ours, theirs, slack):
    """By how much a criterion to raise is above the peer's, at least."""
    lead = np.min(np.subtract(ours, theirs))
    assert lead >= -slack, f"{what} worse by {-lead:.3g}"
    return f"{what} better by {lead:.3g}" if lead > slack else f"the same {what}"


def check_distances(data, ours, theirs, distance=definitions.mallows, power=2):
    chosen = np.random.default_rng(0).choice(len(data), min(len(data), 15), replace=False)
    rows = definitions.rows_of(data.iloc[chosen])
    expected = [
        [sum(x**power for x in map(distance, a, b, strict=True)) for b in rows] for a in rows
    ]
    assert_allclose(ours.iloc[chosen, chosen] ** power, expected, rtol=1e-9, atol=1e-14)
    if theirs is None:
        return within(1e-9, ours.iloc[chosen, chosen] ** power, expected, "the definition")
    return within(1e-7, ours, theirs)


def check_barycenter(data, ours, theirs):
    levels = np.arange(1, 20) / 20
    found = np.ravel([ours[name].sda.quantile(levels) for name in data])
    assert_allclose(found, np.ravel([data[x].sda.quantile(levels).mean() for x in data]), atol=1e-9)
    return theirs and within(1e-6, found, theirs)


def check_covariance(data, ours, theirs):
    few = data.iloc[:20]
    found = ours if len(data) == len(few) else sda.cov(few)
    assert_allclose(found, definitions.covariance(definitions.rows_of(few)), rtol=1e-9)
    return theirs and within(1e-6, ours, theirs)


def check_fit(data, ours, _):
    """Against the slow definition, which takes at most 1,000 units."""
    few = data.iloc[:1000]
    model, rows = ours if len(data) == len(few) else fit(few), definitions.rows_of(few)
    expected = definitions.dsd([row[1:] for row in rows], [row[0] for row in rows])
    found = [model.intercept_, *model.alpha_, *model.beta_, model.omega_]
    return within(1e-8, found, np.hstack(expected[:4]), "the definition")


def check_two_component(data, ours, theirs):
    check_score(data, ours, None)
    return theirs and within(
        1e-6, [ours.intercept_, *ours.coef_mean_, *ours.coef_centered_], theirs
    )


def check_default_cells(data, ours, _):
    expected = data.groupby("key")["x"].agg(["min", "max", "mean"])
    found = ours["x"].sda.quantile([0, 1]).assign(mean=ours["x"].sda.mean())
    return within(1e-12, found, expected, "the records' extremes and means")


def check_deciles(data, ours, theirs):
    levels = np.arange(11) / 10
    found = ours["x"].sda.quantile(levels).to_numpy()
    assert_allclose(found[0], np.quantile(data["x"][data["key"] == 0], levels), rtol=1e-12)
    return None if theirs is None else within(1e-12, found, theirs)


def check_variances(data, found):
    assert_allclose(found, np.diag(definitions.covariance(definitions.rows_of(data))), rtol=1e-9)


def check_pool(data, ours, _):
    expected = np.mean([definitions.cdf(cell, 0.3) for cell in definitions.cells_of(data["x0"])])
    assert_allclose(ours["x0"].sda.cdf(0.3), expected, rtol=1e-9)


def check_skew_normal(data, ours, theirs):
    direct = ours.location_, ours.scale_, ours.shape_
    actual = definitions.skew_normal_logpdf(definitions.coordinates(data), *direct).sum()
    assert_allclose(ours.log_likelihood_, actual, rtol=1e-9)
    return theirs and ahead("likelihood", ours.selection_["log_likelihood"], theirs, 1e-4)


def check_gaussian(data, ours, _):
    assert_allclose(ours.mean_, definitions.coordinates(data).mean(0), atol=1e-12)


def check_discriminant(data, ours, _):
    assert_allclose(ours.means_[0], definitions.coordinates(data)[::2].mean(0), atol=1e-12)


def check_em_step(data, ours, theirs):
    if theirs is not None:
        return within(1e-9, np.concatenate([np.ravel(x) for x in ours]), theirs)


def check_mixture(data, ours, theirs):
    parameters = ours.weights_, ours.means_, ours.covariances_
    actual = definitions.mixture_logpdf(definitions.coordinates(data), *parameters).sum()
    assert_allclose(ours.log_likelihood_, actual, rtol=1e-9)
    return theirs and ahead("BIC", -ours.bic_, -theirs[0], 1e-4)


def check_robust(data, ours, theirs):
    """The peer keeps two units more, so both fits are judged on their nearest three quarters."""
    y = definitions.coordinates(data)

    def likelihood(mean, covariance):
        nearest = np.argsort(definitions.mahalanobis(y, mean, covariance))[: len(y) - len(y) // 4]
        return definitions.gaussian_likelihood(y[nearest], ours.configuration_)

    found = likelihood(ours.raw_mean_, ours.raw_covariance_)
    assert_allclose(ours.trimmed_log_likelihood_, found, rtol=1e-6)
    if theirs is not None:
        kept = y[np.array(theirs, int) - 1]
        return ahead("likelihood", found, likelihood(kept.mean(0), np.cov(kept.T)), 1e-6)


def check_partition(data, ours, theirs):
    """The inertia is exact, and at most that of the peer's labels."""
    assert_allclose(ours.inertia_, sda.inertia(data, ours.labels_).within, rtol=1e-7)
    if theirs is not None:
        inertia = sda.inertia(data, np.array(theirs)).within
        return ahead("inertia (%)", -100 * ours.inertia_ / inertia, -100, 1e-7)


def check_ward(data, ours, _):
    assert_allclose((ours.linkage_[:, 2] ** 2).sum() / 2, sda.inertia(data).total)


def check_components(data, ours, _):
    scores = ours.transform(data)
    assert_allclose(np.cov(scores.T, bias=True), np.diag(ours.explained_variance_), atol=1e-9)


def check_score(data, ours, _):
    assert_allclose(ours.score(data.iloc[:, 1:], data.iloc[:, 0]), ours.r2_)


def check_records(_, ours, __):
    """The groups' means have the slope 2, and their spreads the slope 1."""
    assert 1.5 < ours.alpha_[0] - ours.beta_[0] < 2


def check_china_mixture(data, ours, theirs):
    assert ours.bic_ <= 13_210
    return check_mixture(data, ours, theirs)


def check_interval_regression(data, ours, theirs):
    check_score(data, ours, None)
    return theirs and within(1e-8, np.column_stack([ours.intercept_, ours.coef_]), theirs)


def check_parquet(data, ours, _):
    pd.testing.assert_series_equal(ours["x0"] == data["x0"], data["x0"].notna())
    return "unchanged"


def like_in_memory(run, attribute):
    def check(folder, ours, _):
        expected = getattr(run(scanned(folder).to_pandas()), attribute)
        return within(1e-7, getattr(ours, attribute), expected, "the fit in memory")

    return check
