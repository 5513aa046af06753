"""Accelerated TD, which preconditions TD's update with a low-rank matrix."""

from fastvfa import _core
from fastvfa.features import Features
from fastvfa.learners import defaults
from fastvfa.learners._docstrings import with_shared_text
from fastvfa.learners.predictor import Predictor
from fastvfa.learners.step_size import StepSizeSetting, td_options
from fastvfa.saving import Setting
from fastvfa.schedules import Scheduled


@with_shared_text
class ATD(Predictor):
    """Accelerated TD(λ), which preconditions TD's update with a low-rank matrix.

    The matrix Â is a low-rank running mean of z(x − γx′)ᵀ, and Â⁺ is its pseudo-inverse. With the
    TD error δ and the importance ratio ρ, transition number t makes the update::

        z ← ρ(γλz + x)
        w ← w + (Â⁺/(t + 1) + αI)δz

    A step costs about n·rank² for n features. On overlapping features the method needs fewer
    transitions than `TD`, but not on a table.

    Parameters
    ----------
    {features}
    rank : int, default 50
        The rank of Â, up to 2,000. Singular values under 1% of the largest are not inverted. At 0
        the update is that of `TD`.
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
    Pan, White and White (2017). Accelerated gradient temporal difference learning.

    Examples
    --------
    The true weights of Boyan's chain are −24, −16, −8 and 0.

    >>> import fastvfa as fv
    >>> data = fv.collect("BoyanChain-v0", steps=20_000, seed=0)
    >>> predictor = fv.ATD(fv.DenseInput(4), rank=4, gamma=1).fit(data)
    >>> print(abs(predictor.weights - [-24, -16, -8, 0]).max() < 1.5)
    True
    """

    _compact_features = True
    alpha = StepSizeSetting(defaults.shared_step_size)
    lam = Setting[float]()
    rank = Setting[int]()

    def __init__(
        self,
        features: Features,
        *,
        rank: int = 50,
        gamma: float = defaults.GAMMA,
        alpha: Scheduled | None = None,
        lam: float = 0.0,
        average_reward: bool = False,
        initial_value: float | None = None,
        seed: int | None = None,
    ) -> None:
        gamma = self._keep_level(gamma, average_reward, initial_value)
        self._keep_features(features)
        self._keep(rank=_core.read_integer(rank, "rank"), lam=_core.read_number(lam, "lam"))
        rule = _core.accelerated_td(features, td_options(self, alpha, self.lam), self.rank)
        super().__init__(rule, gamma, seed)
