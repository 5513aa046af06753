"""TD(λ) and Sarsa(λ) as a careful user writes them by hand in numba."""

import numba
import numpy as np

from streams import tile_one

TRACE_CUTOFF = 1e-4  # these loops drop smaller traces, so they are approximate


@numba.njit(inline="always")
def _apply_traces(w, z, live, count, step, decay):
    i = 0
    while i < count:
        j = live[i]
        w[j] += step * z[j]
        z[j] *= decay
        if z[j] < TRACE_CUTOFF:
            z[j] = 0.0
            count -= 1
            live[i] = live[count]
        else:
            i += 1
    return count


@numba.njit
def td_lambda(rows, rewards, size, alpha, gamma, lam):
    w, z, live, count = np.zeros(size), np.zeros(size), np.empty(size, np.int32), 0
    for t in range(len(rows) - 1):
        delta = rewards[t]
        for k in range(rows.shape[1]):
            j = rows[t, k]
            delta += gamma * w[rows[t + 1, k]] - w[j]
            if z[j] == 0.0:
                live[count] = j
                count += 1
            z[j] += 1.0
        count = _apply_traces(w, z, live, count, alpha * delta, gamma * lam)
    return w


@numba.njit(inline="always")
def _choose(w, position, velocity, unit, active):
    unit[0], unit[1] = (position + 1.2) / 1.8, (velocity + 0.07) / 0.14
    tile_one(unit, 8, 8, active)
    explore = np.random.randint(3) if np.random.random() < 0.01 else -1
    best, value = 0, -np.inf
    for action in range(3):
        q = 0.0
        for j in active:
            q += w[3 * j + action]
        if action == explore:
            return action, q
        if q > value:
            best, value = action, q
    return best, value


@numba.njit
def sarsa_mountain_car(steps, alpha, gamma, lam):
    size = 3 * 8 * 81
    w, z, live = np.zeros(size), np.zeros(size), np.empty(size, np.int32)
    unit, active = np.empty(2), np.empty(8, np.int32)
    done = episodes = 0
    while done < steps:
        position, velocity, count = np.random.uniform(-0.6, -0.4), 0.0, 0
        z[:] = 0.0
        action, q = _choose(w, position, velocity, unit, active)
        for _ in range(200):
            for i in active:
                j = 3 * i + action
                if z[j] == 0.0:
                    live[count] = j
                    count += 1
                z[j] = 1.0
            velocity += (action - 1) * 0.001 - 0.0025 * np.cos(3 * position)
            velocity = min(max(velocity, -0.07), 0.07)
            position = min(max(position + velocity, -1.2), 0.6)
            if position == -1.2 and velocity < 0:
                velocity = 0.0
            done += 1
            goal = position >= 0.5
            action, next_q = _choose(w, position, velocity, unit, active)
            delta = -1.0 + (0.0 if goal else gamma * next_q) - q
            count = _apply_traces(w, z, live, count, alpha * delta, gamma * lam)
            if goal:
                break
            q = 0.0
            for i in active:
                q += w[3 * i + action]
        episodes += 1
    return done / episodes
