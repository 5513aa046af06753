"""Running a policy in an environment, without learning."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete, MultiBinary, MultiDiscrete

from fastvfa import _core
from fastvfa._arguments import generator_words, read_seed
from fastvfa.actions import ActionGrid, PassedActions
from fastvfa.actions.passing import random_policy
from fastvfa.envs.spaces import flat_space
from fastvfa.interaction.misfits import blaming_the_space
from fastvfa.interaction.python_actors import StochasticPolicy, playing_actor
from fastvfa.interaction.session import EnvSession

#: An agent, a policy from `improve`, or a function from an observation to an action.
type Policy = _core.Learner | StochasticPolicy | Callable[[Any], Any]


def is_agent(policy: object) -> bool:
    return isinstance(policy, _core.Learner) and hasattr(policy, "act")


def is_function(policy: object) -> bool:
    is_plain = callable(policy) and not isinstance(policy, type)
    return is_plain or isinstance(policy, StochasticPolicy)


def play(
    session: EnvSession, policy: Any, budget: _core.Budget, seed: int | None, record: bool
) -> dict[str, Any]:
    """Run the loop. An agent explores if its transitions are recorded, and is otherwise greedy."""
    agent = policy if is_agent(policy) else None
    if agent is not None:
        session.admit(agent)
    elif session.grid is None:
        _choose_grid(session, record)
    shape = flat_space(session.observation_space).shape if agent is None else ()
    seed = read_seed(seed)
    session.start(seed)
    # Actions get their own random stream, or they would correlate with the environment's noise.
    generator = generator_words(np.random.SeedSequence(seed).spawn(1)[0])
    if policy is None and isinstance(session.grid, PassedActions):
        policy = random_policy(session.action_space, generator)
    with playing_actor(policy, not record, generator) as actor:
        envs = session.for_loop(seed, in_python=actor is not None)
        with blaming_the_space(session.observation_space):
            return _core.play(
                envs, agent, actor, generator, budget, not record, record, shape, session.branches
            )


def _choose_grid(session: EnvSession, record: bool) -> None:
    """A function may take any action of the space, so only a finite one can have a grid."""
    space = session.action_space
    if isinstance(space, MultiDiscrete | MultiBinary):
        session.act_through(ActionGrid(space, None))
    elif not isinstance(space, Discrete):
        session.act_through(PassedActions(space, keep=record))
