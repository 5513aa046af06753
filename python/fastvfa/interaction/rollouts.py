"""Running a policy in an environment, without learning."""

from collections.abc import Callable
from typing import Any

from gymnasium.spaces import Discrete, MultiBinary, MultiDiscrete

from fastvfa import _core
from fastvfa._arguments import read_seed
from fastvfa.actions import ActionGrid, PassedActions
from fastvfa.envs.spaces import flat_space
from fastvfa.interaction.misfits import blaming_the_space
from fastvfa.interaction.python_actors import Draws, StochasticPolicy, playing_actor
from fastvfa.interaction.session import EnvSession

#: An agent, a policy from `improve`, or a function from an observation to an action.
type Policy = _core.Learner | StochasticPolicy | Callable[[Any], Any]


def is_agent(policy: object) -> bool:
    return isinstance(policy, _core.Learner) and hasattr(policy, "act")


def is_function(policy: object) -> bool:
    is_plain = callable(policy) and not isinstance(policy, type)
    return is_plain or isinstance(policy, StochasticPolicy)


def check_policy(policy: object) -> None:
    if not (policy is None or is_agent(policy) or is_function(policy)):
        raise TypeError(f"policy must be an agent, a function or None, got {type(policy).__name__}")


def play(
    session: EnvSession, policy: Any, budget: _core.Budget, seed: int | None, record: bool
) -> dict[str, Any]:
    """Run the loop. An agent explores if its transitions are recorded, and is otherwise greedy."""
    agent = policy if is_agent(policy) else None
    if agent is not None or session.grid is None:
        take_actions_of(policy, session, record)
    shape = flat_space(session.observation_space).shape if agent is None else ()
    seed = read_seed(seed)
    session.start(seed)
    draws = Draws(seed)
    with playing_actor(draws.or_random(policy, session), not record, draws) as actor:
        envs = session.for_loop(seed, in_python=actor is not None)
        with blaming_the_space(session.observation_space):
            return _core.play(
                envs, agent, actor, draws.words, budget, not record, record, shape, session.branches
            )


def take_actions_of(policy: object, session: EnvSession, record: bool = False) -> None:
    """Make the session ready for this policy's actions, or refuse an agent that does not fit."""
    space = session.action_space
    if is_agent(policy):
        session.admit(policy)
    elif isinstance(space, Discrete) or (session.grid and not session.has_agents_grid):
        return
    # A function may take any action of the space, so only a finite one can have a grid.
    elif isinstance(space, MultiDiscrete | MultiBinary):
        session.act_through(ActionGrid(space, None))
    else:
        session.act_through(PassedActions(space, keep=record))
