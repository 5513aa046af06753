"""Text that several learners' docstrings share, and the functions that fill it in.

A docstring names an entry of `SHARED_TEXT` in braces, on a line of its own. Any other brace in such
a docstring must be doubled, as for `str.format`.
"""

import inspect
from collections.abc import Callable
from typing import Any

from fastvfa import _core


def with_shared_text[F: Callable[..., Any]](target: F) -> F:
    """Fill in the shared text of a class's or a function's docstring."""
    if target.__doc__:  # `python -OO` removes docstrings
        target.__doc__ = _fill(target.__doc__).replace("{name}", target.__name__)
    return target


def documented[F: Callable[..., Any]](method: F, docstring: str) -> F:
    """Return a copy of one of the core's methods, with this docstring filled in.

    The copy is still a C method, so calling it costs no Python frame.
    """
    return _core.documented(method, _fill(docstring))


def _fill(docstring: str) -> str:
    return inspect.cleandoc(docstring).format_map(_ENTRIES) + "\n"


SHARED_TEXT = {
    # Parameters of `learn`
    "run_budget": """
        env_or_id : gymnasium.Env, gymnasium.vector.VectorEnv, str or callable
            The environment, its id, or a function that makes it.
        steps : int, optional
            The number of transitions to take, over all of a vector environment's sub-environments.
        episodes : int, optional
            The number of episodes to end. Give this, `steps` or both; the first to be reached stops
            the run.
    """,
    "run_callback": """
        callback : callable, optional
            Called as ``callback(history)`` after each episode and every 10,000 steps. Returning
            True stops the run.
        progress : bool, optional
            Whether to show a progress bar, with the recent return. None shows one only on a
            terminal.
    """,
    "run_files": """
        log : str or path-like, optional
            A folder to write the history to for TensorBoard, while the run goes on.
        checkpoint : str or path-like, optional
            A file to save to about once a minute, at the end, and on Ctrl-C, as
            ``save(checkpoint, data=True)`` would. See `steps_left` for how to resume.
    """,
    # Parameters of most learners
    "features": """
        features : Features
            The map from an observation to its feature vector x.
    """,
    "agent_features": """
        features : Features
            The map from an observation to its feature vector x. Each action has weights of its own,
            unless the map is an `ActionInput`.
    """,
    "n_actions": """
        n_actions : int, optional
            The number of actions. Give either this or `action_space`.
    """,
    "gamma": """
        gamma : float, default 0.99
            The discount γ, from 0 to 1.
    """,
    "average_reward": """
        average_reward : bool, default False
            Whether to learn differential values, for a task that never ends: the sum of what each
            reward exceeds `reward_rate` by, with no discount. Leave `gamma` out with it.
    """,
    "lam": """
        lam : float, default 0.0
            The trace's decay λ, from 0 to 1. At 0, only the latest state is credited.
    """,
    "agent_lam": """
        lam : float, optional
            The weight λ of later rewards against the values in between, from 0 to 1. None means
            0.9, or 0.5 on `OneHot`.
    """,
    "trace": """
        trace : {"accumulating", "replacing"}, optional
            Whether an active feature's value is added to its trace, or replaces it. None means
            "accumulating".
    """,
    "dutch_trace": """
        trace : {"dutch"}, optional
            The kind of trace. This class has only one, which None also means.
    """,
    "epsilon": """
        epsilon : float, Anneal or Decay, default Decay(0.2, 0.01, 100_000)
            The probability of a random legal action. The default also makes an agent with
            the default `alpha` `Optimistic`, and greedy if it has learned only from logs. Any other
            value means plain ε-greedy. It can be assigned later.
    """,
    "exploration": """
        exploration : Optimistic, EpsilonGreedy or Softmax, optional
            The policy to explore by, in place of `epsilon`, which must then keep its default. It
            can be assigned later.
    """,
    "action_space": """
        action_space : gymnasium.Space, optional
            A `MultiDiscrete`, a `MultiBinary` or a bounded `Box`, in place of `n_actions`. The
            agent then takes and gives that space's own actions.
        levels : int or sequence of int, optional
            For a `Box`, how many evenly spaced values each dimension may take, its bounds included.
            None means 5.
    """,
    "initial_value": """
        initial_value : float, optional
            The value of every state and action before learning. None means 0, or for a network
            whatever its random weights give.
    """,
    "action_start": """
        action_start : int, optional
            The number of the first action. None means that of the environment in which the agent
            learns, and 0 until there is one.
    """,
    "seed": """
        seed : int, optional
            Fixes every random choice that the learner makes. None takes a seed from the operating
            system. No global generator is touched.
    """,
    # The step size, whose default differs among learners (see defaults.py)
    "predictor_alpha": """
        alpha : float, Anneal or Decay, optional
            The step size α, used exactly as given. It can be assigned later. None means a falling
            fraction of 1/‖x‖², the step that would remove the whole error, with a level that all
            the values share, so that long horizons are learned as quickly. The fraction is
            ``Decay(0.3, 0.0001, h)``, where h is 20 times the number of features, kept within 1,000
            to 100,000. On `OneHot` it is ``Decay(0.3, 0.0001, 60)``, counted in the sign changes of
            each weight's own error.
    """,
    "shared_predictor_alpha": """
        alpha : float, Anneal or Decay, optional
            The step size α, used exactly as given. It can be assigned later. None means a falling
            fraction of 1/‖x‖², the step that would remove the whole error, with a level that all
            the values share, so that long horizons are learned as quickly. The fraction is
            ``Decay(0.3, 0.0001, h)``, where h is 20 times the number of features (200 times on
            `OneHot`), kept within 1,000 to 100,000.
    """,
    "gradient_alpha": """
        alpha : float, Anneal or Decay, optional
            The step size α, used exactly as given. It can be assigned later. None means a falling
            fraction of 1/‖x‖², the step that would remove the whole error, with a level that all
            the values share, so that long horizons are learned as quickly. The fraction is
            ``Decay(0.1, 0.0001, 3 * h)``, where h is 20 times the number of features (200 times on
            `OneHot`), kept within 1,000 to 100,000.
    """,
    "agent_alpha": """
        alpha : float, Anneal or Decay, optional
            The step size α, used exactly as given. It can be assigned later. None means a falling
            fraction of 1/‖x‖², the step that would remove the whole error, with a level that all
            the values share, so that long horizons are learned as quickly. The fraction is
            ``Decay(0.3, 0.001, 50_000)``. On `OneHot` it is ``Decay(0.3, 0.0001, 60)``, counted in
            the sign changes of each weight's own error.
    """,
    "shared_agent_alpha": """
        alpha : float, Anneal or Decay, optional
            The step size α, used exactly as given. It can be assigned later. None means a falling
            fraction of 1/‖x‖², the step that would remove the whole error, with a level that all
            the values share, so that long horizons are learned as quickly. The fraction is
            ``Decay(0.3, 0.001, 50_000)``.
    """,
    "rule": """
        rule : Rule
            An instance of your subclass of `Rule`. It is used as it is, and not copied.
    """,
    "rule_alpha": """
        alpha : float, Anneal or Decay, optional
            The step size α, which the rule gets as ``t.alpha``. It can be assigned later. None
            means a falling fraction of 1/‖x‖², as the built-in learners have.
    """,
    "beta": """
        beta : float, Anneal or Decay, optional
            The step size β of the secondary weights. None means the same as α at each step. If
            `alpha` is None too and the errors start to diverge, α is cut until they stop, and any
            regularisation ends.
    """,
    # Parameters of one family
    "td_gamma": """
        gamma : float or sequence of float, default 0.99
            The discount γ, from 0 to 1. A sequence gives each output a discount of its own.
    """,
    "td_outputs": """
        n_outputs : int, optional
            The number of predictions to learn at once. Rewards, predictions and TD errors are then
            vectors, and the default step size on `OneHot` falls with the steps. None means one
            scalar prediction, or an output for each entry if `gamma` is a sequence.
    """,
    "n_outputs": """
        n_outputs : int, optional
            The number of predictions to learn at once. Rewards and predictions are then vectors.
            None means one scalar prediction.
    """,
    "ridge": """
        ridge : float, optional
            The number that is added to the diagonal of the equations. None gives each feature a
            small ridge of its own: the square of its largest value, times 10⁻¹⁰ for dense and
            one-hot features, or times 0.003·(k − 1)², at most 0.675, for k sparse features that are
            active at once.
    """,
    "solver": """
        solver : {"auto", "direct", "iterative"}, default "auto"
            How the equations are solved. "direct" factors the matrix, which takes 24·n² bytes for n
            weights. "iterative" keeps the transitions and runs IDR(4), and needs sparse features.
            "auto" is direct for dense features or up to 5,000 weights.
    """,
    "batch_epsilon": """
        epsilon : float, Anneal or Decay, optional
            The probability of a random action. None means ``Decay(1, 0.05, 5_000)`` in `learn`,
            `begin` and `step`, and a greedy choice in `act`. It can be assigned later.
    """,
    "swift_alpha": """
        alpha : float, optional
            The step size at which every weight starts. None means half of `bound`, divided by ‖x‖²
            of the first observation. The size of that observation's features then scales the other
            settings too.
    """,
    "swift_settings": """
        meta_step : float, optional
            The step size θ of the logarithms of the step sizes. None means
            10⁻³, falling towards 10⁻⁵, divided by the running mean of δ², with
            each change limited to about 10%.
        bound : float, default 0.1
            The limit η on Σαx², the share of an error that one step removes. A larger step is
            scaled down to it. Importance ratios tighten it.
        decay : float, default 0.999
            The factor by which the active features' step sizes shrink when a step passes `bound`.
        cutoff : float, default 1e-4
            A trace is dropped once it has fallen to this fraction of its last increment.
        min_alpha : float, default 1e-10
            The least that a step size may become.
    """,
    "obs_shape": """
        obs_shape : int, tuple of int or Features
            The shape of one observation. Or a feature map with values within ±1, whose features are
            then the network's input.
    """,
    "hidden": """
        hidden : sequence of int, default (64, 64)
            The widths of the native network's ReLU layers.
    """,
    "convolutions": """
        convolutions : sequence of (int, int, int), default ()
            The ``(filters, size, stride)`` of each convolution that the native network starts with.
            They need observations of shape (H, W), (C, H, W) or (H, W, C), or a stack of those.
    """,
    "layer_norm": """
        layer_norm : bool or "all", default False
            Whether each layer in `hidden` is normalised before its ReLU. With "all", so is each
            convolution, which then has a bias too. That is slower on sparse pictures.
    """,
    "layer_norm_on": """
        layer_norm : bool or "all", default True
            Whether each layer in `hidden` is normalised before its ReLU. With "all", so is each
            convolution, which then has a bias too. That is slower on sparse pictures.
    """,
    "network": """
        network : torch.nn.Module or "conv", optional
            A module that maps a float32 batch of unscaled observations to a row of action values
            for each, or "conv" for `fastvfa.torch.ConvNet`. Both need PyTorch. None means the
            native network, which does not.
    """,
    "device": """
        device : str or torch.device, optional
            Where to move a PyTorch network. "auto" takes a GPU if there is one, and None leaves the
            module where it is. The native network runs on the CPU.
    """,
    "max_grad_norm": """
        max_grad_norm : float, optional
            The norm to which a larger gradient is scaled down. None means no limit.
    """,
    "normalize": """
        normalize : bool, default True
            Whether the native network standardises its inputs, and scales its outputs by the
            running magnitude of the rewards. Both statistics come from the transitions so far.
    """,
    "obs_dtype": """
        obs_dtype : dtype, default numpy.float32
            The type of the observations. ``uint8`` and ``bool`` are kept as bytes, and any other
            type as ``float32``.
    """,
    "labels": """
        labels : sequence of (int, int, int), default ()
            A ``(dimension, start, count)`` for each number of the flattened observation that is a
            category from ``start`` to ``start + count - 1``. Each becomes ``count`` one-hot inputs,
            after the other numbers. It cannot be used with a feature map.
    """,
    # Parameters and results of methods
    "obs": """
        obs : observation
            One observation, in a form that the feature map or network takes.
    """,
    "obs_or_batch": """
        obs : observation or batch of observations
            One observation, or a batch with the observations along its first axis.
    """,
    "action": """
        action : int
            The action that was taken in `obs`.
    """,
    "reward": """
        reward : float
            The reward for the transition.
    """,
    "rewards": """
        reward : float or array_like of shape (n_outputs,)
            The reward for the transition. A single number goes to every output.
    """,
    "next_obs": """
        next_obs : observation or None
            The observation that followed. It may be None if `terminated` is true.
    """,
    "episode_ends": """
        terminated : bool, default False
            Whether the episode reached a terminal state, whose value is zero.
        truncated : bool, default False
            Whether the episode was cut short, as by a time limit. The update still bootstraps from
            `next_obs`.
    """,
    "discount": """
        discount : float, optional
            The discount for this transition, in place of `gamma`.
    """,
    "mask": """
        mask : array_like of bool of shape (n_actions,), optional
            Which actions are legal in the observation. None means its "action_mask" entry if it is
            a dict that has one, and otherwise every action.
    """,
    "masks": """
        mask : array_like of bool of shape (n_actions,) or (n, n_actions), optional
            Which actions are legal, in every observation or in each of a batch. None means the
            "action_mask" entry of an observation that is a dict with one, and otherwise every
            action.
    """,
    "greedy": """
        greedy : bool, default False
            Whether to leave out exploration, and take only the best legal actions.
    """,
    "data": """
        data : Transitions
            The transitions, in time order. All of them are checked before any is learned from.
    """,
    "returns_self": """
        Self
            This learner.
    """,
    # Attributes
    "predictor_attributes": """
        weights : ndarray of shape (n_features,)
            The weights w, which start at zero.
        steps : int
            The number of transitions that it has learned from.
    """,
    "outputs_attributes": """
        weights : ndarray of shape (n_features,) or (n_features, n_outputs)
            The weights w, which start at zero.
        steps : int
            The number of transitions that it has learned from.
    """,
    "agent_attributes": """
        weights : ndarray of shape (n_features, n_actions)
            The weights w, which start at zero. On an `ActionInput` their shape is (n_features,).
        steps : int
            The number of transitions that it has learned from.
    """,
    "network_attributes": """
        weights : ndarray of shape (n_weights,)
            All of the network's parameters, which start at random. For the native network they are
            each input's shift, each input's factor, the output's scale, and then each layer's
            (inputs, outputs) matrix, any bias, and any gains and offsets of its normalisation.
        steps : int
            The number of transitions that it has learned from.
    """,
    "secondary_weights": """
        secondary_weights : ndarray
            The weights h, in the shape of `weights`.
    """,
    "step_sizes": """
        step_sizes : ndarray
            The step size of each weight, in the shape of `weights`.
    """,
    "solve_attributes": """
        converged : bool
            Whether the last solve converged.
        stop_reason : str
            Why it stopped: "converged", "cycle" or "max_iterations".
        iterations : int
            The number of iterations that it took.
    """,
    "unsupported": """
        unsupported : ndarray of shape (n_actions,)
            For each action, the share of the logged states that do not support it.
    """,
    # References
    "sutton_barto": """
        Sutton and Barto (2018). Reinforcement Learning: An Introduction, second edition.
    """,
    "true_online_paper": """
        van Seijen, Mahmood, Pilarski, Machado and Sutton (2016). True online temporal-difference
        learning.
    """,
    "gradient_td_papers": """
        Sutton, Maei, Precup, Bhatnagar, Silver, Szepesvári and Wiewiora (2009). Fast
        gradient-descent methods for temporal-difference learning with linear function
        approximation.

        Maei (2011). Gradient Temporal-Difference Learning Algorithms.
    """,
    "boyan_paper": """
        Boyan (2002). Technical update: Least-squares temporal difference learning.
    """,
    "lspi_paper": """
        Lagoudakis and Parr (2003). Least-squares policy iteration.
    """,
    # Examples, in which `{name}` stands for the class
    "predictor_example": """
        State s of the 19-state random walk has the value (s − 10)/10.

        >>> import fastvfa as fv
        >>> data = fv.collect("RandomWalk19-v0", steps=200_000, seed=0)
        >>> predictor = fv.{name}(fv.Polynomial(0, 20, degree=1), gamma=1).fit(data)
        >>> errors = predictor.predict([5, 10, 15]) - [-0.5, 0, 0.5]
        >>> print(abs(errors).max() < 0.2)
        True
    """,
    "least_squares_example": """
        The true weights of Boyan's chain are −24, −16, −8 and 0.

        >>> import fastvfa as fv
        >>> data = fv.collect("BoyanChain-v0", steps=50_000, seed=0)
        >>> predictor = fv.{name}(fv.DenseInput(4), gamma=1).fit(data)
        >>> print(abs(predictor.weights - [-24, -16, -8, 0]).max() < 0.5)
        True
    """,
    "agent_example": """
        In a chain of four states, the middle two pay. The best policy goes right (1) in the left
        half, and left (0) in the right half.

        >>> import fastvfa as fv
        >>> agent = fv.{name}(fv.OneHot(4), 2, gamma=0.5, seed=0)
        >>> history = agent.learn("ChainWalk4-v0", 50_000)
        >>> agent.act([0, 1, 2, 3], greedy=True).tolist()
        [1, 1, 0, 0]
    """,
    "batch_control_example": """
        In a chain of four states, the middle two pay. A log of random actions shows that the best
        policy goes right (1) in the left half, and left (0) in the right half.

        >>> import fastvfa as fv
        >>> data = fv.collect("ChainWalk4-v0", steps=5_000, seed=0)
        >>> agent = fv.{name}(fv.OneHot(4), 2, gamma=0.9).fit(data)
        >>> agent.converged
        True
        >>> agent.act([0, 1, 2, 3]).tolist()
        [1, 1, 0, 0]
    """,
    "off_policy_example": """
        The simplest off-policy trap repeats one transition with no reward, from the feature value 1
        to the feature value 2. The true weight is zero, but `TD` diverges.

        >>> import fastvfa as fv
        >>> predictor = fv.{name}(fv.DenseInput(1), gamma=0.9)
        >>> predictor.weights = [1.0]
        >>> for _ in range(2_000):
        ...     error = predictor.update([1.0], 0.0, [2.0])
        >>> print(abs(predictor.weights[0]) < 0.001)
        True
    """,
}

_ENTRIES = {name: inspect.cleandoc(text).rstrip() for name, text in SHARED_TEXT.items()}
