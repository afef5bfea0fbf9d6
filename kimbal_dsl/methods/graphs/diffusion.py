"""`fit harmonic` and `fit consistency`, each the solution of one sparse linear system."""

from typing import Annotated

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.core.params import Share
from kimbal_dsl.data.linked.products import padded
from kimbal_dsl.methods.declare import Context
from kimbal_dsl.methods.graphs.graph import Graph, Labelling, note_unreached
from kimbal_dsl.methods.graphs.relational import graph_method

_MOST_STEPS = 10_000
_NEGLIGIBLE = 1e-100


@graph_method()
def harmonic(graph: Graph, context: Context) -> Labelling:
    """Zhu's harmonic function: the exact point at which `wvrn` would come to rest.

    A node's probability of a class is the chance that a random walk from it meets that class first. Labels
    carry along chains of thousands of nodes, where `wvrn` stops at 99. A node that no known label can reach
    gets the classes' shares.
    """
    rows = graph.unknown[graph.reached]
    pull = graph.relation.times(graph.beliefs(), rows)
    return _labelling(graph, context, _solve(graph, context, rows, 1.0, pull, 1e-8))


@graph_method("fit consistency(alpha=0.9)")
def consistency(
    graph: Graph,
    context: Context,
    *,
    alpha: Annotated[
        float, Share("How much a node takes from its neighbours, against its own label", whole=False)
    ] = 0.9,
) -> Labelling:
    """Zhou's local and global consistency, which spreads labels but lets known ones be outvoted.

    It solves `F = αSF + (1−α)Y`, with S the links scaled by the roots of their ends' degrees. Zhou and
    NetworkX set `alpha=0.99`; run to convergence, that favours the commonest class, so our default is lower.
    A node that no known label can reach gets the classes' shares.
    """
    degrees = graph.relation.degrees
    rows = np.flatnonzero(graph.relation.reached_from(graph.y >= 0) & (degrees > 0))
    pull = graph.beliefs().take(rows, 0) * np.sqrt(degrees[rows, None])
    return _labelling(graph, context, _solve(graph, context, rows, alpha, pull, 1e-4 * (1 - alpha)))


def _labelling(graph: Graph, context: Context, scores: np.ndarray) -> Labelling:
    scores = np.maximum(scores.take(graph.unknown, 0), 0)
    reached = scores.sum(1) > _NEGLIGIBLE
    scores[~reached] = graph.prior
    note_unreached(context, reached, "the classes' shares")
    return Labelling.of(graph, scores, kinds=(graph.kind,))


def _solve(
    graph: Graph, context: Context, rows: np.ndarray, alpha: float, pull: np.ndarray, tolerance: float
) -> np.ndarray:
    """Solve `(D − αW) x = pull` on `rows`, with x = 0 elsewhere, by conjugate gradients.

    Each node must be within `tolerance` of its own total, which is tiny far from any label.
    """
    relation, residual = graph.relation, np.array(pull, order="C")
    degrees = relation.degrees[rows]
    solution, direction = np.zeros((len(graph), graph.classes)), padded(graph.beliefs() * 0, np.float64)
    direction[rows, : graph.classes] = residual / degrees[:, None]
    progress = (residual**2 / degrees[:, None]).sum(0)
    for _ in range(_MOST_STEPS if len(graph.unknown) else 0):
        around = np.ascontiguousarray(relation.times(direction, rows))
        if _descend(around, alpha, degrees, rows, tolerance, direction, residual, progress, solution):
            break
    else:
        if len(graph.unknown):
            context.note(
                f"The labels had not settled after {_MOST_STEPS:,} steps, so distant nodes' are rough."
            )
    return solution


@kernel
def _descend(
    around: np.ndarray,
    alpha: float,
    degrees: np.ndarray,
    rows: np.ndarray,
    tolerance: float,
    direction: np.ndarray,
    residual: np.ndarray,
    progress: np.ndarray,
    solution: np.ndarray,
) -> bool:
    """One step, scaled by the degrees; `around` is W times `direction`. Says whether all have settled."""
    classes = len(progress)
    pace, turn = np.zeros(classes), np.zeros(classes)
    for at in range(len(rows)):
        for label in range(classes):
            around[at, label] = degrees[at] * direction[rows[at], label] - alpha * around[at, label]
            pace[label] += around[at, label] * direction[rows[at], label]
    for label in range(classes):
        pace[label] = progress[label] / pace[label] if pace[label] > 0 else 0.0
    settled = True
    for at in range(len(rows)):
        inverse, left, total = 1 / degrees[at], 0.0, 0.0
        for label in range(classes):
            solution[rows[at], label] += pace[label] * direction[rows[at], label]
            residual[at, label] -= pace[label] * around[at, label]
            turn[label] += residual[at, label] ** 2 * inverse
            left += abs(residual[at, label])
            total += solution[rows[at], label]
        settled &= left * inverse <= tolerance * total + _NEGLIGIBLE
    for label in range(classes):
        progress[label], turn[label] = (
            turn[label],
            turn[label] / progress[label] if progress[label] > 0 else 0.0,
        )
    for at in range(len(rows)):
        inverse = 1 / degrees[at]
        for label in range(classes):
            direction[rows[at], label] = (
                residual[at, label] * inverse + turn[label] * direction[rows[at], label]
            )
    return settled
