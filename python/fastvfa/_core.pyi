"""The extension module. Its sources are in cpp/bindings."""

import enum
from collections.abc import Callable, Sequence
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

type _Floats = NDArray[np.float64]
type _Integers = NDArray[np.int64]
type _Flags = NDArray[np.bool_]

class DivergenceError(ArithmeticError): ...

def eigen_version() -> str: ...
def documented[F: Callable[..., Any]](method: F, docstring: str, /) -> F: ...

# Arguments
def action_masks_in(obs: object, /) -> Any: ...
def read_number(value: object, name: str, /) -> float: ...
def read_integer(value: object, name: str, /) -> int: ...
def read_flag(value: object, name: str, /) -> bool: ...
def read_real_array(value: object, name: str, /) -> NDArray[Any]: ...
def read_integers(value: object, name: str, /) -> _Integers: ...
def read_flags(value: object, name: str, /) -> NDArray[np.bool_]: ...
def read_rows(rows: object, name: str, layout: object = None) -> NDArray[Any]: ...
def read_layout(layout: object, /) -> dict[str, Any] | list[Any] | None: ...
def layout_of_rows(rows: object, name: str, /) -> dict[str, Any] | list[Any] | None: ...
def thread_count() -> int: ...
def set_thread_count(count: int) -> None: ...
def control_group_limit(root: str, /) -> float: ...
def memory_limit() -> float: ...
def require_memory(size: float, what: str, remedy: str, /) -> None: ...

class _Stateful:
    def _get_state(self, data: bool | None = True) -> dict[str, NDArray[Any]]: ...
    def _set_state(self, state: dict[str, NDArray[Any]], /) -> None: ...

# Features
class FeatureMap: ...

class Features:
    def __init__(self, native: FeatureMap, /) -> None: ...
    @property
    def n_features(self) -> int: ...
    def features(self, obs: Any) -> _Floats: ...
    def indices(self, obs: Any) -> NDArray[np.int32]: ...

def sparse_rows(
    features: Features, obs: Any, /
) -> tuple[_Floats, NDArray[np.int32], NDArray[np.int64]]: ...
def check_bounds(low: _Floats, high: _Floats, /) -> None: ...
def tile_coder(
    low: _Floats,
    high: _Floats,
    tiles: Sequence[int],
    tilings: int,
    wrap: Sequence[int],
    groups: Sequence[Sequence[int]],
    size: int | None,
    /,
) -> FeatureMap: ...
def lookup(states: _Floats, ordered: Sequence[int], /) -> FeatureMap: ...
def one_hot(counts: _Integers, start: _Integers, /) -> FeatureMap: ...
def fourier(low: _Floats, high: _Floats, order: int, /) -> FeatureMap: ...
def polynomial(low: _Floats, high: _Floats, degree: int, /) -> FeatureMap: ...
def radial_basis(centers: _Floats, width: _Floats, /) -> FeatureMap: ...
def dense_input(n: int, /) -> FeatureMap: ...
def sparse_input(n: int, /) -> FeatureMap: ...
def action_input(n: int, /) -> FeatureMap: ...
def bias() -> FeatureMap: ...
def input_size(features: Features, /) -> int: ...
def concat(parts: Sequence[Features], /) -> FeatureMap: ...

# Learning
class Schedule:
    def __init__(self, start: float, end: float, steps: float, harmonic: bool, /) -> None: ...
    def at(self, step: int, /) -> float: ...

class Trace(enum.Enum):
    accumulating = 0
    replacing = 1
    dutch = 2

class Target(enum.Enum):
    sampled = 0
    expected = 1
    greatest = 2

class StepKind(enum.Enum):
    absolute = 0
    relative = 1
    per_visit = 2

class StepSize:
    def __init__(self, schedule: Schedule, kind: StepKind, /) -> None: ...

class Source(enum.Enum):
    own = 0
    given = 1
    log = 2

class Greedy(enum.Enum):
    never = 0
    after_logs_only = 1
    always = 2

class Exploration:
    holds_actions: bool
    waits_for_rewards: bool
    def __init__(
        self, epsilon: Schedule, temperature: Schedule | None, greedy: Greedy, by_rule: bool, /
    ) -> None: ...

class Rule: ...

class TdOptions:
    def __init__(self, alpha: StepSize, lam: float, trace: Trace, target: Target, /) -> None: ...

class SwiftOptions:
    def __init__(
        self,
        *,
        alpha: float | None,
        lam: float,
        meta_step: float | None,
        bound: float,
        decay: float,
        cutoff: float,
        min_alpha: float,
    ) -> None: ...

def td_estimator(features: Features, n_actions: int, options: TdOptions, /) -> Rule: ...
def many_td(features: Features, options: TdOptions, gammas: Sequence[float], /) -> Rule: ...
def forward_view(
    features: Features, n_actions: int, options: TdOptions, n: int | None, /
) -> Rule: ...
def gradient_td(
    features: Features,
    n_actions: int,
    options: TdOptions,
    gtd2: bool,
    beta: Schedule | None,
    regularization: float,
    /,
) -> Rule: ...
def emphatic_td(features: Features, options: TdOptions, /) -> Rule: ...
def accelerated_td(features: Features, options: TdOptions, rank: int, /) -> Rule: ...
def pgq(
    features: Features,
    n_actions: int,
    options: TdOptions,
    eta: float,
    batch_size: int,
    buffer_size: int,
    generator: list[int],
) -> Rule: ...
def swift_td(features: Features, n_actions: int, options: SwiftOptions, /) -> Rule: ...
def branch_features(features: Features, sizes: Sequence[int], /) -> Features: ...
def branched(features: Features, sizes: Sequence[int], inner: Rule, /) -> Rule: ...
def lambda_returns(
    reward: ArrayLike,
    next_value: ArrayLike,
    terminated: ArrayLike,
    truncated: ArrayLike,
    gamma: float,
    lam: float,
    /,
) -> NDArray[np.floating[Any]]: ...
def step_sizes(learner: Learner, /) -> _Floats: ...
def get_secondary(learner: Learner, /) -> _Floats: ...
def set_secondary(learner: Learner, weights: ArrayLike, shape: Sequence[int], /) -> None: ...
def set_alpha(learner: Learner, alpha: StepSize, /) -> None: ...

class Learner(_Stateful):
    _reorder: object
    _obs_layout: dict[str, Any] | list[Any] | None
    _detours: list[str]
    _source: Source
    def __init__(self, rule: Rule, gamma: float, generator: list[int], /) -> None: ...
    @property
    def steps(self) -> int: ...
    def _fit(
        self, data: object, with_actions: bool, from_scratch: bool, source: Source, /
    ) -> None: ...
    def _check_columns(self, data: object, /) -> None: ...
    def _start_log(self, data: object, with_actions: bool, from_scratch: bool, /) -> None: ...
    def _apply_policy(self, values: _Floats, masks: _Flags, greedy: bool, draw: bool, /) -> Any: ...
    def _greedy_probabilities(self, obs: Any, masks: _Flags | None, /) -> _Floats: ...
    def _end_episode(self) -> None: ...
    def _exchange_generator(self, generator: list[int], /) -> list[int]: ...
    def _settle(self) -> None: ...
    @property
    def _n_weights(self) -> int: ...
    def _get_weights(self) -> _Floats: ...
    def _set_weights(self, weights: ArrayLike, shape: Sequence[int], /) -> None: ...
    def _set_exploration(self, exploration: Exploration, /) -> None: ...
    def _set_action_start(self, start: int, /) -> None: ...
    def _set_action_grid(self, grid: object, /) -> None: ...
    def _configure_level(
        self,
        initial_value: float,
        average_reward: bool,
        adapts: bool,
        pace: float,
        lead: float,
        lam: float,
        /,
    ) -> None: ...
    def _reward_rates(self) -> NDArray[np.float64]: ...
    def _draw_seed(self) -> int: ...
    def _predict(self, obs: Any) -> Any: ...
    def _predictor_begin(self, obs: Any) -> Any: ...
    def _predictor_step(
        self, next_obs: Any, reward: ArrayLike, terminated: bool = False, truncated: bool = False
    ) -> Any: ...
    def _predictor_update(
        self,
        obs: Any,
        reward: ArrayLike,
        next_obs: Any,
        terminated: bool = False,
        truncated: bool = False,
        *,
        rho: float = 1,
        discount: float | None = None,
    ) -> Any: ...
    def _q_values(self, obs: Any) -> _Floats: ...
    def _act(self, obs: Any, *, greedy: bool = False, mask: ArrayLike | None = None) -> Any: ...
    def _probabilities(
        self, obs: Any, mask: ArrayLike | None = None, *, greedy: bool = False
    ) -> _Floats: ...
    def _agent_begin(self, obs: Any, mask: ArrayLike | None = None) -> int: ...
    def _agent_step(
        self,
        next_obs: Any,
        reward: float,
        terminated: bool = False,
        truncated: bool = False,
        mask: ArrayLike | None = None,
    ) -> int | None: ...
    def _agent_update(
        self,
        obs: Any,
        action: int,
        reward: float,
        next_obs: Any,
        terminated: bool = False,
        truncated: bool = False,
        *,
        next_action: int | None = None,
        next_mask: ArrayLike | None = None,
        discount: float | None = None,
    ) -> Any: ...

# Least squares
class Solver(enum.Enum):
    auto = 0
    direct = 1
    iterative = 2

class IterationOptions:
    def __init__(
        self,
        ridge: float | None,
        solver: Solver,
        max_iterations: int,
        tolerance: float,
        average_reward: bool,
        /,
    ) -> None: ...

def lstd(
    features: Features,
    n_actions: int,
    lam: float,
    ridge: float | None,
    solver: Solver,
    n_outputs: int = 0,
    average_reward: bool = False,
) -> Rule: ...
def recursive_lstd(
    features: Features, lam: float, ridge: float | None, average_reward: bool, /
) -> Rule: ...
def lspi(features: Features, n_actions: int, options: IterationOptions, /) -> Rule: ...
def fitted_q(features: Features, n_actions: int, options: IterationOptions, /) -> Rule: ...
def replay_regression(
    features: Features, options: IterationOptions, generator: list[int], /
) -> Rule: ...
def merge(learner: Learner, other: Learner, /) -> None: ...
def last_solve(learner: Learner, /) -> tuple[str, int, _Floats]: ...
def solved_rates(learner: Learner, /) -> _Floats: ...
def traced_drops(
    features: NDArray[Any],
    state: ArrayLike,
    next_state: ArrayLike,
    ratio: ArrayLike,
    discount: ArrayLike,
    decay: ArrayLike,
    /,
) -> NDArray[Any]: ...
def lack_of_support(learner: Learner, obs: Any, /) -> _Floats: ...
def values_one_by_one(learner: Learner, obs: Any, masks: _Flags | None, /) -> _Floats: ...

# Replay
class Column:
    def __init__(self, shape: Sequence[int], dtype: np.dtype[Any], /) -> None: ...

class PriorityOptions:
    def __init__(self, alpha: float, eps: float, /) -> None: ...

class ReplayBuffer(_Stateful):
    def __init__(
        self,
        capacity: int,
        obs: Column,
        action: Column,
        n_step: int,
        gamma: float,
        n_envs: int | None,
        frame_stack: int,
        priorities: PriorityOptions | None,
        generator: list[int],
        batch_class: type,
        /,
    ) -> None: ...
    def __len__(self) -> int: ...
    def add(
        self,
        obs: ArrayLike,
        action: ArrayLike,
        reward: ArrayLike,
        next_obs: ArrayLike | None,
        terminated: ArrayLike = False,
        truncated: ArrayLike = False,
        *,
        next_mask: ArrayLike | None = None,
        valid: ArrayLike | None = None,
    ) -> None: ...
    def extend(
        self,
        obs: ArrayLike,
        action: ArrayLike,
        reward: ArrayLike,
        next_obs: ArrayLike,
        terminated: ArrayLike = False,
        truncated: ArrayLike = False,
        *,
        next_mask: ArrayLike | None = None,
        valid: ArrayLike | None = None,
    ) -> None: ...
    def _sample(self, n: int) -> Any: ...
    def _sample_by_priority(self, n: int, beta: float = 0.4) -> Any: ...
    def _update_priorities(self, indices: ArrayLike, priorities: ArrayLike) -> None: ...
    def _end_episode(self, stream: int, /) -> None: ...

# Networks
class NetworkInput:
    @overload
    def __init__(
        self, shape: Sequence[int], as_bytes: bool, labels: Sequence[Sequence[int]], /
    ) -> None: ...
    @overload
    def __init__(self, features: Features, /) -> None: ...
    @property
    def size(self) -> int: ...

class Picture:
    def __init__(
        self, frames: int, height: int, width: int, channels: int, channels_last: bool, /
    ) -> None: ...

class Filters:
    def __init__(self, count: int, size: int, stride: int, /) -> None: ...

class NetworkOptions:
    picture: Picture
    convolutions: Sequence[Filters]
    hidden: Sequence[int]
    normalizes_hidden: bool
    normalizes_convolutions: bool
    normalize: bool
    dueling: bool
    seed: int
    starts_at_zero: bool
    initial_density: float
    def __init__(self) -> None: ...

class QNetwork: ...

class Perceptron:
    def __init__(self, n_inputs: int, n_outputs: int, options: NetworkOptions, /) -> None: ...
    def outputs(self, inputs: ArrayLike, /) -> NDArray[np.float32]: ...
    def outputs_to_train(self, inputs: ArrayLike, /) -> NDArray[np.float32]: ...
    def descend(self, gradients: ArrayLike, learning_rate: float, share: float, /) -> None: ...
    def get_weights(self) -> _Floats: ...
    def set_weights(self, weights: ArrayLike, /) -> None: ...

class Loss(enum.Enum):
    squared = 0
    huber = 1

class DqnOptions:
    def __init__(
        self,
        *,
        learning_rate: Schedule,
        batch_size: int,
        buffer_size: int,
        learning_starts: int,
        train_freq: int | None,
        target_update_interval: int,
        gradient_steps: int,
        n_step: int,
        n_step_on_logs: bool,
        frame_stack: int,
        double: bool,
        prioritized: bool,
        loss: Loss,
        averaging: float,
        average_reward: bool,
    ) -> None: ...

def native_q_network(
    source: NetworkInput, n_actions: int, options: NetworkOptions, max_grad_norm: float, /
) -> QNetwork: ...
def python_q_network(head: object, source: NetworkInput, n_actions: int, /) -> QNetwork: ...
def dqn(
    source: NetworkInput,
    branches: Sequence[int],
    network: QNetwork,
    options: DqnOptions,
    generator: list[int],
    /,
) -> Rule: ...
def neural_td(source: NetworkInput, network: NetworkOptions, options: TdOptions, /) -> Rule: ...
def stream_q(
    source: NetworkInput,
    branches: Sequence[int],
    network: NetworkOptions,
    options: TdOptions,
    averaging: float,
    /,
) -> Rule: ...

class PqnOptions:
    def __init__(
        self,
        learning_rate: Schedule,
        lam: float,
        rollout_size: int,
        batch_size: int,
        epochs: int,
        averaging: float,
        average_reward: bool,
    ) -> None: ...

def pqn(
    source: NetworkInput,
    branches: Sequence[int],
    network: QNetwork,
    options: PqnOptions,
    generator: list[int],
    /,
) -> Rule: ...
def pqn_train(learner: Learner, /) -> None: ...
def network_updates(learner: Learner, /) -> int: ...
def dqn_train(learner: Learner, updates: int, /) -> None: ...

# Environments
class Dynamics: ...

class NativeEnv(_Stateful):
    def __init__(self, dynamics: Dynamics, time_limit: int, first_action: int, /) -> None: ...
    @property
    def state(self) -> _Floats: ...
    @state.setter
    def state(self, state: ArrayLike) -> None: ...
    @staticmethod
    def together(envs: Sequence[NativeEnv], /) -> NativeEnv: ...
    def step_all(self, actions: ArrayLike, resets: bool, /) -> tuple[NDArray[Any], ...]: ...
    def seed(self, generator: list[int], /) -> None: ...
    def reset(self) -> tuple[_Floats, float, bool, bool, NDArray[np.int8] | None]: ...
    def step(
        self, action: ArrayLike, /
    ) -> tuple[_Floats, float, bool, bool, NDArray[np.int8] | None]: ...
    def use_levels(self, levels: Sequence[float], /) -> None: ...

DRAW_UNIFORM: int

def compiled_env(
    reset: int,
    step: int,
    state_size: int,
    obs_size: int,
    n_actions: int,
    first_action: int,
    single_precision: bool,
    /,
) -> Dynamics: ...
def mountain_car() -> Dynamics: ...
def cart_pole() -> Dynamics: ...
def acrobot() -> Dynamics: ...
def noisy_pendulum() -> Dynamics: ...
def pendulum() -> Dynamics: ...
def mountain_car_continuous() -> Dynamics: ...
def finite_mdp(
    n_actions: int,
    start: ArrayLike,
    first: ArrayLike,
    next_state: ArrayLike,
    probability: ArrayLike,
    reward: ArrayLike,
    terminated: ArrayLike,
    observations: ArrayLike,
    masks: ArrayLike,
    /,
) -> Dynamics: ...

# The loop
class Budget:
    def __init__(
        self,
        steps: int = ...,
        episodes: int = ...,
        episode_length: int = ...,
        in_rounds: bool = ...,
        endless_episodes: int = ...,
        pause_steps: int = ...,
        pause_episodes: int = ...,
    ) -> None: ...

class Monitor:
    def __init__(self) -> None: ...
    @property
    def reward(self) -> float: ...
    def table(self) -> NDArray[np.float64]: ...

class Loop(_Stateful):
    def learn(
        self, envs: object, agent: Learner, actor: object, budget: Budget, monitor: Monitor, /
    ) -> dict[str, Any]: ...
    def observe(
        self,
        envs: object,
        predictor: Learner,
        actor: object,
        budget: Budget,
        monitor: Monitor,
        agent: Learner | None,
        policy: object,
        generator: list[int],
        branches: list[int],
        /,
    ) -> dict[str, Any]: ...
    @property
    def has_streams(self) -> bool: ...
    def get_streams(self, agent: Learner, size: int, n_actions: int, /) -> dict[str, Any]: ...
    def set_streams(
        self, agent: Learner, size: int, n_actions: int, state: dict[str, Any], /
    ) -> None: ...
    def catch_up(self, agent: Learner, monitor: Monitor, close: bool = False) -> None: ...

def check_observation_size(learner: Learner, size: int, /) -> None: ...
def play(
    envs: object,
    agent: Learner | None,
    actor: object,
    generator: list[int],
    budget: Budget,
    greedy: bool,
    record: bool,
    shape: Sequence[int],
    branches: Sequence[int],
    /,
) -> dict[str, Any]: ...
