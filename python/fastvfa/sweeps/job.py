"""One run of a sweep, as any worker makes it."""

import copy
import inspect
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import gymnasium
import numpy as np

from fastvfa._arguments import Floats, generator_words
from fastvfa._core import DivergenceError
from fastvfa.envs import make, make_vec
from fastvfa.envs.registry import has_native_twin
from fastvfa.interaction import evaluation
from fastvfa.interaction.history import History
from fastvfa.interaction.session import EnvSession
from fastvfa.interaction.training import Training, on_pause
from fastvfa.learners.agent import Agent
from fastvfa.learners.predictor import Predictor
from fastvfa.saving import Saveable
from fastvfa.sweeps.curves import Budget, curve, rate_curve
from fastvfa.sweeps.recordings import can_replay, record
from fastvfa.sweeps.scoring import Score, Scorer
from fastvfa.sweeps.training import Trainer
from fastvfa.sweeps.workers import Shared

type EnvSource = str | Callable[[], Any]
type LearnerSource = type[Agent | Predictor] | Callable[..., Agent | Predictor]


@dataclass(frozen=True)
class Run:
    """The outcome of one run.

    `scores` holds the mean in training, the final score, and then the curve. The first two are −inf
    if the run diverged, whichever way the scores are ranked.

    Without a `score`, they are returns if an episode ended in training. Otherwise they are rewards
    per step, and the final greedy return follows them, since only the whole sweep can tell which of
    the two it will report. The final reward per step is NaN if a greedy episode ended, which shows
    that the task is episodic.
    """

    scores: Floats
    checksum: int  # covers the scores and also the weights, since different runs may score alike


@dataclass(frozen=True, eq=False)
class Job:
    """What the runs of one learner in one environment have in common."""

    learner: LearnerSource
    env: EnvSource
    labels: dict[str, Any]
    budget: Budget
    max_steps: int
    final_episodes: int
    score: Score | None
    policy: Any

    @property
    def _native_id(self) -> str | None:
        return self.env if isinstance(self.env, str) and has_native_twin(self.env) else None

    @contextmanager
    def open_env(self, shared: Shared, purpose: str = "learning") -> Iterator[Any]:
        if self._native_id:
            yield shared.envs.get(self._native_id, purpose)
            return
        env = make(self.env) if isinstance(self.env, str) else self.env()
        try:
            yield env
        finally:
            getattr(env, "close", lambda: None)()

    def make_learner(self, env: Any, settings: dict[str, Any], seed: int) -> Agent | Predictor:
        # A PyTorch module is trained in place, so no two runs may share one.
        own: Any = {
            n: x if isinstance(x, Saveable | float | int) else copy.deepcopy(x)
            for n, x in portable(settings).items()
        }
        source: Any = self.learner
        if isinstance(source, type):
            made = cast(Any, source).for_env(env, **own, seed=seed)
        else:
            made = (
                source(env, seed, **own) if self._seed_by_place else source(env, seed=seed, **own)
            )
        if not isinstance(made, Agent | Predictor):
            raise TypeError(f"learner returned {made!r}; expected an agent or a predictor")
        if not isinstance(source, type):
            # The learner seeds the environment. Runs would not be paired, or even repeatable, if
            # a function left its seed out or had trained it already.
            made._keep(seed=seed)
            made._training = Training()
            made._exchange_generator(generator_words(seed))
        return made

    @cached_property
    def _seed_by_place(self) -> bool:
        return takes(self.learner, "env", "seed")

    def run(self, settings: dict[str, Any], seed: int, shared: Shared) -> Run:
        with shared.brake.running(), self.open_env(shared) as env:
            learner = self.make_learner(env, settings, seed)
            means, points = np.full(2, -np.inf), np.full(len(self.budget.marks), np.nan)
            with suppress(DivergenceError):
                if self.score is None:
                    history = self._train(learner, env, shared, None)
                    means, points = self._returns(learner, env, history, seed)
                else:
                    with self.open_env(shared, "scoring") as other:
                        scorer = Scorer(self.score, other, seed, points)
                        if not self._replay(learner, env, shared, scorer, seed):
                            self._train(learner, env, shared, scorer)
                    means = np.array([(points / len(points)).sum(), points[-1]])
            scores = np.concatenate([means, points])
            return Run(scores, _checksum(learner, scores) if shared.is_kept else 0)

    def _replay(self, learner: Any, env: Any, shared: Shared, scorer: Scorer, seed: int) -> bool:
        """Train on the seed's recorded episodes if that gives the same, and tell whether it did."""
        id, by_episodes = self._native_id, self.budget.unit == "episodes"
        if not (id and by_episodes and self.policy is None and can_replay(learner)):
            return False
        parts = shared.envs.recording(
            id, seed, lambda: record(env, self.budget, self.max_steps, seed)
        )
        for part in parts or ():
            shared.brake.check()
            learner._feed(part, from_scratch=False)
            scorer(learner)
        return parts is not None

    def _train(self, learner: Any, env: Any, shared: Shared, scorer: Scorer | None) -> History:
        trainer = Trainer(learner, self.budget, self.max_steps, scorer)
        # An agent that serves as the policy can play in only one thread at a time.
        options = {} if isinstance(learner, Agent) else {"policy": copy.deepcopy(self.policy)}
        token = on_pause.set(shared.brake.check)
        try:
            if learner._copies == 1 or not isinstance(env, gymnasium.Env):
                return trainer.train(env, progress=False, **options)
            with closing(make_vec(self.env, learner._copies)) as copies:
                return trainer.train(copies, progress=False, **options)
        finally:
            on_pause.reset(token)

    def _returns(self, agent: Any, env: Any, history: History, seed: int) -> tuple[Floats, Floats]:
        returns, marks = history.returns, self.budget.marks
        by_steps = self.budget.unit == "steps"
        ends = history.steps - history._start if by_steps else np.arange(1, len(returns) + 1)
        with EnvSession(env) as session:
            final = evaluation.score(agent, session, self.final_episodes, seed, None)
        if len(returns):
            return np.array([returns.mean(), final.mean]), curve(ends, returns, marks)
        final_rate = final.reward_rate if final.cut_short == len(final.returns) else np.nan
        rates = rate_curve(history, history._start + np.append(0, marks))
        return np.array([history.reward_rate, final_rate]), np.append(rates, final.mean)


def takes(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> bool:
    """Tell whether a call of the function could begin with these arguments."""
    try:
        inspect.signature(function).bind_partial(*arguments, **keywords)
    except TypeError:
        return False
    except ValueError:  # A compiled function may have no signature.
        pass
    return True


def portable(settings: dict[str, Any]) -> dict[str, Any]:
    """Prepare settings for `copy.deepcopy` or for pickling.

    Parameters
    ----------
    settings : dict
        The settings of a run.

    Returns
    -------
    dict
        The settings, with each PyTorch module wrapped so that its copy shares no layer with it.
    """
    torch = sys.modules.get("torch")
    if not (torch and any(isinstance(x, torch.nn.Module) for x in settings.values())):
        return settings
    from fastvfa.learners.torch_head.pickling import PortableModule

    return {
        n: PortableModule(x) if isinstance(x, torch.nn.Module) else x for n, x in settings.items()
    }


def _checksum(learner: Agent | Predictor, scores: Floats) -> int:
    checksum = zlib.crc32(scores.data)
    with suppress(DivergenceError):  # a solver that diverged has no weights
        checksum = zlib.crc32(learner.weights.data, checksum)
    return checksum
