"""Replay buffers."""

import numpy as np

import fastvfa as fv
from case import case
from timing import Work


def states(rows, shape, dtype):
    return (
        np.random.default_rng(0)
        .integers(256, size=(rows + 1, *shape), dtype=np.uint8)
        .astype(dtype)
    )


def filled(kind, obs, **settings):
    rows = len(obs) - 1
    buffer = kind(rows, obs.shape[1:], obs_dtype=obs.dtype, seed=0, **settings)
    buffer.extend(obs[:-1], np.ones(rows, int), np.ones(rows), obs[1:])
    return buffer


def numpy_ring(obs):
    scalars = [np.ones(len(obs) - 1, kind) for kind in (np.int64, np.float32, np.bool_)]
    return [obs[:-1].copy(), obs[1:].copy(), *scalars]


def repeated(count, call):
    def run():
        for _ in range(count):
            call()

    return Work(count, run)


def image_stacks(rows):
    frames = states(rows + 3, (84, 84), np.uint8)
    return np.stack([frames[first : first + rows + 1] for first in range(4)], axis=1)


@case("Replay `add`, one row", "NumPy ring", 2, make=lambda: states(1_000_000, (8,), np.float32))
@case("Replay `add`, 376 numbers", "NumPy ring", make=lambda: states(100_000, (376,), np.float32))
@case("Replay `add`, 4×84×84", "NumPy ring", make=lambda: image_stacks(10_000), frame_stack=4)
def replay_add(make, **settings):
    stream = make()
    buffer, (obs, next_obs, actions, rewards, ends) = (
        filled(fv.ReplayBuffer, stream, **settings),
        numpy_ring(stream),
    )
    # A real loop's observations are in the cache.
    recent = list(stream[:16])
    steps = [(i, recent[i % 16], recent[(i + 1) % 16]) for i in range(min(len(obs), 100_000))]

    def add(i, state, action, reward, next_state, end):
        obs[i], actions[i], rewards[i], next_obs[i], ends[i] = (
            state,
            action,
            reward,
            next_state,
            end,
        )

    return (
        Work(len(steps), lambda: [buffer.add(s, 1, 1.0, n, False, False) for _, s, n in steps]),
        Work(len(steps), lambda: [add(i, s, 1, 1.0, n, False) for i, s, n in steps]),
    )


@case("Replay `extend`, 1 number", "NumPy ring", 0.8, shape=())
@case("Replay `extend`, 4 numbers", "NumPy ring", 0.8, shape=(4,))
@case("Replay `extend`, 27 numbers", "NumPy ring", 0.8, shape=(27,))
@case("Replay `extend`, 60 numbers", "NumPy ring", 0.8, shape=(60,))
@case(
    "Replay `extend`, 27 numbers, separate `next_obs`", "NumPy ring", 0.8, shape=(27,), apart=True
)
def extend_numbers(shape, apart=False):
    return replay_extend(states(200_000, shape, np.float32), apart=apart)


def replay_extend(obs, kind=fv.ReplayBuffer, apart=False, **settings):
    buffer, ring = filled(kind, obs, **settings), numpy_ring(np.ascontiguousarray(obs))
    obs, next_obs, rows = obs[:-1], obs[1:].copy() if apart else obs[1:], len(obs) - 1
    actions, rewards, ends = np.ones(rows, int), np.ones(rows), np.arange(rows) % 500 == 499

    def ours():
        buffer.end_episode()
        buffer.extend(obs, actions, rewards, next_obs, ends)

    def theirs():
        for column, given in zip(ring, (obs, next_obs, actions, rewards, ends), strict=True):
            column[:] = given

    return Work(rows, ours), Work(rows, theirs)


@case(
    "Replay `sample(256)` of 1 M rows",
    "NumPy ring",
    2.5,
    make=lambda: states(1_000_000, (8,), np.float32),
    n=256,
)
@case(
    "Replay `sample(32)` of 5,000 rows",
    "NumPy ring",
    make=lambda: states(5_000, (3,), np.float64),
    n=32,
)
@case(
    "Replay `sample(256)`, 376 numbers",
    "NumPy ring",
    make=lambda: states(100_000, (376,), np.float32),
    n=256,
)
@case(
    "Replay `sample(32)`, 4×84×84",
    "NumPy ring",
    make=lambda: image_stacks(10_000),
    n=32,
    frame_stack=4,
)
def replay_sample(make, n, **settings):
    stream = make()
    buffer, columns, rng = (
        filled(fv.ReplayBuffer, stream, **settings),
        numpy_ring(stream),
        np.random.default_rng(0),
    )

    def sample():
        picks = rng.integers(len(columns[0]), size=n)
        return [column.take(picks, axis=0) for column in columns]

    return repeated(3_000, lambda: buffer.sample(n)), repeated(3_000, sample)


@case("Prioritized sample and update, 256 of 1 M", "cpprb", 8, rows=1_000_000, n=256)
@case("Prioritized sample and update, 32 of 30,000", "cpprb", rows=30_000, n=32)
def prioritized(rows, n):
    import cpprb

    stream, obs, zeros = states(rows, (8,), np.float32), {"shape": 8}, np.zeros(rows)
    fields = {"obs": obs, "act": {"dtype": np.int64}, "rew": {}, "next_obs": obs, "done": {}}
    ours, theirs = (
        filled(fv.PrioritizedReplayBuffer, stream),
        cpprb.PrioritizedReplayBuffer(rows, fields),
    )
    theirs.add(obs=stream[:-1], act=zeros, rew=zeros, next_obs=stream[1:], done=zeros)
    priorities = np.random.default_rng(0).random(n) + 0.01
    return (
        repeated(1_000, lambda: ours.update_priorities(ours.sample(n, 0.4).indices, priorities)),
        repeated(
            1_000, lambda: theirs.update_priorities(theirs.sample(n, 0.4)["indexes"], priorities)
        ),
    )
