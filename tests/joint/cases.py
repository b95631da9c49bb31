"""Records for the tests of joint cells, and slow definitions that share no code with them."""

from functools import cache

import numpy as np
import pandas as pd
from scipy import linalg

import sda_jax as sda

KINDS = np.arange(12) % 2


def joint_of(clouds, weights=None, names="xyzuvw"):
    """A column with a cell for each array of records."""
    frame = pd.DataFrame(np.vstack(clouds), columns=list(names[: clouds[0].shape[1]]))
    units = np.repeat(np.arange(len(clouds)), [len(x) for x in clouds])
    return sda.aggregate(frame, units, joint={"xy": list(frame.columns)}, weights=weights)["xy"]


@cache
def clouds():
    """Units with about the same marginals, whose records correlate at +0.8 or −0.8 by kind."""
    rng, found = np.random.default_rng(0), []
    for kind in KINDS:
        x, noise = rng.normal(size=(2, 700))
        found.append(np.column_stack([x, (1.6 * kind - 0.8) * x + 0.6 * noise]))
    return found


def table():
    return joint_of(clouds()).to_frame()


def covariances(column):
    d = len(column.dtype.components)
    return column.sda.cov().to_numpy().reshape(-1, d, d)


def share(cloud, low, high):
    return ((cloud > low) & (cloud <= high)).all(1).mean()


def sliced(a, b, n_directions=240):
    """The sliced distance between equally many records, on many orthonormal sets of directions."""
    d = a.shape[1]
    sets = np.linalg.qr(np.random.default_rng(0).normal(size=(n_directions, d, d))).Q
    first, second = (np.sort(x @ np.hstack(sets), axis=0) for x in (a, b))
    return np.sqrt(d * np.mean((first - second) ** 2))


def bures(a, b):
    """The distance between the Gaussians with the moments of two sets of records."""
    first, second = ((x - x.mean(0)) / np.sqrt(len(x)) for x in (a, b))
    cross = linalg.svdvals(np.linalg.qr(first).R @ np.linalg.qr(second).R.T).sum()
    shift = np.sum((a.mean(0) - b.mean(0)) ** 2)
    return np.sqrt(shift + np.sum(first**2) + np.sum(second**2) - 2 * cross)
