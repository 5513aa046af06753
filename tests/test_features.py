import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastvfa as fv
import reference


def same_partition(indices, cells):
    """Whether two rows share an index exactly when they share a cell."""
    _, by_index = np.unique(indices, return_inverse=True)
    _, by_cell = np.unique(cells, axis=0, return_inverse=True)
    pairs = set(zip(by_index.ravel(), by_cell.ravel(), strict=True))
    return len(pairs) == by_index.max() + 1 == by_cell.max() + 1


@given(dims=st.integers(1, 5), tilings=st.integers(1, 70), seed=st.integers(0, 999))
def test_tiles_are_the_textbook_grids(dims, tilings, seed):
    rng = np.random.default_rng(seed)
    low, tiles = rng.normal(size=dims), rng.integers(1, 6, size=dims)
    high, wrap = low + rng.uniform(0.1, 9, dims), np.flatnonzero(rng.random(dims) < 0.3)
    coder = fv.TileCoder(low, high, tiles=tiles, tilings=tilings, wrap=wrap)
    obs = low + (high - low) * rng.uniform(-0.5, 1.5, (30, dims))
    sizes = tiles + ~np.isin(np.arange(dims), wrap)
    cells = np.array([reference.tile_coordinates(o, low, high, tiles, tilings, wrap) for o in obs])
    expected = np.ravel_multi_index(cells.T, sizes).T + np.arange(tilings) * sizes.prod()
    assert coder.n_features == tilings * sizes.prod()
    assert_array_equal(coder.indices(obs), expected)


def test_wrapping_gives_every_tile_before_the_first_again():
    coder = fv.TileCoder([0], [1], tiles=4, tilings=1, wrap=[0])
    assert coder.indices([[0.1], [0.3], [0.6], [0.9], [1.1]]).ravel().tolist() == [0, 1, 2, 3, 0]


def test_extreme_values_stay_in_range():
    coder = fv.TileCoder([0, 0], [1e-3, 1e-3], wrap=[1])
    extremes = np.array([[1e308, 1e308], [-1e308, -1e-320], [1e-3, 1e-3]])
    assert coder.indices(extremes).min() >= 0
    assert coder.indices(extremes).max() < coder.n_features


def test_groups_are_tiled_apart(rng):
    obs = rng.random((50, 3))
    grouped = fv.TileCoder(np.zeros(3), 1, tiles=[2, 3, 4], tilings=4, groups=[[2], [0, 1]])
    first = fv.TileCoder([0], [1], tiles=4, tilings=4)
    second = fv.TileCoder([0, 0], 1, tiles=[2, 3], tilings=4)
    assert_array_equal(grouped(obs), np.hstack([first(obs[:, 2:]), second(obs[:, :2])]))


@pytest.mark.parametrize("tilings", [3, 8, 16, 40])
def test_a_roomy_hash_table_keeps_the_tiles_apart(rng, tilings):
    obs = rng.random((40, 3))
    hashed = fv.TileCoder(np.zeros(3), 1, tiles=3, tilings=tilings, wrap=[1], size=2**30).indices(
        obs
    )
    cells = np.array([reference.tile_coordinates(o, 0, 1, 3, tilings, [1]) for o in obs])
    assert all(same_partition(hashed[:, t], cells[:, t]) for t in range(tilings))


def test_hashing_spreads_tiles_evenly_and_never_repeats_within_a_row(rng):
    indices = fv.TileCoder(np.zeros(20), 1, size=1000).indices(rng.random((20_000, 20)))
    counts = np.bincount(indices.ravel(), minlength=1000)
    assert len(counts) == 1000
    assert counts.std() < 1.15 * np.sqrt(counts.mean())
    assert (np.diff(indices) > 0).all()


def test_hashing_remembers_nothing():
    program = "import fastvfa as fv; c = fv.TileCoder([0, 0], 1, size=64); c([.9, .2])"
    program += "; print(c.indices([.1, .7]).tolist())"
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.strip() == str(fv.TileCoder([0, 0], 1, size=64).indices([0.1, 0.7]).tolist())


@pytest.mark.parametrize("bound", [np.inf, np.finfo(np.float32).max, np.nan, -1])
@pytest.mark.parametrize("make", [fv.TileCoder, fv.Fourier, fv.Polynomial, fv.RBF.grid])
def test_unusable_bounds_name_the_dimension(make, bound):
    with pytest.raises(ValueError, match="dimension 1"):
        make([0, -bound], [1, bound])


@pytest.mark.parametrize("n_groups", [2, 3, 341, 342])
@pytest.mark.parametrize("size", [None, 2**16])
@pytest.mark.parametrize("tilings", [3, 16])
def test_one_observation_gets_the_same_tiles_as_in_a_batch(rng, n_groups, size, tilings):
    groups = [rng.choice(5, 3, replace=False).tolist() for _ in range(n_groups)]
    coder = fv.TileCoder([0] * 5, 1, tiles=4, tilings=tilings, groups=groups, wrap=[1], size=size)
    edges = rng.choice([-0.0, 0, 0.25, 1 / 12, 0.75, 1, -1e-300], (30, 5))
    states = np.r_[rng.uniform(-0.05, 1.05, (60, 5)), edges]
    assert np.array_equal([coder.indices(state) for state in states], coder.indices(states))
    alone = fv.TileCoder([0] * 5, 1, tiles=4, tilings=tilings, groups=groups[:1], wrap=[1])
    assert size or np.array_equal(coder.indices(states)[:, :tilings], alone.indices(states))
    for bad in (np.nan, np.inf, -np.inf):
        with pytest.raises(ValueError, match="finite"):
            coder.indices(np.where(np.arange(5) == groups[-1][-1], bad, 0.3))


def test_nan_in_an_untiled_dimension_is_still_refused():
    with pytest.raises(ValueError, match="dimension 1"):
        fv.TileCoder([0, 0], 1, groups=[[0]]).indices([0.5, np.nan])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: fv.TileCoder([0, 0], [1, 1, 1]), "high has shape"),
        (lambda: fv.TileCoder([], []), "at least one dimension"),
        (lambda: fv.TileCoder([0], [1], tiles=0), "tiles"),
        (lambda: fv.TileCoder([0], [1], tiles=2.5), "tiles"),
        (lambda: fv.TileCoder([0], [1], tilings=10**9), "tilings"),
        (lambda: fv.TileCoder([0], [1], wrap=[1]), "wrap"),
        (lambda: fv.TileCoder([0, 0], 1, wrap=[True, False]), "wrap"),
        (lambda: fv.TileCoder([0, 0], 1, groups=[[0, 0]]), "twice"),
        (lambda: fv.TileCoder([0, 0], 1, groups=[0, 1]), "groups"),
        (lambda: fv.TileCoder([0], [1], size=3), "size"),
        (lambda: fv.TileCoder(np.zeros(30), 1), "hash with size="),
        (lambda: fv.Fourier(np.zeros(30), 1), "lower order"),
        (lambda: fv.Polynomial(np.zeros(300), 1, degree=9), "lower degree"),
        (lambda: fv.RBF.grid(np.zeros(30), 1), "lower per_dim"),
        (lambda: fv.RBF([[0, 0]], width=0), "width"),
        (lambda: fv.OneHot(0), "n must"),
        (lambda: fv.DenseInput("3"), "n must"),
        (lambda: fv.Concat(), "at least one"),
        (lambda: fv.Concat(fv.Bias), "class Bias"),
        (lambda: fv.Concat(fv.DenseInput(2), fv.DenseInput(3)), "same one"),
        (lambda: fv.Concat(fv.ActionInput(2), fv.Bias()), "ActionInput"),
        (lambda: fv.Fourier([0], [1]).indices([0]), "binary"),
    ],
)
def test_bad_settings_name_their_cause(make, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        make()


@given(dims=st.integers(1, 4), order=st.integers(0, 7), seed=st.integers(0, 999))
def test_dense_bases_follow_their_formulas(dims, order, seed):
    rng = np.random.default_rng(seed)
    low, high, obs = -rng.random(dims), 1 + rng.random(dims), rng.uniform(-2, 3, dims)
    unit = np.clip((obs - low) / (high - low), 0, 1)
    assert_allclose(
        fv.Fourier(low, high, order=order)(obs), reference.fourier(unit, order), atol=1e-13
    )
    assert_allclose(
        fv.Polynomial(low, high, degree=order)(obs), reference.monomials(2 * unit - 1, order)
    )
    centers, width = rng.normal(size=(order + 1, dims)), rng.uniform(0.5, 2, dims)
    gaussians = np.exp(-0.5 * (((obs - centers) / width) ** 2).sum(axis=1))
    assert_allclose(fv.RBF(centers, width=width)(obs), gaussians)


def test_an_rbf_grid_spans_the_corners():
    grid = fv.RBF.grid([0, -1], [1, 1], per_dim=[2, 3])
    assert grid.centers.tolist() == [[0, -1], [0, 0], [0, 1], [1, -1], [1, 0], [1, 1]]
    assert not grid([1e300, 0]).any()


def test_one_hot_counts_from_its_start():
    assert fv.OneHot(3, start=-1).indices([-1, 1]).tolist() == [[0], [2]]
    assert fv.OneHot([2, 3], start=[1, 0]).indices((2, 1)).tolist() == [4]
    for state in (-1, 3, 0.5):
        with pytest.raises(ValueError, match="integer from 0 to 2"):
            fv.OneHot(3)(state)


def test_every_form_of_sparse_input_means_the_same():
    features = fv.SparseInput(5)
    dense = np.array([[0, 2.0, 0, 1, 0], [0, 0, 0, 0, 0], [1, 0, 0, 0, 1]])
    assert_array_equal(features([1, 3, 1]), dense[0])
    assert_array_equal(features(([3, 1], [1, 2])), dense[0])
    assert_array_equal(features([]), dense[1])
    assert_array_equal(features((0, 4)), dense[2])
    assert_array_equal(features(np.array([[0, 4]], np.uint8)), dense[2:])
    for matrix in (scipy.sparse.csr_matrix, scipy.sparse.csr_array, scipy.sparse.coo_array):
        assert_array_equal(features(matrix(dense)), dense)
    assert fv.TD(features).update(scipy.sparse.csr_array(dense[:1]), 1, [0]) == 1


@pytest.mark.parametrize("obs", [[5], [-1], [2**32], [0.5], ([0], [1, 2]), ([0], [np.nan])])
def test_bad_sparse_input_is_refused(obs):
    with pytest.raises((ValueError, TypeError), match=r"index|indices|nan"):
        fv.SparseInput(5)(obs)


def test_a_sparse_matrix_with_damaged_offsets_is_refused():
    matrix = scipy.sparse.csr_array(np.eye(3))
    matrix.indptr[-1] = 99
    with pytest.raises(ValueError, match="damaged"):
        fv.SparseInput(3)(matrix)


def test_concat_puts_parts_side_by_side(rng):
    obs = rng.random((9, 2))
    tiles, dense, bias = fv.TileCoder([0, 0], 1, tilings=3), fv.Fourier([0, 0], 1), fv.Bias()
    for parts in [
        (tiles, bias),
        (bias, dense, dense),
        (dense, tiles, fv.Concat(bias, dense), tiles),
    ]:
        assert_array_equal(fv.Concat(*parts)(obs), np.hstack([part(obs) for part in parts]))
    assert (fv.Concat(tiles, bias).indices(obs)[:, -1] == tiles.n_features).all()


def test_nested_observations_flatten_in_order_with_dicts_by_key():
    features = fv.DenseInput(4)
    one = {"b": (3, np.float32(4)), "a": np.array([1, 2])}
    assert features(one).tolist() == features((np.array([1, 2]), 3, 4)).tolist() == [1, 2, 3, 4]
    assert features([one, one]).tolist() == [[1, 2, 3, 4]] * 2
    endless = []
    endless.append(endless)
    with pytest.raises(ValueError, match="obs"):
        features((endless,))


def test_an_observation_keeps_the_shape_of_its_bounds():
    assert fv.TileCoder(np.zeros((2, 2)), 1).indices(np.zeros((2, 2))).shape == (16,)
    assert fv.TileCoder(0, 1).indices([0.1, 0.2, 0.3]).shape == (3, 16)
    assert fv.TileCoder([0], [1]).indices(0.1).shape == (16,)
    with pytest.raises(ValueError, match=r"expected \(1,\) for one observation or \(n, 1\)"):
        fv.TileCoder([0], [1]).indices([0.1, 0.2])
