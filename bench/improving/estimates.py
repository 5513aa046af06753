"""Compare `estimate_value` with the truth, for good policies and for the poor ones of LSPI.

python bench/improving/estimates.py [LOGS]
"""

import sys

import numpy as np
from quality import PROBLEMS

import fastvfa as fv

GAMMA = 0.99


def trained_agents():
    print("| Task | True value | Estimate | Interval |\n|---|---|---|---|")
    for env_id in ("MountainCar-v0", "CartPole-v1", "Acrobot-v1"):
        agent = fv.Sarsa.for_env(env_id, seed=0)
        agent.learn(env_id, 300_000, progress=False)
        agent.epsilon = 0.3
        data = fv.collect(env_id, steps=60_000, policy=agent, seed=0)
        features = fv.features_for(data, n_actions=agent.n_actions)
        found = fv.estimate_value(data, features=features, gamma=GAMMA, policy=agent, seed=0)
        # Each step pays the same, so a return is a sum of powers.
        returns = fv.evaluate(agent, fv.envs.make(env_id, max_episode_steps=5000), seed=0).returns
        truth = np.mean(np.sign(returns) * (1 - GAMMA ** np.abs(returns)) / (1 - GAMMA))
        interval = f"{found.low:.1f} to {found.high:.1f}"
        print(f"| {env_id} | {truth:.1f} | {found.value:.1f} | {interval} |")


def greedy_policy(problem, seed):
    """Learn by LSPI on one log, and judge the policy on another."""
    data, n_actions = problem.transitions(seed), problem.n_actions
    policy = fv.LSPI(fv.features_for(data), n_actions, gamma=GAMMA).fit(data)
    fresh = problem.transitions(100 + seed)
    found = fv.estimate_value(fresh, features=fv.features_for(fresh), policy=policy, seed=0)
    truth = problem.value(lambda obs: np.eye(n_actions)[policy.act(obs)])
    is_false = found.low > problem.logged >= truth
    return truth, found.coverage, found.high - found.low, found.low <= truth <= found.high, is_false


def greedy_policies(logs):
    print("\n| Problem | Logged | LSPI | Coverage | Width | Interval holds | False gain |")
    print("|---" * 7 + "|")
    for name in ("machine", "inventory-1%", "churn", "placebo", "cartpole-2%", "lander-30%"):
        problem = PROBLEMS[name]()
        rows = np.array([greedy_policy(problem, seed) for seed in range(logs)])
        (truth, coverage, width), counts = np.median(rows[:, :3], axis=0), rows[:, 3:].sum(axis=0)
        medians = f"{problem.logged:.4g} | {truth:.4g} | {coverage:.0%} | {width:.3g}"
        print(f"| {name} | {medians} | {counts[0]:.0f}/{logs} | {counts[1]:.0f} |", flush=True)


if __name__ == "__main__":
    trained_agents()
    greedy_policies(int(sys.argv[1]) if sys.argv[1:] else 20)
