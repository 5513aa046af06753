"""What `to_torch` gives takes any batch size, through each of PyTorch's exporters."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import fastvfa as fv

pytestmark = pytest.mark.once
ANY_BATCH = ({0: torch.export.Dim("batch")},)
AGENTS = {
    "native": (4, {}),
    "dueling": ((2, 3), {"dueling": True}),
    "native conv": ((6, 5, 2), {"convolutions": [(4, 3, 1)], "layer_norm": "all"}),
    "conv": ((6, 5), {"network": "conv"}),
    "dueling conv": ((2, 6, 5, 3), {"network": "conv", "dueling": True}),
}


def exported(module, example, path):
    return torch.export.export(module, (example,), dynamic_shapes=ANY_BATCH).module()


def through_onnx(module, example, path):
    pytest.importorskip("onnxscript")
    from onnx.reference import ReferenceEvaluator

    torch.onnx.export(
        module, (example,), path, input_names=["obs"], dynamic_shapes=ANY_BATCH, dynamo=True
    )
    model = ReferenceEvaluator(str(path))
    return lambda obs: model.run(None, {"obs": obs.numpy()})[0]


@pytest.mark.parametrize("export", [exported, through_onnx])
@pytest.mark.parametrize("kind", AGENTS)
def test_an_export_gives_the_agents_values_for_any_batch(rng, tmp_path, kind, export):
    shape, settings = AGENTS[kind]
    obs = rng.uniform(0, 9, (7, *np.atleast_1d(shape))).astype(np.float32)
    agent = fv.DQN(shape, 3, batch_size=2, seed=0, **settings)
    agent.update(obs[0], 1, 1, obs[1])
    run = export(agent.train(3).to_torch(), torch.from_numpy(obs[:2]), tmp_path / "agent.onnx")
    for rows in (1, 2, 7):
        with torch.no_grad():
            assert_allclose(run(torch.tensor(obs[:rows])), agent.q_values(obs[:rows]), atol=1e-4)
