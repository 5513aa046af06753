"""The rules beyond TD(λ) in plain dense NumPy. `discount` is zero after termination."""

import numpy as np


def lambda_returns(reward, next_value, terminated, truncated, gamma, lam):
    """From the definition: a weighted sum of n-step returns (Sutton and Barto, equation 12.3)."""
    returns = np.zeros(len(reward))
    for start in range(len(reward)):
        rewards = 0.0
        for n, t in enumerate(range(start, len(reward))):
            rewards += gamma**n * reward[t]
            n_step = rewards + (0 if terminated[t] else gamma ** (n + 1) * next_value[t])
            last = terminated[t] or truncated[t] or t == len(reward) - 1
            returns[start] += lam**n * (1 if last else 1 - lam) * n_step
            if last:
                break
    return returns


class Linear:
    def __init__(self, size, alpha, lam=0.0, **settings):
        self.w, self.alpha, self.lam = np.zeros(size), alpha, lam
        vars(self).update(settings)
        self.start()
        self.cut()

    def start(self):
        pass

    def cut(self):
        """At the end of an episode."""
        self.z = np.zeros_like(self.w)

    def error(self, x, reward, next_x, discount):
        return reward + discount * self.w @ next_x - self.w @ x


class ForwardView(Linear):
    """Sutton and Barto, §9.4 and §12.1, with the per-decision ratios of §7.4."""

    n = np.inf

    def start(self):
        self.waiting = []

    def update(self, x, reward, next_x, discount, rho=1.0):
        self.waiting.append((x, reward, self.w @ next_x, discount, rho))
        return self.update_oldest() if len(self.waiting) == self.n else None

    def update_oldest(self):
        target = later_rho = 0
        for _, reward, value, discount, rho in reversed(self.waiting):
            target = reward + discount * (value + self.lam * later_rho * (target - value))
            later_rho = rho
        x, *_, rho = self.waiting.pop(0)
        error = target - self.w @ x
        self.w = self.w + self.alpha * rho * error * x
        return error

    def cut(self):
        while self.waiting:
            self.update_oldest()


class Gradient(Linear):
    """GTD2(λ) and TDC(λ): Maei (2011). With `regularization`, TDRC: Ghiassian and others (2020)."""

    gtd2, regularization = False, 0

    def start(self):
        self.h = np.zeros_like(self.w)

    def update(self, x, reward, next_x, discount, rho=1.0):
        delta, z, h = self.error(x, reward, next_x, discount), rho * (self.z + x), self.h
        ahead = (h @ x) * x if self.gtd2 else delta * z
        self.w = self.w + self.alpha * (ahead - discount * (1 - self.lam) * (h @ z) * next_x)
        self.h = h + self.beta * (delta * z - (h @ x) * x - self.regularization * h)
        self.z = discount * self.lam * z
        return delta


class Emphatic(Linear):
    """Sutton, Mahmood and White (2016), equations 17 to 20."""

    def cut(self):
        super().cut()
        self.follow_on = 0

    def update(self, x, reward, next_x, discount, rho=1.0):
        delta, follow_on = self.error(x, reward, next_x, discount), self.follow_on + 1
        z = rho * (self.z + (self.lam + (1 - self.lam) * follow_on) * x)
        self.w = self.w + self.alpha * delta * z
        self.z, self.follow_on = discount * self.lam * z, rho * discount * follow_on
        return delta


class Accelerated(Linear):
    """Pan, White and White (2017), with a whole SVD at each step."""

    def start(self):
        self.a, self.t = np.zeros((len(self.w),) * 2), 0

    def update(self, x, reward, next_x, discount, rho=1.0):
        delta, z = self.error(x, reward, next_x, discount), rho * (self.z + x)
        self.t += 1
        u, s, vt = np.linalg.svd(self.a + (np.outer(z, x - discount * next_x) - self.a) / self.t)
        self.a = u[:, : self.rank] * s[: self.rank] @ vt[: self.rank]
        self.w = self.w + delta * (np.linalg.pinv(self.a, 0.01) @ z / self.t + self.alpha * z)
        self.z = discount * self.lam * z
        return delta


class Swift(Linear):
    """Javed, Sharifnassab and Sutton (2024), Algorithm 1, with no trace ever dropped."""

    min_alpha = 1e-10

    def start(self):
        self.beta, self.h = np.full(len(self.w), np.log(self.alpha)), np.zeros_like(self.w)

    def cut(self):
        self.z, self.p, self.z_bar = np.zeros((3, len(self.w)))
        self.h_old, self.v_old = self.h, None

    def update(self, x, reward, next_x, discount, rho=1.0):
        assert rho == 1
        v, v_next = self.w @ x, self.w @ next_x
        v_old = v if self.v_old is None else self.v_old
        rate, overlap = np.exp(self.beta) @ x**2, self.z @ x
        z_delta = min(1, self.bound / max(rate, 1e-300)) * np.exp(self.beta) * x
        h, h_old, z_bar = self.h, self.h_old, self.z_bar
        if rate > self.bound:
            h, h_old, z_bar = (np.where(x != 0, 0, each) for each in (h, h_old, z_bar))
            self.beta = self.beta + x**2 * np.log(self.decay)
        z, p = self.z + z_delta * (1 - overlap), self.p + x * h_old
        z_bar = z_bar + z_delta * (1 - overlap - x * z_bar)
        h_temp = h - h_old * x * (z - z_delta) - h * z_delta * x

        delta, shift = reward + discount * v_next - v_old, v - v_old
        self.w = self.w + delta * z - z_delta * shift
        self.beta = self.beta + self.meta_step / np.exp(self.beta) * (delta - shift) * p
        self.beta = self.beta.clip(np.log(self.min_alpha), np.log(self.bound))
        self.h_old, self.h = h, h_temp + delta * z_bar - z_delta * shift
        self.z, self.p, self.z_bar = (discount * self.lam * each for each in (z, p, z_bar))
        self.v_old = v_next
        return delta - shift


def softmax(q, temperature, mask=True):
    chances = np.exp((q - q.max()) / temperature) * mask
    return chances / chances.sum()


def pgq_error_and_direction(w, xs, action, reward, next_value, temperature):
    """O'Donoghue and others (2017), equation 14: τ∇log π, and a like step for every action."""
    policy = softmax(xs @ w, temperature)
    return reward + next_value - xs[action] @ w, (xs[action] - policy @ xs) + xs.sum(axis=0)
