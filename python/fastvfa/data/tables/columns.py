"""Which column of a table holds what."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fastvfa.data.by_name import find_name

type MaskColumns = Sequence[str] | Mapping[Any, str]

OUTCOMES = ("reward", "propensity", "elapsed")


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
    categorical: str | Sequence[str] | None = None
    mask: MaskColumns | None = None
    propensity: str | None = None
    elapsed: str | None = None

    def __post_init__(self) -> None:
        self.scalar = isinstance(self.obs, str)  # one name, rather than a list of one
        self.obs = read_names(self.obs, "obs")
        if self.next_obs is not None:
            self.next_obs = read_names(self.next_obs, "next_obs")
            if len(self.next_obs) != len(self.obs):
                expected = f"expected {len(self.obs)}, as obs has"
                raise ValueError(f"next_obs has {len(self.next_obs)} columns; {expected}")
        self.masks: list[str] = []
        self.mask_actions: list[str] | None = None  # if the user said whose each mask column is
        if isinstance(self.mask, Mapping):
            self.masks = read_names([*self.mask.values()], "mask")
            self.mask_actions = [*map(str, self.mask)]
        elif self.mask is not None:
            self.masks = read_names(self.mask, "mask")
        if isinstance(self.mask, set | frozenset):
            raise TypeError("mask is a set, which has no order; give a list or a mapping")
        for role, name in (self.labels() | self.ends() | self._given(*OUTCOMES)).items():
            read_names([name], role)
        self.categorical_positions: list[int] = []  # in `obs`
        if self.categorical is not None:
            for name in read_names(self.categorical, "categorical", may_be_empty=True):
                if not (found := find_name(name, self.obs) or find_name(name, self.next_obs or ())):
                    raise ValueError(
                        f"categorical has {name!r}, which is not among obs, {self.obs}"
                    )
                self.categorical_positions += found

    def observed(self, at: int) -> dict[str, str]:
        """One column of the observation, and that of the next if there is one."""
        following = {f"next{at}": self.next_obs[at]} if self.next_obs else {}
        return {f"obs{at}": self.obs[at]} | following

    def numbers(self) -> dict[str, str]:
        """The columns that may be numeric, by the names that they have inside the database."""
        named = {f"obs{d}": name for d, name in enumerate(self.obs)}
        named |= {f"next{d}": name for d, name in enumerate(self.next_obs or ())}
        return named | self._given(*OUTCOMES)

    def ends(self) -> dict[str, str]:
        return self._given("terminated", "truncated")

    def flags(self) -> dict[str, str]:
        return self.ends() | {f"mask{at}": name for at, name in enumerate(self.masks)}

    def labels(self) -> dict[str, str]:
        return self._given("action", "episode", "time")

    def all(self) -> dict[str, str]:
        return self.numbers() | self.flags() | self.labels()

    def _given(self, *roles: str) -> dict[str, str]:
        return {role: getattr(self, role) for role in roles if getattr(self, role) is not None}


def read_names(value: Any, role: str, may_be_empty: bool = False) -> list[str]:
    given = [value] if isinstance(value, str) or not hasattr(value, "__iter__") else value
    names = []
    for name in given:  # one at a time, as it may be the data itself, given by mistake
        if not isinstance(name, str):
            break
        names.append(name)
    else:
        if names or may_be_empty:
            return names
    raise TypeError(f"{role} must name columns of the table, got {value!r}")
