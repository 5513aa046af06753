"""Both buffers, on rows of several sizes, beside a NumPy ring."""

import numpy as np

import fastvfa as fv
import limits
from breadth.features import LAYOUTS
from case import case
from targets.replay import filled, numpy_ring, replay_add, replay_extend, replay_sample, states
from timing import Work

PLAIN, PRIORITIZED = fv.ReplayBuffer, fv.PrioritizedReplayBuffer
SHAPES = {"1 number": (), "27 numbers": (27,), "60 numbers": (60,), "64×64×3 bytes": (64, 64, 3)}


def stream(shape):
    image = len(shape) == 3
    return states(5_000 if image else 200_000, shape, np.uint8 if image else np.float32)


def adding(shape, **settings):
    return *replay_add(lambda: stream(shape), **settings), limits.calling()


def sampling(shape, n):
    row_bytes = 2 * stream(shape)[0].nbytes + 20
    limit = limits.streaming(1, n * row_bytes, n * row_bytes)
    return *replay_sample(lambda: stream(shape), n), limit


def extending(shape, layout="", **settings):
    obs = LAYOUTS[layout](stream(shape))
    return *replay_extend(obs, **settings), limits.streaming(len(obs) - 1, 2 * obs.nbytes)


for name, shape in SHAPES.items():
    case(f"Replay `add`, {name}", "NumPy ring", 1, shape=shape)(adding)
    case(f"Replay `sample(100)`, {name}", "NumPy ring", 1, shape=shape, n=100)(sampling)
case("Replay `extend`, 64×64×3 bytes", "NumPy ring", 1, shape=(64, 64, 3))(extending)
case("Replay `sample(10_000)`, 27 numbers", "NumPy ring", 1, shape=(27,), n=10_000)(sampling)
case("Replay `extend`, 27 numbers, strided", "NumPy ring", 1, shape=(27,), layout=", strided")(
    extending
)
case("Replay `extend`, 27 numbers, `n_step=5`", "NumPy ring, one step", shape=(27,), n_step=5)(
    extending
)
case(
    "Prioritized `extend`, 27 numbers", "NumPy ring, no priorities", shape=(27,), kind=PRIORITIZED
)(extending)


@case("Replay `add`, 16 environments, 27 numbers", "NumPy ring", 1)
def adding_many(count=16, rows=200_000):
    obs, ring = states(count, (27,), np.float32), numpy_ring(states(rows, (27,), np.float32))
    buffer = PLAIN(rows, (27,), n_envs=count)
    obs, next_obs, actions, rewards, ends = step = numpy_ring(obs)
    firsts = range(0, rows, count)

    def ours():
        for _ in firsts:
            buffer.add(obs, actions, rewards, next_obs, ends, ends)

    def theirs():
        for first in firsts:
            for column, given in zip(ring, step, strict=True):
                column[first : first + count] = given

    return Work(len(firsts), ours), Work(len(firsts), theirs), limits.calling()


@case("Prioritized sample and update, 100 of 2,000", "NumPy's cumulative sum", 1, rows=2_000)
@case("Prioritized sample and update, 100 of 200,000", "NumPy's cumulative sum", 1, rows=200_000)
def by_priority(rows, n=100):
    obs, rng = states(rows, (27,), np.float32), np.random.default_rng(0)
    buffer, ring, chances, errors = (
        filled(PRIORITIZED, obs),
        numpy_ring(obs),
        np.ones(rows),
        rng.random(n),
    )

    def theirs():
        sums = chances.cumsum()
        picks = sums.searchsorted(rng.random(n) * sums[-1])
        weights = (chances[picks] / chances.min()) ** -0.4
        chances[picks] = (errors + 1e-6) ** 0.6
        return [column.take(picks, axis=0) for column in ring], weights

    return Work(1, lambda: buffer.update_priorities(buffer.sample(n).indices, errors)), Work(
        1, theirs
    )
