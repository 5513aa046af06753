"""Time fastvfa and its baselines in turn, on one thread, and print a table of ratios.

python bench/run.py            every row
python bench/run.py tile td    the rows whose name holds one of the words

SECONDS_A_ROW limits how long a slow row is repeated for.
"""

import os
import sys

# Before NumPy loads its BLAS.
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import cases_dqn  # noqa: F401
import cases_embedding  # noqa: F401
import cases_least_squares  # noqa: F401
import cases_replay  # noqa: F401
import cases_rules  # noqa: F401
import cases_td  # noqa: F401
from case import CASES, Case
from timing import best_rates

ROUNDS = 15
SECONDS = float(os.environ.get("SECONDS_A_ROW", 15))


def rate_text(rate: float) -> str:
    for size, unit in ((1e9, " G"), (1e6, " M"), (1e3, " k")):
        if rate >= size:
            return f"{rate / size:.3g}{unit}"
    return f"{rate:.3g}"


def row(case: Case) -> list[str]:
    try:
        ours, theirs = best_rates(list(case.prepare()), ROUNDS, SECONDS)
    except ModuleNotFoundError as error:
        return [case.name, "", f"{case.baseline}: not run, needs {error.name}", "", ""]
    ratio = ours / theirs
    verdict = ""
    if case.target is not None:
        verdict = f"{case.target:.3g}× {'met' if ratio >= case.target else 'MISSED'}"
    baseline = f"{case.baseline} {rate_text(theirs)}"
    return [case.name, rate_text(ours), baseline, f"{ratio:.3g}×", verdict]


def main(words: list[str]) -> None:
    print("| Work | fastvfa, per second | Baseline, per second | Ratio | Target |")
    print("|---|---|---|---|---|")
    for case in sorted(CASES, key=lambda case: case.target is None):
        if not words or any(word.lower() in case.name.lower() for word in words):
            print(f"| {' | '.join(row(case))} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
