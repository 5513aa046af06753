"""The native network against PyTorch, and DQN on a PyTorch module."""

import copy
import pickle

import gymnasium
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn

import fastvfa as fv
from fastvfa.learners.torch_head import head as torch_head
from fastvfa.torch import ConvNet
from seeds import assert_most_seeds_reach
from toy_envs import Catch

torch.set_num_threads(1)
QUICK = {"learning_starts": 20, "target_update_interval": 20, "batch_size": 16, "seed": 0}
DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]


def small_module(seed=0, *middle):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(4, 16), *middle, nn.ReLU(), nn.Linear(16, 2))


def twin_buffer(shape, prioritized, **settings):
    """A buffer that draws the rows that a DQN with seed 0 does."""
    kind = fv.PrioritizedReplayBuffer if prioritized else fv.ReplayBuffer
    buffer = kind(100_000, shape, **settings)
    generator = fv.DQN(1, 1, seed=0)._get_state()["replay.generator"]
    buffer._set_state(buffer._get_state() | {"replay.generator": generator})
    return buffer


def textbook_loss(online, target, batch, double, loss):
    obs, action, reward, next_obs, discount, mask, weights = (
        torch.from_numpy(getattr(batch, name))
        for name in ("obs", "action", "reward", "next_obs", "discount", "next_mask", "weights")
    )
    with torch.no_grad():
        best = (online if double else target)(next_obs).masked_fill(~mask, -torch.inf).argmax(1)
        aim = reward + discount * target(next_obs)[range(len(obs)), best]
    value = online(obs)[range(len(obs)), action]
    huber = nn.functional.huber_loss(value, aim, reduction="none")
    losses = huber if loss == "huber" else (value - aim) ** 2 / 2
    return (losses * weights / weights.max()).mean(), (value - aim).detach().abs()


@pytest.mark.parametrize("head", ["native", *DEVICES])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"double": True, "loss": "squared", "max_grad_norm": 0.5},
        {"dueling": True, "n_step": 3, "hidden": (70, 17, 33)},
        {"prioritized": True, "hidden": (300,), "batch_size": 261},
        {"hidden": (), "batch_size": 1},
    ],
)
def test_gradients_and_adam_match_pytorch_step_by_step(rng, head, options):
    options = {
        "hidden": (64, 64), "batch_size": 13, "double": False, "loss": "huber", "n_step": 1,
        "max_grad_norm": 10, "prioritized": False,
    } | options  # fmt: skip
    fixed = {"learning_starts": 0, "target_update_interval": 5, "averaging": 1, "seed": 0}
    settings = options | fixed | {"learning_rate": 1e-3, "gamma": 0.9, "normalize": False}
    agent = fv.DQN(5, 3, **settings)
    online, target = agent.to_torch(), agent.to_torch()
    if head != "native":
        agent = fv.DQN(5, 3, network=agent.to_torch(), device=head, **settings)
    adam = torch.optim.Adam(online.parameters(), lr=1e-3)
    buffer = twin_buffer(5, options["prioritized"], n_step=options["n_step"], gamma=0.9)
    states = rng.normal(size=(31, 5)).astype(np.float32)

    for step in range(30):
        row = states[step], rng.integers(3), 2 * rng.normal(), states[step + 1], step % 7 == 6
        mask = (rng.random(3) < 0.5) | [False, True, False]
        agent.update(*row, next_mask=mask)
        buffer.add(*row, next_mask=mask)
        if step % 5 == 4:
            target.load_state_dict(online.state_dict())
        beta = [fv.Decay(0.4, 1, 100_000)(step)] * options["prioritized"]
        batch = buffer.sample(options["batch_size"], *beta)
        loss, errors = textbook_loss(online, target, batch, options["double"], options["loss"])
        adam.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(online.parameters(), options["max_grad_norm"])
        adam.step()
        if options["prioritized"]:
            buffer.update_priorities(batch.indices, errors)
        assert_allclose(agent.q_values(states), online(torch.tensor(states)).detach(), atol=1e-4)
        if head == "native":
            # Adam's step hides the size of a gradient, but its first moment shows it.
            moments = [adam.state[p]["exp_avg"].t().ravel() for p in online.parameters()]
            assert_allclose(agent._get_state()["adam.first"], torch.cat(moments), atol=2e-6)


@pytest.mark.parametrize("dueling", [False, True])
def test_the_exported_module_gives_the_agents_values(rng, dueling):
    agent = fv.DQN(4, 2, dueling=dueling, **QUICK)
    agent.learn("CartPole-v1", 500)
    obs = rng.normal(size=(9, 4)).astype(np.float32)
    assert_allclose(agent.to_torch()(torch.tensor(obs)).detach(), agent.q_values(obs), atol=1e-4)


def test_dead_units_leave_no_denormals():
    for network in (None, small_module()):
        agent = fv.DQN(4, 2, buffer_size=1, network=network, **QUICK)
        for action in (1, 0):  # the first action's gradients then stop for good
            agent.update([1, 1, 1, 1], action, 1, None, True)
            agent.train(1_000)
        state = agent._state()
        moments = np.abs(
            np.concatenate([*state["head"]["adam.first"].values()], axis=None)
            if agent.network
            else state["learner"]["adam.first"]
        )
        assert not ((moments > 0) & (moments < np.finfo(np.float32).tiny)).any()


@pytest.mark.once
def test_a_batch_reaches_pytorch_without_a_copy():
    buffer = fv.ReplayBuffer(4, (2, 2), obs_dtype=np.uint8)
    buffer.add(np.eye(2), 1, 0, np.eye(2), next_mask=[1, 0])
    batch = buffer.sample(3)
    for column in (getattr(batch, name) for name in batch.__slots__):
        assert torch.from_numpy(column).data_ptr() == column.ctypes.data


@pytest.mark.once
@pytest.mark.parametrize("device", DEVICES)
def test_a_convolutional_network_learns_from_pixels(device):
    """A paddle that ignores the ball meets one in five, and so scores -0.6."""
    settings = {
        "learning_rate": 3e-3, "learning_starts": 200, "train_freq": 4, "batch_size": 64,
        "target_update_interval": 100, "epsilon": 0.3, "gamma": 0.9, "n_step": 3,
    }  # fmt: skip

    def score(seed):
        agent = fv.DQN.for_env(Catch(), network="conv", device=device, seed=seed, **settings)
        agent.learn(Catch(), 2_000)
        return fv.evaluate(agent, Catch(), episodes=50, seed=seed).mean

    assert_most_seeds_reach(0.5, score, seeds=3)


@pytest.mark.once
@pytest.mark.parametrize("shape", [(4, 84, 84), (40, 36, 3), (10, 10, 4), (2, 7), (2, 9, 9, 3)])
def test_our_module_loads_by_itself_and_moves_no_global_generator(rng, tmp_path, shape):
    before, images = torch.get_rng_state(), rng.integers(256, size=(3, *shape), dtype=np.uint8)
    for network in ("conv", ConvNet(shape, 3, scale=9, dueling=True)):
        agent = fv.DQN(shape, 3, network=network, obs_dtype=np.uint8, buffer_size=9, batch_size=2)
        agent.update(images[0], 1, 1, images[1])
        agent.train(2).save(tmp_path / "conv.vfa")
        loaded = fv.load(tmp_path / "conv.vfa")
        assert_array_equal(loaded.train(1).q_values(images), agent.train(1).q_values(images))
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.once
def test_your_own_module_is_trained_and_resumes_bit_for_bit(tmp_path):
    def module(seed):
        return small_module(seed, nn.BatchNorm1d(16))

    own, path = module(0), tmp_path / "own.vfa"
    agent = fv.DQN(4, 2, network=own, **QUICK)
    agent.learn("CartPole-v1", 150)
    obs = torch.rand(5, 4)
    assert_array_equal(agent.q_values(obs), own(obs).detach())
    assert not torch.equal(own[0].weight, module(0)[0].weight)

    agent.save(path)
    twins = (
        fv.load(path, network=module(1)),
        pickle.loads(pickle.dumps(agent)),
        copy.deepcopy(agent),
    )
    for each in (agent, *twins):
        each.learn("CartPole-v1", 100)
        assert_array_equal(each.weights, agent.weights)
    data = fv.collect("CartPole-v1", steps=50, seed=0)
    assert_array_equal(agent.fit(data, updates=0).weights, twins[0].fit(data, updates=0).weights)

    assert b"Sequential" not in path.read_bytes()
    with pytest.raises(ValueError, match="network=module"):
        fv.load(path)
    other = small_module()
    with pytest.raises(ValueError, match="shapes"):
        fv.load(path, network=other)
    assert torch.equal(other[0].weight, small_module()[0].weight)


@pytest.mark.once
def test_a_module_that_does_not_fit_is_refused():
    for settings, cause in [
        ({"network": nn.Linear(5, 2)}, "cannot take a float32 batch"),
        ({"network": nn.Linear(4, 3)}, r"expected \(2, 2\)"),
        ({"network": nn.Linear(4, 2).requires_grad_(False)}, "no parameters"),
        ({"network": nn.Linear(4, 2), "dueling": True}, "Dueling"),
        ({"network": nn.Linear(4, 2), "device": "abacus"}, "abacus"),
        ({"network": nn.Linear(4, 2, device="meta")}, "meta device"),
        ({"network": nn.LSTM(4, 2)}, "expected a tensor"),
        ({"network": "conv"}, "needs an image"),
    ]:
        with pytest.raises(ValueError, match=cause):
            fv.DQN(4, 2, **settings)


@pytest.mark.once
@pytest.mark.parametrize("env", ["CartPole-v1", gymnasium.make("CartPole-v1")], ids=["id", "env"])
def test_an_error_in_a_module_leaves_the_agent_usable(env):
    class Flaky(nn.Linear):
        broken = False

        def forward(self, inputs):
            if Flaky.broken:
                raise ZeroDivisionError
            return super().forward(inputs)

    agent = fv.DQN(4, 2, network=Flaky(4, 2), **QUICK)
    Flaky.broken = True
    with pytest.raises(ZeroDivisionError):
        agent.learn(env, 100)
    Flaky.broken = False
    with torch.no_grad():
        agent.learn(env, 100)
    assert agent.updates >= 100


@pytest.mark.once
def test_a_module_serves_its_latest_agent():
    module, obs = small_module(), np.ones(4)
    first = fv.DQN(4, 2, network=module, **QUICK)
    first.learn("CartPole-v1", 50)
    values = first.q_values(obs)
    second = fv.DQN(4, 2, network=module, **QUICK)
    second.learn("CartPole-v1", 50)
    assert_array_equal(first.q_values(obs), values)
    assert second.network is module


@pytest.mark.once
def test_a_module_stays_where_it_is_unless_a_device_is_asked_for(tmp_path, monkeypatch):
    asked, read_device = [], torch_head._read_device
    monkeypatch.setattr(
        torch_head, "_read_device", lambda name: asked.append(name) or read_device(name)
    )
    assert fv.DQN(4, 2, network=small_module()).device == fv.DQN(4, 2).device == "cpu"
    assert not asked

    fv.DQN(4, 2, network=small_module(), device="cpu").save(tmp_path / "cpu.vfa")
    asked.clear()
    fv.load(tmp_path / "cpu.vfa", network=small_module())
    assert not asked
    fv.load(tmp_path / "cpu.vfa", network=small_module(), device="cpu")
    assert asked == ["cpu"]


@pytest.mark.once
@pytest.mark.skipif("cuda" not in DEVICES, reason="needs a GPU")
def test_a_module_on_a_gpu_stays_there_and_may_be_moved(tmp_path):
    fv.DQN(4, 2, network=small_module(), device="cpu", **QUICK).save(tmp_path / "cpu.vfa")
    for agent in (
        fv.DQN(4, 2, network=small_module().cuda(), **QUICK),
        fv.load(tmp_path / "cpu.vfa", network=small_module().cuda()),
    ):
        agent.learn("CartPole-v1", 30)
        assert agent.network[0].weight.is_cuda
        agent.network.cpu()
        agent.learn("CartPole-v1", 30)
        assert agent.device == "cpu"


@pytest.mark.once
def test_dropout_follows_the_seed_and_moves_no_global_generator():
    module = small_module(0, nn.Dropout(0.5))
    before = torch.get_rng_state()
    agent = fv.DQN(4, 2, network=module, **QUICK)
    agent.learn("CartPole-v1", 50)
    assert torch.equal(torch.get_rng_state(), before)
    twin = copy.deepcopy(agent)
    for each in (agent, twin):
        torch.rand(1)
        with torch.inference_mode():
            each.learn("CartPole-v1", 50)
    module.train()
    assert_array_equal(agent.q_values(np.ones(4)), twin.q_values(np.ones(4)))


@pytest.mark.once
def test_tensors_are_loaded_by_name(tmp_path):
    class Difference(nn.Module):
        def __init__(self, names):
            super().__init__()
            for name in names:
                self.add_module(name, nn.LazyLinear(2))
            self.register_buffer("scale", torch.ones(2, dtype=torch.bfloat16))

        def forward(self, inputs):
            return (self.a(inputs) - self.b(inputs)) * self.scale

    agent = fv.DQN(4, 2, network=Difference("ab"), **QUICK)
    agent.learn("CartPole-v1", 30)
    agent.save(tmp_path / "named.vfa")
    loaded = fv.load(tmp_path / "named.vfa", network=Difference("ba"))
    assert_array_equal(loaded.q_values(np.ones(4)), agent.q_values(np.ones(4)))
    with pytest.raises(ValueError, match="weights"):
        agent.weights = agent.weights * 0 + 1e39


@pytest.mark.once
def test_a_convolutional_network_learns_the_same_in_any_unit_of_brightness(rng):
    lit, actions = rng.integers(2, size=(41, 5, 5)), rng.integers(2, size=40)

    def values(brightest, dtype):
        images = (brightest * lit).astype(dtype)
        data = fv.Transitions(obs=images[:-1], action=actions, reward=actions, next_obs=images[1:])
        agent = fv.DQN((5, 5), 2, network="conv", obs_dtype=dtype, batch_size=8, seed=0)
        return agent.fit(data, updates=20).q_values(images)

    expected = values(1, np.float32)
    for brightest, dtype in [(1, np.uint8), (255, np.uint8), (255, np.float32), (1, bool)]:
        assert_array_equal(values(brightest, dtype), expected)
