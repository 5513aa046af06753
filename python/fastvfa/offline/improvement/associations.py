"""Classical tests of whether a dimension matters, for the effects that small trees miss."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fastvfa._arguments import Floats
from fastvfa.offline.evaluation.decisions import Decisions

# A test passes at this many standard errors, which chance gives about once in two million times.
SURE = 5

# A joint regression needs this many transitions for each dimension.
ROWS_PER_DIMENSION, MOST_JOINT = 5, 500

# Values recur if there are this many transitions for each. They are then compared as names.
ROWS_PER_LEVEL, FEWEST_LEVELS = 3, 20

# A column with up to this many values has a term for each. So do this many of any categories.
MOST_TERMS = 12

# The fitted size of an error is kept above this share of the mean size.
LEAST_SIZE = 0.3


def linear_effects(log: Decisions, columns: Floats, targets: Floats) -> NDArray[np.bool_]:
    """Return which columns surely have a slope in a regression of any target on them all.

    This finds a score that adds up many weak columns, and a flag that is rarely set.
    """
    columns, targets = _standardised(columns), _standardised(targets)
    rows, width = columns.shape
    if width <= min(rows / ROWS_PER_DIMENSION, MOST_JOINT):
        # The ridge lets columns that are copies of one another share their slope.
        gram = (columns.T @ columns).astype(float) + 1e-3 * rows * np.eye(width)
        weights = columns @ np.linalg.inv(gram).astype(np.float32)
        slopes = weights.T @ targets
        residuals = targets - columns @ slopes
    else:
        weights, residuals = columns / rows, targets
        slopes = weights.T @ targets
    is_sure, sizes = np.zeros(width, bool), np.square(weights).sum(axis=0)
    for slope, residual in zip(slopes.T, residuals.T, strict=True):
        # Transitions of one episode are alike, so the variance is also found by whole blocks.
        by_block = sparse.csr_array((residual, (log.block, np.arange(rows)))) @ weights
        variances = np.maximum(np.square(by_block).sum(axis=0), sizes * residual.var())
        is_sure |= (slope**2 > SURE**2 * variances) & (np.abs(slope) > 1e-3)
    return is_sure


def interactions(
    log: Decisions, columns: Floats, is_category: list[bool], surprises: Floats, errors: Floats
) -> NDArray[np.bool_]:
    """Return which columns surely change what an action does to the TD error, or to the ending.

    An outcome times the unpredictable part of an action has a mean in proportion to that action's
    effect (Robinson 1988), so these products are regressed on the columns. Each error is divided by
    its usual size, since the few states with the largest stakes would otherwise drown the rest.
    """
    parts = [_terms(x, kind) for x, kind in zip(columns.T, is_category, strict=True)]
    owners = np.repeat(range(len(parts)), [len(part) for part in parts])
    terms = _standardised(np.concatenate(parts).T)
    ends, sizes = log.discount == 0, np.abs(errors)
    usual_ends, usual_sizes = _fitted(terms, np.column_stack([ends, sizes])).T
    outcomes = (
        errors / np.maximum(usual_sizes, LEAST_SIZE * sizes.mean() + 1e-300),
        ends - usual_ends,
    )
    targets = np.hstack([surprises * outcome[:, None] for outcome in outcomes])
    return np.isin(range(len(parts)), owners[linear_effects(log, terms, targets)])


def driven_by(surprises: Floats, changes: Floats) -> NDArray[np.bool_]:
    """Return which columns surely change with the action, given its unpredictable part."""
    changes, surprises = _standardised(changes), _standardised(surprises)
    totals, variances = surprises.T @ changes, np.square(surprises).T @ np.square(changes)
    return np.asarray((totals**2 > SURE**2 * variances).any(axis=0))


def differ_by_level(column: Floats, surprises: Floats) -> bool:
    """Return whether the actions surely differ among a column's many values, as among ids."""
    if (column[:1000] % 1).any():
        return False
    _, level, counts = np.unique(column, return_inverse=True, return_counts=True)
    if not FEWEST_LEVELS <= len(counts) <= len(column) / ROWS_PER_LEVEL:
        return False
    for surprise in surprises.T:
        # By chance, the products of pairs of surprises within a level add up to about zero.
        sums, squares = np.bincount(level, surprise), np.bincount(level, surprise**2)
        variance = 2 * (squares**2 - np.bincount(level, surprise**4)).sum()
        if (sums**2 - squares).sum() > 2 * SURE * np.sqrt(max(variance, 0)) + 1e-6 * len(column):
            return True
    return False


def _terms(column: Floats, is_category: bool) -> NDArray[Any]:
    """Return a row for each term of a column: flags of its values, or its rank and that squared."""
    levels, counts = np.unique(column, return_counts=True)
    if is_category or len(levels) <= MOST_TERMS:
        commonest = levels[np.argsort(-counts, kind="stable")[:MOST_TERMS]]
        return np.asarray(column == commonest[:, None], np.float32)
    ranks = np.empty(len(column), np.float32)
    ranks[np.argsort(column)] = np.repeat(
        (counts.cumsum() - counts / 2) / len(column) - 0.5, counts
    )
    return np.array([ranks, ranks**2])


def _fitted(terms: Floats, targets: Floats) -> Floats:
    """Return a regression's fit of the targets, or their means if there are too many terms."""
    (rows, width), means = terms.shape, targets.mean(axis=0)
    if width > min(rows / ROWS_PER_DIMENSION, MOST_JOINT):
        return np.broadcast_to(means, targets.shape)
    gram = (terms.T @ terms).astype(float) + 1e-3 * rows * np.eye(width)
    slopes = np.linalg.solve(gram, terms.T @ (targets - means).astype(np.float32))
    return np.asarray(means + terms @ slopes.astype(np.float32))


def _standardised(columns: Floats) -> NDArray[Any]:
    centred = columns - columns.mean(axis=0)
    return np.asarray(centred / (centred.std(axis=0) + 1e-300), np.float32)
