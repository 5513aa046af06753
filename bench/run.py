"""Time fastvfa and its baselines in turn, on one thread, and print a table of ratios.

python bench/run.py targets            the headline rows, and shapes near them
python bench/run.py breadth            every class and interface, then the gaps, worst first
python bench/run.py breadth tile td    the rows whose name or file holds one of the words

SECONDS_A_ROW limits how long a slow row is repeated for.
"""

import importlib
import os
import sys
from pathlib import Path

# Before NumPy loads its BLAS.
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

from case import CASES, Case
from memory import Peak
from timing import best_rates

ROUNDS = 15
USUAL_SECONDS = {"targets": 15, "breadth": 0.7}


def rate_text(rate: float) -> str:
    for size, unit in ((1e9, " G"), (1e6, " M"), (1e3, " k")):
        if rate >= size:
            return f"{rate / size:.3g}{unit}"
    return f"{rate:.3g}"


def memory_row(case: Case, peak: Peak) -> tuple[list[str], float]:
    """Its target is the most that the ratio may be."""
    ratio = peak.used / peak.needed
    verdict = f"at most {case.target:.3g}× {'met' if ratio <= case.target else 'MISSED'}"
    sizes = [f"{peak.used:.0f} MB", f"{case.baseline} {peak.needed:.0f} MB"]
    return [case.name, *sizes, f"{ratio:.3g}×", verdict, ""], case.target / ratio


def measured(case: Case, seconds: float) -> tuple[list[str], float]:
    """The row, and the share of its target that it reached."""
    try:
        contenders = list(case.prepare())
        if isinstance(contenders[0], Peak):
            return memory_row(case, contenders[0])
        ours, theirs, *limit = best_rates(contenders, ROUNDS, seconds)
    except ModuleNotFoundError as error:
        return [case.name, "", f"{case.baseline}: not run, needs {error.name}", "", "", ""], 1
    ratio = ours / theirs
    reached = ratio / case.target if case.target else 1
    verdict = f"{case.target:.3g}× {'met' if reached >= 1 else 'MISSED'}" if case.target else ""
    share = f"{ours / limit[0]:.0%}" if limit else ""
    baseline = f"{case.baseline} {rate_text(theirs)}"
    return [case.name, rate_text(ours), baseline, f"{ratio:.3g}×", verdict, share], reached


def main(suite: str, *words: str) -> None:
    seconds = float(os.environ.get("SECONDS_A_ROW", USUAL_SECONDS[suite]))
    for file in sorted((Path(__file__).parent / suite).glob("*.py")):
        importlib.import_module(f"{suite}.{file.stem}")
    print("| Work | fastvfa, per second | Baseline, per second | Ratio | Target | Of the limit |")
    print("|---|---|---|---|---|---|")
    results = []
    for case in sorted(CASES, key=lambda case: case.target is None):
        text = f"{case.prepare.func.__module__} {case.name}".lower()
        if not words or any(word.lower() in text for word in words):
            results.append(measured(case, seconds))
            print(f"| {' | '.join(results[-1][0])} |", flush=True)
    gaps = sorted((reached, row) for row, reached in results if reached < 1)
    print(f"\n{len(gaps)} of {len(results)} rows are short of their target.")
    for _, (name, _, baseline, ratio, verdict, _) in gaps:
        print(f"- {name}: {ratio} {baseline}; {verdict}")


if __name__ == "__main__":
    if not sys.argv[1:] or sys.argv[1] not in USUAL_SECONDS:
        sys.exit(__doc__)
    main(*sys.argv[1:])
