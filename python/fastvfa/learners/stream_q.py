"""Backward-view Q(λ) on a network, which learns from each transition once."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from fastvfa import _core
from fastvfa._arguments import Shape, read_seed
from fastvfa.actions.levels import Levels
from fastvfa.features import Features
from fastvfa.learners import defaults, pictures
from fastvfa.learners._docstrings import with_shared_text
from fastvfa.learners.acting import ActionSpace
from fastvfa.learners.network_agent import NetworkAgent
from fastvfa.learners.network_input import Convolutions, Labels, LayerNorm
from fastvfa.policies import Exploration
from fastvfa.saving import Setting
from fastvfa.schedules import Anneal, Decay, Scheduled, read_scheduled

LEARNING_RATE = Decay(3e-3, 1e-5, 50_000)
EPSILON = Decay(1.0, 0.01, 4_000)

# The share of the weights that do not start at zero.
INITIAL_DENSITY = 0.1


@with_shared_text
class StreamQ(NetworkAgent):
    """Watkins's Q(λ) on a network, with no buffer, no batches and no target network.

    Each transition makes one update, and is then dropped::

        δ = r + γ max q(s′, ·) − q(s, a)
        z ← γλz + ∇q(s, a)        with the old z dropped if a was not greedy
        m ← max(0.99995m, |δz|)   for each weight
        w ← w + αδz / m

    So no step moves a weight by more than α, whatever the error. The network is the native one,
    with layer normalisation, and most of its weights start at zero. Its memory does not grow, and
    every step takes the same time, which suits a robot or another live system.

    The trained network does the exploring. A running average of it gives `q_values`, `act` and
    `weights`. For pictures, `for_env` starts from other defaults than those below.

    Parameters
    ----------
    {obs_shape}
    {n_actions}
    {hidden}
    {convolutions}
    {layer_norm_on}
    lam : float, default 0.8
        The trace's decay λ, from 0 to 1.
    {gamma}
    epsilon : float, Anneal or Decay, default Decay(1, 0.01, 4_000)
        The probability of a random legal action. With the default, some random actions are held
        for several steps while learning, and an agent that has learned only from logs is greedy.
        It can be assigned later.
    {exploration}
    learning_rate : float, Anneal or Decay, default Decay(3e-3, 1e-5, 50_000)
        The step size α. A schedule counts transitions over the agent's whole life.
    averaging : int, default 10_000
        About how many steps the running average of the network spans, or a tenth of the steps so
        far if that is fewer. With 1 there is no averaging.
    normalize : bool, default True
        Whether it standardises the network's inputs, and scales its outputs by the spread of the
        rewards' discounted sum, or by their own size if that is larger. These statistics come from
        the transitions so far.
    {obs_dtype}
    {labels}
    {average_reward}
    {initial_value}
    {action_space}
    {action_start}
    {seed}

    Attributes
    ----------
    {network_attributes}

    References
    ----------
    Elsayed, Vasan and Mahmood (2024). Streaming deep reinforcement learning finally works.

    Examples
    --------
    In a chain of four states, the middle two pay. The best policy goes right (1) in the left half,
    and left (0) in the right half.

    >>> import fastvfa as fv
    >>> agent = fv.StreamQ.for_env("ChainWalk4-v0", gamma=0.5, seed=0)
    >>> history = agent.learn("ChainWalk4-v0", 20_000)
    >>> agent.act([0, 1, 2, 3], greedy=True).tolist()
    [1, 1, 0, 0]
    """

    _default_epsilon = EPSILON
    _for_small_pictures: ClassVar[dict[str, Any]] = {
        "convolutions": pictures.SMALL_FILTERS,
        "hidden": (128,),
        "learning_rate": 3e-4,
        "epsilon": Anneal(1, 0.01, 200_000),
    }
    _for_large_pictures: ClassVar[dict[str, Any]] = _for_small_pictures | {
        "convolutions": pictures.LARGE_FILTERS,
        "hidden": (256,),
    }
    lam = Setting[float]()

    def __init__(
        self,
        obs_shape: Shape | Features,
        n_actions: int | None = None,
        *,
        hidden: Sequence[int] = (64, 64),
        convolutions: Convolutions = (),
        layer_norm: LayerNorm = True,
        lam: float = 0.8,
        gamma: float = defaults.GAMMA,
        epsilon: Scheduled = EPSILON,
        exploration: Exploration | None = None,
        learning_rate: Scheduled = LEARNING_RATE,
        averaging: int = 10_000,
        normalize: bool = True,
        obs_dtype: DTypeLike = np.float32,
        labels: Labels = (),
        average_reward: bool = False,
        initial_value: float | None = None,
        action_space: ActionSpace = None,
        levels: Levels = None,
        action_start: int | None = None,
        seed: int | None = None,
    ) -> None:
        gamma = self._keep_level(gamma, average_reward, initial_value)
        source = self._read_input(obs_shape, obs_dtype, labels)
        self._keep_layers(hidden, convolutions, layer_norm, normalize)
        branches = self._keep_network_actions(n_actions, action_space, levels)
        learning_rate, rate = read_scheduled(learning_rate, "learning_rate")
        self._keep(lam=_core.read_number(lam, "lam"), learning_rate=learning_rate)
        self._keep(averaging=_core.read_integer(averaging, "averaging"))
        network = self._network_options(
            np.random.SeedSequence(read_seed(seed)).generate_state(1).item()
        )
        network.initial_density = INITIAL_DENSITY
        step_size = _core.StepSize(rate, _core.StepKind.absolute)
        options = _core.TdOptions(
            step_size, self.lam, _core.Trace.accumulating, _core.Target.greatest
        )
        rule = _core.stream_q(source, branches, network, options, self.averaging)
        super().__init__(rule, gamma, epsilon, exploration, action_start, seed)
