"""Deep Q-learning, on the native network or on a PyTorch module."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import DTypeLike

from fastvfa import _core
from fastvfa._arguments import (
    Shape,
    at_least,
    generator_words,
    import_extra,
    one_of,
    read_frame_stack,
    read_seed,
    read_shape,
)
from fastvfa.actions.levels import Levels
from fastvfa.data import Transitions
from fastvfa.features import Features
from fastvfa.interaction.session import EnvSession
from fastvfa.learners import defaults
from fastvfa.learners._docstrings import with_shared_text
from fastvfa.learners.acting import ActionSpace
from fastvfa.learners.agent import Agent
from fastvfa.learners.network_input import Labels, OnNetwork, input_for
from fastvfa.policies import Exploration
from fastvfa.saving import Setting, State
from fastvfa.schedules import Decay, Scheduled, read_scheduled

if TYPE_CHECKING:
    import torch

    from fastvfa.learners.torch_head.head import TorchHead

LEARNING_RATE = Decay(1e-3, 1e-4, 50_000)
EPSILON = Decay(1.0, 0.01, 2_000)
# The default `n_step` for transitions whose actions the agent chose itself.
OWN_N_STEP = 5

# One update for each transition of a small log would stop long before the values converge.
LEAST_FIT_UPDATES = 100_000


@with_shared_text
class DQN(OnNetwork, Agent):
    """Deep Q-learning, from a replay buffer and towards a target network.

    Each update draws a batch of transitions, and takes a step of Adam on the mean loss of δ. With
    q⁻ for the target network, which is a periodic copy of the trained network q::

        a′ = argmax q(sₙ, ·)   or argmax q⁻(sₙ, ·) without `double`
        δ = r₁ + γr₂ + … + γⁿ⁻¹rₙ + γⁿq⁻(sₙ, a′) − q(s, a)

    The trained network does the exploring, in `learn`, `begin` and `step`. A running average of it,
    which is steadier, gives `q_values`, `act` and `weights`. Parameters that Stable-Baselines3 also
    has count the same things here.

    Parameters
    ----------
    {obs_shape}
    {n_actions}
    {hidden}
    network : torch.nn.Module or "conv", optional
        A module that maps a float32 batch of unscaled observations to a row of action values for
        each, or "conv" for a convolutional network on images. Both need PyTorch. None means the
        native multilayer perceptron, which does not.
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
    max_grad_norm : float, optional
        The norm to which a larger gradient is scaled down. None means no limit.
    averaging : int, default 2_000
        About how many updates the running average of the network spans, or a tenth of the updates
        so far if that is fewer. With 1 there is no averaging.
    {normalize}
    {obs_dtype}
    {labels}
    frame_stack : int, default 1
        The number of consecutive frames along an observation's first axis. The buffer then stores
        each frame once. This does not stack the frames for you.
    device : str or torch.device, optional
        Where to move a PyTorch network. "auto" takes a GPU if there is one, and None leaves the
        module where it is. The native network runs on the CPU.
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

    _head: "TorchHead | None"
    _is_linear = _can_be_optimistic = False
    _default_epsilon = EPSILON
    learning_rate = Setting[Scheduled]()
    batch_size = Setting[int]()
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
    max_grad_norm = Setting[float | None]()
    averaging = Setting[int]()
    frame_stack = Setting[int]()

    def __init__(
        self,
        obs_shape: Shape | Features,
        n_actions: int | None = None,
        *,
        hidden: Sequence[int] = (64, 64),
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
        self._keep_actions(n_actions, action_space, levels)
        at_least(self.n_actions, 1, "n_actions")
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
            hidden=read_shape(hidden, "hidden"),
            learning_rate=learning_rate,
            dueling=_core.read_flag(dueling, "dueling"),
            n_step=None if n_step is None else _core.read_integer(n_step, "n_step"),
            loss=one_of(loss, _core.Loss.__members__, "loss"),
            max_grad_norm=_read_norm(max_grad_norm),
            normalize=_core.read_flag(normalize, "normalize"),
        )
        options = _core.DqnOptions(
            **for_rule,
            learning_rate=rate,
            n_step=OWN_N_STEP if self.n_step is None else self.n_step,
            n_step_on_logs=n_step is not None,
            loss=_core.Loss[loss],
            average_reward=self.average_reward,
        )
        for_network, for_buffer = np.random.SeedSequence(read_seed(seed)).spawn(2)
        device = None if device is None else str(device)
        native = self._make_network(source, network, device, for_network.generate_state(1).item())
        branches = self._grid.branches if self._grid else [self.n_actions]
        rule = _core.dqn(source, branches, native, options, generator_words(for_buffer))
        super().__init__(rule, gamma, epsilon, exploration, action_start, seed)

    def _make_network(
        self, source: _core.NetworkInput, network: Any, device: str | None, seed: int
    ) -> _core.QNetwork:
        shape, limit = self._input_shape, self.max_grad_norm or math.inf
        if network is None:
            if device not in (None, "cpu"):
                raise ValueError(
                    f"device is {device!r}, but the native network runs on the CPU; pass "
                    "a torch.nn.Module as network"
                )
            self._head = None
            self._keep(network=None, device="cpu")
            mlp = _core.MlpOptions(self.hidden, self.normalize, self.dueling, seed)
            mlp.starts_at_zero = self.initial_value is not None
            return _core.native_q_network(source, self.n_actions, mlp, limit)
        if self.initial_value is not None:
            raise ValueError(
                "initial_value needs the native network; set the last bias of your module instead"
            )
        import_extra("torch", "torch")
        from fastvfa.learners.torch_head.head import TorchHead, read_module

        module = read_module(network, shape, self._settings, seed)
        self._head = TorchHead(module, shape, self.n_actions, device, limit, seed)
        self._keep(network=network if isinstance(network, str) else module, device=device)
        return _core.python_q_network(self._head, source, self.n_actions)

    def _own_exploration(self, epsilon: Scheduled | None) -> _core.Exploration:
        exploration = super()._own_exploration(epsilon)
        exploration.holds_actions = exploration.waits_for_rewards = epsilon is None
        return exploration

    @classmethod
    def _input_for(
        cls, session: EnvSession, features: Features | None, settings: dict[str, Any]
    ) -> Any:
        if features is not None:
            return features
        obs_shape, found = input_for(session)
        settings |= found | settings
        return obs_shape

    @property
    def network(self) -> "torch.nn.Module | None":
        """The PyTorch module that gives the values, or None for the native network."""
        return self._head.module if self._head else None

    @property
    def device(self) -> str:
        """The device on which the network runs, such as "cpu" or "cuda:0"."""
        return str(self._head.device) if self._head else "cpu"

    @property
    def updates(self) -> int:
        """The number of gradient steps that it has taken."""
        return _core.dqn_updates(self)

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

    def to_torch(self) -> "torch.nn.Module":
        """Export the network as a new PyTorch module.

        This needs PyTorch, and works for the native network too.

        Returns
        -------
        torch.nn.Module
            A module that maps a float32 batch of the network's inputs to the agent's `q_values`.
            With a feature map or `labels`, those inputs are the encoded observations.
        """
        import_extra("torch", "torch")
        from fastvfa.learners.torch_head.modules import perceptron

        if self._head:
            return self._head.export()
        return perceptron(
            self.weights, self._input_shape, self.hidden, self.n_actions, self.dueling
        )

    def __reduce__(self) -> Any:
        construct, (kind, settings, version), state = super().__reduce__()
        if self._head and settings["network"] != "conv":
            from fastvfa.learners.torch_head.pickling import PortableModule

            # The copy of the module is already on the module's device, so it need not be moved.
            settings = settings | {"network": PortableModule(self._head.module), "device": None}
        return construct, (kind, settings, version), state

    def _file_settings(self) -> dict[str, Any]:
        recipe = self._head and self._settings["network"] != "conv" and self._head.recipe
        return self._settings | {"network": recipe} if recipe else self._settings

    def _state(self, data: bool | None = True) -> State:
        return {**super()._state(data), "head": self._head and self._head.state()}

    def _restore(self, state: State) -> None:
        super()._restore(state)
        if self._head:
            self._head.restore(state["head"])


def _read_norm(value: object) -> float | None:
    norm = math.inf if value is None else _core.read_number(value, "max_grad_norm")
    if not norm > 0:
        raise ValueError(f"max_grad_norm must be above 0, or None, got {norm}")
    return None if norm == math.inf else norm
