"""PyTorch modules for DQN and PQN. Importing this needs the extra `torch`."""

from fastvfa._arguments import import_extra

import_extra("torch", "torch")

from fastvfa.learners.torch_head.modules import ConvNet, Dueling  # noqa: E402

__all__ = ["ConvNet", "Dueling"]
