"""The sentences that every report on a log shares."""

from collections.abc import Iterator

from fastvfa.offline.evaluation.results import Gain, ValueEstimate


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def value_sentence(name: str, found: ValueEstimate) -> str:
    returned = f"mean logged return {_shown(found.logged_return)}"
    if abs(found.logged_return - found.value) > found.high - found.low + 0.01 * abs(found.value):
        returned += ", counting each episode only as far as the log goes"
    beside = returned if name == "logged" else f"coverage {found.coverage:.0%}"
    return f"Value of the {name} policy: {_with_interval(found)} ({beside})"


def gain_sentence(gain: Gain) -> str:
    if gain.low > 0:
        return f"Verdict: better. Its gain over the logged policy is {_with_interval(gain)}"
    if gain.high < 0:
        finding = "Do not use it, since the log shows that it is worse than the logged policy"
        return f"Verdict: not better. {finding}: its gain is {_with_interval(gain)}"
    finding = "This log does not show that the learned policy beats the logged one"
    return f"Verdict: unproven. {finding}: its gain is {_with_interval(gain)}"


def _with_interval(found: Gain | ValueEstimate) -> str:
    return f"{_shown(found.value)}, 95% interval {_shown(found.low)} to {_shown(found.high)}"


def _shown(number: float) -> str:
    return f"{number:,.0f}" if 9999 <= abs(number) < 1e15 else f"{number:.4g}"


def doubts_about(found: ValueEstimate) -> Iterator[str]:
    return (f"The log tells less than its size suggests: {doubt}" for doubt in found.doubts)
