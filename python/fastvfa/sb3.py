"""A replay buffer for Stable-Baselines3. Importing this needs the extra `sb3`."""

from fastvfa.integrations.sb3 import ReplayBuffer

__all__ = ["ReplayBuffer"]
