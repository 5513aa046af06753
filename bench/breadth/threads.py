"""Large batch calls on two threads, beside the same call on one."""

import numpy as np

import fastvfa as fv
from breadth.features import tile_coder, unit_cube
from breadth.sparse_rules import logged
from case import case
from timing import Work


def on_threads(count, rows, job):
    def run():
        fv.set_num_threads(count)
        job()
        fv.set_num_threads(1)

    return Work(rows, run)


def solving(features, obs):
    _, data = logged(obs, obs[:, 0], 1)
    return fv.LSTD(features).fit(data)


JOBS = {
    "tile indices": (10**6, 4, lambda obs: tile_coder(4, 16).indices(obs)),
    "`q_values`, Fourier": (
        10**5,
        4,
        lambda obs: fv.Sarsa(fv.Fourier(np.zeros(4), 1), 5).q_values(obs),
    ),
    "LSTD, 16 tilings": (300_000, 2, lambda obs: solving(tile_coder(2, 16), obs)),
    "LSTD, 700 dense features": (20_000, 700, lambda obs: solving(fv.DenseInput(700), obs)),
}


def threaded(rows, dims, job):
    obs = unit_cube(rows, dims)
    return tuple(on_threads(count, rows, lambda: job(obs)) for count in (2, 1))


for name, (rows, dims, job) in JOBS.items():
    case(f"Two threads, {name}", "one thread", rows=rows, dims=dims, job=job)(threaded)
