"""Compare `estimate_value` with the truth, and print a table."""

import numpy as np

import fastvfa as fv

GAMMA = 0.99


def main():
    print("| Task | True value | Estimate | Interval |")
    print("|---|---|---|---|")
    for env_id in ("MountainCar-v0", "CartPole-v1", "Acrobot-v1"):
        agent = fv.Sarsa.for_env(env_id, seed=0)
        agent.learn(env_id, 300_000, progress=False)
        agent.epsilon = 0.3
        data = fv.collect(env_id, steps=60_000, policy=agent, seed=0)
        features = fv.features_for(data, n_actions=agent.n_actions)
        found = fv.estimate_value(data, features=features, gamma=GAMMA, policy=agent, seed=0)
        # Each step pays the same, so a return is a sum of powers.
        played = fv.evaluate(agent, fv.envs.make(env_id, max_episode_steps=5000), seed=0)
        truth = np.mean(
            np.sign(played.returns) * (1 - GAMMA ** np.abs(played.returns)) / (1 - GAMMA)
        )
        print(
            f"| {env_id} | {truth:.1f} | {found.value:.1f} | {found.low:.1f} to {found.high:.1f} |"
        )


if __name__ == "__main__":
    main()
