"""Least squares over many Parquet files: fit each on a worker, then merge the sums.

Run it inside `joblib.parallel_config(backend="dask")`, or "ray", to use a cluster that can read the
files. Each file must hold whole episodes.
"""

import functools
import tempfile
from pathlib import Path

import joblib
import pandas

import fastvfa as fv


def fit_file(path):
    data = fv.Transitions.from_table(path, obs="state", next_obs="next_state", terminated="over")
    return fv.LSTD(fv.OneHot([21]), gamma=1).fit(data)


def fit_files(paths):
    parts = joblib.Parallel(n_jobs=-1)(joblib.delayed(fit_file)(path) for path in paths)
    return functools.reduce(fv.LSTD.merge, parts)


def write_logs(folder, count):
    for seed in range(count):
        walk = fv.collect("RandomWalk19-v0", steps=50_000, seed=seed)
        columns = {"state": walk.obs, "reward": walk.reward, "next_state": walk.next_obs}
        pandas.DataFrame(columns | {"over": walk.terminated}).to_parquet(folder / f"{seed}.parquet")
    return sorted(folder.glob("*.parquet"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        model = fit_files(write_logs(Path(folder), 6))
    print(f"From {model.steps:,} rows, every third state is worth {model.weights[1:20:3].round(2)}")
