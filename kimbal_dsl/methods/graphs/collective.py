"""Collective classification: relaxation labeling, iterative classification (ICA) and Gibbs sampling.

A node's tally, (n_classes,), is the total link weight of each class among its neighbors. A relational
classifier turns a tally into class probabilities, and collective inference applies it to all unknown nodes
until they agree.
"""

from dataclasses import dataclass

import numpy as np

from kimbal_dsl.core.cancellation import raise_if_cancelled
from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.graph.sparse_ops import pad_columns
from kimbal_dsl.methods.graphs.graph import Graph
from kimbal_dsl.methods.graphs.subgraph import unlabeled_subgraph

# The forms of relational classifier.
MEAN = 0  # wvRN: the tally's shares.
COSINE = 1  # cdRN: the tally's product with `matrix`, normalized.
LOG_COUNTS = 2  # nBC: the softmax of that product plus `bias`.
LOG_SHARES = 3  # nLB: the same, from the tally's shares.

# The help of `fit wvrn` states all of these, so change it with them.
# Relaxation labeling anneals: each step is this much of the last, which damps oscillation.
_DECAY = 0.99
# It ends once no probability moves by this much,
_TOLERANCE = 1e-4
# or after this many steps.
_MAX_RELAXATION_STEPS = 99
# Nodes that it updates at once.
_BLOCK_NODES = 16_384
# ICA need not converge, so it is cut off.
_MAX_ICA_SWEEPS = 100
# Gibbs sweeps that are discarded, and then averaged.
_BURN_IN = 200
_N_GIBBS_SAMPLES = 2000


@dataclass(frozen=True, eq=False)
class RelationalClassifier:
    """A fitted relational classifier: its `form`, `matrix` (n_classes, n_classes) and `bias` (n_classes,)."""

    form: int
    matrix: np.ndarray
    bias: np.ndarray


def collective_inference(
    graph: Graph,
    classifier: RelationalClassifier,
    inference: str,
    rows: np.ndarray,
    start: np.ndarray,
    start_is_content: bool,
    rng: np.random.Generator,
) -> np.ndarray:
    """Collective inference: class probabilities (len(rows), n_classes) for the unknown nodes at `rows`.

    `inference` is "relax", "iterative" or "gibbs". The nodes begin at `start`: a content model's estimates if
    `start_is_content`, or else the prior. A node at the prior casts no vote until a neighbor has updated it,
    except in wvRN's relaxation: a classifier learnt from hard labels would take the prior for evidence.
    """
    start_votes = start_is_content or classifier.form == MEAN
    solver: _RelaxationLabeling | _SequentialInference
    if inference == "relax":
        solver = _RelaxationLabeling(graph, rows, start, start_votes)
    else:
        solver = _SequentialInference(graph, rows, start, start_is_content, inference == "gibbs", rng)
    for iteration in range(solver.max_steps):
        raise_if_cancelled()
        if not solver.step(classifier, iteration):
            break
    return solver.result()


class _RelaxationLabeling:
    """Relaxation labeling: all nodes' probabilities are updated at once, with a shrinking step size.

    A large graph goes block by block (block Gauss-Seidel), which reaches the same fixed point in little over
    half the steps. `_beliefs` are the probabilities so far, in padded columns.
    """

    max_steps = _MAX_RELAXATION_STEPS

    def __init__(self, graph: Graph, rows: np.ndarray, start: np.ndarray, start_votes: bool) -> None:
        self._relation, self._known_tallies = unlabeled_subgraph(graph, rows)
        self._start, self._start_votes, self._n_classes = start, start_votes, graph.n_classes
        initial = np.broadcast_to(start if start_votes else 0.0, (len(rows), graph.n_classes))
        self._beliefs = pad_columns(initial, self._known_tallies.dtype)
        self._totals = np.empty_like(self._known_tallies)
        # With hubs there is one block, since each block would sum every hub again.
        size = _BLOCK_NODES if self._relation.members is None else len(rows)
        self._blocks = np.split(np.arange(len(rows)), range(size, len(rows), size))

    def step(self, classifier: RelationalClassifier, iteration: int) -> int:
        """Update every node once, and return how many probabilities moved by `_TOLERANCE` or more."""
        n_moved, step_size = 0, _DECAY**iteration
        for rows in self._blocks:
            part = slice(rows[0], rows[-1] + 1)
            tallies = self._relation.matmul(self._beliefs, rows)
            known_tallies, beliefs = self._known_tallies[part], self._beliefs[part]
            if classifier.form != MEAN:
                n_moved += _relaxation_step(
                    tallies,
                    known_tallies,
                    classifier.form,
                    classifier.matrix,
                    classifier.bias,
                    step_size,
                    beliefs,
                )
                continue
            if iteration == 0:  # Everyone's probabilities sum to 1, so a tally's total never changes.
                ones = np.ones((known_tallies.shape[1],) * 2, known_tallies.dtype)
                self._totals[part] = (tallies + known_tallies) @ ones
            n_moved += _wvrn_relaxation_step(
                tallies, known_tallies, self._totals[part], known_tallies.dtype.type(step_size), beliefs
            )
        return n_moved

    def result(self) -> np.ndarray:
        """The probabilities, (n_rows, n_classes). A node that was never updated keeps its start."""
        beliefs = self._beliefs[:, : self._n_classes]
        return beliefs if self._start_votes else np.where(beliefs.any(1, keepdims=True), beliefs, self._start)


class _SequentialInference:
    """ICA or, if `sampling`, Gibbs sampling: one node at a time, in a fixed random order, gets a hard label.

    ICA takes the likeliest label, and Gibbs sampling draws one. `_totals` (n_hubs, n_classes) holds each
    hub's weight of each class; with direct links, each node is its own hub.
    """

    def __init__(
        self,
        graph: Graph,
        rows: np.ndarray,
        start: np.ndarray,
        start_is_content: bool,
        sampling: bool,
        rng: np.random.Generator,
    ) -> None:
        self.max_steps = _BURN_IN + _N_GIBBS_SAMPLES if sampling else _MAX_ICA_SWEEPS
        self._relation, self._sampling, self._rng = graph.relation, sampling, rng
        self._rows, self._order = rows, rng.permutation(len(rows))
        self._proba = np.broadcast_to(start, (len(rows), graph.n_classes)).copy()
        self._sums = np.zeros_like(self._proba)
        self._labels = graph.y.copy()
        if start_is_content:
            self._labels[rows] = self._proba.argmax(1)
        hubs = self._relation.adjacency if self._relation.members is None else self._relation.members
        self._totals = hubs.matrix @ graph.with_labels(self._labels).label_distributions()

    def step(self, classifier: RelationalClassifier, iteration: int) -> int:
        """Sweep over the nodes once. Returns 0 only when ICA has converged."""
        draws = self._rng.random(len(self._rows) if self._sampling else 0)
        n_changed = _sequential_sweep(
            *self._relation.adjacency.arrays, self._relation.members is not None, self._totals,
            classifier.form, classifier.matrix, classifier.bias,
            self._rows, self._order, draws, self._labels, self._proba,
        )  # fmt: skip
        # The mean of the distributions drawn from is steadier than a count of the draws.
        if iteration >= _BURN_IN:
            self._sums += self._proba
        return self._sampling or n_changed

    def result(self) -> np.ndarray:
        """The probabilities, (n_rows, n_classes): ICA's last, or the mean after Gibbs sampling's burn-in."""
        return self._sums / _N_GIBBS_SAMPLES if self._sampling else self._proba


@kernel(inline="always")
def _class_scores(
    tally: np.ndarray, total: float, form: int, matrix: np.ndarray, bias: np.ndarray, scores: np.ndarray
) -> float:
    """Apply the relational classifier to a tally that sums to `total`.

    Fills `scores` (n_classes,) with unnormalized probabilities, and returns their sum.
    """
    highest, score_sum = -np.inf, 0.0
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
        score_sum += scores[label]
    return score_sum


@kernel
def _relaxation_step(
    tallies: np.ndarray,
    known_tallies: np.ndarray,
    form: int,
    matrix: np.ndarray,
    bias: np.ndarray,
    step_size: float,
    beliefs: np.ndarray,
) -> int:
    """Move `beliefs` towards the classifier's output, in place, and count the moves of `_TOLERANCE` or more.

    `tallies` are from unknown neighbors and `known_tallies` from known ones; all are (n_nodes, padded
    classes).
    """
    tally, scores = np.empty(len(bias)), np.empty(len(bias))
    n_moved = 0
    for node in range(len(beliefs)):
        total = 0.0
        for label in range(len(bias)):
            tally[label] = tallies[node, label] + known_tallies[node, label]
            total += tally[label]
        score_sum = _class_scores(tally, total, form, matrix, bias, scores)
        if total > 0 and score_sum > 0:
            scale = 1 / score_sum
            for label in range(len(bias)):
                move = step_size * (scores[label] * scale - beliefs[node, label])
                beliefs[node, label] += move
                n_moved += abs(move) >= _TOLERANCE
    return n_moved


@kernel
def _wvrn_relaxation_step(
    tallies: np.ndarray, known_tallies: np.ndarray, totals: np.ndarray, step_size: float, beliefs: np.ndarray
) -> int:
    """`_relaxation_step` for MEAN, as one flat loop that the compiler vectorizes.

    `totals` repeats each node's whole tally in every column.
    """
    flat_tallies = tallies.ravel()
    flat_known = known_tallies.ravel()
    flat_totals = totals.ravel()
    flat_beliefs = beliefs.ravel()
    n_moved = 0
    for i in range(len(flat_beliefs)):
        move = step_size * ((flat_tallies[i] + flat_known[i]) / flat_totals[i] - flat_beliefs[i])
        flat_beliefs[i] = flat_beliefs[i] + move if flat_totals[i] > 0 else flat_beliefs[i]
        n_moved += abs(move) >= np.float32(_TOLERANCE)
    return n_moved


@kernel
def _sequential_sweep(
    indptr: np.ndarray,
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
    """One sweep of ICA or Gibbs sampling over `rows[order]`. Returns how many labels changed.

    `indptr`, `hubs` and `weights` are the CSR matrix of each node's hubs or neighbors. `draws` has a uniform
    number for each of `rows`, or is empty for ICA. Updates `labels` (n_nodes,), where -1 is none yet,
    `totals` and `proba` (len(rows), n_classes). A node without a labeled neighbor is left as it is.
    """
    tally, scores = np.empty(len(bias)), np.empty(len(bias))
    n_changed = 0
    for i in order:
        node = rows[i]
        old = labels[node]
        for label in range(len(bias)):
            tally[label] = 0.0 if through_hubs else totals[node, label]
        if through_hubs:
            for entry in range(indptr[node], indptr[node + 1]):
                for label in range(len(bias)):
                    tally[label] += weights[entry] * (
                        totals[hubs[entry], label] - weights[entry] * (label == old)
                    )
        total = 0.0
        for label in range(len(bias)):
            tally[label] = max(tally[label], 0.0)
            total += tally[label]
        score_sum = _class_scores(tally, total, form, matrix, bias, scores)
        if not (total > 0 and score_sum > 0):
            continue
        new, cumulative = max(old, 0), 0.0
        for label in range(len(bias)):
            proba[i, label] = scores[label] / score_sum
            drawn = len(draws) > 0 and scores[label] > 0 and cumulative <= draws[i]
            if drawn or (len(draws) == 0 and scores[label] > scores[new]):
                new = label
            cumulative += proba[i, label]
        if new != old:
            n_changed += 1
            labels[node] = new
            for entry in range(indptr[node], indptr[node + 1]):
                totals[hubs[entry], new] += weights[entry]
                if old >= 0:
                    totals[hubs[entry], old] -= weights[entry]
    return n_changed
