"""Q(λ) on a network, over a batch of environments."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import DTypeLike

from fastvfa import _core
from fastvfa._arguments import Shape, at_least
from fastvfa.actions.levels import Levels
from fastvfa.data import Transitions
from fastvfa.envs.vector import read_num_envs
from fastvfa.features import Features
from fastvfa.learners import defaults, pictures
from fastvfa.learners._docstrings import with_shared_text
from fastvfa.learners.acting import ActionSpace
from fastvfa.learners.network_agent import BatchAgent
from fastvfa.learners.network_input import Convolutions, Labels, LayerNorm
from fastvfa.policies import Exploration
from fastvfa.saving import Setting
from fastvfa.schedules import Decay, Scheduled, read_scheduled

if TYPE_CHECKING:
    import torch

LEARNING_RATE = Decay(3e-3, 1e-4, 50_000)
EPSILON = Decay(1.0, 0.01, 5_000)

FOR_PICTURES = {
    "n_envs": 64,
    "n_steps": 32,
    "batch_size": 128,
    "epochs": 1,
    "lam": 0.65,
    "learning_rate": Decay(1e-3, 0, 1_500_000),
    "epsilon": Decay(1, 0.005, 40_000),
}


@with_shared_text
class PQN(BatchAgent):
    """Q(λ) on a network, over a batch of environments, with no buffer and no target network.

    It takes `n_steps` steps in each of `n_envs` environments, and gives each transition the
    λ-return::

        G = r + γ((1 − λ) max q(s′, ·) + λG′)

    Here G′ is the next transition's return, or the same maximum at the end of the rollout. It then
    fits q(s, a) to G by Adam, in a few shuffled passes, and drops the rollout. Layer normalisation
    keeps that stable. Each step costs far less than one of `DQN`, so choose it where the
    environment is quick.

    The trained network does the exploring. A running average of it gives `q_values`, `act` and
    `weights`. For pictures, `for_env` starts from other defaults than those below.

    Parameters
    ----------
    {obs_shape}
    {n_actions}
    n_envs : int, default 16
        The number of copies that `learn` makes of an environment that is given as an id or a
        function. An environment object is used as it is, whether it is single or a vector.
    n_steps : int, default 32
        The number of steps in a rollout, for each copy. It trains after every ``n_envs * n_steps``
        transitions, however many environments they came from.
    {hidden}
    {convolutions}
    {layer_norm_on}
    {network}
    lam : float, default 0.8
        The λ of the returns, from 0 to 1. A transition that the agent did not choose, in `update`,
        `fit` or `partial_fit`, takes 0, since another policy's later rewards would bias the values.
    {gamma}
    epsilon : float, Anneal or Decay, default Decay(1, 0.01, 5_000)
        The probability of a random legal action. With the default, some random actions are held
        for several steps while learning, and an agent that has learned only from logs is greedy.
        It can be assigned later.
    {exploration}
    learning_rate : float, Anneal or Decay, default Decay(3e-3, 1e-4, 50_000)
        Adam's step size. A schedule counts transitions over the agent's whole life.
    batch_size : int, default 64
        The most transitions in one update.
    epochs : int, default 4
        The number of passes over each rollout.
    {max_grad_norm}
    averaging : int, default 200
        About how many updates the running average of the network spans, or a tenth of the updates
        so far if that is fewer. With 1 there is no averaging.
    {normalize}
    {obs_dtype}
    {labels}
    {device}
    {average_reward}
    {initial_value}
    {action_space}
    {action_start}
    {seed}

    Attributes
    ----------
    {network_attributes}
    updates : int
        The number of gradient steps that it has taken.

    References
    ----------
    Gallici, Fellows, Ellis, Pou, Masmitja, Foerster and Martin (2024). Simplifying deep temporal
    difference learning.

    Peng and Williams (1996). Incremental multi-step Q-learning.

    Examples
    --------
    In a chain of four states, the middle two pay. The best policy goes right (1) in the left half,
    and left (0) in the right half.

    >>> import fastvfa as fv
    >>> agent = fv.PQN.for_env("ChainWalk4-v0", gamma=0.5, seed=0)
    >>> history = agent.learn("ChainWalk4-v0", 20_000)
    >>> agent.act([0, 1, 2, 3], greedy=True).tolist()
    [1, 1, 0, 0]
    """

    _default_epsilon = EPSILON
    _for_small_pictures: ClassVar[dict[str, Any]] = FOR_PICTURES | {
        "convolutions": pictures.SMALL_FILTERS,
        "hidden": (128,),
    }
    _for_large_pictures: ClassVar[dict[str, Any]] = FOR_PICTURES | {
        "network": "conv",
        "device": "auto",
        "learning_rate": 2.5e-4,
        "epochs": 2,
    }
    _for_own_layers: ClassVar[dict[str, Any]] = FOR_PICTURES
    n_envs = Setting[int]()
    n_steps = Setting[int]()
    lam = Setting[float]()
    epochs = Setting[int]()

    def __init__(
        self,
        obs_shape: Shape | Features,
        n_actions: int | None = None,
        *,
        n_envs: int = 16,
        n_steps: int = 32,
        hidden: Sequence[int] = (64, 64),
        convolutions: Convolutions = (),
        layer_norm: LayerNorm = True,
        network: "torch.nn.Module | str | None" = None,
        lam: float = 0.8,
        gamma: float = defaults.GAMMA,
        epsilon: Scheduled = EPSILON,
        exploration: Exploration | None = None,
        learning_rate: Scheduled = LEARNING_RATE,
        batch_size: int = 64,
        epochs: int = 4,
        max_grad_norm: float | None = None,
        averaging: int = 200,
        normalize: bool = True,
        obs_dtype: DTypeLike = np.float32,
        labels: Labels = (),
        device: "str | torch.device | None" = None,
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
        for_rule: dict[str, Any] = {
            "lam": _core.read_number(lam, "lam"),
            "batch_size": _core.read_integer(batch_size, "batch_size"),
            "epochs": _core.read_integer(epochs, "epochs"),
            "averaging": _core.read_integer(averaging, "averaging"),
        }
        self._keep(
            **for_rule,
            n_envs=read_num_envs(n_envs, "n_envs"),
            n_steps=at_least(n_steps, 1, "n_steps"),
            learning_rate=learning_rate,
        )
        options = _core.PqnOptions(
            **for_rule,
            learning_rate=rate,
            rollout_size=min(self.n_envs * self.n_steps, 2**62),
            average_reward=self.average_reward,
        )
        native, generator = self._make_network(source, network, device, max_grad_norm, seed)
        rule = _core.pqn(source, branches, native, options, generator)
        super().__init__(rule, gamma, epsilon, exploration, action_start, seed)

    @property
    def _copies(self) -> int:
        return self.n_envs

    @with_shared_text
    def fit(self, data: Transitions) -> Self:
        """Forget what was learned, and learn from a log of transitions, a rollout at a time.

        Each transition is in one rollout only, so the values need a long log. `DQN` makes better
        use of a short one.

        Parameters
        ----------
        {data}

        Returns
        -------
        {returns_self}
        """
        super().fit(data)
        _core.pqn_train(self)
        return self
