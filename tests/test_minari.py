import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import fastvfa as fv

pytestmark = [pytest.mark.once, pytest.mark.filterwarnings("ignore::UserWarning")]


@pytest.fixture
def create(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    import minari
    from minari.data_collector import EpisodeBuffer

    def create(space, *episodes, infos=(None, None), data_format="hdf5", acting=None):
        action_space, actions = acting or (spaces.Discrete(2), [0, 1])
        buffers = [
            EpisodeBuffer(
                id=at,
                observations=obs,
                actions=actions,
                rewards=[1.0, 2.0],
                terminations=[False, ended],
                truncations=[False, False],
                infos=infos[at],
            )
            for at, (obs, ended) in enumerate(episodes)
        ]
        return minari.create_dataset_from_buffers(
            "tests/log-v0",
            buffers,
            observation_space=space,
            action_space=action_space,
            data_format=data_format,
        )

    return create


def test_each_episode_has_one_more_observation_than_steps(create):
    dataset = create(spaces.Discrete(13), ([0, 1, 2], True), ([10, 11, 12], False))
    for source in (dataset, "tests/log-v0"):
        data = fv.Transitions.from_minari(source)
        assert np.c_[data.obs, data.next_obs].tolist() == [[0, 1], [1, 2], [10, 11], [11, 12]]
        assert data.terminated.tolist() == [0, 1, 0, 0]
        assert data.truncated.tolist() == [0, 0, 0, 1]
        assert data.action.tolist() == [0, 1, 0, 1]
        assert data.next_mask is None


def test_dict_observations_flatten_as_the_features_read_them(create):
    space = gymnasium.spaces.Dict(z=spaces.Discrete(9), a=spaces.Box(0, 9, (2,)))
    dataset = create(
        space, ({"z": [5, 6, 7], "a": np.arange(6, dtype=np.float32).reshape(3, 2)}, True)
    )
    assert fv.Transitions.from_minari(dataset).obs.tolist() == [[0, 1, 5], [2, 3, 6]]


@pytest.mark.parametrize(
    ("space", "actions", "expected"),
    [
        (spaces.Box(-2, 2, (1,)), np.float32([[-2], [1]]), [[-2.0], [1.0]]),
        (spaces.Box(-2, 2, ()), np.float32([-0.5, 1]), [[-0.5], [1.0]]),
        (spaces.MultiDiscrete([3, 4]), np.array([[0, 3], [2, 1]]), [[0, 3], [2, 1]]),
        (
            spaces.Dict(z=spaces.Discrete(9), a=spaces.Box(0, 1, (1,))),
            {"z": [5, 6], "a": np.float32([[0.5], [0.25]])},
            [[0.5, 5.0], [0.25, 6.0]],
        ),
        (spaces.Text(4), ["left", "up"], None),
    ],
)
def test_actions_of_any_numeric_space_are_kept(create, space, actions, expected):
    dataset = create(spaces.Discrete(3), ([0, 1, 2], True), acting=(space, actions))
    action = fv.Transitions.from_minari(dataset).action
    if expected is None:
        assert action is None
    else:
        np.testing.assert_array_equal(action, np.array(expected), strict=True)


MASKS = np.array([[1, 1], [0, 1], [0, 0]], np.int8)
MASKED = spaces.Dict(action_mask=spaces.MultiBinary(2), observation=spaces.Discrete(3))


@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
def test_masks_come_from_the_infos_which_start_at_the_reset(create, data_format):
    episodes, infos = [([0, 1, 2], True)] * 2, [{"action_mask": list(MASKS)}, None]
    dataset = create(spaces.Discrete(3), *episodes, infos=infos, data_format=data_format)
    data = fv.Transitions.from_minari(dataset)
    assert data.next_mask.tolist() == [[0, 1], [0, 0], [1, 1], [1, 1]]
    fv.LSPI(fv.OneHot(3), 2).fit(data)


@pytest.mark.parametrize(
    ("infos", "expected"), [(None, MASKS), ({"action_mask": MASKS[:, ::-1]}, MASKS[:, ::-1])]
)
def test_without_infos_masks_come_from_a_dict_observation(create, infos, expected):
    obs = {"action_mask": MASKS, "observation": [0, 1, 2]}
    data = fv.Transitions.from_minari(create(MASKED, (obs, True), infos=[infos]))
    assert data.next_mask.tolist() == expected[1:].tolist()
    assert data.next_obs.tolist() == [[0, 1, 1], [0, 0, 2]]


@pytest.mark.parametrize("masks", [MASKS[1:], np.tile(MASKS, 2)])
def test_masks_of_another_shape_are_ignored_with_a_warning(create, masks):
    dataset = create(spaces.Discrete(3), ([0, 1, 2], True), infos=[{"action_mask": masks}])
    with pytest.warns(UserWarning, match="action_mask is ignored"):
        assert fv.Transitions.from_minari(dataset).next_mask is None


def test_a_short_episode_is_refused(create):
    with pytest.raises(ValueError, match="episode 0 has 2 observations for 2 steps"):
        fv.Transitions.from_minari(create(spaces.Discrete(3), ([0, 1], True)))
