"""Judging what is learned over several seeds, so that no test hangs on one seed's luck.

Networks and dense features round differently on each processor, which is as good as a new seed.
"""


def assert_most_seeds_reach(least, score, seeds=5):
    """Most of `score(0)`, `score(1)`, … must be `least` or more. It stops once that is settled."""
    scores, needed = [], seeds // 2 + 1
    for seed in range(seeds):
        scores.append(score(seed))
        if sum(each >= least for each in scores) == needed:
            return
    raise AssertionError(f"fewer than {needed} of the scores {scores} reach {least}")
