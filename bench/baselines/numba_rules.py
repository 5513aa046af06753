"""The sparse rules by hand in numba. Each function compiles one rule, with its options fixed.

A rule takes the active indices of a stream, its actions, rewards and terminations, and zeroed
weights with a column for each action. It returns the weights.
"""

import numba
import numpy as np

from baselines.numba_td import TRACE_CUTOFF
from streams import tile_one

ALPHA, GAMMA, EPSILON = 1e-4, 0.99, 0.1


@numba.njit(inline="always")
def _value(w, row, width, action):
    total = 0.0
    for j in row:
        total += w[j * width + action]
    return total


@numba.njit(inline="always")
def _add(w, row, width, action, amount):
    for j in row:
        w[j * width + action] += amount


@numba.njit(inline="always")
def _best(w, row, q):
    for action in range(len(q)):
        q[action] = _value(w, row, len(q), action)
    return q.argmax()


@numba.njit(inline="always")
def _trace(z, live, count, row, width, action, amount, kept=1.0):
    for i in row:
        j = i * width + action
        if z[j] == 0.0:
            live[count] = j
            count += 1
        z[j] = kept * z[j] + amount
    return count


@numba.njit(inline="always")
def _fade(z, live, count, decay, w, step, h=None, h_step=0.0):
    i = 0
    while i < count:
        j = live[i]
        w[j] += step * z[j]
        if h is not None:
            h[j] += h_step * z[j]
        z[j] *= decay
        if abs(z[j]) < TRACE_CUTOFF:
            z[j] = 0.0
            count -= 1
            live[i] = live[count]
        else:
            i += 1
    return count


def backward(lam, target="sampled", trace="accumulating", emphatic=False):
    sampled, greatest, dutch = target == "sampled", target == "greatest", trace == "dutch"
    kept = float(trace != "replacing")

    @numba.njit
    def rule(rows, actions, rewards, ends, weights):
        w, width = weights.ravel(), weights.shape[1]
        z, live = np.zeros(w.size if lam else 0), np.empty(w.size if lam else 0, np.int32)
        q, count, old, follow_on = np.empty(width), 0, 0.0, 1.0
        for t in range(len(rewards)):
            discount, action = 0.0 if ends[t] else GAMMA, actions[t]
            decay = discount * lam
            if sampled:
                later = _value(w, rows[t + 1], width, actions[t + 1])
            else:
                best = q[_best(w, rows[t + 1], q)]
                later = best if greatest else best + EPSILON * (q.mean() - best)
                if greatest and q[actions[t + 1]] < best:
                    decay = 0.0
            now = _value(w, rows[t], width, action)
            delta, amount = rewards[t] + discount * later - now, 1.0
            if emphatic:
                amount, follow_on = lam + (1 - lam) * follow_on, discount * follow_on + 1
            if lam == 0:
                _add(w, rows[t], width, action, ALPHA * delta * amount)
                continue
            if dutch:
                amount = 1 - ALPHA * _value(z, rows[t], width, action)
                _add(w, rows[t], width, action, -ALPHA * (now - old))
                delta, old = delta + now - old, 0.0 if ends[t] else later
            count = _trace(z, live, count, rows[t], width, action, amount, kept)
            count = _fade(z, live, count, decay, w, ALPHA * delta)
        return weights

    return rule


def forward(lam=1.0, n=10**9):
    @numba.njit
    def rule(rows, actions, rewards, ends, weights):
        w, width = weights.ravel(), weights.shape[1]
        later, returns, oldest = np.empty(len(rewards)), np.empty(len(rewards)), 0
        for t in range(len(rewards)):
            if ends[t]:
                later[t] = 0.0
            elif lam < 1 or n < 10**9:
                later[t] = _value(w, rows[t + 1], width, actions[t + 1])
            if not ends[t] and t - oldest + 1 < n:
                continue
            total = later[t]
            for at in range(t, oldest - 1, -1):
                tail = total if lam == 1 else later[at] + lam * (total - later[at])
                returns[at] = total = rewards[at] + GAMMA * tail
            for at in range(oldest, t + 1 if ends[t] else oldest + 1):
                error = returns[at] - _value(w, rows[at], width, actions[at])
                _add(w, rows[at], width, actions[at], ALPHA * error)
                oldest += 1
        return weights

    return rule


def gradient(lam, gtd2=False, regularization=0.0, greedy=False):
    @numba.njit
    def rule(rows, actions, rewards, ends, weights):
        w, width = weights.ravel(), weights.shape[1]
        z, live = np.zeros(w.size if lam else 0), np.empty(w.size if lam else 0, np.int32)
        h, factor, q, count = np.zeros(w.size), 1.0, np.empty(width), 0
        for t in range(len(rewards)):
            discount, action, row = 0.0 if ends[t] else GAMMA, actions[t], rows[t]
            best = _best(w, rows[t + 1], q)
            decay = 0.0 if greedy and q[actions[t + 1]] < q[best] else discount * lam
            delta = rewards[t] + discount * q[best] - _value(w, row, width, action)
            hz = hx = factor * _value(h, row, width, action)
            if lam:
                count, hz = _trace(z, live, count, row, width, action, 1.0), 0.0
                for j in live[:count]:
                    hz += factor * h[j] * z[j]
            factor *= 1 - ALPHA * regularization
            if lam:
                step = 0.0 if gtd2 else ALPHA * delta
                count = _fade(z, live, count, decay, w, step, h, ALPHA * delta / factor)
            if gtd2 or not lam:
                _add(w, row, width, action, ALPHA * (hx if gtd2 else delta))
            _add(w, rows[t + 1], width, best, -ALPHA * discount * (1 - lam) * hz)
            _add(h, row, width, action, ALPHA * ((0.0 if lam else delta) - hx) / factor)
        return weights

    return rule


@numba.njit(inline="always")
def _soft_value(w, row, q, policy):
    best = q[_best(w, row, q)]
    for a in range(len(q)):
        policy[a] = np.exp(q[a] - best)
    policy /= policy.sum()
    value = 0.0
    for a in range(len(q)):
        value += policy[a] * q[a]
    return value


def pgq(lam, replayed=4):
    """With τ = 1 and η = 0.5."""

    @numba.njit
    def rule(rows, actions, rewards, ends, weights):
        w, width = weights.ravel(), weights.shape[1]
        z, live, count = np.zeros(w.size), np.empty(w.size, np.int32), 0
        q, policy = np.empty(width), np.empty(width)
        for t in range(len(rewards)):
            for draw in range(replayed + 1):
                at = np.random.randint(max(t - 9_999, 0), t + 1) if draw else t
                next_row, discount = rows[at + 1], 0.0 if ends[at] else GAMMA
                later = q[_best(w, next_row, q)] if draw else _soft_value(w, next_row, q, policy)
                _soft_value(w, rows[at], q, policy)
                step = ALPHA / 2 * (rewards[at] + discount * later - q[actions[at]])
                for a in range(width):
                    share = 1 - policy[a] + (a == actions[at])
                    if draw:
                        _add(w, rows[at], width, a, step / replayed * share)
                    else:
                        count = _trace(z, live, count, rows[at], width, a, share)
                if not draw:
                    count = _fade(z, live, count, discount * lam, w, step)
        return weights

    return rule


@numba.njit
def td_step(state, reward, tilings, tiles, w, z, integers):
    """One step of TD(0.9) for a Python loop. `integers`: a count, two rows, then the live list."""
    now, after = integers[1 : 1 + tilings], integers[1 + tilings : 1 + 2 * tilings]
    live = integers[1 + 2 * tilings :]
    tile_one(state, tilings, tiles, after)
    later = _value(w, after, 1, 0)
    delta = reward + GAMMA * later - _value(w, now, 1, 0)
    count = _trace(z, live, integers[0], now, 1, 0, 1.0)
    integers[0] = _fade(z, live, count, GAMMA * 0.9, w, ALPHA * delta)
    now[:] = after
    return later
