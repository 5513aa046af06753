"""Making Gymnasium's own environments."""

from typing import Any

import gymnasium

from fastvfa._arguments import import_extra, instance_of


def make_gymnasium(id: str, **settings: Any) -> gymnasium.Env[Any, Any]:
    """Make Gymnasium's own environment, even if the id has a native twin.

    Parameters
    ----------
    id : str
        An id that is registered with Gymnasium.
    **settings
        Passed to `gymnasium.make`.

    Returns
    -------
    gymnasium.Env
        The environment, with Gymnasium's usual wrappers.

    Raises
    ------
    ValueError
        If Gymnasium cannot make it.
    """
    instance_of(id, str, "id", "an environment id")
    # Gymnasium knows these games only once their package has registered them.
    if id.startswith("MinAtar/") and "MinAtar/Breakout-v1" not in gymnasium.registry:
        import_extra("minatar.gym", "minatar").register_envs()
    try:
        return gymnasium.make(id, **settings)
    except (gymnasium.error.Error, ImportError, ValueError) as error:
        raise ValueError(f"cannot make the environment {id!r}: {error}") from error
