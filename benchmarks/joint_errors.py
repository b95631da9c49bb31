"""The errors of joint cells against their records: `python -m benchmarks.joint_errors`."""

import numpy as np
import pandas as pd

import sda_jax as sda
from benchmarks.suites.joint import sliced_by_pot

SIZES = [513, 600, 800, 1000, 2000, 5000, 20_000] * 3
N_BOXES, N_PAIRS, N_DIRECTIONS = 400, 12, 96


def simulated(draw, rng):
    """Units that differ in size, and in the location and scale of each component."""
    clouds = [draw(n) for n in SIZES]
    d = clouds[0].shape[1]
    return [x * rng.uniform(0.5, 2, d) + rng.normal(size=d) for x in clouds]


def cases(rng):
    flights = sda.datasets.load_flights().dropna()

    def real(keys, names):
        clouds = [x.to_numpy(float) for _, x in flights.groupby(keys, observed=True)[names]]
        return [x for x in clouds if len(x) > 512]

    def skewed(d):
        return lambda n: rng.gamma(2, size=(n, d)) + rng.normal(size=(n, 1))

    def with_zeros(n):
        return rng.gamma(0.5, size=(n, 2)) * (rng.random((n, 2)) < 0.4)

    return {
        "delays by route": real(["origin", "dest"], ["dep_delay", "arr_delay"]),
        "distance and delay by carrier": real("carrier", ["distance", "dep_delay"]),
        "60% zeros": simulated(with_zeros, rng),
        "log-normal": simulated(lambda n: rng.lognormal(size=(n, 2)), rng),
        **{f"skewed, {d} components": simulated(skewed(d), rng) for d in (2, 3, 4, 6)},
    }


def limits_of(values, at_ties, rng):
    """Two records' values, or the middles of the gaps beside them. Some limits are left open."""
    distinct, limits = np.unique(values), rng.choice(values, 2)
    if not at_ties and len(distinct) > 1:
        middles = (distinct[1:] + distinct[:-1]) / 2
        gaps = np.searchsorted(distinct, limits) - rng.integers(2, size=2)
        limits = middles[np.clip(gaps, 0, len(middles) - 1)]
    return np.where(rng.random(2) < 0.4, [-np.inf, np.inf], np.sort(limits))


def probability_errors(cells, clouds, at_ties, rng):
    """In points, on boxes whose limits come from each of some units in turn."""
    errors = []
    for i in rng.integers(len(clouds), size=N_BOXES):
        low, high = np.transpose([limits_of(values, at_ties, rng) for values in clouds[i].T])
        found = cells.iloc[[i]].sda.probability(dict(enumerate(zip(low, high, strict=True))))
        errors.append(abs(found.item() - ((clouds[i] > low) & (clouds[i] <= high)).all(1).mean()))
    return 100 * np.array(errors)


def distance_errors(cells, clouds, rng):
    """In percent, against POT on the records, with random orthonormal sets of directions."""
    d, ours, errors = clouds[0].shape[1], sda.pairwise_distances(cells).to_numpy(), []
    directions = np.vstack(np.linalg.qr(rng.normal(size=(N_DIRECTIONS // d, d, d))).Q)
    for _ in range(N_PAIRS):
        i, j = rng.choice(len(clouds), 2, replace=False)
        errors.append(abs(ours[i, j] / sliced_by_pot([clouds[i], clouds[j]], directions)[0] - 1))
    return 100 * np.array(errors)


def main():
    rng = np.random.default_rng(0)
    print("Probability between values and at them (95%, most); distance (median, most); pieces")
    for name, clouds in cases(rng).items():
        records = pd.DataFrame(np.vstack(clouds))
        units = np.repeat(np.arange(len(clouds)), [len(x) for x in clouds])
        cells = sda.aggregate(records, units, joint={"x": list(records.columns)})["x"]
        found = [np.quantile(probability_errors(cells, clouds, x, rng), [0.95, 1]) for x in (0, 1)]
        found.append(np.quantile(distance_errors(cells, clouds, rng), [0.5, 1]))
        pieces = np.mean([len(cell.pieces.weight) for cell in cells])
        print(f"{name:32}", *np.round(found, 2), f"{pieces:.0f}", flush=True)


if __name__ == "__main__":
    main()
