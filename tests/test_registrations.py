"""An id means what the user's own registration says, in this process and in a sweep's workers."""

import dataclasses
import subprocess
import sys

import gymnasium
import joblib
import pytest
from gymnasium.envs.registration import WrapperSpec

import fastvfa as fv
from fastvfa.envs.registry import NATIVE

pytestmark = pytest.mark.once
CAR = gymnasium.spec("MountainCar-v0")
CLIPPED = WrapperSpec("ClipReward", "gymnasium.wrappers:ClipReward", {"min_reward": -0.5})


def register(monkeypatch, id, **changes):
    monkeypatch.setitem(gymnasium.registry, id, dataclasses.replace(CAR, id=id, **changes))


@pytest.mark.parametrize("id", NATIVE)
def test_the_stock_ids_are_native(id):
    assert type(fv.envs.make(id)).__module__.startswith("fastvfa")


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"max_episode_steps": 30}, -30),
        ({"additional_wrappers": (CLIPPED,)}, -100),
        ({"entry_point": lambda: gymnasium.make("Twice-v0")}, -400),
    ],
)
@pytest.mark.parametrize("id", ["MountainCar-v0", "NoisyPendulum-v0"])
def test_a_changed_registration_is_followed(monkeypatch, id, changes, expected):
    def twice():
        return gymnasium.wrappers.TransformReward(fv.envs.MountainCar(), lambda reward: 2 * reward)

    agent = fv.Sarsa(fv.TileCoder([-2, -1], [2, 1]), 3, epsilon=1, seed=0)
    agent.learn(id, 5)
    register(monkeypatch, "Twice-v0", entry_point=twice)
    register(monkeypatch, id, **changes)
    assert agent.learn(id, 200).returns[0] == expected
    assert fv.evaluate(fv.Sarsa(agent.features, 3), id, episodes=1, seed=0).mean == expected


def test_changed_keywords_are_followed(monkeypatch):
    monkeypatch.setitem(gymnasium.spec("CartPole-v1").kwargs, "sutton_barto_reward", True)
    assert set(fv.collect("CartPole-v1", steps=200, seed=0).reward) == {0, -1}


def test_an_agent_saved_under_the_stock_id_follows_a_later_change(monkeypatch, tmp_path):
    agent = fv.Sarsa.for_env("MountainCar-v0", seed=0)
    agent.learn("MountainCar-v0", 5)
    agent.save(tmp_path / "car.vfa")
    register(monkeypatch, "MountainCar-v0", max_episode_steps=30)
    assert fv.load(tmp_path / "car.vfa").learn("MountainCar-v0", 60).lengths.tolist() == [30, 30]


@pytest.mark.parametrize(
    "env",
    ["Short-v0", "MountainCar-v0", lambda: gymnasium.make("Short-v0")],
    ids=["new", "changed", "made"],
)
def test_a_sweeps_processes_have_the_scripts_registrations(monkeypatch, env):
    for id in ("Short-v0", "MountainCar-v0"):
        register(monkeypatch, id, max_episode_steps=50)
    register(monkeypatch, "Unpicklable-v0", kwargs={"file": sys.stdin, "rows": (x for x in ())})
    with joblib.parallel_config(backend="loky"):
        result = fv.sweep(fv.Sarsa, env, grid={}, seeds=2, steps=100, n_jobs=2, episodes=1)
    assert result.final.tolist() == [[-50, -50]]


def test_an_environment_that_is_named_in_the_script_itself_reaches_the_workers(tmp_path):
    (tmp_path / "study.py").write_text("""
import gymnasium, fastvfa as fv
from gymnasium.envs.classic_control import MountainCarEnv

class Car(MountainCarEnv):
    pass

gymnasium.register("Mine-v0", entry_point="__main__:Car", max_episode_steps=7)
print(fv.sweep(fv.Sarsa, "Mine-v0", grid={}, seeds=2, steps=20, n_jobs=2).final.mean())
""")
    assert float(subprocess.check_output([sys.executable, "study.py"], cwd=tmp_path)) == -7
