"""The rules beyond TD(λ), on the sparse stream, and λ-returns."""

import numba
import numpy as np

import fastvfa as fv
from case import case
from streams import small_stream, sparse_stream
from timing import Work


def fitting(stream, make):
    rows, rewards, size = stream
    data = fv.Transitions(obs=rows[:-1], reward=rewards[:-1], next_obs=rows[1:])
    return Work(len(data), lambda: make(fv.SparseInput(size)).fit(data))


SWIFT = {
    "gamma": 0.99,
    "alpha": 1e-3,
    "meta_step": 1e-3,
    "bound": 0.1,
    "decay": 0.999,
    "cutoff": 1e-4,
}


@case("SwiftTD, the sparse stream", "swifttd", 6, make=sparse_stream, lam=0.9, by_step=False)
@case(
    "SwiftTD, the sparse stream, by `step`", "swifttd", 6, make=sparse_stream, lam=0.9, by_step=True
)
@case("SwiftTD(0.5), 16 active of 1,024", "swifttd", make=small_stream, lam=0.5, by_step=False)
def swift(make, lam, by_step):
    import swifttd

    rows, rewards, size = stream = make(10_000)
    steps = list(zip(rows.tolist(), rewards.tolist(), strict=True))

    def theirs():
        learner = swifttd.SwiftTDBinaryFeatures(
            size, lam, 1e-3, 0.99, 1e-4, 0.1, 0.999, 1e-3, 1e-10
        )
        for active, reward in steps:
            learner.step(active, reward)

    def stepped():
        learner = fv.SwiftTD(fv.SparseInput(size), lam=lam, **SWIFT)
        learner.begin(steps[0][0])
        for active, reward in steps:
            learner.step(active, reward)

    fitted = fitting(stream, lambda features: fv.SwiftTD(features, lam=lam, **SWIFT))
    return Work(len(steps), stepped) if by_step else fitted, Work(len(steps), theirs)


def against_td(kind, lam, make=sparse_stream, **own):
    stream, settings = make(100_000), {"alpha": 1e-4, "gamma": 0.99}
    ours = fitting(stream, lambda features: kind(features, **settings, **own or {"lam": lam}))
    return ours, fitting(stream, lambda features: fv.TD(features, lam=lam, **settings))


for kind in (fv.GTD2, fv.TDC, fv.TDRC, fv.EmphaticTD):
    for lam in (0, 0.9):
        case(f"{kind.__name__}({lam}), the sparse stream", "`TD`", 1 / 3, kind=kind, lam=lam)(
            against_td
        )
case("TDRC(0.9), 16 active of 1,024", "`TD`", kind=fv.TDRC, lam=0.9, make=small_stream)(against_td)
case("NStepTD(8), the sparse stream", "`TD`", kind=fv.NStepTD, lam=0.9, n=8)(against_td)
case("LambdaReturn(0.9), the sparse stream", "`TD`", kind=fv.LambdaReturn, lam=0.9)(against_td)


@numba.njit
def numba_returns(reward, next_value, terminated, truncated, gamma, lam):
    returns, later = np.empty_like(reward), next_value[-1]
    for t in range(len(reward) - 1, -1, -1):
        if terminated[t]:
            later = reward[t]
        elif truncated[t]:
            later = reward[t] + gamma * next_value[t]
        else:
            later = reward[t] + gamma * ((1 - lam) * next_value[t] + lam * later)
        returns[t] = later
    return returns


@numba.njit
def numba_returns_of_many(reward, next_value, terminated, truncated, gamma, lam):
    returns, later = np.empty_like(reward), next_value[-1].copy()
    for t in range(len(reward) - 1, -1, -1):
        for e in range(reward.shape[1]):
            value = next_value[t, e]
            tail = value if truncated[t, e] else (1 - lam) * value + lam * later[e]
            returns[t, e] = later[e] = reward[t, e] + (0 if terminated[t, e] else gamma * tail)
    return returns


@case("`lambda_returns`, 1 M steps", "numba", 1, shape=(1_000_000,), dtype=np.float64)
@case("`lambda_returns`, 2,048 steps of 64", "numba", 1, shape=(2048, 64), dtype=np.float32)
@case("`lambda_returns`, 200 steps", "numba", shape=(200,), dtype=np.float64)
@case("`lambda_returns`, 128 steps of 8", "numba", shape=(128, 8), dtype=np.float32)
@case("`lambda_returns`, 5,000 steps of 3", "numba", shape=(5_000, 3), dtype=np.float64)
def returns(shape, dtype):
    rng, calls = np.random.default_rng(0), max(2_000_000 // np.prod(shape), 1)
    columns = *rng.normal(size=(2, *shape)).astype(dtype), *(rng.random((2, *shape)) < 0.005)
    baseline = numba_returns if len(shape) == 1 else numba_returns_of_many
    baseline(*columns, 0.99, 0.95)

    def ours():
        for _ in range(calls):
            fv.lambda_returns(*columns, gamma=0.99, lam=0.95)

    def theirs():
        for _ in range(calls):
            baseline(*columns, 0.99, 0.95)

    return Work(calls * np.prod(shape), ours), Work(calls * np.prod(shape), theirs)


OWN_GAMMAS = np.linspace(0.5, 0.99, 100)


@case("100 predictions at once, TD(0.9), the sparse stream", "100 learners", 5, make=sparse_stream)
@case(
    "100 predictions at once, TD(0), the sparse stream",
    "100 learners",
    5,
    make=sparse_stream,
    lam=0,
)
@case("100 predictions at once, TD(0.9), 16 active of 1,024", "100 learners", 5, make=small_stream)
@case(
    "100 predictions, each with its own γ, the sparse stream",
    "100 learners",
    make=sparse_stream,
    gamma=OWN_GAMMAS,
)
@case(
    "100 predictions, each with its own γ, 16 active of 1,024",
    "100 learners",
    make=small_stream,
    gamma=OWN_GAMMAS,
)
@case(
    "100 predictions at once, LSTD, 16 active of 1,024",
    "100 learners",
    make=small_stream,
    kind=fv.LSTD,
    lam=0,
)
def many(make, kind=fv.TD, lam=0.9, gamma=0.99):
    rows, rewards, size = make(100_000)
    rewards, features = np.outer(rewards[:-1], np.linspace(1, 2, 100)), fv.SparseInput(size)
    settings = {"lam": lam} | ({"alpha": 1e-4} if kind is fv.TD else {})
    together = fv.Transitions(obs=rows[:-1], reward=rewards, next_obs=rows[1:])
    first = together._with(reward=rewards[:, 0])

    def one_by_one():
        for own in np.broadcast_to(gamma, 100):
            kind(features, gamma=own, **settings).fit(first)

    ours = Work(
        len(first), lambda: kind(features, gamma=gamma, n_outputs=100, **settings).fit(together)
    )
    return ours, Work(len(first), one_by_one)
