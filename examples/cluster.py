"""Models of New York's departure hours, on one process or on several that each take some months.

python examples/cluster.py                                                  # one process
python examples/cluster.py --coordinator HOST:PORT --processes 2 --process 0  # and 1
srun python examples/cluster.py --coordinator auto                          # Slurm, Open MPI
"""

import argparse

import jax
import numpy as np

import sda_jax as sda

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--coordinator", help="the address of process 0, or auto")
parser.add_argument("--processes", type=int)
parser.add_argument("--process", type=int)
arguments = parser.parse_args()
if arguments.coordinator:
    address = None if arguments.coordinator == "auto" else arguments.coordinator
    jax.distributed.initialize(
        address,
        arguments.processes,
        arguments.process,
        coordinator_bind_address=address,
        heartbeat_timeout_seconds=30,
        shutdown_timeout_seconds=30,
    )

# Each process reads and aggregates its own records. No unit may span two of them.
flights = sda.datasets.load_flights().dropna()
months = np.array_split(np.arange(1, 13), jax.process_count())[jax.process_index()]
own = flights[flights["date"].dt.month.isin(months)]
hours = sda.aggregate(
    own,
    ["date", "hour", "origin"],
    histograms=["dep_delay", "arr_delay"],
    intervals=["air_time", "distance"],
    bins=8,
)

# From here on, all processes make the same calls, and get the same models.
table = sda.shard(hours)
correlations = sda.corr(table)
regression = sda.DSDRegression().fit(table[["dep_delay"]], table["arr_delay"])
gaussian = sda.IntervalGaussian(min_range=1).fit(table[["air_time", "distance"]])

if jax.process_index() == 0:
    print(correlations.round(4), regression.summary(), gaussian.summary(), sep="\n\n")
