"""Emphatic TD, which reweights TD's updates to stay stable off-policy."""

from fastvfa import _core
from fastvfa.features import Features
from fastvfa.learners import defaults
from fastvfa.learners._docstrings import with_shared_text
from fastvfa.learners.predictor import Predictor
from fastvfa.learners.step_size import StepSizeSetting, td_options
from fastvfa.saving import Setting
from fastvfa.schedules import Scheduled


@with_shared_text
class EmphaticTD(Predictor):
    """Emphatic TD(λ), which reweights its updates to stay stable off-policy.

    Every state has an interest of 1. With the TD error δ, the importance ratio ρ, and ρ₀ for the
    ratio of the previous transition::

        F ← ρ₀γF + 1
        M = λ + (1 − λ)F
        z ← ρ(γλz + Mx)
        w ← w + αδz

    The follow-on trace F can have infinite variance when the ratios are large, as it does on
    Baird's counterexample.

    Parameters
    ----------
    {features}
    {gamma}
    {shared_predictor_alpha}
    {lam}
    {average_reward}
    {initial_value}
    {seed}

    Attributes
    ----------
    {predictor_attributes}

    References
    ----------
    Sutton, Mahmood and White (2016). An emphatic approach to the problem of off-policy
    temporal-difference learning.

    Examples
    --------
    {predictor_example}
    """

    alpha = StepSizeSetting(defaults.shared_step_size)
    lam = Setting[float]()

    def __init__(
        self,
        features: Features,
        *,
        gamma: float = defaults.GAMMA,
        alpha: Scheduled | None = None,
        lam: float = 0.0,
        average_reward: bool = False,
        initial_value: float | None = None,
        seed: int | None = None,
    ) -> None:
        gamma = self._keep_level(gamma, average_reward, initial_value)
        self._keep_features(features)
        self._keep(lam=_core.read_number(lam, "lam"))
        super().__init__(
            _core.emphatic_td(features, td_options(self, alpha, self.lam)), gamma, seed
        )
