"""Safe arithmetic, ln Φ, small matrices, sums in blocks, and samples of units."""

from sda_jax.core.numerics.arguments import checked, standard_promotion
from sda_jax.core.numerics.arithmetic import (
    Leaf,
    coarse_and_fine,
    count_of_groups,
    divide,
    einsum,
    floats,
    gather,
    level_tolerance,
    nonnegative,
    prefix_sums,
    raised,
    root,
    unit_weights,
    within_groups,
)
from sda_jax.core.numerics.blocks import fold, means_over_blocks, over_blocks, over_mesh, unit_specs
from sda_jax.core.numerics.layout import at_once, block_size, on_cpu
from sda_jax.core.numerics.linalg import (
    cholesky_factors,
    invert_lower,
    pivot_shortfalls,
    solve,
    times,
)
from sda_jax.core.numerics.meshes import on_automatic_axes
from sda_jax.core.numerics.ranges import inverse_order, sum_over_ranges
from sda_jax.core.numerics.sampling import (
    kmeans_plus_plus,
    part_of_systematic_sample,
    shifted_places,
    systematic_sample,
    units_at,
)
from sda_jax.core.numerics.special import LOG_ROOT_2PI, log_ndtr
from sda_jax.core.numerics.trees import add_up, stack_of_one, stored, take_rows, tree_where

__all__ = [
    "LOG_ROOT_2PI",
    "Leaf",
    "add_up",
    "at_once",
    "block_size",
    "checked",
    "cholesky_factors",
    "coarse_and_fine",
    "count_of_groups",
    "divide",
    "einsum",
    "floats",
    "fold",
    "gather",
    "inverse_order",
    "invert_lower",
    "kmeans_plus_plus",
    "level_tolerance",
    "log_ndtr",
    "means_over_blocks",
    "nonnegative",
    "on_automatic_axes",
    "on_cpu",
    "over_blocks",
    "over_mesh",
    "part_of_systematic_sample",
    "pivot_shortfalls",
    "prefix_sums",
    "raised",
    "root",
    "shifted_places",
    "solve",
    "stack_of_one",
    "standard_promotion",
    "stored",
    "sum_over_ranges",
    "systematic_sample",
    "take_rows",
    "times",
    "tree_where",
    "unit_specs",
    "unit_weights",
    "units_at",
    "within_groups",
]
