"""One run of a sweep, as any worker makes it."""

import copy
import sys
import threading
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import gymnasium
import numpy as np

from fastvfa._arguments import Floats
from fastvfa._core import DivergenceError
from fastvfa.envs import make_vec
from fastvfa.interaction.evaluation import Evaluation, score
from fastvfa.interaction.history import History
from fastvfa.interaction.session import EnvOrId, EnvSession
from fastvfa.interaction.training import on_pause
from fastvfa.learners.agent import Agent
from fastvfa.saving import Saveable
from fastvfa.sweeps.registrations import Registrations

type EnvSource = str | Callable[[], Any]

CURVE_POINTS = 100


class Brake:
    """Stops the runs on this process's threads when a sweep ends, which joblib does not do."""

    def __init__(self) -> None:
        self.applied, self._running, self._changed = False, 0, threading.Condition()

    def __reduce__(self) -> tuple[type[Brake], tuple[()]]:
        return Brake, ()

    @contextmanager
    def running(self) -> Iterator[None]:
        with self._changed:
            self.check()
            self._running += 1
        try:
            yield
        finally:
            with self._changed:
                self._running -= 1
                self._changed.notify_all()

    def check(self) -> None:
        if self.applied:
            raise InterruptedError("the sweep has stopped")

    def apply(self) -> None:
        with self._changed:
            self.applied = True
            self._changed.wait_for(lambda: self._running == 0)


@dataclass(frozen=True)
class Run:
    """The outcome of one run.

    `scores` holds the mean in training, the final greedy mean, and then the curve. They are returns
    if an episode ended in training. Otherwise they are rewards per step, and the final greedy
    return follows them, since only the whole sweep can tell which of the two it will report. The
    final reward per step is NaN if a greedy episode ended, which shows that the task is episodic.
    """

    scores: Floats
    checksum: int  # covers the scores and also the weights, since different runs may score alike

    @property
    def is_per_step(self) -> bool:
        return len(self.scores) > 2 + CURVE_POINTS


@dataclass(frozen=True)
class Job:
    """What every run of a sweep shares."""

    agent_class: type[Agent]
    env: EnvSource
    steps: int
    episodes: int
    is_kept: bool  # whether its runs go into a folder
    token: str = field(default_factory=lambda: uuid.uuid4().hex)  # tells one sweep from another
    brake: Brake = field(default_factory=Brake)
    registrations: Registrations = field(default_factory=Registrations)

    @contextmanager
    def open_env(self) -> Iterator[EnvOrId]:
        if isinstance(self.env, str):
            yield self.env
            return
        env = self.env()
        try:
            yield env
        finally:
            getattr(env, "close", lambda: None)()

    def agent(self, env: EnvOrId, settings: dict[str, Any], seed: int) -> Agent:
        # A PyTorch module is trained in place, so no two runs may share one.
        own: Any = {
            n: x if isinstance(x, Saveable) else copy.deepcopy(x)
            for n, x in portable(settings).items()
        }
        return self.agent_class.for_env(env, **own, seed=seed)

    def run(self, settings: dict[str, Any], seed: int) -> Run:
        with self.brake.running(), self.open_env() as env:
            agent = self.agent(env, settings, seed)
            try:
                history = self._learn(agent, env)
                with EnvSession(env) as session:
                    final = score(agent, session, self.episodes, seed, None)
            except DivergenceError:
                scores = np.array([-np.inf] * 2 + [np.nan] * CURVE_POINTS)
            else:
                scores = _scores(history, final, curve_steps(self.steps))
            return Run(scores, _checksum(agent, scores) if self.is_kept else 0)

    def _learn(self, agent: Agent, env: EnvOrId) -> History:
        token = on_pause.set(self.brake.check)
        try:
            if agent._copies == 1 or not isinstance(env, gymnasium.Env):
                return agent.learn(env, self.steps, progress=False)
            with closing(make_vec(self.env, agent._copies)) as copies:
                return agent.learn(copies, self.steps, progress=False)
        finally:
            on_pause.reset(token)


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


def _scores(history: History, final: Evaluation, marks: Floats) -> Floats:
    if len(history):
        return np.concatenate([[history.returns.mean(), final.mean], curve(history, marks)])
    final_rate = final.reward_rate if final.cut_short == len(final.returns) else np.nan
    rates = rate_curve(history, np.append(0, marks))
    return np.concatenate([[history.reward_rate, final_rate], rates, [final.mean]])


def _checksum(agent: Agent, scores: Floats) -> int:
    checksum = zlib.crc32(scores.data)
    with suppress(DivergenceError):  # a solver that diverged has no weights
        checksum = zlib.crc32(agent.weights.data, checksum)
    return checksum


def curve_steps(steps: int) -> Floats:
    return np.linspace(0, steps, CURVE_POINTS + 1)[1:]


def curve(history: History, marks: Floats) -> Floats:
    """Return the mean return of the episodes that ended between each mark and the one before.

    A mark at which no episode ended repeats the previous value, or is NaN if there is none.
    """
    bins = np.searchsorted(marks, history.steps)
    counts = np.bincount(bins, minlength=len(marks))
    means = np.bincount(bins, history.returns, len(marks)) / np.where(counts, counts, np.nan)
    filled: Floats = means[np.maximum.accumulate(np.where(counts, np.arange(len(marks)), 0))]
    return filled


def rate_curve(history: History, edges: Floats) -> Floats:
    """Return the reward per step between each edge and the next, or NaN outside the history.

    A window of the history that straddles an edge is shared in proportion to its steps.
    """
    steps, totals = history._cumulative()
    widths = np.diff(np.clip(edges, steps[0], steps[-1]))
    rates: Floats = np.diff(np.interp(edges, steps, totals)) / np.where(widths, widths, np.nan)
    return rates
