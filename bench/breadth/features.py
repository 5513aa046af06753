"""Encoding, by every feature map."""

import numpy as np

import fastvfa as fv
import limits
from baselines import numba_features, numpy_features
from case import case
from timing import Work

LAYOUTS = {
    "": lambda states: states,
    ", float32": lambda states: states.astype(np.float32),
    ", strided": lambda states: np.repeat(states, 2, axis=1)[:, ::2],
    ", by column": np.asfortranarray,
}


def unit_cube(rows, dims):
    return np.random.default_rng(2).random((rows, dims)) * 0.999


def tile_coder(dims, tilings, size=0, tiles=6):
    return fv.TileCoder(np.zeros(dims), 1, tiles=tiles, tilings=tilings, size=size or None)


def tiles_text(dims, tilings, size=0):
    return f"{dims}-d, {tilings} tilings" + (f" hashed into {size:,}" if size else "")


def each(items, call):
    def run():
        for item in items:
            call(item)

    return Work(len(items), run)


def tile_indices(rows, dims, tilings, size=0, layout=""):
    states, coder = LAYOUTS[layout](unit_cube(rows, dims)), tile_coder(dims, tilings, size)
    assert size or np.array_equal(
        coder.indices(states), numba_features.encode(states, tilings, 6, 0)
    )
    return (
        Work(rows, lambda: coder.indices(states)),
        Work(rows, lambda: numba_features.encode(states, tilings, 6, size)),
        limits.streaming(rows, states.nbytes, 4 * rows * tilings),
    )


for rows, *shape, layout in [
    (100_000, 1, 1, 0, ""),
    (100_000, 1, 7, 0, ""),
    (100_000, 2, 3, 0, ""),
    (100, 3, 13, 0, ""),
    (100_000, 5, 33, 0, ""),
    (100_000, 9, 5, 0, ""),
    (100_000, 3, 9, 2**24, ""),
    (50_000, 20, 21, 2**24, ""),
    *[(100_000, 3, 13, 0, layout) for layout in LAYOUTS],
]:
    arguments = dict(zip(("dims", "tilings", "size"), shape, strict=True))
    name = f"Tile indices, {rows:,} rows, {tiles_text(*shape)}{layout}"
    case(name, "numba", 2, rows=rows, layout=layout, **arguments)(tile_indices)


@case("Tile indices, one call, 2-d, 5 tilings", "numba", 2, dims=2, tilings=5, size=0)
@case(
    "Tile indices, one call, 20-d, 21 tilings, hashed", "numba", 2, dims=20, tilings=21, size=9999
)
def tile_call(dims, tilings, size):
    states, coder = list(unit_cube(1_000, dims)), tile_coder(dims, tilings, size)
    return (
        each(states, lambda state: coder.indices(state)),
        each(states, lambda state: numba_features.encode_single(state, tilings, 6, size)),
        limits.calling(),
    )


@case("Tiles as dense rows, 2-d, 7 tilings", "numba and NumPy", 1, dims=2, tilings=7)
@case("`Concat` of tiles and `Bias` as dense rows", "numba and NumPy", 1, dims=3, tilings=3, bias=1)
def tiles_dense(dims, tilings, bias=0, rows=5_000):
    states, coder = unit_cube(rows, dims), tile_coder(dims, tilings)
    features = fv.Concat(coder, fv.Bias()) if bias else coder

    def theirs():
        out = np.zeros((rows, features.n_features))
        np.put_along_axis(out, numba_features.encode(states, tilings, 6, 0), 1, axis=1)
        out[:, coder.n_features :] = 1
        return out

    assert np.array_equal(features(states), theirs())
    limit = limits.streaming(rows, 0, 8 * rows * features.n_features)
    return Work(rows, lambda: features(states)), Work(rows, theirs), limit


@case("`OneHot` of three integers, indices", "NumPy", 1)
def one_hot(rows=100_000, counts=(32, 11, 2)):
    states = np.random.default_rng(2).integers(counts, size=(rows, 3))
    features = fv.OneHot(counts)
    return (
        Work(rows, lambda: features.indices(states)),
        Work(rows, lambda: np.ravel_multi_index(states.T, counts)),
        limits.streaming(rows, states.nbytes, 4 * rows),
    )


def radial(dims, count):
    centers = np.random.default_rng(3).random((count, dims))
    return fv.RBF(centers, width=0.4), numpy_features.radial(centers, 0.4)


def basis(kind, dims, size):
    """Ours and NumPy's."""
    if kind is fv.RBF:
        return radial(dims, size)
    if kind is fv.Fourier:
        return kind(np.zeros(dims), 1, order=size), numpy_features.fourier(dims, size)
    return kind(np.zeros(dims), 1, degree=size), numpy_features.polynomial(dims, size)


BASES = [
    (fv.Fourier, 1, 9),
    (fv.Fourier, 3, 6),
    (fv.Fourier, 4, 9),
    (fv.Fourier, 13, 1),
    (fv.Polynomial, 2, 3),
    (fv.Polynomial, 1, 11),
    (fv.Polynomial, 20, 4),
    (fv.RBF, 1, 10),
    (fv.RBF, 3, 343),
    (fv.RBF, 20, 10_000),
]


def basis_text(kind, dims, size):
    return f"`{kind.__name__}`, {dims}-d, {basis(kind, dims, size)[0].n_features:,} features"


def basis_rows(shape):
    ours, theirs = basis(*shape)
    states = unit_cube(2_000_000 // ours.n_features, shape[1])
    assert np.allclose(ours(states), theirs(states))
    return (
        Work(len(states), lambda: ours(states)),
        Work(len(states), lambda: theirs(states)),
        limits.streaming(len(states), states.nbytes, 8 * len(states) * ours.n_features),
    )


def basis_call(shape):
    states = list(unit_cube(200, shape[1]))
    return *(each(states, features) for features in basis(*shape)), limits.calling()


for shape in BASES:
    case(f"{basis_text(*shape)}, batch", "NumPy", 1, shape=shape)(basis_rows)
for shape in BASES[::3]:
    case(f"{basis_text(*shape)}, one call", "NumPy", 1, shape=shape)(basis_call)
