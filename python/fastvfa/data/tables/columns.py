"""Which column of a table holds what."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass
class Columns:
    """The user's name for the column in each role. `obs` and `next_obs` become lists."""

    obs: Sequence[str]
    reward: str | None = None
    action: str | None = None
    episode: str | None = None
    time: str | None = None
    next_obs: Sequence[str] | None = None
    terminated: str | None = None
    truncated: str | None = None

    def __post_init__(self) -> None:
        self.scalar = isinstance(self.obs, str)  # one name, rather than a list of one
        self.obs = read_names(self.obs, "obs")
        if self.next_obs is not None:
            self.next_obs = read_names(self.next_obs, "next_obs")
            if len(self.next_obs) != len(self.obs):
                expected = f"expected {len(self.obs)}, as obs has"
                raise ValueError(f"next_obs has {len(self.next_obs)} columns; {expected}")
        for role, name in (self.labels() | self.flags()).items():
            read_names([name], role)

    def numbers(self) -> dict[str, str]:
        """The numeric columns, by the names that they have inside the database."""
        named = {f"obs{d}": name for d, name in enumerate(self.obs)}
        named |= {f"next{d}": name for d, name in enumerate(self.next_obs or ())}
        return named | self._given("reward")

    def flags(self) -> dict[str, str]:
        return self._given("terminated", "truncated")

    def labels(self) -> dict[str, str]:
        return self._given("action", "episode", "time")

    def all(self) -> dict[str, str]:
        return self.numbers() | self.flags() | self.labels()

    def _given(self, *roles: str) -> dict[str, str]:
        return {role: getattr(self, role) for role in roles if getattr(self, role) is not None}


def read_names(value: Any, role: str) -> list[str]:
    names = [value] if isinstance(value, str) or not hasattr(value, "__iter__") else list(value)
    if not names or not all(isinstance(name, str) for name in names):
        raise TypeError(f"{role} must name columns of the table, got {value!r}")
    return names
