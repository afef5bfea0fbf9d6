"""Collective inference: the one loop in which unknown nodes take their classes from their neighbours.

A node's tally is the weight of each class among its neighbours. A `Vote` turns that into probabilities.
"""

from dataclasses import dataclass

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.graph.sparse_ops import padded
from kimbal_dsl.methods.graphs.graph import Graph
from kimbal_dsl.methods.graphs.inner import among

MEAN, COSINE, LOG_COUNTS, LOG_SHARES = range(4)
_DECAY = 0.99
_SETTLED = 1e-4
_MOST_RELAXATIONS = 99
_BLOCK = 16_384
_MOST_SWEEPS = 100
_BURN_IN, _COUNTED = 200, 2000


@dataclass(frozen=True, eq=False)
class Vote:
    """MEAN gives the tally's shares. COSINE gives its product with `matrix`, scaled to sum to 1.

    LOG_COUNTS gives the softmax of that product plus `bias`, and LOG_SHARES does so with the tally's shares.
    """

    form: int
    matrix: np.ndarray
    bias: np.ndarray


def infer(
    graph: Graph,
    vote: Vote,
    inference: str,
    rows: np.ndarray,
    start: np.ndarray,
    informed: bool,
    rng: np.random.Generator,
) -> np.ndarray:
    """Probabilities for the unknown nodes in `rows`, which begin at `start`.

    Unless that is `informed`, they have no say until a neighbour has given them one. Only `wvrn`'s relaxation
    spreads the prior: a vote that was learnt from sure labels takes such a blur as evidence.
    """
    heard = informed or vote.form == MEAN
    chain = (
        _Relaxation(graph, rows, start, heard)
        if inference == "relax"
        else _Sweeps(graph, rows, start, informed, inference == "gibbs", rng)
    )
    for step in range(chain.most_steps):
        if not chain.advance(vote, step):
            break
    return chain.result()


class _Relaxation:
    """All nodes at once, each step moving less far than the last.

    A large graph goes block by block, which comes to the same rest in little over half the steps.
    """

    most_steps = _MOST_RELAXATIONS

    def __init__(self, graph: Graph, rows: np.ndarray, start: np.ndarray, heard: bool) -> None:
        self._relation, self._pull = among(graph, rows)
        self._start, self._heard, self._classes = start, heard, graph.classes
        self._beliefs = padded(np.broadcast_to(start * heard, (len(rows), graph.classes)), self._pull.dtype)
        self._totals = np.empty_like(self._pull)
        size = (
            _BLOCK if self._relation.members is None else len(rows)
        )  # Each block would sum every hub again.
        self._blocks = np.split(np.arange(len(rows)), range(size, len(rows), size))

    def advance(self, vote: Vote, step: int) -> int:
        """Gives how many probabilities still moved."""
        moved, pace = 0, _DECAY**step
        for rows in self._blocks:
            part = slice(rows[0], rows[-1] + 1)
            tallies, pull, beliefs = (
                self._relation.times(self._beliefs, rows),
                self._pull[part],
                self._beliefs[part],
            )
            if vote.form != MEAN:
                moved += _relax(tallies, pull, vote.form, vote.matrix, vote.bias, pace, beliefs)
                continue
            if step == 0:  # Everyone's probabilities sum to 1, so a tally's total never changes.
                self._totals[part] = (tallies + pull) @ np.ones((pull.shape[1],) * 2, pull.dtype)
            moved += _relax_to_means(tallies, pull, self._totals[part], pull.dtype.type(pace), beliefs)
        return moved

    def result(self) -> np.ndarray:
        beliefs = self._beliefs[:, : self._classes]
        return beliefs if self._heard else np.where(beliefs.any(1, keepdims=True), beliefs, self._start)


class _Sweeps:
    """One node at a time in a random order, each taking its likeliest label or, if `sampling`, drawing one.

    `totals` holds each hub's weight of each class; with direct links, each node is its own hub.
    """

    def __init__(
        self,
        graph: Graph,
        rows: np.ndarray,
        start: np.ndarray,
        informed: bool,
        sampling: bool,
        rng: np.random.Generator,
    ) -> None:
        self.most_steps = _BURN_IN + _COUNTED if sampling else _MOST_SWEEPS
        self._relation, self._sampling, self._rng = graph.relation, sampling, rng
        self._rows, self._order = rows, rng.permutation(len(rows))
        self._proba = np.broadcast_to(start, (len(rows), graph.classes)).copy()
        self._sums = np.zeros_like(self._proba)
        self._labels = graph.y.copy()
        if informed:
            self._labels[rows] = self._proba.argmax(1)
        hubs = self._relation.ties if self._relation.members is None else self._relation.members
        self._totals = hubs.matrix @ graph.with_labels(self._labels).beliefs()

    def advance(self, vote: Vote, step: int) -> int:
        draws = self._rng.random(len(self._rows) if self._sampling else 0)
        changed = _sweep(
            *self._relation.ties.arrays, self._relation.members is not None, self._totals,
            vote.form, vote.matrix, vote.bias, self._rows, self._order, draws, self._labels, self._proba,
        )  # fmt: skip
        # The mean of the distributions drawn from is steadier than a count of the draws.
        if step >= _BURN_IN:
            self._sums += self._proba
        return self._sampling or changed

    def result(self) -> np.ndarray:
        return self._sums / _COUNTED if self._sampling else self._proba


@kernel(inline="always")
def _decide(
    tally: np.ndarray, total: float, form: int, matrix: np.ndarray, bias: np.ndarray, scores: np.ndarray
) -> float:
    """Fill `scores` in proportion to the classes' probabilities, and give their sum."""
    highest, whole = -np.inf, 0.0
    for label in range(len(bias)):
        score = tally[label]
        if form != MEAN:
            score = 0.0
            for other in range(len(bias)):
                score += tally[other] * matrix[other, label]
            score = (score if form == LOG_COUNTS else score / total) + bias[label]
        scores[label] = score
        highest = max(highest, score)
    for label in range(len(bias)):
        if form >= LOG_COUNTS:
            scores[label] = np.exp(scores[label] - highest)
        whole += scores[label]
    return whole


@kernel
def _relax(
    tallies: np.ndarray,
    pull: np.ndarray,
    form: int,
    matrix: np.ndarray,
    bias: np.ndarray,
    pace: float,
    beliefs: np.ndarray,
) -> int:
    """Move each row of `beliefs` towards its vote, and count the probabilities that have not settled."""
    tally, scores = np.empty(len(bias)), np.empty(len(bias))
    moved = 0
    for at in range(len(beliefs)):
        total = 0.0
        for label in range(len(bias)):
            tally[label] = tallies[at, label] + pull[at, label]
            total += tally[label]
        whole = _decide(tally, total, form, matrix, bias, scores)
        if total > 0 and whole > 0:
            scale = 1 / whole
            for label in range(len(bias)):
                move = pace * (scores[label] * scale - beliefs[at, label])
                beliefs[at, label] += move
                moved += abs(move) >= _SETTLED
    return moved


@kernel
def _relax_to_means(
    tallies: np.ndarray, pull: np.ndarray, totals: np.ndarray, pace: float, beliefs: np.ndarray
) -> int:
    """The same for MEAN, in one flat loop that the compiler turns into vectors."""
    heard, known, whole, cells = tallies.ravel(), pull.ravel(), totals.ravel(), beliefs.ravel()
    moved = 0
    for at in range(len(cells)):
        move = pace * ((heard[at] + known[at]) / whole[at] - cells[at])
        cells[at] = cells[at] + move if whole[at] > 0 else cells[at]
        moved += abs(move) >= np.float32(_SETTLED)
    return moved


@kernel
def _sweep(
    starts: np.ndarray,
    hubs: np.ndarray,
    weights: np.ndarray,
    through_hubs: bool,
    totals: np.ndarray,
    form: int,
    matrix: np.ndarray,
    bias: np.ndarray,
    rows: np.ndarray,
    order: np.ndarray,
    draws: np.ndarray,
    labels: np.ndarray,
    proba: np.ndarray,
) -> int:
    """Relabel each node that has a labelled neighbour, and give the number that changed."""
    tally, scores = np.empty(len(bias)), np.empty(len(bias))
    changed = 0
    for at in order:
        node = rows[at]
        old = labels[node]
        for label in range(len(bias)):
            tally[label] = 0.0 if through_hubs else totals[node, label]
        if through_hubs:
            for entry in range(starts[node], starts[node + 1]):
                for label in range(len(bias)):
                    tally[label] += weights[entry] * (
                        totals[hubs[entry], label] - weights[entry] * (label == old)
                    )
        total = 0.0
        for label in range(len(bias)):
            tally[label] = max(tally[label], 0.0)
            total += tally[label]
        whole = _decide(tally, total, form, matrix, bias, scores)
        if not (total > 0 and whole > 0):
            continue
        new, passed = max(old, 0), 0.0
        for label in range(len(bias)):
            proba[at, label] = scores[label] / whole
            drawn = len(draws) > 0 and scores[label] > 0 and passed <= draws[at]
            if drawn or (len(draws) == 0 and scores[label] > scores[new]):
                new = label
            passed += proba[at, label]
        if new != old:
            changed += 1
            labels[node] = new
            for entry in range(starts[node], starts[node + 1]):
                totals[hubs[entry], new] += weights[entry]
                if old >= 0:
                    totals[hubs[entry], old] -= weights[entry]
    return changed
