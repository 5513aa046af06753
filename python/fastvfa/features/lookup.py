"""A table over listed states."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastvfa import _core
from fastvfa._arguments import Floats, floats
from fastvfa.features.base import Features
from fastvfa.features.binary import OneHot, read_dimensions
from fastvfa.saving import Setting


class Lookup(Features):
    """A table with one feature for each listed state, however the states are numbered.

    A linear learner on these features is the tabular form of its method, as on `OneHot`. A state
    that is not listed gets a spare feature, the last one. Its values stay 0 unless the learner is
    trained on such states, which then all share them.

    Parameters
    ----------
    states : array-like of shape (n, ...)
        The states, each once. They are compared as float64, which tells whole numbers apart up to
        2⁵³.
    ordered : iterable of int, default ()
        The numbers of the dimensions that are quantities rather than names. An unlisted state gets
        the feature of the nearest listed one that differs from it only in these dimensions, if
        there is one. Each is measured as a share of its listed range.

    Notes
    -----
    An unlisted state never stops a batch, and no action is ``supported`` in it. A learner's ``fit``
    and ``partial_fit`` warn if they train the spare feature. Its ``step``, ``update`` and ``learn``
    do not.

    Examples
    --------
    >>> import fastvfa as fv
    >>> stores = fv.Lookup([9041, 17, 320])
    >>> stores.indices([17, 320, 18]).tolist()
    [[1], [2], [3]]
    >>> doses = fv.Lookup([0, 0.25, 0.5], ordered=[0])
    >>> doses(0.3), doses.contains([0.25, 0.3])
    (array([0., 1., 0., 0.]), array([ True, False]))
    """

    states = Setting[Floats]()
    ordered = Setting[list[int]]()

    def __init__(self, states: ArrayLike, *, ordered: Iterable[int] = ()) -> None:
        states = floats(_core.read_rows(states, "states"), "states")
        ordered = read_dimensions(ordered, "ordered")
        super().__init__(_core.lookup(states, ordered), states=states, ordered=ordered)

    def contains(self, obs: Any) -> NDArray[np.bool_]:
        """Find whether an observation, or each in a batch, is one of the listed states.

        Parameters
        ----------
        obs : array-like, tuple or dict
            One observation or a batch, as for `features`. In an `ordered` dimension, a listed
            fraction also counts after it has been rounded to float32.

        Returns
        -------
        ndarray of bool of shape () or (n,)
            Whether each is listed.
        """
        batch = self.indices(obs).shape[:-1]
        rows = _core.read_rows(obs if batch else [obs], "obs")
        return self._lists(rows.reshape(*batch, self._settings["states"][0].size))

    def _lists(self, rows: NDArray[Any]) -> NDArray[np.bool_]:
        """Do as `contains`, for an array with one flattened observation along its last axis."""
        states = self._settings["states"]
        index = self.indices(rows.reshape(-1, *states.shape[1:])).reshape(rows.shape[:-1])
        found = states[np.minimum(index, len(states) - 1)].reshape(rows.shape)
        with np.errstate(over="ignore"):
            same = (rows == found) | ((rows == found.astype(np.float32)) & (found % 1 != 0))
        return np.asarray((index < len(states)) & same.all(axis=-1))

    def _unlisted_numbers(self, rows: NDArray[Any]) -> dict[int, NDArray[np.bool_]]:
        """Flag, for each dimension, the rows whose number there makes their state unlisted.

        If only the combination is new, every dimension is flagged.
        """
        states = self._settings["states"].reshape(self.n_features - 1, -1)
        if rows.shape[-1] != states.shape[1] or not (unlisted := ~self._lists(rows)).any():
            return {}
        new = [unlisted & ~np.isin(rows[..., d], listed) for d, listed in enumerate(states.T)]
        return {d: flags | (unlisted & ~np.any(new, axis=0)) for d, flags in enumerate(new)}


def is_table(features: Features | None) -> bool:
    """Return whether each state has one feature of its own, so that nothing generalises."""
    return isinstance(features, OneHot | Lookup)


def warn_of_pooled_states(features: Features | None, obs: Any) -> None:
    """Warn if a learner has been trained on states that share a `Lookup`'s spare feature."""
    if isinstance(features, Lookup) and len(obs):
        rows = obs.reshape(len(obs), *features._settings["states"].shape[1:])
        if pooled := np.count_nonzero(features.indices(rows) == features.n_features - 1):
            warnings.warn(
                f"{pooled:,} transitions start in states that the Lookup does not list, and all "
                "such states now share their values; make the features from all the data",
                stacklevel=4,
            )
