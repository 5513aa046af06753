"""What a learner knows of the table that it learned from, and how it reads more rows like it."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from fastvfa._arguments import Floats
from fastvfa.data import ObsEncoding, Transitions
from fastvfa.data.by_name import check_column_order, is_labelled, plain, tidy
from fastvfa.data.encoded_columns import Flags
from fastvfa.envs.layouts import Layout
from fastvfa.features import Features, Lookup, OneHot


class Names(NamedTuple):
    """The attributes that a learner takes over from its data."""

    obs_names: list[str] | None = None
    obs_encoding: ObsEncoding | None = None
    action_names: list[str] | None = None
    mask_names: list[str] | None = None
    obs_layout: Layout = None

    @classmethod
    def of(cls, holder: Any) -> Names:
        return cls(*(getattr(holder, name) for name in cls._fields))

    def check_same(self, other: Names, with_actions: bool) -> None:
        """Refuse other columns or actions, which would be mixed up with these."""
        for name, key in [("obs_names", tidy), ("action_names", plain)][: 1 + with_actions]:
            own, theirs = getattr(self, name), getattr(other, name)
            if own and theirs and [*map(key, own)] != [*map(key, theirs)]:
                raise ValueError(
                    f"these rows have the {name} {theirs}, but the learner's are {own}"
                )
        # Where a side has both, its numbers are in the order of its names rather than its keys.
        if not other.obs_names:
            check_column_order(self.obs_names, other.obs_layout, "the learner", "these rows")
        elif not self.obs_names:
            check_column_order(other.obs_names, self.obs_layout, "these rows", "the learner")

    def differing_encodings(self, other: Names) -> tuple[ObsEncoding, ObsEncoding] | None:
        """Return both encodings if they give different numbers for the same cells.

        Named columns without an encoding are plain numbers. An array without names is taken to be
        in the other's encoding.
        """
        if not (self.obs_names and other.obs_names and (self.obs_encoding or other.obs_encoding)):
            return None
        numbers = ObsEncoding.of_numbers(self.obs_names, np.zeros(len(self.obs_names)))
        own, theirs = self.obs_encoding or numbers, other.obs_encoding or numbers
        return None if own._agrees_with(theirs) else (own, theirs)


def in_encoding_of(names: Names, data: Transitions) -> Transitions:
    """Return the transitions with their cells encoded as those of an earlier table were."""
    if (encodings := names.differing_encodings(Names.of(data))) is None:
        return data
    own, theirs = encodings
    return data._with(
        obs=own._translate(data.obs, theirs, np.ones(len(data), bool)),
        next_obs=own._translate(data.next_obs, theirs, ~data.terminated),
        obs_encoding=own,
    )


def encode_for(
    features: Features | None, encoding: ObsEncoding, obs: Any
) -> tuple[Any, Flags | None]:
    """Return observations as the features take them, and which of their cells are unknown.

    Numbers without labels are left to the features, and have None in place of the flags.
    """
    if not is_labelled(obs, encoding.columns) and (encoding._is_plain or is_numeric(obs)):
        return obs, None
    values, unknown = encoding.encode(obs)
    values = values.reshape(*unknown.shape[:-1], len(encoding.sources))
    return keep_within(features, encoding, values, unknown), unknown


def keep_within(
    features: Features | None, encoding: ObsEncoding, values: Floats, unknown: Flags
) -> Floats:
    """Move each number that a table of values lacks to the nearest it has, and mark it unknown."""
    if isinstance(features, Lookup):  # It takes any state, so the numbers stay as they are.
        for dimension, flags in features._unlisted_numbers(values).items():
            unknown[..., encoding.sources[dimension]] |= flags
    if not isinstance(features, OneHot) or np.size(features.n) != values.shape[-1]:
        return values
    first = np.ravel(features.start)
    nearest: Floats = np.clip(values.round(), first, first + np.ravel(features.n) - 1)
    for dimension, column in enumerate(encoding.sources):
        unknown[..., column] |= nearest[..., dimension] != values[..., dimension]
    return nearest


def encode_and_warn(features: Features | None, encoding: ObsEncoding, obs: Any) -> Any:
    """Return observations as the features take them, with a warning if any cell is unknown."""
    values, unknown = encode_for(features, encoding, obs)
    if unknown is not None:
        warn_of_unknown(encoding, unknown)
    return values


def warn_of_unknown(encoding: ObsEncoding, unknown: Flags) -> None:
    if unknown.any():
        rows = np.atleast_2d(unknown)
        columns = [encoding.columns[at] for at in np.flatnonzero(rows.any(axis=0))]
        warnings.warn(
            f"{rows.any(axis=1).sum()} of {len(rows)} rows have an unseen value or an empty cell "
            f"in {columns}, so a value from the log stands in for it",
            stacklevel=3,
        )


def is_numeric(obs: Any) -> bool:
    try:
        return np.asarray(obs).dtype.kind in "biuf"
    except ValueError:  # Its rows hold vectors beside other cells.
        return False
