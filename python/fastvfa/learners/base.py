"""The base class of predictors and agents."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, cast

import numpy as np
from numpy.typing import ArrayLike

from fastvfa import _core
from fastvfa._arguments import Floats, generator_words, instance_of, read_only, read_seed
from fastvfa.data import ObsEncoding, Transitions
from fastvfa.data.by_name import in_order
from fastvfa.data.encoded_columns import Flags
from fastvfa.envs.layouts import Layout, shared_layout
from fastvfa.features import ActionInput, Features
from fastvfa.features.base import read_features
from fastvfa.features.lookup import warn_of_pooled_states
from fastvfa.learners import defaults, overrides
from fastvfa.learners.labelled import Names, encode_and_warn, encode_for, in_encoding_of
from fastvfa.saving import Saveable, Setting, State


def _always_one(self: object) -> float:
    """The value of λ, which is 1 for this method."""
    return 1.0


#: The `lam` attribute of a method that learns from whole returns, and so has no such parameter.
ALWAYS_ONE: Any = property(_always_one)


class OptionalSetting[T](Setting[T]):
    """A setting that some subclasses do not have. Those show its default."""

    def __init__(self, default: T) -> None:
        self._default = default

    def __get__(self, instance: Saveable | None, owner: type) -> T:
        if instance is None or self._name in instance._settings:
            return super().__get__(instance, owner)
        return self._default


class Learner(Saveable, _core.Learner):
    """A set of weights, and the rule that learns them."""

    _uses_actions: ClassVar[bool] = False
    _is_branched: bool = False  # whether its actions' dimensions are chosen apart
    _takes_rho: ClassVar[bool] = False
    _solves: ClassVar[bool] = False  # whether it solves for its weights, and so has a `ridge`
    _weights_shape: tuple[int, ...]
    _obs_names: list[str] | None
    _obs_encoding: ObsEncoding | None

    # The observation and action that `step` continues from when it has to call a subclass's
    # methods. It has no annotation, so that a pickle keeps it with the subclass's own attributes.
    _last_choice = cast(Any, None)

    #: The names of the actions in the table that it learned from, or None if they had none.
    action_names: list[str] | None

    #: The columns of that table that said which actions were allowed, or None if it had none.
    mask_names: list[str] | None

    features = Setting[Features]()
    gamma = Setting[float]()
    seed = Setting[int | None]()
    average_reward = OptionalSetting(False)
    initial_value = OptionalSetting[float | None](None)

    _begin_through_overrides = overrides.begin
    _step_through_overrides = overrides.step

    def __init__(
        self, rule: _core.Rule, gamma: object, seed: int | None, n_columns: int | None = None
    ) -> None:
        # The weights are a vector, or a matrix with a column for each action or output.
        gamma, seed = _core.read_number(gamma, "gamma"), read_seed(seed)
        _core.Learner.__init__(self, rule, gamma, generator_words(seed))
        self._keep(gamma=gamma, seed=seed)
        size = self._n_weights
        self._weights_shape = (size // n_columns, n_columns) if n_columns else (size,)
        self._take_names(Names())
        self._overrides()
        self._set_up_level()

    def _keep_level(self, gamma: Any, average_reward: object, initial_value: object) -> Any:
        """Record the settings of a learner that has a level, and return the `gamma` to use."""
        gamma, average_reward = defaults.read_discount(gamma, average_reward)
        self._keep(average_reward=average_reward)
        self._keep_initial_value(initial_value)
        return gamma

    def _keep_initial_value(self, value: object) -> None:
        self._keep(
            initial_value=None if value is None else _core.read_number(value, "initial_value")
        )

    def _adapts(self) -> bool:
        """Whether its level is learned. An explicit `alpha` asks for the plain rule."""
        return self._settings.get("alpha", 0) is None

    @property
    def _calls_python(self) -> bool:
        """Whether the core calls Python at each step, so that threads would wait on each other."""
        has_module = self._settings.get("network") is not None
        return has_module or (self.features is not None and self.features._calls_python)

    def _check_has_code(self) -> None:
        """Refuse to start learning if a file has left out a function that it needs."""
        if self.features is not None:
            self.features._check_has_code()

    def _set_up_level(self) -> None:
        """Tell the core how to learn the level."""
        adapts = self._adapts()
        optimism = self._optimism(adapts)
        self._configure_level(self.initial_value or 0, self.average_reward, adapts, *optimism)

    def _on_actions(self, make: Callable[[Any, int], _core.Rule]) -> _core.Rule:
        """Return the linear rule `make(features, n_actions)`. A predictor has one action."""
        return make(self.features, 1)

    def _optimism(self, has_default_step: bool) -> tuple[float, float, float]:
        """Return the pace, the lead and the largest λ of its optimism."""
        return 0, 0, 1

    @property
    def reward_rate(self) -> float | Floats | None:
        """The estimated reward per step with `average_reward`, and otherwise None.

        With `n_outputs`, it is an array with a rate for each.
        """
        if not self.average_reward:
            return None
        rates = self._reward_rates()
        return rates if self._settings.get("n_outputs") else rates.item()

    def _keep(self, **settings: Any) -> None:
        """Record checked arguments of the constructor, which its `Setting` attributes then show."""
        vars(self).setdefault("_settings", {}).update(settings)

    def _keep_features(self, features: Features) -> None:
        if isinstance(read_features(features), ActionInput) and not self._uses_actions:
            raise ValueError("features is an ActionInput, which only agents take; use DenseInput")
        self._keep(features=features)

    def _overrides(self) -> set[str]:
        """Return the methods that the user has replaced, and make the other methods call them."""
        replaced = overrides.replaced_methods(self)
        self._detours = overrides.methods_that_call(replaced)
        return replaced

    @property
    def obs_names(self) -> list[str] | None:
        """The names of the observation's columns, or None.

        They come from the table that it learned from, and can be assigned. When it has names, a
        data frame of observations is read by name instead of by position.
        """
        return self._obs_names and list(self._obs_names)

    @obs_names.setter
    def obs_names(self, names: list[str] | None) -> None:
        if isinstance(names, str) or not all(isinstance(name, str) for name in names or ()):
            raise TypeError(f"obs_names must be a list of names or None, got {names!r}")
        names, encoding = list(names) if names else None, self._obs_encoding
        if encoding and names and (len(names) == len(encoding.columns) or not encoding._is_plain):
            encoding = encoding._renamed(names)
        else:
            encoding = None
        self._take_names(Names.of(self)._replace(obs_names=names, obs_encoding=encoding))

    @property
    def obs_encoding(self) -> ObsEncoding | None:
        """How the columns of the table that it learned from became numbers, or None.

        Labelled observations are encoded in the same way. An unseen value or an empty cell among
        them gives a warning, and a value from the log stands in for it.
        """
        return self._obs_encoding

    @property
    def obs_layout(self) -> Layout:
        """The keys and sizes that a dict or tuple observation must have, or None for any.

        It is such as ``{"floor": 1, "load": 2}``, with a list for the parts of a tuple. It comes
        from the environment's space or the first dict that was learned from, and can be assigned.
        """
        return self._obs_layout

    @obs_layout.setter
    def obs_layout(self, layout: Layout) -> None:
        self._obs_layout = layout

    def _take_names(self, names: Names) -> None:
        self.obs_layout = names.obs_layout
        self._obs_names, self._obs_encoding, self.action_names, self.mask_names = names[:4]
        if names.obs_encoding:
            self._reorder = partial(encode_and_warn, self.features, names.obs_encoding)
        else:
            self._reorder = names.obs_names and partial(in_order, names=names.obs_names)

    def _encoded(self, obs: Any) -> tuple[Any, Flags | None]:
        """Return observations as the features take them, and any flags of their unknown cells."""
        if self._obs_encoding:
            return encode_for(self.features, self._obs_encoding, obs)
        return in_order(obs, self._obs_names) if self._obs_names else obs, None

    @property
    def weights(self) -> Floats:
        """A read-only copy of the weights.

        To change them, assign a whole array of the same shape, as in
        ``learner.weights = learner.weights + 1``. That also clears the trace.
        """
        return read_only(self._get_weights()).reshape(self._weights_shape)

    @weights.setter
    def weights(self, weights: ArrayLike) -> None:
        self._catch_up()
        self._set_weights(weights, self._weights_shape)

    def _catch_up(self) -> None:
        """Learn any transitions that it has taken in an environment and not yet learned."""

    def _learn_rows(self, data: Transitions, from_scratch: bool) -> None:
        instance_of(data, Transitions, "data", "a Transitions")
        self._catch_up()
        self._check_has_code()
        if data.rho is not None and not self._takes_rho:
            raise ValueError(
                f"data has importance ratios (rho), which {type(self).__name__} cannot use"
            )
        if from_scratch:
            self._check_solvable(data)
        else:
            Names.of(self).check_same(Names.of(data), self._uses_actions)
            data = in_encoding_of(Names.of(self), data)
        names = Names.of(data) if from_scratch else self._names_with(data)
        names = names._replace(obs_layout=names.obs_layout or self.obs_layout)
        if data.elapsed is not None and data.discount is None:
            if np.ndim(self.gamma):
                raise ValueError(
                    "data has elapsed times, which need one gamma, but each output has its own; "
                    "use a learner for each gamma"
                )
            data = data._with(discount=data.discounts(self.gamma))
        if from_scratch and self._solves:
            self._fit_and_solve(data, names)
        else:
            self._feed_named(names, data, from_scratch)
        warn_of_pooled_states(self.features, data.obs)

    def _feed_named(self, names: Names, data: Transitions, from_scratch: bool) -> None:
        steps = self.steps
        try:
            self._feed(data, from_scratch)
        except KeyboardInterrupt, _core.DivergenceError:
            if self.steps != steps:  # it has learned from part of the data, so keep its names
                self._take_names(names)
            raise
        self._take_names(names)

    def _feed(self, data: Transitions, from_scratch: bool) -> None:
        # An override may itself pass transitions to `partial_fit`.
        if self._source is _core.Source.given and "update" in self._overrides():
            overrides.fit(self, data, from_scratch)
        else:
            self._feed_core(data, from_scratch, _core.Source.log)

    def _feed_core(self, data: Transitions, from_scratch: bool, source: _core.Source) -> None:
        self._fit(data, self._uses_actions, from_scratch, source)

    def _fit_and_solve(self, data: Transitions, names: Names) -> None:
        """Fit and solve, and restore the earlier state if the new transitions have no solution.

        That shows only after they have replaced the earlier ones, so it cannot be checked first.
        """
        old_names = Names.of(self)
        earlier = self._get_state() if self.steps else None
        self._feed_named(names, data, True)
        try:
            self._settle()
        except ValueError, _core.DivergenceError:
            Learner._feed_core(self, data[:0], True, _core.Source.log)
            self._take_names(old_names)
            if earlier:
                self._set_state(earlier)
            raise

    def _check_solvable(self, data: Transitions) -> None:
        """Refuse infinite values, which the default ridge would turn into huge finite ones."""
        has_default_ridge = self._solves and cast(Any, self).ridge is None
        if has_default_ridge and data.discount is None and data.reward.any():
            self._check_values_end(bool(data.terminated.any()))

    def _check_values_end(self, some_terminate: bool) -> None:
        if np.any(self.gamma == 1) and not some_terminate:
            raise ValueError(
                "gamma is 1 but no episode terminates, so the values have no end; lower gamma"
            )

    def _names_with(self, other: Transitions | Learner) -> Names:
        """Return the names shared with `other`. Different ones would mix up the columns."""
        own, theirs = Names.of(self), Names.of(other)
        own.check_same(theirs, self._uses_actions)
        if own.differing_encodings(theirs):
            raise ValueError(
                "these rows have another obs_encoding than the learner, so the same numbers would "
                "stand for different cells; read both from one table, and select rows by indexing"
            )
        names = Names._make(mine or others for mine, others in zip(own, theirs, strict=True))
        return names._replace(
            obs_layout=shared_layout(own.obs_layout, theirs.obs_layout, "these rows")
        )

    def _state(self, data: bool | None = True) -> State:
        return {"learner": self._get_state(data), **Names.of(self)._asdict()}

    def _restore(self, state: State) -> None:
        self._set_state(state["learner"])
        names = Names(*(state[name] for name in Names._fields))
        if names.obs_encoding is not None:
            instance_of(names.obs_encoding, ObsEncoding, "obs_encoding", "an ObsEncoding")
        self._take_names(names)
        self.obs_names = names.obs_names
