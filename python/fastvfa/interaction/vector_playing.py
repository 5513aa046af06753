"""Acting in a vector environment without learning."""

from typing import Any

import numpy as np

from fastvfa import _core
from fastvfa._arguments import Integers, integers
from fastvfa.interaction.stage import Stage
from fastvfa.interaction.vector_env import Pool, Tick


class VectorPlayer:
    """Plays the `chooser` if there is one, or else the agent, or else random legal actions."""

    def __init__(
        self,
        stage: Stage,
        policy: Any,
        chooser: Any,
        greedy: bool,
        seed: int | None,
        own: np.random.SeedSequence,
    ) -> None:
        self._pool, self._stage, self._policy, self._greedy = Pool(stage), stage, policy, greedy
        self._chooser = chooser
        self._seed, self._rng = seed, np.random.default_rng(own)

    def score(self, episodes: int, longest: int) -> dict[str, Any]:
        """In rounds of one episode each: taking the first to end would favour short ones."""
        returns, lengths, cut_short = [], [], 0
        for first in range(0, episodes, self._pool.size):
            tick = self._pool.reset(None if first else self._seed)
            going = np.arange(self._pool.size) < episodes - first
            counted, total, length = going.copy(), np.zeros(len(going)), np.zeros(len(going), int)
            while going.any() and length.max() < longest:
                tick = self._pool.step(self._choose(tick) + self._stage.action_start)
                total[going] += tick.reward[going]
                length += going
                going &= ~tick.ended
            returns.append(total[counted])
            lengths.append(length[counted])
            cut_short += int(going.sum())
        if not np.isfinite(all_returns := np.concatenate(returns)).all():
            raise ValueError("the environments gave a reward that is not a finite number")
        return {"returns": all_returns, "lengths": np.concatenate(lengths), "cut_short": cut_short}

    def record(self, steps: int) -> dict[str, Any]:
        """Columns of transitions, one environment's after another's."""
        tick, ticks, count, masked = self._pool.reset(self._seed), [], 0, False
        legal = np.ones((self._pool.size, self._stage.n_actions), bool)
        while count < steps:
            obs, action = tick.obs, self._choose(tick)
            tick = self._pool.step(action + self._stage.action_start)
            masked |= tick.next_masks is not None
            rows = {
                "env": np.arange(self._pool.size),
                "obs": obs,
                "action": action,
                **{
                    name: getattr(tick, name)
                    for name in ("reward", "next_obs", "terminated", "truncated")
                },
                "next_mask": legal if tick.next_masks is None else tick.next_masks,
            }
            ticks.append({name: column[tick.stepped] for name, column in rows.items()})
            count += tick.stepped.sum()
        columns = {
            name: np.concatenate([each[name] for each in ticks])[:steps] for name in ticks[0]
        }
        order = np.argsort(columns["env"], kind="stable")
        columns = {name: column[order] for name, column in columns.items()}
        last = np.diff(columns["env"], append=-1) != 0
        columns["truncated"] |= last & ~columns["terminated"]
        return columns if masked else columns | {"next_mask": np.empty(0, bool)}

    def _choose(self, tick: Tick) -> Integers:
        """Indices of actions."""
        actions, acting, first = (
            np.zeros(self._pool.size, int),
            tick.acting,
            self._stage.action_start,
        )
        masks = None if tick.masks is None else tick.masks[acting]
        if self._policy is not None and self._chooser is None:
            seed = int(self._rng.integers(2**63))
            actions[acting] = _core.play_rows(
                self._policy, tick.obs[acting], masks, self._greedy, seed
            )
        elif self._chooser is None:
            draws = 1 + self._rng.random((acting.sum(), self._stage.n_actions))
            actions[acting] = (draws if masks is None else draws * masks).argmax(axis=1)
        else:
            seen = [
                obs for obs, acts in zip(self._pool.observations(), acting, strict=True) if acts
            ]
            actions[acting] = (
                integers(
                    [*map(self._chooser, seen, [None] * len(seen) if masks is None else masks)],
                    "the policy's action",
                )
                - first
            )
            if (bad := (actions < 0) | (actions >= self._stage.n_actions)).any():
                last = first + self._stage.n_actions - 1
                raise ValueError(
                    f"the policy's action is {actions[bad][0] + first}; expected {first} to {last}"
                )
        return actions
