"""Checking that the parts of a saved policy fit together, before any of them is used."""

import math
from typing import Any

import numpy as np

from fastvfa.data import ObsEncoding
from fastvfa.offline.improvement.bases import SHARPNESS, Tiles
from fastvfa.offline.improvement.model import Model
from fastvfa.offline.improvement.reading import LARGEST_NUMBER, Reader


def check_parts(model: Model, reader: Reader, tried: Any) -> None:
    """Raise ValueError unless the sizes agree and every number is in its range."""
    _check_reader(reader)
    is_integers = isinstance(tried, np.ndarray) and tried.dtype == np.int64 and tried.ndim == 1
    _require(is_integers and len(tried) and (np.diff(tried, prepend=-1) > 0).all(), "actions")
    _require(len(model.scales) == len(reader.used), "scales")
    for scale in model.scales:
        _require(isinstance(scale.is_category, bool) and len(scale.knots), "scales")
        _numbers(scale.knots, (len(scale.knots),), "scales")
        _numbers(scale.places, scale.knots.shape, "scales", 0, 1)
        _require((np.diff(scale.knots) > 0).all(), "scales")
    _numbers(model.listed, (len(model.listed), len(model.scales)), "states")
    _check_basis(model)
    _check_practice(model, len(tried))
    _check_advantages(model, len(tried))
    _check_departure(model, len(tried))
    # This builds the network and the table of states, which check their own arguments.
    model.chances(np.array([[scale.knots[0] for scale in model.scales]]), None)


def _check_reader(reader: Reader) -> None:
    _indices(reader.shape, 10**9, "shape")
    _require(len(reader.shape) < 32, "shape")
    _indices(reader.encoded, math.prod(reader.shape), "dimensions")
    _indices(reader.used, len(reader.encoded), "dimensions")
    _require(reader.used, "dimensions")
    if (encoding := reader.encoding) is None:
        _require(reader.encoded == list(range(len(reader.encoded))), "dimensions")
        _require(len(reader.encoded) == math.prod(reader.shape), "dimensions")
    else:
        _require(isinstance(encoding, ObsEncoding), "encoding")
        _require(len(encoding.names) == len(reader.encoded), "encoding")
        _require({*encoding.columns} <= {*(reader.logged_columns or ())}, "columns")


def _check_basis(model: Model) -> None:
    basis, scales = model.basis, model.scales
    if isinstance(basis, Tiles):
        _require(bool(basis.grids) and all(basis.grids), "tiles")
        for dimension, across in (side for grid in basis.grids for side in grid):
            _indices([dimension], len(scales), "tiles")
            _indices([across - 1], len(scales[dimension].knots), "tiles")
    else:
        width = len(basis.biases) // len(SHARPNESS) * len(SHARPNESS)
        _numbers(basis.biases, (width,), "network")
        _numbers(basis.weights, (sum(scale.n_inputs for scale in scales), width), "network")
    _numbers(model.value_weights, (sum(basis.group_sizes) + len(model.listed),), "values")


def _check_practice(model: Model, n_actions: int) -> None:
    practice, tiny = model.practice, np.finfo(float).tiny
    n_inputs = sum(scale.n_inputs + (not scale.is_category) for scale in model.scales)
    _require(type(practice.n_inputs) is int and practice.n_inputs == n_inputs, "practice")
    _numbers(practice.weights, (len(practice.weights),), "practice")
    _numbers(practice.factors, (len(model.listed) + 1, n_actions), "practice", tiny)
    for habit in practice.habits:
        _indices([habit.dimension], len(model.scales), "practice")
        _numbers(habit.levels, (max(len(habit.levels), 1),), "practice")
        _numbers(habit.factors, (len(habit.levels) + 1, n_actions), "practice", tiny)


def _check_advantages(model: Model, n_actions: int) -> None:
    fit, size = model.advantages, sum(model.basis.group_sizes)
    listed = max(len(fit.weights), 1), len(model.listed) + 1, n_actions
    _numbers(fit.weights, (listed[0], size + 1, n_actions), "advantages", -1e15, 1e15)
    _numbers(fit.shares, listed, "advantages", 0, 1 + 1e-9)
    _numbers(fit.own_errors, listed, "advantages")
    _numbers(fit.roots, (n_actions, size + 1, size + 1), "advantages", -1e15, 1e15)
    _numbers(fit.size_weights, (size,), "advantages")
    _numbers(np.array([fit.state_variance, fit.least_size]), (2,), "advantages", 0)


def _check_departure(model: Model, n_actions: int) -> None:
    departure = model.departure
    _numbers(np.array([departure.most_ratio]), (1,), "departure", 1)
    _numbers(np.array([departure.step * 1.0]), (1,), "departure", 0, 1)
    if departure.floors is not None:
        _numbers(departure.floors, (n_actions,), "departure", 0, 1)
    if departure.lead is not None:
        _numbers(np.array(departure.lead), (2,), "departure", 0)
        _require(departure.lead[0] < departure.lead[1], "departure")


def _numbers(
    array: Any,
    shape: tuple[int, ...],
    part: str,
    least: float = -LARGEST_NUMBER,
    most: float = LARGEST_NUMBER,
) -> None:
    is_floats = isinstance(array, np.ndarray) and array.dtype in (np.float32, np.float64)
    _require(
        is_floats and array.shape == shape and ((least <= array) & (array <= most)).all(), part
    )


def _indices(numbers: Any, count: int, part: str) -> None:
    is_list = isinstance(numbers, list)
    _require(is_list and all(type(at) is int and 0 <= at < count for at in numbers), part)


def _require(holds: object, part: str) -> None:
    if not holds:
        raise ValueError(f"the policy is damaged, in its {part}")
