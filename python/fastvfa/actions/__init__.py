"""How an environment's own actions map to the whole numbers that the core works with."""

from fastvfa.actions.grid import ActionGrid, same_actions
from fastvfa.actions.passing import PassedActions

__all__ = ["ActionGrid", "PassedActions", "same_actions"]
