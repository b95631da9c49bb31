"""How many clean Gaussian units are flagged at 2.5%. Run `python -m benchmarks.outliers`."""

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


def main():
    print("| Truth | `configuration` | n = 30 | New | n = 300 | New | n = 3,000 | New |")
    print("| --- " * 8 + "|")
    for case in CASES:
        shares = [f"{share:.1%}" for n in (30, 300, 3000) for share in flagged(n, *case)]
        print(f"| {' | '.join([*case, *shares])} |", flush=True)


if __name__ == "__main__":
    main()
