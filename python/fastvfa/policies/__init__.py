"""How agents turn the values of actions into choices."""

from fastvfa.policies.exploration import EpsilonGreedy, Exploration, Optimistic, Softmax

__all__ = ["EpsilonGreedy", "Exploration", "Optimistic", "Softmax"]
