"""DQN on modules that reach their layers in unusual ways, or that their owner edits."""

import copy
import functools
import pickle
import threading
import types
import weakref

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn
from torch.nn.utils import vector_to_parameters

import fastvfa as fv

pytestmark = pytest.mark.once
torch.set_num_threads(1)
QUICK = {"learning_starts": 8, "target_update_interval": 7, "batch_size": 8}
OBS = np.random.default_rng(0).normal(size=(5, 4)).astype(np.float32)
ENCODER = None


class Net(nn.Module):
    """With batch normalisation, so that buffers and the training mode matter too."""

    def __init__(self, seed=0):
        super().__init__()
        torch.manual_seed(seed)
        self.first = nn.Sequential(nn.Linear(4, 8, bias=False), nn.BatchNorm1d(8))
        self.last = nn.Linear(8, 2)

    def encode(self, inputs):
        return self.first(inputs)

    def whole(self, inputs):
        return self.last(self.encode(inputs).relu())

    def forward(self, inputs):
        return self.whole(inputs)


def encode_globally(inputs):
    return ENCODER(inputs)


class GlobalNet(Net):
    def __init__(self):
        global ENCODER
        super().__init__()
        ENCODER = self.first

    def encode(self, inputs):
        return encode_globally(inputs)


def having(**makers):
    def build():
        net = Net()
        for name, make in makers.items():
            setattr(net, name, make(net))
        return net

    return build


def hooked():
    net = having(encode=lambda net: lambda x: x.new_zeros(len(x), 8))()
    net.register_forward_hook(lambda _, args, out: net.last(net.first(args[0]).relu()))
    return net


def on_parameters(net):
    weight, norm = net.first[0].weight, net.first[1]
    return lambda x: norm(nn.functional.linear(x, weight))


def through_a_list(net):
    steps = [lambda x, layer=layer: layer(x) for layer in net.first]
    return lambda x: functools.reduce(lambda x, step: step(x), steps, x)


def compiled_in_place():
    (net := Net()).compile(backend="eager")
    return net


ROUTES = {
    "lambda": having(encode=lambda net: lambda x: net.first(x)),
    "parameters": having(encode=on_parameters),
    "list": having(encode=through_a_list),
    "method": having(forward=lambda net: net.whole),
    "patched": having(encode=lambda net: types.MethodType(lambda _, x: net.first(x), net)),
    "partial": having(encode=lambda net: functools.partial(lambda n, x: net.first(x), None)),
    "hook": hooked,
    "global": GlobalNet,
    "compiled forward": having(forward=lambda net: torch.compile(net.forward, backend="eager")),
    "compiled layer": having(encode=lambda n: torch.compile(n.first.forward, backend="eager")),
    "compiled in place": compiled_in_place,
    "compiled module": lambda: torch.compile(Net(), backend="eager"),
    "compiled global": lambda: torch.compile(GlobalNet(), backend="eager"),
}


def agent_on(module, steps=20, **settings):
    agent = fv.DQN(4, 2, network=module, seed=0, **QUICK | settings)
    agent.learn("CartPole-v1", steps)
    return agent


def all_values(agent):
    """The online, target and average values."""
    return np.array([agent._head.values(which, OBS) for which in range(3)])


def values_of(module):
    return module(torch.from_numpy(OBS)).detach().numpy()


@pytest.mark.parametrize("route", ROUTES)
def test_any_route_to_a_layer_learns_as_the_plain_one_does(route):
    plain, agent = agent_on(Net()), agent_on(module := ROUTES[route]())
    before = all_values(plain)
    assert_allclose(all_values(agent), before, atol=1e-5)
    assert_allclose(values_of(module), before[2], atol=1e-5)

    exported = agent.to_torch()
    twins = [copy.deepcopy(agent), pickle.loads(pickle.dumps(agent))]
    agent_on(module)  # A second agent takes the module, and trains it further.
    plain.learn("CartPole-v1", 10)
    for each in (agent, *twins, pickle.loads(pickle.dumps(twins[0]))):
        assert_allclose(all_values(each), before, atol=1e-5)
    for each in twins:
        each.learn("CartPole-v1", 10)
    agent.learn("CartPole-v1", 10)
    assert_allclose(all_values(agent), all_values(plain), atol=1e-5)
    assert_array_equal(*map(all_values, twins))
    assert_allclose(values_of(exported), before[2], atol=1e-5)


@pytest.mark.parametrize("route", ["lambda", "global", "compiled forward"])
def test_the_runs_of_a_sweep_share_no_layer(route):
    def curves(module):
        settings = QUICK | {"network": module, "epsilon": 0.0, "learning_rate": 0.05}
        options = {"seeds": 2, "steps": 40, "episodes": 1, "n_jobs": 1}
        return fv.sweep(fv.DQN, "CartPole-v1", grid={}, settings=settings, **options).curves

    module = ROUTES[route]()
    assert_array_equal(curves(module), curves(Net()))
    assert all(
        map(torch.equal, module.state_dict().values(), Net().state_dict().values(), strict=True)
    )


def test_a_hook_still_reports_to_its_owner():
    module, sizes = Net(), []
    logger = types.SimpleNamespace(module=module, lock=threading.Lock(), sizes=sizes)
    module.register_forward_hook(lambda _, args, out: logger.sizes.append(len(out)))
    assert_array_equal(all_values(agent_on(module)), all_values(agent_on(Net())))
    assert QUICK["batch_size"] in sizes


def test_a_result_that_a_module_keeps_does_not_stop_it_being_copied():
    module = Net()
    module.register_forward_hook(lambda net, args, out: setattr(net, "kept", out))
    agent = agent_on(module)
    assert_array_equal(values_of(module), values_of(agent.to_torch()))


def test_a_parameter_that_cannot_be_trained_or_copied_is_refused():
    layer, scale = nn.Linear(4, 8), torch.ones(8, requires_grad=True)
    for encode, cause in [
        (lambda net: lambda x: layer(x), "not registered"),
        (lambda net: functools.partial(lambda layers, x: layers[0](x), [layer]), "not registered"),
        (lambda net: lambda x: net.first(x) * scale, r"shape \(8,\) that is not registered"),
        (lambda net: lambda x: layer(x) if net.training else net.first(x), "not registered"),
        (lambda net: lambda x, to=weakref.ref(net): to().first(x), "original's 'first.0.weight'"),  # noqa: B008
        (lambda net: functools.partial(lambda lock, x: net.first(x), threading.Lock()), "copied"),
    ]:
        module = having(encode=encode)()
        with pytest.raises(ValueError, match=cause):
            agent_on(module)
        assert module.training
    layer.requires_grad_(False)
    agent_on(having(encode=lambda net: lambda x: layer(x))())
    agent_on(having(encode=lambda n: lambda x: n.first(x) + torch.zeros(8, requires_grad=True))())


def test_torchscript_is_refused():
    module = Net()
    module.part = torch.jit.ScriptModule()
    with pytest.raises(ValueError, match="TorchScript"):
        agent_on(module)


def test_an_unregistered_layer_that_only_real_inputs_reach_is_refused():
    layer = nn.Linear(4, 8)
    with pytest.raises(ValueError, match="not registered"):
        agent_on(having(encode=lambda net: lambda x: layer(x) if x.any() else net.first(x))())


def each_parameter(edit):
    def apply(module, source):
        for name, new in source.named_parameters():
            path, _, leaf = name.rpartition(".")
            edit(module.get_submodule(path), leaf, new.detach())

    return apply


def replace_layers(module, source):
    module.first, module.last = copy.deepcopy(source.first), copy.deepcopy(source.last)


EDITS = {
    "load": lambda module, source: module.load_state_dict(source.state_dict()),
    "assign": lambda module, source: module.load_state_dict(source.state_dict(), assign=True),
    "parameter": each_parameter(lambda layer, name, x: setattr(layer, name, nn.Parameter(x))),
    "data": each_parameter(lambda layer, name, x: setattr(getattr(layer, name), "data", x)),
    "into data": each_parameter(lambda layer, name, x: getattr(layer, name).data.copy_(x)),
    "vector": lambda module, source: vector_to_parameters(flat(source), module.parameters()),
    "layers": replace_layers,
    "double": lambda module, source: module.double().load_state_dict(source.state_dict()),
}


def flat(module):
    return nn.utils.parameters_to_vector(module.parameters()).detach()


@pytest.mark.parametrize("route", [Net, ROUTES["lambda"]], ids=["plain", "lambda"])
@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_to_the_module_is_the_same_as_assigning_weights(edit, route):
    agent, assigned, source = agent_on(module := route()), agent_on(Net()), Net(1)
    for each in (module, source, assigned.network):
        each.first[1].reset_running_stats()
    EDITS[edit](module, source)
    assigned.weights = flat(source).numpy()
    assert_array_equal(agent.weights, assigned.weights)

    for each in (agent, assigned):
        with torch.inference_mode():
            each.train(15)
    assert_allclose(all_values(agent), all_values(assigned), atol=1e-5)
    assert_allclose(flat(module), assigned.weights, atol=1e-5)
    assert not np.allclose(agent.weights, flat(Net(1)), atol=1e-3)
    assert torch.equal(flat(source), flat(Net(1)))
    assert_array_equal(all_values(pickle.loads(pickle.dumps(agent))), all_values(agent))

    data = fv.collect("CartPole-v1", steps=20, seed=0)
    assert_allclose(*(each.fit(data, updates=0).weights for each in (agent, assigned)), atol=1e-5)


def test_edits_to_buffers_and_frozen_parameters_reach_every_copy():
    module = Net()
    module.last.bias.requires_grad_(False)
    module.register_buffer("offset", torch.zeros(()))
    module.register_forward_hook(lambda net, args, out: out + net.offset)
    agent = agent_on(module, learning_rate=0.0)
    for edit in (lambda: module.offset.add_(10), lambda: module.last.bias.add_(10)):
        before = all_values(agent)
        edit()
        agent.train(1)
        assert_allclose(all_values(agent) - before, 10, atol=1)


def test_an_edit_that_does_not_fit_is_refused_until_it_is_undone():
    agent, untouched = agent_on(module := Net()), agent_on(Net())
    last = module.last
    for wrong, cause in [
        (nn.Linear(8, 3), r"expected \(2, 2\)"),
        (nn.Linear(8, 2, bias=False), "64 weights to train, but the agent has 66"),
    ]:
        module.last = wrong
        with pytest.raises(ValueError, match=cause):
            agent.q_values(OBS)
    module.last = last
    assert_array_equal(all_values(agent.train(5)), all_values(untouched.train(5)))

    module.last = nn.Linear(8, 3)
    fv.DQN(4, 3, network=module)
    assert_array_equal(all_values(agent.train(5)), all_values(untouched.train(5)))


def test_agents_whose_modules_share_or_swap_a_layer_keep_their_own_values():
    first = agent_on(module := Net())
    before = all_values(first)
    second = agent_on(nn.Sequential(module.first, nn.Linear(8, 2)))
    assert_array_equal(all_values(first), before)

    one, other = first.network, second.network
    one.last, other[1] = other[1], one.last
    for agent in (first, second):
        agent.train(1)
    assert (first.network, second.network) == (one, other)


def test_a_modules_own_train_method_is_called():
    class FrozenStatistics(Net):
        def train(self, mode=True):
            super().train(mode).first.eval()
            return self

    assert not agent_on(FrozenStatistics()).network.first[1].running_mean.any()
    assert agent_on(Net()).network.first[1].running_mean.all()
