"""Small Python environments."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Corridor(gymnasium.Env):
    """Five cells, with actions -1, 0 and 1, seen through any space. The right end pays."""

    def __init__(self, space=None, show=lambda cell: cell):
        self.observation_space = spaces.Discrete(5) if space is None else space
        self.action_space = spaces.Discrete(3, start=-1)
        self.show, self.actions, self.seeds = show, [], []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seeds.append(seed)
        self.cell, self.elapsed = int(self.np_random.integers(2)), 0
        return self.show(self.cell), {}

    def step(self, action):
        self.actions.append(action)
        self.cell, self.elapsed = max(self.cell + action, 0), self.elapsed + 1
        return self.show(self.cell), float(self.cell == 4), self.cell == 4, self.elapsed == 30, {}


class Painted(Corridor):
    """It renders a picture with odd sides, whose brightness is 50 times the cell."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012
    render_mode = "rgb_array"

    def render(self):
        return np.full((9, 15, 3), 50 * self.cell, np.uint8)


class Catch(gymnasium.Env):
    """A ball falls down a picture of 7 by 5 pixels. A paddle in the last row must meet it."""

    observation_space = spaces.Box(0, 255, (7, 5), np.uint8)
    action_space = spaces.Discrete(3, start=-1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.row, self.ball, self.paddle = 0, *self.np_random.integers(5, size=2)
        return self.picture(), {}

    def step(self, action):
        self.row, self.paddle = self.row + 1, min(max(self.paddle + action, 0), 4)
        landed = self.row == 6
        return self.picture(), landed * (1 if self.paddle == self.ball else -1), landed, False, {}

    def picture(self):
        pixels = np.zeros((7, 5), np.uint8)
        pixels[self.row, self.ball] = pixels[6, self.paddle] = 255
        return pixels


def rescaled(env, scale, offset=0.0, bound=np.inf):
    """The observations in other units, with bounds that say nothing."""
    space = spaces.Box(-bound, bound, env.observation_space.shape, np.float64)
    return gymnasium.wrappers.TransformObservation(
        env, lambda obs: obs.astype(float) * scale + offset, space
    )
