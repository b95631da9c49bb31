"""The types of variable, and the ragged columns that hold their cells. See `types/base.py`."""

from sda_jax.variables.alignment import is_name, per_row
from sda_jax.variables.arguments import Bounds, Limits, OnInvalid
from sda_jax.variables.arrays.extension import RaggedDtype
from sda_jax.variables.arrays.histogram import (
    Histogram,
    HistogramArray,
    HistogramDtype,
    bins_of_scalars,
)
from sda_jax.variables.arrays.labels import labels_of, weight_matrix, weights_by_value
from sda_jax.variables.arrays.modal import (
    Modal,
    ModalArray,
    ModalDtype,
    clean_modal,
    order_and_scale,
)
from sda_jax.variables.arrays.ragged import Ragged
from sda_jax.variables.arrays.sets import (
    CategorySet,
    CategorySetArray,
    CategorySetDtype,
    NumberSet,
    NumberSetArray,
    NumberSetDtype,
    clean_set,
)
from sda_jax.variables.batches import (
    PaddedBatch,
    common_grid,
    flat_bins,
    flat_size,
    padded_batches,
    padded_cells,
    per_cell,
    shared_partition,
    shared_weights,
    span_of,
    tidy,
)
from sda_jax.variables.centres import Members
from sda_jax.variables.column import Column, require_components
from sda_jax.variables.constructors import (
    histograms,
    interval_array,
    intervals,
    modal,
    one_bin_each,
    sets,
)
from sda_jax.variables.errors import CellNamer, cell_namer, label, refuse, refuse_missing
from sda_jax.variables.joint.array import Joint, JointArray, JointDtype
from sda_jax.variables.joint.batches import per_joint_cell, with_components
from sda_jax.variables.joint.centres import marginals_of
from sda_jax.variables.joint.checks import component_names, position_of
from sda_jax.variables.joint.cross_tables import joint_histograms
from sda_jax.variables.joint.merging import cells_of_records
from sda_jax.variables.notation.reading import is_number, looks_like_cell, notation_of
from sda_jax.variables.notation.writing import exactly, write_label, write_range
from sda_jax.variables.quantiles import from_quantiles
from sda_jax.variables.registry import column_of, is_notation, known_types, parse, type_of
from sda_jax.variables.sums import quantile_sums, run_size
from sda_jax.variables.types.base import Entry, VariableType, common_type
from sda_jax.variables.types.basis import RESOLUTION, Basis
from sda_jax.variables.types.category import CATEGORY
from sda_jax.variables.types.category_set import CATEGORY_SET
from sda_jax.variables.types.description import Description
from sda_jax.variables.types.histogram import HISTOGRAM
from sda_jax.variables.types.interval import INTERVAL
from sda_jax.variables.types.joint import JOINT
from sda_jax.variables.types.modal import MODAL
from sda_jax.variables.types.number import NUMBER
from sda_jax.variables.types.number_set import NUMBER_SET
from sda_jax.variables.types.numeric import QuantileBasis, ends, rescaled, tail_levels
from sda_jax.variables.validation import (
    EPS,
    LARGEST,
    RECORD_FIELDS,
    as_floats,
    check_edges,
    check_levels,
    checked_limits,
    clean,
    holds_durations,
    in_order,
    numbers,
    with_normalized_weights,
    with_repeated_records,
)

__all__ = [
    "CATEGORY",
    "CATEGORY_SET",
    "EPS",
    "HISTOGRAM",
    "INTERVAL",
    "JOINT",
    "LARGEST",
    "MODAL",
    "NUMBER",
    "NUMBER_SET",
    "RECORD_FIELDS",
    "RESOLUTION",
    "Basis",
    "Bounds",
    "CategorySet",
    "CategorySetArray",
    "CategorySetDtype",
    "CellNamer",
    "Column",
    "Description",
    "Entry",
    "Histogram",
    "HistogramArray",
    "HistogramDtype",
    "Joint",
    "JointArray",
    "JointDtype",
    "Limits",
    "Members",
    "Modal",
    "ModalArray",
    "ModalDtype",
    "NumberSet",
    "NumberSetArray",
    "NumberSetDtype",
    "OnInvalid",
    "PaddedBatch",
    "QuantileBasis",
    "Ragged",
    "RaggedDtype",
    "VariableType",
    "as_floats",
    "bins_of_scalars",
    "cell_namer",
    "cells_of_records",
    "check_edges",
    "check_levels",
    "checked_limits",
    "clean",
    "clean_modal",
    "clean_set",
    "column_of",
    "common_grid",
    "common_type",
    "component_names",
    "ends",
    "exactly",
    "flat_bins",
    "flat_size",
    "from_quantiles",
    "histograms",
    "holds_durations",
    "in_order",
    "interval_array",
    "intervals",
    "is_name",
    "is_notation",
    "is_number",
    "joint_histograms",
    "known_types",
    "label",
    "labels_of",
    "looks_like_cell",
    "marginals_of",
    "modal",
    "notation_of",
    "numbers",
    "one_bin_each",
    "order_and_scale",
    "padded_batches",
    "padded_cells",
    "parse",
    "per_cell",
    "per_joint_cell",
    "per_row",
    "position_of",
    "quantile_sums",
    "refuse",
    "refuse_missing",
    "require_components",
    "rescaled",
    "run_size",
    "sets",
    "shared_partition",
    "shared_weights",
    "span_of",
    "tail_levels",
    "tidy",
    "type_of",
    "weight_matrix",
    "weights_by_value",
    "with_components",
    "with_normalized_weights",
    "with_repeated_records",
    "write_label",
    "write_range",
]
