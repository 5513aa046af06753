"""The sentences that every report on a log shares."""

from collections.abc import Iterator

from fastvfa.offline.evaluation.results import Gain, ValueEstimate


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def value_sentence(name: str, found: ValueEstimate) -> str:
    beside = f"mean logged return {found.logged_return:.4g}"
    return (
        f"Value of the {name} policy: {found.value:.4g}, 95% interval {found.low:.4g} to "
        f"{found.high:.4g} ({beside if name == 'logged' else f'coverage {found.coverage:.0%}'})"
    )


def gain_sentence(gain: Gain) -> str:
    size = f"{gain.value:.4g}, 95% interval {gain.low:.4g} to {gain.high:.4g}"
    if gain.low > 0:
        return f"Verdict: better. Its gain over the logged policy is {size}"
    return (
        f"Verdict: unproven. This log does not show that the learned policy beats the logged one: "
        f"its gain is {size}"
    )


def doubts_about(found: ValueEstimate) -> Iterator[str]:
    return (f"The log tells less than its size suggests: {doubt}" for doubt in found.doubts)
