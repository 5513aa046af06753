import json
import sys

import imageio_ffmpeg
import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastvfa as fv
from fastvfa.cli import main
from toy_envs import Corridor, Painted

pytestmark = pytest.mark.once


def frames_in(path):
    reader = imageio_ffmpeg.read_frames(path)
    width, height = next(reader)["size"]
    return np.array([np.frombuffer(frame, np.uint8).reshape(height, width, 3) for frame in reader])


@pytest.mark.parametrize("name", ["walk.mp4", "walk.webm", "walk.GIF"])
def test_the_video_shows_each_state_of_the_episode(tmp_path, name):
    played = fv.record_video(lambda obs: 1, Painted, tmp_path / name, seed=0)
    cells = np.arange(4 - played.lengths[0], 5)
    assert_allclose(frames_in(tmp_path / name)[:, 2, 2, 0], 50 * cells, atol=12)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_failure_leaves_the_earlier_file(tmp_path, monkeypatch):
    (path := tmp_path / "walk.mp4").write_text("earlier")
    actions = iter([-1, -1, 7])
    with pytest.raises(ValueError, match="action"):
        fv.record_video(lambda obs: next(actions), Painted, path)
    for env in Corridor(), "ChainWalk4-v0", fv.envs.MountainCar():
        with pytest.raises(ValueError, match="no renderer"):
            fv.record_video(lambda obs: 1, env, path)
    with pytest.raises(ValueError, match=r"must end in \.mp4"):
        fv.record_video(lambda obs: 1, Painted, tmp_path / "walk.txt")
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    with pytest.raises(ModuleNotFoundError, match=r"\[video\]"):
        fv.record_video(lambda obs: 1, Painted, path)
    assert ([*tmp_path.iterdir()], path.read_text()) == ([path], "earlier")


def test_eval_records_with_gymnasiums_renderer_and_never_over_the_agent(tmp_path, capsys):
    saved, video = tmp_path / "agent.gif", tmp_path / "pole.mp4"
    agent = fv.Sarsa.for_env("CartPole-v1", features=fv.DenseInput(4))
    agent.save(saved)
    assert main(f"eval {saved} --episodes 1 --json --video {video}".split()) == 0
    result = json.loads(capsys.readouterr().out)
    assert frames_in(video).shape == (result["mean"] + 1, 400, 600, 3)
    assert main(f"eval {saved} --video {saved}".split()) == 2
    assert "the agent being read" in capsys.readouterr().err
    assert fv.load(saved).steps == 0
