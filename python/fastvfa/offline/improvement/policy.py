"""The policy that `improve` returns."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastvfa import _core
from fastvfa._arguments import Floats, Integers, instance_of, read_seed
from fastvfa.data import ObsEncoding, arrays
from fastvfa.data.by_name import cells_by_name, find_name, text_labels
from fastvfa.data.encoded_columns import Flags
from fastvfa.interaction.python_actors import StochasticPolicy
from fastvfa.offline.improvement.consistency import check_parts
from fastvfa.offline.improvement.model import Model
from fastvfa.offline.improvement.reading import Reader
from fastvfa.saving import Saveable, Setting
from fastvfa.saving.protocol import State

ROWS_AT_A_TIME = 16_384
WIDEST_ACTION_RANGE = 100_000


class ImprovedPolicy(Saveable, StochasticPolicy):
    """A policy that keeps the logged practice, except where the log shows something better.

    ``improve`` makes one, and ``load`` opens a saved one. It is stochastic wherever the logged
    policy was and nothing better is known. Its gain is that of following ``probabilities``, which
    ``act``, ``evaluate``, ``collect``, ``estimate_value`` and ``predict_table`` all do.

    Each method takes one observation or a batch. A data frame, a row of one or a dict is read by
    name, and needs only the columns in ``obs_names``. An array is read by position, and needs all
    the columns of the log. An unseen value or an empty cell gives a warning and does not stop it.

    Parameters
    ----------
    learned : dict
        What ``improve`` learned. Its layout is private.
    n_actions, action_start : int
        The actions are the ``n_actions`` integers from ``action_start``.
    action_names : list of str or None
        The names of the actions, if they have them.
    mask_names : list of str or None
        The log's columns that said which actions were allowed. A data frame that has them needs no
        ``mask``.
    gamma : float
        The discount that it was improved for.
    seed : int or None
        The seed of the choices that ``act`` draws.

    See Also
    --------
    improve : Makes one.

    Examples
    --------
    >>> import fastvfa as fv
    >>> policy = fv.improve(fv.collect("ChainWalk4-v0", steps=5_000, seed=0), gamma=0.9).policy
    >>> policy.act([0, 1, 2, 3]).tolist()
    [1, 1, 0, 0]
    >>> policy.probabilities(0).round(2).tolist()
    [0.0, 1.0]
    """

    n_actions = Setting[int]()
    action_start = Setting[int]()
    action_names = Setting[list[str] | None]()
    mask_names = Setting[list[str] | None]()
    gamma = Setting[float]()
    seed = Setting[int | None]()

    _model: Model
    _reader: Reader
    _tried: Integers  # the places of the actions that the log took
    _rng: np.random.Generator

    def __init__(
        self,
        learned: dict[str, Any],
        *,
        n_actions: int,
        action_start: int,
        action_names: list[str] | None,
        mask_names: list[str] | None,
        gamma: float,
        seed: int | None,
    ) -> None:
        if {*instance_of(learned, dict, "learned", "a dict")} != {"model", "reader", "tried"}:
            raise ValueError("learned is not what improve makes; call improve to get a policy")
        self._model, self._reader = Model.from_tree(learned["model"]), Reader(**learned["reader"])
        check_parts(self._model, self._reader, learned["tried"])
        self._tried = learned["tried"]
        n_actions = _core.read_integer(n_actions, "n_actions")
        if not self._tried[-1] < n_actions <= WIDEST_ACTION_RANGE:
            raise ValueError(f"n_actions is {n_actions}, which does not fit what was learned")
        for name, names in (("action_names", action_names), ("mask_names", mask_names)):
            is_text = isinstance(names, list) and all(isinstance(one, str) for one in names)
            if names is not None and (not is_text or len(names) != n_actions):
                raise ValueError(f"{name} must be None or a list of {n_actions} names")
        if abs(action_start := _core.read_integer(action_start, "action_start")) > 2**62:
            raise ValueError(f"action_start is {action_start}; expected at most 2**62 in size")
        if not 0 <= (gamma := _core.read_number(gamma, "gamma")) <= 1:
            raise ValueError(f"gamma must be between 0 and 1, got {gamma}")
        self._settings = {
            "learned": learned,
            "n_actions": n_actions,
            "action_start": action_start,
            "action_names": action_names,
            "mask_names": mask_names,
            "gamma": gamma,
            "seed": read_seed(seed),
        }
        self._rng = np.random.default_rng(self.seed)

    @property
    def obs_names(self) -> list[str] | None:
        """The columns that the policy reads, or None if the log's had no names."""
        return self._reader.encoding.columns if self._reader.encoding else None

    @property
    def obs_encoding(self) -> ObsEncoding | None:
        """How those columns become numbers."""
        return self._reader.encoding

    @property
    def _actions(self) -> range:
        return range(self.action_start, self.action_start + self.n_actions)

    def probabilities(self, obs: Any, mask: ArrayLike | None = None) -> Floats:
        """Find each action's probability.

        Parameters
        ----------
        obs : array-like, row or table
            One observation, or a batch of them.
        mask : array-like of bool, shape (n_actions,) or (n, n_actions), optional
            Which actions are allowed. The others get no probability.

        Returns
        -------
        ndarray of shape (n_actions,) or (n, n_actions)
            The probabilities. Each row sums to 1.
        """
        rows, _, is_single = self._reader.read(obs)
        chances = self._chances(rows, self._read_mask(obs, mask, len(rows)))
        return np.asarray(chances[0]) if is_single else chances

    def act(self, obs: Any, mask: ArrayLike | None = None, *, greedy: bool = False) -> Any:
        """Draw an action from ``probabilities``.

        Parameters
        ----------
        obs : array-like, row or table
            One observation, or a batch of them.
        mask : array-like of bool, shape (n_actions,) or (n, n_actions), optional
            Which actions are allowed.
        greedy : bool, default False
            Whether to take the likeliest action instead. That is another policy, and the estimated
            gain does not apply to it.

        Returns
        -------
        int or ndarray of int of shape (n,)
            The action. ``action_names`` has its name.
        """
        greedy = _core.read_flag(greedy, "greedy")
        if not greedy:
            return self._draw(obs, mask, self._rng)
        return self._numbered(self.probabilities(obs, mask).argmax(axis=-1))

    def q_values(self, obs: Any) -> Floats:
        """Estimate the value of taking each action, and then following the policy.

        These are the estimates that the policy was chosen by. They are pulled towards one another
        where the log says little, and ``act`` does not simply take the largest.

        Parameters
        ----------
        obs : array-like, row or table
            One observation, or a batch of them.

        Returns
        -------
        ndarray of shape (n_actions,) or (n, n_actions)
            The values. An action that the log never took gets the lowest of the others.
        """
        rows, _, is_single = self._reader.read(obs)
        values = self._q_values(rows)
        return np.asarray(values[0]) if is_single else values

    def supported(self, obs: Any) -> Flags:
        """Find which actions the log takes often enough, in such states, to judge them.

        Parameters
        ----------
        obs : array-like, row or table
            One observation, or a batch of them.

        Returns
        -------
        ndarray of bool of shape (n_actions,) or (n, n_actions)
            None is supported in a row with an unknown cell, or far outside the logged range.
        """
        rows, is_doubtful, is_single = self._reader.read(obs)
        flags = self._supported(rows) & ~is_doubtful[:, None]
        return np.asarray(flags[0]) if is_single else flags

    def _mark_unseen(self, encoded: Floats, unknown: Flags) -> Floats:
        """Mark as unknown each cell that is far outside the logged range."""
        reader = self._reader
        assert reader.encoding is not None
        for at, scale in zip(reader.used, self._model.scales, strict=True):
            unknown[:, reader.encoding.sources[at]] |= ~scale.covers(encoded[:, at])
        return encoded

    def _draw(self, obs: Any, mask: Any, rng: np.random.Generator) -> Any:
        return self._numbered(draw(self.probabilities(obs, mask), rng))

    def _numbered(self, places: Any) -> Any:
        return places + self.action_start if np.ndim(places) else int(places) + self.action_start

    def _chances(self, rows: Floats, allowed: Flags | None) -> Floats:
        if allowed is None:
            return self._for_each_action(lambda at: self._model.chances(rows[at], None), rows, 0.0)
        # Where only untried actions are allowed, the log says nothing, so each is as likely.
        tried = allowed[:, self._tried]
        is_known = tried.any(axis=1, keepdims=True)
        tried |= ~is_known
        chances = self._for_each_action(
            lambda at: self._model.chances(rows[at], tried[at]), rows, 0.0
        )
        return np.where(is_known, chances, allowed / allowed.sum(axis=1, keepdims=True))

    def _q_values(self, rows: Floats) -> Floats:
        values = self._for_each_action(lambda at: self._model.q_values(rows[at]), rows, np.inf)
        return np.where(values == np.inf, values.min(axis=1, keepdims=True), values)

    def _supported(self, rows: Floats) -> Flags:
        return self._for_each_action(lambda at: self._model.supported(rows[at]), rows, False)

    def _for_each_action(
        self, compute: Callable[[slice], NDArray[Any]], rows: Floats, untried: float
    ) -> NDArray[Any]:
        """Fill in the tried actions' columns, for a few rows at a time to limit the memory."""
        found = np.full((len(rows), self.n_actions), untried)
        for first in range(0, len(rows), ROWS_AT_A_TIME):
            chunk = slice(first, first + ROWS_AT_A_TIME)
            found[chunk, self._tried] = compute(chunk)
        return found

    def _read_mask(self, obs: Any, mask: ArrayLike | None, count: int) -> Flags | None:
        names = self._settings["mask_names"] or []
        if mask is None and any(find_name(name, text_labels(obs)) for name in names):
            mask = np.stack(cells_by_name(obs, names), axis=-1)
        if mask is None:
            return None
        allowed = arrays.flags(mask, "mask")
        if allowed.shape not in ((self.n_actions,), (count, self.n_actions)):
            raise ValueError(
                f"mask has shape {allowed.shape}; expected a flag for each of the "
                f"{self.n_actions} actions, or a row of them for each observation"
            )
        if not allowed.any(axis=-1).all():
            raise ValueError(f"mask allows no action in row {allowed.any(axis=-1).argmin()}")
        return np.broadcast_to(allowed, (count, self.n_actions))

    def _state(self, data: bool | None = True) -> State:
        return {"generator": self._rng.bit_generator.state}

    def _restore(self, state: State) -> None:
        self._rng.bit_generator.state = state["generator"]

    def __repr__(self) -> str:
        return f"<ImprovedPolicy of {self.n_actions} actions, on {self._reader.columns}>"


def draw(chances: Floats, rng: np.random.Generator) -> Integers:
    """Draw a place along the last axis of each row. One without probability is never drawn."""
    totals = chances.cumsum(axis=-1)
    points = rng.random((*chances.shape[:-1], 1)) * totals[..., -1:]
    return np.asarray((totals <= points).sum(axis=-1))
