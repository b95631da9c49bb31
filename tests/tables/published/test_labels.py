"""The labels of classes, as offices print them."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sda_jax.tables.published.labels import class_limits

INF = np.inf


@pytest.mark.parametrize(
    ("labels", "edges"),
    [
        ("Less than $10,000|$10,000 to $14,999|$15,000 or more", [-INF, 1e4, 15e3, INF]),
        ("Under 5000|5,000 - 20,000|20,000 and over", [-INF, 5e3, 2e4, INF]),
        ("<5k|5k–20k|20k+", [-INF, 5e3, 2e4, INF]),
        ("0-500|500-1k|1-20K|20k-1.5M|>1.5M", [0, 500, 1e3, 2e4, 15e5, INF]),
        ("5k-9k|10k-14k", [5e3, 1e4, 15e3]),
        ("£1m to under £5m|£5 million and above", [1e6, 5e6, INF]),
        ("0-5 m|5-10 m", [0, 5, 10]),
        ("0-4|5-9|10+", [0, 5, 10, INF]),
        ("0_4|5_9", [0, 5, 10]),
        ("1-10|11-20|over 20", [1, 11, 21, INF]),
        ("Up to 4|5 through 9", [-INF, 5, 10]),
        (
            "Under 1 year|1 and 2 years|3 years|4 to 84 years|85 years and over",
            [-INF, 1, 3, 4, 85, INF],
        ),
        ("AGED 16 - 24|Aged 25 -34|  aged 35+ ", [16, 25, 35, INF]),
        ("18.5–24.9|25.0–29.9|≥30", [18.5, 25, 30, INF]),
        ("0,5 – 1,5|1,5 – 2", [0.5, 1.5, 2]),
        ("500 to 1.499|1.500 to 1.999", [500, 1500, 2000]),
        ("0.125-0.250|0.250-1.000", [0.125, 0.25, 1]),
        ("10\u202f000 € - 20\u202f000 €|20 000 € or more", [1e4, 2e4, INF]),
        ("CHF 10'000–20'000|CHF 20'000+", [1e4, 2e4, INF]),
        ("₹50,000 to ₹1,00,000|More than ₹1,00,000", [5e4, 1e5, INF]),
        ("US$5 but less than US$10|at least US$10", [5, 10, INF]),
        ("below -10|-10 to -5|−5–0|0-5", [-INF, -10, -5, 0, 5]),
        ("-10--5|-5 - -1", [-10, -5, -1]),
        ("[-inf, 0)|[0,100)|[100, 1e3[|]1e3; +Inf]", [-INF, 0, 100, 1000, INF]),
        ("0-<5%|5-<10%", [0, 5, 10]),
        ("between 1 and 2 ms|2ms to 4ms", [1, 2, 4]),
    ],
)
def test_touching_classes(labels, edges):
    lower, upper = class_limits(labels.split("|"))
    assert (list(lower), list(upper)) == (edges[:-1], edges[1:])


@pytest.mark.parametrize(
    ("labels", "lower", "upper"),
    [
        (["0-4", "5-9", "20-29"], [0, 5, 20], [4, 9, 29]),
        (["5-9", "0-4"], [5, 0], [10, 5]),
        ([1, 2, "3+"], [1, 2, 3], [1, 2, INF]),
        (pd.interval_range(0.0, 2.5, 2), [0, 1.25], [1.25, 2.5]),
        (pd.IntervalIndex.from_breaks([0, 1, 2]), [0, 1], [1, 2]),
    ],
)
def test_other_classes(labels, lower, upper):
    assert [list(x) for x in class_limits(labels)] == [lower, upper]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("0-4|Total", "'Total' holds totals"),
        ("0-4|All ages", "'All ages' holds totals"),
        ("0-4|Not stated", "'Not stated' cannot be read"),
        ("0-4|Unnamed: 3", "cannot be read"),
        ("0-4|5-9-14", "'5-9-14' cannot be read"),
        ("0-4|" + "9" * 10**5, "cannot be read"),
        ("0-9|5-14", "'0-9' and '5-14' overlap"),
        ("65+|85+", "overlap"),
        ("3|3.0", "overlap"),
        ("9-5", "ends before it starts"),
        ("0-30 minutes|30 minutes to 1 hour", "one unit"),
        ("under 10.000|10.000 to 14.999", "decimals or thousands"),
        ("1,5-2|2-2.5", "group their digits"),
    ],
    ids=lambda x: x[:20],
)
def test_faults_are_named(labels, message):
    with pytest.raises(ValueError, match=message):
        class_limits(labels.split("|"))


@given(
    st.lists(
        st.integers(-(10**7), 10**7).map(lambda x: 2 * x), min_size=3, max_size=6, unique=True
    ),
    st.sampled_from(["{:,} to {:,}", "${} – ${}", "{}-{} years", "[{}, {}]"]),
)
def test_whole_numbers_leave_no_gap(edges, form):
    edges = sorted(edges)
    lower, upper = class_limits(form.format(a, b - 1) for a, b in itertools.pairwise(edges))
    assert (list(lower), list(upper)) == (edges[:-1], edges[1:])
