"""Chooses a few rules whose weighted sum fits the rows' class probabilities."""

import numpy as np

from kimbal_dsl.methods.boost.coding import Coding
from kimbal_dsl.methods.boost.scorecard import softmax
from kimbal_dsl.methods.boost.search import best_tests, match

P = dict(beam=4, sweeps=1, l2=0.003, sl2=0.003)


class Searcher:
    """Looks for rules among one set of coded rows."""

    def __init__(self, coding: Coding, codes: np.ndarray, length: int) -> None:
        self._coding, self._codes, self._length = coding, codes, length
        self._slots = np.ascontiguousarray(codes.T + coding.starts[:-1], np.uint32)
        columns, rows = codes.shape
        self._flags, self._rows = np.empty(rows, np.uint8), np.empty(rows, np.int64)
        self._sums = np.empty(coding.starts[-1], np.complex128)
        self._gains, self._tests = np.empty(2 * columns), np.empty((2 * columns, 4), np.int64)

    def matches(self, rule: np.ndarray) -> np.ndarray:
        match(self._codes, rule, -1, self._flags)
        return self._flags

    def aim(self, gradient: np.ndarray, curvature: np.ndarray) -> None:
        curvature = curvature + 1e-12
        self._curvature = curvature.sum()
        self._slopes = gradient - curvature * (gradient.sum() / self._curvature) + 1j * curvature

    def _try(self, rule: np.ndarray, place: int) -> np.ndarray:
        match(self._codes, rule, place, self._flags)
        best_tests(
            self._slots,
            self._coding.starts,
            self._coding.ordered,
            self._flags,
            self._slopes,
            self._curvature,
            P["sl2"],
            self._rows,
            self._sums,
            self._gains,
            self._tests,
        )
        return self._gains

    def best(self):
        beam, best, best_gain = [np.full((self._length, 4), -1)], None, 0.0
        for place in range(self._length):
            found = {}
            for rule in beam:
                gains = self._try(rule, place)
                for at in gains.argsort()[-P["beam"] :].tolist():
                    if gains[at] > 0:
                        longer = rule.copy()
                        longer[place] = self._tests[at]
                        found.setdefault((round(gains[at], 12), at if place == 0 else 0), longer)
            ranked = sorted(found, reverse=True)[: P["beam"]]
            beam = [found[key] for key in ranked]
            if ranked and ranked[0][0] > best_gain * 1.0001:
                best, best_gain = beam[0], ranked[0][0]
        return None if best is None else self.refined(best, best_gain)

    def refined(self, rule, gain):
        rule = rule.copy()
        for place in range(self._length):
            gains = self._try(rule, place)
            at = gains.argmax()
            if gains[at] > gain * 1.0001:
                rule[place], gain = self._tests[at], gains[at]
        return rule, gain


def refit(F, target, weight, w, steps):
    pen = np.full(len(w), P["l2"])
    pen[0] = 1e-9
    for _ in range(steps):
        p = 1 / (1 + np.exp(-(w @ F)))
        w = w + np.linalg.solve(
            (F * (weight * p * (1 - p))) @ F.T + np.diag(pen), F @ (weight * (target - p)) - pen * w
        ).clip(-2, 2)
    return w


def loss(F, target, weight, w):
    z = w @ F
    return weight @ (np.log1p(np.exp(z)) - target * z) + P["l2"] / 2 * (w[1:] @ w[1:])


def grow(coding, codes, target, weight, count, length):
    s = Searcher(coding, codes, length)
    F, w, rules = np.ones((count + 1, len(target))), np.zeros(count + 1), []

    def aim(z):
        p = 1 / (1 + np.exp(-z))
        s.aim(weight * (target - p), weight * p * (1 - p))

    for k in range(1, count + 1):
        aim(P.get("rate", 1) * (w[:k] @ F[:k]))
        found = s.best()
        if found is None:
            break
        rules.append(found[0])
        F[k] = s.matches(found[0])
        w[: k + 1] = refit(F[: k + 1], target, weight, w[: k + 1], 1)
    F, w = F[: len(rules) + 1], w[: len(rules) + 1]
    w = refit(F, target, weight, w, 2)
    now = loss(F, target, weight, w)
    for sweep in range(P["sweeps"]):
        for k in range(1, len(w)):
            old, v = F[k].copy(), w.copy()
            v[k] = 0
            v[0] += w[k] * (weight @ old)
            if P.get("drop"):
                F[k] = 0
                v = refit(F, target, weight, v, 1)
                F[k] = old
            aim(v @ F)
            cands = [s.refined(rules[k - 1], 0.0)]
            if sweep < P.get("fresh", 9):
                cands.append(s.best())
            for c in cands:
                if c is None:
                    continue
                old = F[k].copy()
                F[k] = s.matches(c[0])
                if (F[k] == old).all():
                    continue
                u = refit(F, target, weight, v, 2)
                if (new := loss(F, target, weight, u)) < now:
                    w, now, rules[k - 1] = u, new, c[0]
                else:
                    F[k] = old
    return rules, refit(F, target, weight, w, 2)
