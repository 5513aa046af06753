"""Deep Q-learning, on the native network or on a PyTorch module."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import DTypeLike

from fastvfa import _core
from fastvfa._arguments import Shape, at_least, one_of, read_frame_stack
from fastvfa.actions.levels import Levels
from fastvfa.data import Transitions
from fastvfa.features import Features
from fastvfa.learners import defaults, pictures
from fastvfa.learners._docstrings import with_shared_text
from fastvfa.learners.acting import ActionSpace
from fastvfa.learners.network_agent import BatchAgent
from fastvfa.learners.network_input import Convolutions, Labels, LayerNorm
from fastvfa.policies import Exploration
from fastvfa.saving import Setting
from fastvfa.schedules import Anneal, Decay, Scheduled, read_scheduled

if TYPE_CHECKING:
    import torch

LEARNING_RATE = Decay(1e-3, 1e-4, 50_000)
EPSILON = Decay(1.0, 0.01, 2_000)
# The default `n_step` for transitions whose actions the agent chose itself.
OWN_N_STEP = 5

# One update for each transition of a small log would stop long before the values converge.
LEAST_FIT_UPDATES = 100_000

FOR_PICTURES = {"batch_size": 32, "train_freq": 4, "target_update_interval": 1_000}


@with_shared_text
class DQN(BatchAgent):
    """Deep Q-learning, from a replay buffer and towards a target network.

    Each update draws a batch of transitions, and takes a step of Adam on the mean loss of δ. With
    q⁻ for the target network, which is a periodic copy of the trained network q::

        a′ = argmax q(sₙ, ·)   or argmax q⁻(sₙ, ·) without `double`
        δ = r₁ + γr₂ + … + γⁿ⁻¹rₙ + γⁿq⁻(sₙ, a′) − q(s, a)

    The trained network does the exploring, in `learn`, `begin` and `step`. A running average of it,
    which is steadier, gives `q_values`, `act` and `weights`. Parameters that Stable-Baselines3 also
    has count the same things here. For pictures, `for_env` starts from other defaults than those
    below.

    Parameters
    ----------
    {obs_shape}
    {n_actions}
    {hidden}
    {convolutions}
    {layer_norm}
    {network}
    {gamma}
    epsilon : float, Anneal or Decay, default Decay(1, 0.01, 2_000)
        The probability of a random legal action. With the default, some random actions are
        held for several steps while learning, the schedule waits where rewards are rare, and an
        agent that has learned only from logs is greedy. It can be assigned later.
    {exploration}
    learning_rate : float, Anneal or Decay, default Decay(1e-3, 1e-4, 50_000)
        Adam's step size. A schedule counts transitions over the agent's whole life.
    batch_size : int, default 64
        The number of transitions in an update.
    buffer_size : int, default 100_000
        The number of recent transitions that are kept for replay. For a log that is given to `fit`
        or `partial_fit`, the buffer grows as needed.
    learning_starts : int, default 1_000
        The number of transitions before the first update. Until then the agent explores at random,
        unless its `weights` were assigned.
    train_freq : int, optional
        It trains each time that every environment has taken this many steps. None means after each
        transition, however many environments there are.
    gradient_steps : int, default 1
        The number of updates each time that it trains. With -1, it makes one for each of the
        transitions since the last time.
    target_update_interval : int, default 500
        The number of transitions between copies to the target network.
    double : bool, default True
        Whether the trained network chooses the action that the target network values, as in Double
        DQN.
    dueling : bool, default False
        Whether the native or "conv" network ends in a state value plus advantages. End a module of
        your own with `fastvfa.torch.Dueling` instead.
    n_step : int, optional
        The number n of rewards in a target. None means 5 where the agent chose the actions, and 1
        for `update`, `fit` and `partial_fit`, where another policy's later rewards would bias the
        values.
    prioritized : bool, default False
        Whether to replay transitions with large errors more often. The priorities have the exponent
        0.6, and the importance weights ``Decay(0.4, 1, 100_000)``.
    loss : {{"squared", "huber"}}, default "squared"
        The loss δ²/2, or Huber's, which grows linearly once the error passes 1. Huber's underrates
        rare large errors.
    {max_grad_norm}
    averaging : int, default 2_000
        About how many updates the running average of the network spans, or a tenth of the updates
        so far if that is fewer. With 1 there is no averaging.
    {normalize}
    {obs_dtype}
    {labels}
    frame_stack : int, default 1
        The number of consecutive frames along an observation's first axis. The buffer then stores
        each frame once. This does not stack the frames for you.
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

    Notes
    -----
    Three things differ from Stable-Baselines3. Schedules and `learning_starts` count over the
    agent's whole life, and do not restart with each `learn`. `max_grad_norm` limits the gradient of
    `loss`, which by default is not Huber's. And `seed` leaves the global generators alone.

    By default there is no limit on the gradient, because a limit underrates rare large errors, as
    Huber's loss does. Where one random step is very costly, as on a cliff, ``n_step=1`` finds a
    bolder policy.

    References
    ----------
    Mnih and others (2015). Human-level control through deep reinforcement learning.

    van Hasselt, Guez and Silver (2016). Deep reinforcement learning with double Q-learning.

    Wang, Schaul, Hessel, van Hasselt, Lanctot and de Freitas (2016). Dueling network architectures
    for deep reinforcement learning.

    Schaul, Quan, Antonoglou and Silver (2016). Prioritized experience replay.

    Examples
    --------
    In a chain of four states, the middle two pay. The best policy goes right (1) in the left half,
    and left (0) in the right half.

    >>> import fastvfa as fv
    >>> agent = fv.DQN.for_env("ChainWalk4-v0", hidden=(32,), gamma=0.5, seed=0)
    >>> history = agent.learn("ChainWalk4-v0", 5_000)
    >>> agent.act([0, 1, 2, 3], greedy=True).tolist()
    [1, 1, 0, 0]
    """

    _default_epsilon = EPSILON
    _for_small_pictures: ClassVar[dict[str, Any]] = FOR_PICTURES | {
        "convolutions": pictures.SMALL_FILTERS,
        "hidden": (128,),
        "layer_norm": True,
    }
    _for_large_pictures: ClassVar[dict[str, Any]] = FOR_PICTURES | {
        "network": "conv",
        "device": "auto",
        "learning_rate": 1e-4,
        "learning_starts": 20_000,
        "target_update_interval": 8_000,
        "epsilon": Anneal(1, 0.01, 250_000),
        "n_step": 3,
    }
    buffer_size = Setting[int]()
    learning_starts = Setting[int]()
    train_freq = Setting[int | None]()
    gradient_steps = Setting[int]()
    target_update_interval = Setting[int]()
    double = Setting[bool]()
    dueling = Setting[bool]()
    n_step = Setting[int | None]()
    prioritized = Setting[bool]()
    loss = Setting[str]()
    frame_stack = Setting[int]()

    def __init__(
        self,
        obs_shape: Shape | Features,
        n_actions: int | None = None,
        *,
        hidden: Sequence[int] = (64, 64),
        convolutions: Convolutions = (),
        layer_norm: LayerNorm = False,
        network: "torch.nn.Module | str | None" = None,
        gamma: float = defaults.GAMMA,
        epsilon: Scheduled = EPSILON,
        exploration: Exploration | None = None,
        learning_rate: Scheduled = LEARNING_RATE,
        batch_size: int = 64,
        buffer_size: int = 100_000,
        learning_starts: int = 1_000,
        train_freq: int | None = None,
        gradient_steps: int = 1,
        target_update_interval: int = 500,
        double: bool = True,
        dueling: bool = False,
        n_step: int | None = None,
        prioritized: bool = False,
        loss: str = "squared",
        max_grad_norm: float | None = None,
        averaging: int = 2_000,
        normalize: bool = True,
        obs_dtype: DTypeLike = np.float32,
        labels: Labels = (),
        frame_stack: int = 1,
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
        counts = {
            "batch_size": batch_size,
            "buffer_size": buffer_size,
            "learning_starts": learning_starts,
            "gradient_steps": gradient_steps,
            "target_update_interval": target_update_interval,
            "averaging": averaging,
        }
        for_rule: dict[str, Any] = {
            **{name: _core.read_integer(count, name) for name, count in counts.items()},
            "train_freq": None if train_freq is None else at_least(train_freq, 1, "train_freq"),
            "frame_stack": read_frame_stack(frame_stack, self._input_shape),
            "double": _core.read_flag(double, "double"),
            "prioritized": _core.read_flag(prioritized, "prioritized"),
        }
        self._keep(
            **for_rule,
            learning_rate=learning_rate,
            dueling=_core.read_flag(dueling, "dueling"),
            n_step=None if n_step is None else _core.read_integer(n_step, "n_step"),
            loss=one_of(loss, _core.Loss.__members__, "loss"),
        )
        options = _core.DqnOptions(
            **for_rule,
            learning_rate=rate,
            n_step=OWN_N_STEP if self.n_step is None else self.n_step,
            n_step_on_logs=n_step is not None,
            loss=_core.Loss[loss],
            average_reward=self.average_reward,
        )
        native, generator = self._make_network(source, network, device, max_grad_norm, seed)
        rule = _core.dqn(source, branches, native, options, generator)
        super().__init__(rule, gamma, epsilon, exploration, action_start, seed)

    def _own_exploration(self, epsilon: Scheduled | None) -> _core.Exploration:
        exploration = super()._own_exploration(epsilon)
        exploration.waits_for_rewards = epsilon is None
        return exploration

    @with_shared_text
    def train(self, updates: int) -> Self:
        """Take more gradient steps on the transitions that the buffer holds.

        Parameters
        ----------
        updates : int
            The number of gradient steps. Unless it is 0, the buffer must not be empty.

        Returns
        -------
        {returns_self}
        """
        _core.dqn_train(self, at_least(updates, 0, "updates"))
        return self

    @with_shared_text
    def fit(self, data: Transitions, *, updates: int = LEAST_FIT_UPDATES) -> Self:
        """Forget what was learned, store a log of transitions, and train on it.

        Every update draws from the whole log. An action that the log almost never takes in a state
        is held below the value of the logged action, because the network could only guess at it.

        Parameters
        ----------
        {data}
        updates : int, default 100_000
            The least number of gradient steps. It takes more if `train_freq` and `gradient_steps`
            call for more on so many transitions.

        Returns
        -------
        {returns_self}

        Notes
        -----
        The order of the log does not matter. From the start of a log until the agent next acts for
        itself, a small classifier learns which actions the log takes in each state. An action is
        held down if it is under 2% as common there as the most common one, and the other values are
        left alone. Nothing can be learned about states that the log never reaches.
        """
        updates = at_least(updates, 0, "updates")
        super().fit(data)
        return self.train(max(updates - self.updates, 0) if len(data) else 0)

    @with_shared_text
    def partial_fit(self, data: Transitions) -> Self:
        """Add transitions to the stored log, and train on the whole of it.

        It takes the gradient steps that `train_freq` and `gradient_steps` call for on the new
        transitions. The native network takes them when its values are next needed, and a PyTorch
        module before the call returns. The log keeps growing, so use `update` for an endless
        stream.

        Parameters
        ----------
        {data}

        Returns
        -------
        {returns_self}
        """
        super().partial_fit(data)
        if self._head:  # the caller can read the module directly, so training cannot wait
            self._settle()
        return self
