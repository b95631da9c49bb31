"""How many clean units and outliers are flagged at 2.5%. Run `python -m benchmarks.outliers`."""

import numpy as np

import sda_jax as sda

UNITS = 30_000
# The true configuration, whose free correlations are 0.5, and the one that is asked for.
CASES = [
    ("C1", "C1"),
    ("C3", "C3"),
    ("C4", "C4"),
    ("C1", "aic"),
    ("C1", "bic"),
    ("C3", "bic"),
    ("C4", "bic"),
]


def flagged(n, truth, configuration, units=UNITS):
    """The shares of the training units and of new units, over tables of `n` units."""
    table = sda.datasets.make_intervals(units, configuration=truth, random_state=1)
    new, shares = sda.datasets.make_intervals(units, configuration=truth, random_state=2), []
    for first in range(0, units, n):
        model = sda.RobustIntervalGaussian(configuration).fit(table.iloc[first : first + n])
        shares.append(
            [model.outliers_.mean(), (model.predict(new.iloc[first : first + n]) < 0).mean()]
        )
    return np.mean(shares, axis=0)


def detected(n, truth, configuration, distance, units=UNITS // 5):
    """The share of outliers that is flagged, if every tenth unit is moved by a true `distance`."""
    table = sda.datasets.make_intervals(units, configuration=truth, random_state=1)
    covariance = sda.IntervalGaussian(truth).fit(table).covariance_
    steps = np.random.default_rng(3).normal(size=(units, len(covariance)))
    moved = np.arange(units) % 10 == 0
    steps *= (moved * distance / np.linalg.norm(steps, axis=1))[:, None]
    shifts, growths = np.hsplit(steps @ np.linalg.cholesky(covariance).T, 2)
    for name, shift, growth in zip(table, shifts.T, growths.T, strict=True):
        cells = table[name].array
        middle, radius = cells.mid + shift, cells.length * np.exp(growth) / 2
        table[name] = sda.intervals(middle - radius, middle + radius)
    found = [
        sda.RobustIntervalGaussian(configuration).fit(table.iloc[first : first + n]).outliers_
        for first in range(0, units, n)
    ]
    return np.concatenate(found)[moved].mean()


def main():
    print("| Truth | `configuration` | n = 30 | New | n = 300 | New | n = 3,000 | New |")
    print("| --- " * 8 + "|")
    for case in CASES:
        shares = [f"{share:.1%}" for n in (30, 300, 3000) for share in flagged(n, *case)]
        print(f"| {' | '.join([*case, *shares])} |", flush=True)
    print("\n| Truth | `configuration` | n = 30: by 6 | By 9 | n = 300: by 6 | By 9 |")
    print("| --- " * 6 + "|")
    for case in CASES:
        shares = [f"{detected(n, *case, distance):.0%}" for n in (30, 300) for distance in (6, 9)]
        print(f"| {' | '.join([*case, *shares])} |", flush=True)


if __name__ == "__main__":
    main()
