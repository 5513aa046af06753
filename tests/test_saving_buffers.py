"""A large replay buffer is written from its own memory, and read straight into it."""

import pickle
import re
import threading
from pathlib import Path

import numpy as np
import pytest

import fastvfa as fv
from children import needs_plain_heap
from fastvfa.saving import file_format

pytestmark = pytest.mark.once


def buffer_of(rows, width):
    buffer, obs = fv.ReplayBuffer(rows, (width,), seed=0), np.arange(rows + 1.0)[:, None]
    obs, mask = obs.repeat(width, axis=1), np.ones((rows, 60), bool)
    buffer.extend(obs[:-1], np.arange(rows), np.ones(rows), obs[1:], next_mask=mask)
    return buffer


def agent_of(rows, width):
    obs, zeros = np.arange(rows + 1.0)[:, None].repeat(width, axis=1), np.zeros(rows)
    data = fv.Transitions(obs=obs[:-1], action=zeros, reward=zeros, next_obs=obs[1:])
    return fv.DQN(width, 2, hidden=(4,), buffer_size=rows, seed=0).partial_fit(data)


def peak_growth(work):
    def resident(field):
        return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
    before = resident("VmRSS")
    work()
    return resident("VmHWM") - before


@needs_plain_heap
@pytest.mark.parametrize("make", [buffer_of, agent_of])
def test_neither_saving_nor_loading_makes_a_second_copy(tmp_path, make):
    thing, path = make(160_000, 30), tmp_path / "large.vfa"
    assert peak_growth(lambda: thing.save(path, data=True)) < 0.25 * path.stat().st_size
    assert peak_growth(lambda: fv.load(path)) < 1.25 * path.stat().st_size


@pytest.mark.parametrize("width", [8, 40])
def test_the_file_holds_the_state_at_one_moment(tmp_path, monkeypatch, width):
    buffer, write, zeros = buffer_of(20_000, width), file_format._write_array, np.zeros(width)
    before, adding = (
        pickle.dumps(buffer),
        threading.Thread(target=buffer.add, args=(zeros, 0, 0, zeros)),
    )

    def write_beside_a_thread(member, array):
        if not adding.ident:
            adding.start()
            adding.join(0.02)
            with pytest.raises(RuntimeError, match="busy"):  # The saving thread cannot wait.
                buffer.sample(1)
        write(member, array)

    monkeypatch.setattr(file_format, "_write_array", write_beside_a_thread)
    buffer.save(tmp_path / "buffer.vfa")
    adding.join()
    np.testing.assert_equal(
        fv.load(tmp_path / "buffer.vfa")._state(), pickle.loads(before)._state()
    )
    assert buffer._state()["replay.added"] == 20_001


def test_an_agent_with_open_episodes_is_saved_and_carries_on(tmp_path):
    agent = fv.DQN.for_env("CartPole-v1", hidden=(4,), train_freq=1000, seed=0)
    agent.learn("CartPole-v1", 25_000, progress=False)
    agent.save(tmp_path / "agent.vfa")
    loaded = fv.load(tmp_path / "agent.vfa")
    for one in (agent, loaded):
        one.learn("CartPole-v1", 100, progress=False)
    np.testing.assert_equal(loaded._get_state(), agent._get_state())


def test_a_buffer_is_free_after_a_failed_save_and_a_damaged_one_is_refused(tmp_path):
    buffer, path = buffer_of(20_000, 8), tmp_path / "buffer.vfa"
    with pytest.raises(FileNotFoundError):
        buffer.save(tmp_path / "missing" / "buffer.vfa")
    buffer.save(path)
    damaged = bytearray(path.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    path.write_bytes(damaged)
    with pytest.raises(ValueError, match=r"buffer\.vfa is damaged"):
        fv.load(path)
