"""The path of allowances, the choice of τ, and stability selection."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import isotonic_regression, minimize

import sda_jax as sda
from tests.models.regression.frechet.cases import SCORES, frame, noisy_cells, values_of


def sparse_case(n=60, p=6, seed=0):
    """Only x0 and x1 matter, and many fits need repair."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p))
    y = x[:, :1] + rng.normal(0, 0.3, (n, 1)) + np.exp(0.8 * x[:, 1:2]) * SCORES
    return x, np.maximum(y, -2)


def shrunken(x, y, allowances):
    s, n = (x - x.mean(0)) / x.std(0), len(x)
    ridge = allowances[:, None] * s.T @ s / n + np.eye(x.shape[1])
    linear = y.mean(0) + s @ np.linalg.solve(ridge, allowances[:, None] * s.T @ y / n)
    return np.maximum([isotonic_regression(row).x for row in linear], -2)


def test_the_path_minimises_the_error_of_the_repaired_fit():
    x, y = sparse_case()
    path = sda.frechet_path(frame(x), sda.from_quantiles(y), [30, 0.5, 5], bounds=(-2, None))

    def error(allowances):
        return ((shrunken(x, y, allowances) - y) ** 2).mean()

    for tau, found in zip([30, 0.5, 5], path.to_numpy(), strict=True):
        total = {"type": "eq", "fun": lambda each, tau=tau: each.sum() - tau}
        best = minimize(
            error, np.full(6, tau / 6), bounds=[(0, tau)] * 6, constraints=total, tol=1e-12
        )
        assert found.sum() == pytest.approx(tau)
        assert_allclose(found / tau, best.x / tau, atol=3e-3)
    model = sda.FrechetRegression((-2, None), tau=5).fit(frame(x), sda.from_quantiles(y))
    assert_allclose(model.lambda_, path.loc[5], atol=0.01)
    expected = shrunken(x, y, model.lambda_.to_numpy())
    assert_allclose(values_of(model.predict(frame(x))), expected, atol=1e-10)


def test_a_category_has_one_allowance_whichever_level_is_first():
    x, y = sparse_case()
    kinds = np.digitize(x[:, 0], [-0.5, 0.5])
    tables = [frame(x[:, 1:5]).assign(kind=np.array([*names])[kinds]) for names in ("abc", "cab")]
    first, second = (sda.frechet_path(X, sda.from_quantiles(y), [1, 3, 9]) for X in tables)
    assert_allclose(first, second, atol=1e-6)
    assert first["kind"].min() > 0


def test_cross_validation_finds_two_among_more_covariates_than_units():
    x, y = sparse_case(p=70)
    X, column = frame(x), sda.from_quantiles(y)
    model = sda.FrechetRegression(tau="cv").fit(X, column)
    assert model.selected_ == ["x0", "x1"]
    expected = sda.FrechetRegression().fit(X[model.selected_], column)
    assert model.r2_ == pytest.approx(expected.r2_, abs=1e-6)
    assert "pvalue" not in model.summary().coefficients
    for refused in (model.test, model.effects):
        with pytest.raises(ValueError, match="selected on these units"):
            refused()
    noise = noisy_cells(np.random.default_rng(1), np.random.default_rng(2).normal(size=60))
    assert sda.FrechetRegression(tau="cv").fit(X, noise).selected_ == []


def test_stability_is_the_share_of_halves_that_select():
    x, y = sparse_case()
    X, column, taus = frame(x), sda.from_quantiles(y), [0.5, 5, 30]
    found = sda.stability_selection(X, column, taus, n_pairs=2)
    sides = np.random.default_rng(0).permuted(np.tile(np.arange(60) % 2 == 0, (2, 1)), axis=1)
    paths = [sda.frechet_path(X, column, taus, sample_weight=half) for half in [*sides, *~sides]]
    assert_allclose(found, np.mean([path > 0 for path in paths], axis=0))
    assert (found.loc[5, ["x0", "x1"]] == 1).all()


def test_plots_keep_names_as_text():
    x, y = sparse_case()
    X, column = frame(x).rename(columns={"x0": "$x_$"}), sda.from_quantiles(y)
    path, model = sda.frechet_path(X, column, [0.5, 5, 30]), sda.FrechetRegression().fit(X, column)
    for ax, drawn in [
        (sda.plot.selection(path), path["$x_$"]),
        (sda.plot.effects(model, "$x_$"), model.effects().loc["$x_$", "estimate"]),
    ]:
        ax.figure.canvas.draw()
        assert "$x_$" in [text.get_text() for text in ax.get_legend().get_texts()]
        assert any(np.array_equal(line.get_ydata(), drawn) for line in ax.lines)
