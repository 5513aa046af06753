"""Time how long each default agent on a network trains before it first solves a task.

python bench/first_solution.py

The policy is scored over 20 episodes after every 2,048 steps, and the scoring is not timed.
"""

import time

import numpy as np

import fastvfa as fv

GOALS = {"CartPole-v1": 475, "Acrobot-v1": -100}
SEEDS, STEPS_BETWEEN_SCORES, MOST_STEPS = 10, 2_048, 500_000


def seconds_to_solve(kind, env, seed):
    agent, seconds = kind.for_env(env, seed=seed), 0.0
    while agent.steps < MOST_STEPS:
        started = time.process_time()
        agent.learn(env, STEPS_BETWEEN_SCORES, progress=False)
        seconds += time.process_time() - started
        if fv.evaluate(agent, env, episodes=20, seed=0).mean >= GOALS[env]:
            return seconds
    return np.inf


def main():
    print(f"| Agent | {' | '.join(GOALS)} |\n|---|{'---|' * len(GOALS)}")
    for kind in fv.DQN, fv.PQN, fv.StreamQ:
        times = [[seconds_to_solve(kind, env, seed) for seed in range(SEEDS)] for env in GOALS]
        cells = [f"{np.median(each):.2g} s, at worst {max(each):.2g}" for each in times]
        print(f"| {kind.__name__} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
