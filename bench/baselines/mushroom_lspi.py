"""One iteration of MushroomRL's LSPI for each line of input, on the rows in an .npz file.

It runs in an environment of its own, since MushroomRL pins an old NumPy.
"""

import sys

import numpy as np
from mushroom_rl.algorithms.value import LSPI
from mushroom_rl.core import MDPInfo
from mushroom_rl.features import Features
from mushroom_rl.features.tiles import Tiles
from mushroom_rl.policy import EpsGreedy
from mushroom_rl.utils.parameters import Parameter
from mushroom_rl.utils.spaces import Box, Discrete

rows = np.load(sys.argv[1])
ends = rows["terminated"]
dataset = list(
    zip(
        rows["obs"],
        rows["action"][:, None],
        rows["reward"],
        rows["next_obs"],
        ends,
        ends,
        strict=True,
    )
)
low, high = np.array([-1.2, -0.07]), np.array([0.6, 0.07])
features = Features(tilings=Tiles.generate(8, [8, 8], low, high))
shapes = {"input_shape": (features.size,), "output_shape": (3,), "n_actions": 3}

print("ready", flush=True)
for _ in sys.stdin:
    task = MDPInfo(Box(low, high), Discrete(3), 0.99, 200)
    # So loose a tolerance stops it after one iteration.
    LSPI(task, EpsGreedy(Parameter(0)), shapes, epsilon=1e300, features=features).fit(dataset)
    print("done", flush=True)
