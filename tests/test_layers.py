"""The native network's layers, against a plain NumPy forward pass and PyTorch's gradients."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import fastvfa as fv

# An observation's shape, the axes that put it in the order (y, x, frame, channel), and the layers.
PICTURES = {
    "channels last": ((7, 6, 3), (0, 1, 2), [(16, 3, 1)]),
    "channels first": ((2, 9, 11), (1, 2, 0), [(5, 3, 2), (20, 2, 1)]),
    "grey": ((8, 9), (0, 1), [(33, 4, 3)]),
    "stack": ((2, 6, 6, 3), (1, 2, 0, 3), [(4, 2, 2)]),
    "vector": ((200,), (0,), []),
}
each_picture = pytest.mark.parametrize(
    ("shape", "axes", "filters"), PICTURES.values(), ids=PICTURES
)
# Sparse inputs take another path through the first layer.
each_density = pytest.mark.parametrize("density", [0.05, 1])
each_norm = pytest.mark.parametrize("layer_norm", [False, True, "all"])
HIDDEN = (150, 7)


def draw(rng, count, shape, density):
    return np.float32(rng.normal(size=(count, *shape)) * (rng.random((count, *shape)) < density))


def reference_values(weights, obs, axes, filters, layer_norm, n_outputs):
    """One observation's values, from the documented layout of the weights."""
    weights = iter(weights)

    def take(*sizes):
        return np.fromiter(weights, float, np.prod(sizes)).reshape(sizes)

    def normalized(x):
        return (x - x.mean()) / np.sqrt(x.var() + 1e-5) * take(x.shape[-1]) + take(x.shape[-1])

    x, unit = ((obs - take(*obs.shape)) * take(*obs.shape)).transpose(axes), take(1)
    for count, size, stride in filters:
        x = x.reshape(*x.shape[:2], -1)
        patches = sliding_window_view(x, (size, size), (0, 1))[::stride, ::stride]
        x = np.einsum("yxcij,ijcf->yxf", patches, take(size, size, x.shape[2], count))
        x = np.maximum(normalized(x + take(count)) if layer_norm == "all" else x, 0)
    for width in HIDDEN:
        x = x.ravel() @ take(x.size, width) + take(width)
        x = np.maximum(normalized(x) if layer_norm else x, 0)
    values = unit * (x @ take(x.size, n_outputs) + take(n_outputs))
    assert next(weights, None) is None
    return values


@each_picture
@each_density
@each_norm
def test_values_follow_the_weights(rng, shape, axes, filters, density, layer_norm):
    agent = fv.DQN(shape, 3, convolutions=filters, hidden=HIDDEN, layer_norm=layer_norm, seed=0)
    weights, size = agent.weights.copy(), np.prod(shape)
    weights[size:] += 0.1 * rng.normal(size=weights.size - size)
    agent.weights, obs = weights, draw(rng, 5, shape, density)
    expected = [reference_values(weights, x, axes, filters, layer_norm, 3) for x in obs]
    assert_allclose(agent.q_values(obs), expected, atol=1e-4)


@each_picture
def test_a_value_does_not_depend_on_the_rest_of_its_batch(rng, shape, axes, filters):
    agent = fv.PQN(shape, 3, convolutions=filters, hidden=HIDDEN, seed=0)
    sparse, dense = draw(rng, 1, shape, 0.05), draw(rng, 9, shape, 1)
    assert_allclose(agent.q_values([*sparse, *dense])[0], agent.q_values(sparse[0]), atol=1e-5)


@pytest.mark.once
@each_picture
@each_density
@each_norm
def test_the_gradient_of_one_value_is_pytorchs(rng, shape, axes, filters, density, layer_norm):
    torch = pytest.importorskip("torch")
    layers = {"convolutions": filters, "hidden": HIDDEN, "layer_norm": layer_norm}
    predictor = fv.NeuralTD(shape, **layers, alpha=0.5, normalize=False, seed=0)
    obs, before = draw(rng, 1, shape, density), predictor.to_torch()
    before(torch.from_numpy(obs)).sum().backward()
    error = predictor.update(obs[0], 2.0, None, terminated=True)
    for old, new in zip(before.parameters(), predictor.to_torch().parameters(), strict=True):
        assert_allclose((new - old).detach() / (0.5 * error), old.grad, atol=2e-5)


@pytest.mark.once
@each_picture
@each_density
@each_norm
def test_a_step_on_a_batch_is_pytorchs(rng, shape, axes, filters, density, layer_norm):
    """Adam hides a gradient's size, unless the gradient is clipped to far below its ε."""
    torch = pytest.importorskip("torch")
    layers = {"convolutions": filters, "hidden": HIDDEN, "layer_norm": layer_norm}
    once = {"n_envs": 1, "n_steps": 70, "batch_size": 70, "epochs": 1, "averaging": 1, "gamma": 0}
    step = {"learning_rate": 10, "max_grad_norm": 1e-10, "normalize": False}
    agent = fv.PQN(shape, 3, **layers, **once, **step, seed=0)
    obs, actions, rewards = draw(rng, 70, shape, density), rng.integers(3, size=70), rng.random(70)
    module = agent.to_torch()
    errors = module(torch.from_numpy(obs))[range(70), actions] - torch.from_numpy(rewards)
    (errors.square().mean() / 2).backward()
    torch.nn.utils.clip_grad_norm_(module.parameters(), 1e-10)
    torch.optim.Adam(module.parameters(), 10).step()
    agent.partial_fit(fv.Transitions(obs=obs, action=actions, reward=rewards, next_obs=obs))
    for theirs, ours in zip(module.parameters(), agent.to_torch().parameters(), strict=True):
        assert_allclose(ours.detach(), theirs.detach(), atol=2e-6)


@pytest.mark.parametrize("axis", [1, 3])
def test_the_units_of_a_pictures_channels_do_not_matter(rng, axis):
    planes = np.float32(rng.random((41, 6, 6, 3)) < 0.3)

    def learned(factor, offset):
        obs = np.moveaxis(planes * np.float32(factor) + np.float32(offset), 3, axis)
        data = fv.Transitions(obs=obs[:-1], reward=np.ones(40), next_obs=obs[1:])
        predictor = fv.NeuralTD(obs.shape[1:], convolutions=[(4, 3, 1)], hidden=[8], seed=0)
        return predictor.fit(data).predict(obs)

    assert_allclose(learned([1e-3, 255, 1], [0, 0, 300]), learned(1, 0), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("shape", "filters", "words"),
    [
        ((4,), [(8, 3, 1)], "needs pictures"),
        ((5, 5, 1), [(8, 6, 1)], "6 pixels a side, but their input is 5 by 5"),
        ((5, 5, 1), [(8, 3, 2), (8, 3, 1)], "their input is 2 by 2"),
        ((5, 5, 1), [(0, 3, 1)], "number of filters"),
        ((5, 5, 1), [(8, 3, 0)], "stride"),
        ((5, 5, 1), [(8, 3)], r"\(filters, size, stride\)"),
    ],
)
def test_filters_that_cannot_work_are_named(shape, filters, words):
    with pytest.raises(ValueError, match=words):
        fv.PQN(shape, 2, convolutions=filters)


@pytest.mark.parametrize("kind", [fv.DQN, fv.PQN, fv.StreamQ])
def test_a_file_holds_every_layer(rng, tmp_path, kind):
    agent = kind((5, 5, 2), 2, convolutions=[(3, 2, 1)], hidden=[4], layer_norm="all", seed=0)
    agent.weights = agent.weights + 0.1 * rng.normal(size=agent.weights.size)
    agent.save(tmp_path / "agent.vfa")
    obs = draw(rng, 3, (5, 5, 2), 1)
    assert_array_equal(fv.load(tmp_path / "agent.vfa").q_values(obs), agent.q_values(obs))
