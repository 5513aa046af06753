"""Which column of a table holds what."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self


@dataclass(frozen=True)
class Columns:
    obs: list[str]
    reward: str | None = None
    action: str | None = None
    episode: str | None = None
    time: str | None = None
    next_obs: list[str] | None = None
    terminated: str | None = None
    truncated: str | None = None
    scalar: bool = False  # `obs` was one name, not a list of one

    @classmethod
    def named(
        cls,
        obs: str | Sequence[str],
        reward: str,
        action: str | None,
        episode: str | None,
        time: str | None,
        next_obs: str | Sequence[str] | None,
        terminated: str | None,
        truncated: str | None,
    ) -> Self:
        now, later = _names(obs, "obs"), None if next_obs is None else _names(next_obs, "next_obs")
        if later is not None and len(later) != len(now):
            raise ValueError(f"next_obs has {len(later)} columns; expected {len(now)}, as obs has")
        _names([reward], "reward")
        single = {
            "action": action,
            "episode": episode,
            "time": time,
            "terminated": terminated,
            "truncated": truncated,
        }
        for role, name in single.items():
            if name is not None:
                _names([name], role)
        return cls(now, reward, next_obs=later, scalar=isinstance(obs, str), **single)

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


def _names(value: object, role: str) -> list[str]:
    names: list[Any] = (
        [value] if isinstance(value, str) or not hasattr(value, "__iter__") else list(value)
    )
    if not names or not all(isinstance(name, str) for name in names):
        raise TypeError(f"{role} must name columns of the table, got {value!r}")
    return names
