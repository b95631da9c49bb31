"""The tables in the Parquet files of this folder. None of them may ever change."""

import numpy as np
import pandas as pd

import sda_jax as sda


def every_type():
    columns = {
        "interval": sda.intervals([150, np.nan, -0.5], [200, np.nan, -0.5]),
        "histogram": sda.parse(["{[0, 10[, 1; [10, 10], 0; [20, 60], 2}", "[1, 2]", None]),
        "modal": sda.modal([None, {"São João": 1, "=1+1": 2}, {"007": 1}]),
        "categories": sda.sets([["b", "a"], None, ["NA"]]),
        "numbers": sda.sets([[1, 2.5], [1e-300], None]),
        "number": [0.1, np.nan, 3],
        "count": pd.array([1, None, 2**62], "Int64"),
        "text": ["x", None, ""],
        "ordinal": pd.Categorical(["high", None, "low"], ["low", "middle", "high"], ordered=True),
        "binned": pd.cut([1, 5, 9], [0, 2, 4, 6]),
    }
    units = [
        ["007", "NA", "=1+1"],
        pd.to_datetime(["2013-01-01", "2013-01-02", "2013-01-04"]).as_unit("us"),
    ]
    table = pd.DataFrame(columns, pd.MultiIndex.from_arrays(units, names=["name", "date"]))
    table.attrs["source"] = {"made": ["for", "tests"]}
    return table


def with_records():
    """Every type, and what version 2 adds."""
    grades = sda.modal([{"high": 1, "low": 3}, None, {"low": 1}], counts=[10, 5, 2])
    return every_type().assign(
        counted=sda.parse(["{[0, 1], 1; [2, 3], 2} (n=3, mass=0.75)", "[1, 2]", None]),
        graded=grades.astype(sda.ModalDtype(["low", "middle", "high"], 0.25)),
    )


def with_joint_cells():
    """The table in `joint.parquet`: a cross table with a count, a missing cell, and one box."""
    tables = [[[3, 1], [0, 4]], [[0, 0], [0, 0]], [[0, 1], [0, 0]]]
    edges = {"age": [20, 40, 60], "São.pay": [0, 1, 3]}
    return pd.DataFrame({"joint": sda.joint_histograms(edges, tables, counts=[8, None, None])})
