"""The buffers, against lists of what was added."""

import copy
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastvfa as fv
from children import needs_plain_heap

KINDS = [fv.ReplayBuffer, fv.PrioritizedReplayBuffer]
each_kind = pytest.mark.parametrize("kind", KINDS)
FIELDS = fv.ReplayBatch.__slots__


def random_steps(rng, count, n_envs, shape, stack=1):
    """`add`'s arguments for each step. The action numbers the row."""

    def fresh():
        return rng.integers(256, size=(shape[0] // stack, *shape[1:]), dtype=np.uint8)

    obs = [np.concatenate([fresh()] * stack) for _ in range(n_envs)]
    for step in range(count):
        valid = rng.random(n_envs) < 0.8
        terminated, truncated = rng.random((2, n_envs)) < 0.1
        next_obs = [np.concatenate([now[shape[0] // stack :], fresh()]) for now in obs]
        yield {
            "obs": np.array(obs),
            "action": step * n_envs + np.arange(n_envs),
            "reward": rng.normal(size=n_envs),
            "next_obs": np.array(next_obs),
            "terminated": terminated,
            "truncated": truncated,
            "next_mask": (rng.random((n_envs, 3)) < 0.5) | [True, False, False],
            "valid": valid,
        }
        for env in np.flatnonzero(valid):
            ends = terminated[env] or truncated[env]
            obs[env] = np.concatenate([fresh()] * stack) if ends else next_obs[env]


def expected_row(steps, step, env, n_step, gamma):
    window = []
    for later in steps[step:]:
        if later["valid"][env]:
            window.append(later)
            if later["terminated"][env] or later["truncated"][env] or len(window) == n_step:
                break
    last = window[-1]
    return {
        "obs": steps[step]["obs"][env],
        "reward": sum(gamma**k * row["reward"][env] for k, row in enumerate(window)),
        "next_obs": last["next_obs"][env],
        "discount": 0 if last["terminated"][env] else gamma ** len(window),
        "terminated": last["terminated"][env],
        "next_mask": last["next_mask"][env],
    }


def assert_same_batches(first, second):
    for name in FIELDS:
        assert_array_equal(getattr(first, name), getattr(second, name))


@given(
    kind=st.sampled_from(KINDS),
    capacity=st.integers(1, 40),
    n_envs=st.integers(1, 3),
    n_step=st.integers(1, 6),
    layout=st.sampled_from([((3,), 1), ((37,), 1), ((4, 5), 4), ((131,), 1), ((6, 99), 3)]),
    seed=st.integers(0, 99),
)
def test_a_sample_is_what_was_added(kind, capacity, n_envs, n_step, layout, seed):
    shape, stack = layout
    steps = list(random_steps(np.random.default_rng(seed), 45, n_envs, shape, stack))
    settings = {"n_step": n_step, "gamma": 0.9, "n_envs": n_envs, "frame_stack": stack, "seed": 0}
    buffer, at_once = (kind(capacity, shape, obs_dtype=np.uint8, **settings) for _ in range(2))
    for number, step in enumerate(steps):
        buffer.add(**step)
        if number % 11 == 0:
            buffer = pickle.loads(pickle.dumps(buffer))
    at_once.extend(**{name: [step[name] for step in steps] for name in steps[0]})

    kept = np.concatenate([step["action"][step["valid"]] for step in steps])[-capacity:]
    batch = buffer.sample(1000)
    assert_same_batches(batch, at_once.sample(1000))
    assert (len(buffer), set(batch.action)) == (len(kept), set(kept))
    for number, row in zip(*np.unique(batch.action, return_index=True), strict=True):
        for name, value in expected_row(steps, *divmod(number, n_envs), n_step, 0.9).items():
            assert_allclose(getattr(batch, name)[row], value, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(("terminated", "target"), [(False, 4), (True, 2)])
def test_a_window_stops_at_the_end_of_its_episode(terminated, target):
    buffer = fv.ReplayBuffer(9, (), n_step=3, gamma=0.5, seed=0)
    buffer.add(0, 0, 1, 1, False, False)
    buffer.add(1, 0, 2, 8, terminated, True)
    buffer.add(5, 0, 100, 6, False, False)
    batch = buffer.sample(50)
    assert set((batch.reward + batch.discount * batch.next_obs)[batch.obs == 0]) == {target}


def test_stacks_that_do_not_follow_each_other_come_back_whole(rng):
    stacks = rng.integers(256, size=(2, 30, 4, 8, 8), dtype=np.uint8)
    buffer = fv.ReplayBuffer(10, (4, 8, 8), obs_dtype=np.uint8, frame_stack=4, seed=0)
    buffer.extend(stacks[0], np.arange(30), np.zeros(30), stacks[1])
    batch = buffer.sample(100)
    assert_array_equal([batch.obs, batch.next_obs], stacks[:, batch.action])


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", "i2", "u4", "i8", "u8", "f2", "f4", "f8"])
@pytest.mark.parametrize("shape", [(), (3,), (2, 50)])
def test_any_type_is_kept_in_fresh_contiguous_arrays(rng, dtype, shape):
    buffer = fv.ReplayBuffer(4, shape, obs_dtype=dtype, action_shape=shape, action_dtype=dtype)
    obs = rng.integers(2, size=shape)
    for form in (obs, obs.tolist(), obs.astype(dtype), np.array(obs, ">f8", order="F")):
        buffer.add(form, form, 1, form)
    batch, other = buffer.sample(5), buffer.sample(5)
    for column in (batch.obs, batch.action, batch.next_obs):
        assert_array_equal(column, np.broadcast_to(obs, (5, *shape)).astype(dtype), strict=True)
    assert batch.next_mask is None
    for name in set(FIELDS) - {"next_mask"}:
        column = getattr(batch, name)
        assert (column.flags.c_contiguous, column.flags.writeable) == (True, True)
        assert not np.shares_memory(column, getattr(other, name))
    assert {x.dtype.name for x in (batch.reward, batch.discount, batch.weights)} == {"float32"}


def test_rows_with_no_mask_allow_everything():
    buffer = fv.ReplayBuffer(3, (), seed=0)
    for action, mask in enumerate([None, [0, 1], None]):
        buffer.add(0, action, 0, 0, next_mask=mask)
    batch = buffer.sample(50)
    assert_array_equal(batch.next_mask, np.array([[1, 1], [0, 1], [1, 1]])[batch.action])


def test_sampling_is_even_and_seeded():
    def draws(seed):
        buffer = fv.ReplayBuffer(50, (), seed=seed)
        buffer.extend(*np.zeros((4, 10)))
        return buffer.sample(100_000).indices

    assert_allclose(np.bincount(draws(0)), 10_000, rtol=0.04)
    assert_array_equal(draws(0), draws(0))
    assert (draws(0) != draws(1)).any()


def prioritized(priorities, capacity=None, **settings):
    buffer = fv.PrioritizedReplayBuffer(capacity or len(priorities), (), seed=0, **settings)
    buffer.extend(*np.zeros((4, len(priorities))))
    buffer.update_priorities(np.arange(len(priorities)), priorities)
    return buffer


def test_the_exponent_is_applied_once():
    batch = prioritized([1, 4], alpha=0.5).sample(90_000, beta=1)
    assert_allclose(np.bincount(batch.indices), [30_000, 60_000], rtol=0.02)
    assert_allclose(batch.weights, np.array([1, 0.5])[batch.indices], rtol=1e-5)


@pytest.mark.parametrize("rows", [1, 8, 9, 700])
def test_chances_and_weights_follow_the_paper(rng, rows):
    priorities = rng.exponential(size=rows)
    buffer = prioritized(priorities, capacity=rows + 1, alpha=0.7, eps=0.1)
    buffer.add(0, 0, 0, 0)
    mass = (np.append(priorities, max(priorities.max(), 0.9)) + 0.1) ** 0.7
    batch, expected = buffer.sample(400_000, 0.3), 400_000 * mass / mass.sum()
    assert (np.abs(np.bincount(batch.indices) - expected) < 5 * np.sqrt(expected)).all()
    assert_allclose(batch.weights, (mass[batch.indices] / mass.min()) ** -0.3, rtol=1e-5)


def test_the_tree_never_drifts_or_gives_an_empty_slot(rng):
    buffer = prioritized(np.ones(100), capacity=500, alpha=1, eps=0)
    for _ in range(2_000):
        indices = buffer.sample(1_000).indices
        assert indices.max() < 100
        buffer.update_priorities(indices, 10 ** rng.uniform(-20, 20, 1_000))
    buffer.update_priorities(np.arange(100), 1e-30 * (np.arange(100) == 57))
    assert set(buffer.sample(1_000).indices) == {57}
    buffer.update_priorities([57], [0])
    with pytest.raises(ValueError, match="every priority is zero"):
        buffer.sample(1)


@each_kind
def test_a_saved_buffer_gives_the_same_samples(rng, tmp_path, kind):
    buffer = kind(20, (4, 50), obs_dtype="u1", n_step=3, n_envs=2, frame_stack=4, seed=0)
    steps = list(random_steps(rng, 40, 2, (4, 50), 4))
    for step in steps[:25]:
        buffer.add(**step)
    if kind is fv.PrioritizedReplayBuffer:
        buffer.update_priorities(buffer.sample(9).indices, rng.random(9) * 3)
    buffer.save(tmp_path / "buffer.vfa")
    twins = fv.load(tmp_path / "buffer.vfa"), copy.deepcopy(buffer)
    assert {repr(twin) for twin in twins} == {repr(buffer)}
    for step in steps[25:]:
        batches = [(each.add(**step), each.sample(7))[1] for each in (buffer, *twins)]
        for batch in batches[1:]:
            assert_same_batches(batch, batches[0])


@each_kind
def test_an_inconsistent_state_is_refused_or_harmless(rng, kind):
    def build():
        return kind(9, (2, 99), obs_dtype="u1", n_step=3, n_envs=2, frame_stack=2, seed=0)

    buffer, steps, refused = build(), list(random_steps(rng, 30, 2, (2, 99), 2)), 0
    for step in steps[:20]:
        buffer.add(**step)
    for _ in range(400):
        state, twin = buffer._state(), build()
        damaged = state[rng.choice(list(state))]
        damaged[rng.integers(len(damaged))] = rng.choice([0, 1, 7, 200])
        try:
            twin._restore(state)
            for step in steps[20:]:
                twin.end_episode()
                twin.add(**step)
                assert twin.sample(20).indices.max() < 9
        except ValueError:
            refused += 1
    assert 0 < refused < 400


GOOD = {"obs": [1.0, 2], "action": 0, "reward": 1.0, "next_obs": [1.0, 2]}
BAD = {
    "obs": [[1], [[1, 2]], [np.nan, 0], [1e300, 0], np.array([1e300, 0]), "ab", None, [3, 4]],
    "action": [0.5, 2**70, [1, 2], None, np.nan],
    "reward": [np.nan, 1e31, [1, 2], "1"],
    "next_obs": [None, np.array([np.inf, 0], np.float32)],
    "terminated": [2, None],
    "next_mask": [[0, 0], [1, 1, 1], [2, 0], [[1, 1]], 1],
}


@each_kind
def test_bad_rows_are_named_and_change_nothing(kind):
    buffer = kind(5, 2, n_step=2, seed=0)
    with pytest.raises(ValueError, match="empty"):
        buffer.sample(1)
    buffer.add(**GOOD, next_mask=[1, 0])
    before = pickle.dumps(buffer)
    for name, values in BAD.items():
        for value in values:
            with pytest.raises((ValueError, TypeError), match=name):
                buffer.add(**GOOD | {name: value})
    three = {name: [value] * 3 for name, value in GOOD.items()}
    for name, last in [("reward", np.nan), ("obs", [7, 7]), ("next_obs", [np.nan, 0])]:
        with pytest.raises(ValueError, match=r"row 2|\[2\]"):
            buffer.extend(**three | {name: [GOOD[name], GOOD[name], last]})
    for n in (-1, 0.5, 10**15):
        with pytest.raises(ValueError, match=r"n must|sample"):
            buffer.sample(n)
    assert pickle.dumps(buffer) == before
    buffer.end_episode()
    buffer.add(**GOOD | {"obs": [3, 4]})
    assert len(buffer) == 2


def test_a_type_that_would_lose_a_value_refuses_it():
    buffer = fv.ReplayBuffer(5, (2,), obs_dtype=np.uint8)
    for obs in ([0.5, 1], [256, 0], [-1, 0], [np.nan, 0]):
        with pytest.raises(ValueError, match="uint8 cannot store"):
            buffer.add(obs, 0, 0, [0, 0])


def test_bad_priorities_change_nothing():
    buffer = prioritized([1, 2, 3], capacity=9)
    before = pickle.dumps(buffer)
    for indices, priorities in [
        ([0, 1], [5, np.nan]),
        ([0, 1], [5, -1]),
        ([0, 1], [5, np.inf]),
        ([0, 3], [5, 5]),
        ([0, -1], [5, 5]),
        ([0, 0.5], [5, 5]),
        ([0, 1], [5]),
    ]:
        with pytest.raises(ValueError, match=r"priorities|indices"):
            buffer.update_priorities(indices, priorities)
    with pytest.raises(ValueError, match="beta"):
        buffer.sample(1, beta=2)
    assert pickle.dumps(buffer) == before


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("capacity", 0),
        ("capacity", 10**13),
        ("obs_shape", (0,)),
        ("obs_dtype", object),
        ("action_shape", "wide"),
        ("n_step", 0),
        ("gamma", 2),
        ("n_envs", 0),
        ("frame_stack", 3),
        ("alpha", -1),
        ("eps", np.nan),
    ],
)
def test_bad_settings_are_named(name, value):
    with pytest.raises((ValueError, TypeError), match=name):
        fv.PrioritizedReplayBuffer(**{"capacity": 9, "obs_shape": (4, 2), name: value})


def test_threads_may_share_a_buffer():
    buffer, one = fv.ReplayBuffer(100_000, (2,)), np.ones(2, np.float32)

    def work():
        for _ in range(10_000):
            buffer.add(one, 0, 0.0, one)
            buffer.sample(4)

    threads = [threading.Thread(target=work) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(buffer) == 30_000


@pytest.mark.once
@needs_plain_heap
def test_stacked_frames_take_under_8_kilobytes_a_row():
    program = """
import numpy as np, fastvfa as fv
resident = lambda: 4096 * int(open("/proc/self/statm").read().split()[1])
frames = np.random.default_rng(0).integers(256, size=(105, 84, 84), dtype=np.uint8)
before = resident()
buffer = fv.ReplayBuffer(40_000, (4, 84, 84), obs_dtype=np.uint8, frame_stack=4, n_step=3)
for step in range(100_000):
    at = step % 100
    buffer.add(frames[at : at + 4], 0, 0.0, frames[at + 1 : at + 5], at == 99)
print((resident() - before) / len(buffer))
"""
    assert float(subprocess.check_output([sys.executable, "-c", program])) < 8_000


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.int64, np.uint64])
def test_a_plain_integer_is_stored_only_if_its_type_holds_it(dtype):
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    buffer = fv.ReplayBuffer(1, (), obs_dtype=dtype)
    buffer.add(low, 0, 0, high)
    for outside in (low - 1, high + 1) if high < 2**63 - 1 else (2**65,):
        with pytest.raises(ValueError, match="cannot store"):
            buffer.add(outside, 0, 0, 0)
    batch = buffer.sample(1)
    assert (batch.obs[0], batch.next_obs[0]) == (low, high)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("form", [float, np.float32, lambda x: [0.0, x], lambda x: (x, 1)])
def test_plain_numbers_and_lists_are_stored_as_arrays_are(dtype, form):
    buffer = fv.ReplayBuffer(1, np.shape(form(0.5)), obs_dtype=dtype)
    buffer.add(form(0.5), 0, 0, form(-2.0))
    with pytest.raises(ValueError, match="finite"):
        buffer.add(form(np.inf), 0, 0, form(0.0))
    np.testing.assert_array_equal(buffer.sample(1).next_obs[0], form(-2.0))


@each_kind
@pytest.mark.parametrize(("width", "n_step"), [(1, 1), (4, 3), (8, 1), (40, 1)])
def test_a_long_extend_leaves_what_its_adds_would(rng, kind, width, n_step):
    obs, ends = rng.random((701, 2, width), np.float32), rng.random((700, 2)) < 0.05
    steps = obs[:-1], rng.integers(9, size=(700, 2)), rng.random((700, 2)), obs[1:], ends
    singly, at_once = (kind(333, (width,), n_step=n_step, n_envs=2, seed=0) for _ in range(2))
    for step in zip(*steps, strict=True):
        singly.add(*step)
    at_once.extend(*steps)
    np.testing.assert_equal(at_once._state(), singly._state())
    assert_same_batches(at_once.sample(100), singly.sample(100))

    obs[-1, -1, -1] = np.inf
    with pytest.raises(ValueError, match=r"next_obs\[699\] holds NaN"):
        at_once.extend(*steps)
    np.testing.assert_equal(at_once._state(), singly._state())


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("apart", [False, True])
def test_extend_finds_a_number_that_is_not_finite_wherever_it_is(dtype, apart):
    buffer, zeros = fv.ReplayBuffer(100, (3,), obs_dtype=dtype), np.zeros(50, int)
    for place in range(51 * 3):
        states = np.ones((51, 3), dtype)
        states.flat[place] = [np.nan, np.inf, -np.inf][place % 3]
        with pytest.raises(ValueError, match="finite"):
            buffer.extend(states[:-1], zeros, zeros, states[1:].copy() if apart else states[1:])
    assert len(buffer) == 0
