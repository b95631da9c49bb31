"""Warm time against units, beside the peers: `python -m benchmarks.scaling` draws a chart."""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

from benchmarks.data import interval_table, table
from benchmarks.jobs import JOBS
from benchmarks.peers import NotInstalled, timed

UNITS = [30, 100, 300, 1000, 10**4, 10**5, 10**6]
# A peer goes on to the next size while it takes less than this many seconds.
PATIENCE = 2
PANELS = {
    "Covariance, own weights": ("3-covariance", table),
    "Regression, own weights": ("4-dsd", table),
    "Skew-Normal fit": ("5-skew-normal", interval_table),
    "k-means, shared weights": ("11-kmeans-shared", lambda n: table(n, shared=True)),
}


def times(job, make):
    ours, theirs = {}, {}
    for n in UNITS:
        job.run(data := make(n)(0))
        ours[n] = timed(job.run, make(n)(1))[0]
        try:
            if max(theirs.values(), default=0) < PATIENCE:
                theirs[n] = max(job.peer(data)[0], 1e-3)  # R's clock counts milliseconds
        except NotInstalled:
            pass
    return pd.DataFrame({"sda_jax": ours, job.peer_name: theirs})


def main():
    figure, axes = plt.subplots(
        1, len(PANELS), figsize=(11, 3.1), sharey=True, layout="constrained"
    )
    for ax, (title, (name, make)) in zip(axes, PANELS.items(), strict=True):
        print(f"{title}\n{(found := times(JOBS[name], make))}")
        for (label, line), style in zip(found.items(), ("o-", "s--"), strict=True):
            ax.loglog(line.dropna(), style, label=label, markersize=4)
        ax.set(title=title, xlabel="units")
        ax.grid(alpha=0.3)
        ax.legend(loc="lower right")
    axes[0].set_ylabel("seconds, warm")
    figure.savefig(Path(__file__).with_name("scaling.png"), dpi=110)


if __name__ == "__main__":
    main()
