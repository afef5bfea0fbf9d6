"""`fit harmonic` and `fit consistency`, each the solution of one sparse linear system."""

from typing import Annotated

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.core.params import Share
from kimbal_dsl.graph.relations import Relation
from kimbal_dsl.graph.sparse_ops import padded
from kimbal_dsl.methods.declare import Context
from kimbal_dsl.methods.graphs.graph import Graph, Labelling, note_unreached
from kimbal_dsl.methods.graphs.inner import among
from kimbal_dsl.methods.graphs.rebalance import Rebalance, unswamped
from kimbal_dsl.methods.graphs.relational import graph_method

_MOST_STEPS = 10_000
_NEGLIGIBLE = 1e-100


@graph_method()
def harmonic(graph: Graph, context: Context, *, rebalance: Rebalance = False) -> Labelling:
    """Zhu's harmonic function: the exact point at which `wvrn` would come to rest.

    A node's probability of a class is the chance that a random walk from it meets that class first. Labels
    carry along chains of thousands of nodes, where `wvrn` stops at 99. A node that no known label can reach
    gets the classes' shares.

    With few labels, all nodes get nearly the same probabilities, and so one class. Where under 15% are known
    and that happens, a note says so. `rebalance=true`, which is ours, then goes by how each node differs from
    the mean, and leans towards the known classes' shares.
    """
    rows = graph.unknown[graph.reached]
    scores = np.zeros((len(graph.unknown), graph.classes))
    if len(rows):
        solution = _solve(*among(graph, rows), graph.relation.degrees[rows], 1.0, 1e-8, context)
        scores[graph.reached] = solution[:, : graph.classes]
    labelling = _labelling(graph, context, scores)
    if rebalance:
        return unswamped(labelling, context) or labelling
    if unswamped(labelling, Context()):
        context.note("With so few labels one class took nearly every node; `rebalance=true` undoes that.")
    return labelling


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
    return _labelling(graph, context, diffused(graph, alpha, context))


def diffused(graph: Graph, alpha: float, context: Context) -> np.ndarray:
    """How much of each class reaches each unknown node under `consistency`, up to a factor for the node."""
    degrees = graph.relation.degrees
    pull = graph.beliefs() * np.sqrt(degrees[:, None])
    if len(graph.unknown):
        pull = _solve(graph.relation, pull, degrees, alpha, 1e-4 * (1 - alpha), context)
    return pull.take(graph.unknown, 0)[:, : graph.classes]


def _labelling(graph: Graph, context: Context, scores: np.ndarray) -> Labelling:
    scores = np.maximum(scores, 0)
    reached = scores.sum(1) > _NEGLIGIBLE
    scores[~reached] = graph.prior
    note_unreached(context, reached, "the classes' shares")
    return Labelling.of(graph, scores, kinds=(graph.kind,))


def _solve(
    relation: Relation,
    pull: np.ndarray,
    degrees: np.ndarray,
    alpha: float,
    tolerance: float,
    context: Context,
) -> np.ndarray:
    """Solve `(D − αW) x = pull` by conjugate gradients scaled by D, with all classes as one long vector.

    Each node must be within `tolerance` of its own total, which is tiny far from any label.
    """
    residual = padded(pull, np.float64)
    degrees = np.where(degrees > 0, degrees, 1).repeat(residual.shape[1]).reshape(residual.shape)
    solution, direction = np.zeros_like(residual), padded(residual / degrees, np.float64)
    progress, cells = (
        np.vdot(residual, direction),
        [a.ravel() for a in (degrees, direction, residual, solution)],
    )
    for _ in range(_MOST_STEPS):
        if _is_settled(residual, degrees, solution, tolerance):
            return solution
        progress = _descend(relation.times(direction).ravel(), alpha, progress, *cells)
    context.note(f"The labels had not settled after {_MOST_STEPS:,} steps, so distant nodes' are rough.")
    return solution


@kernel(fastmath={"reassoc"})
def _descend(
    around: np.ndarray,
    alpha: float,
    progress: float,
    degrees: np.ndarray,
    direction: np.ndarray,
    residual: np.ndarray,
    solution: np.ndarray,
) -> float:
    """One step, where `around` is W times `direction`. Gives the new `progress`."""
    curvature = left = 0.0
    for at in range(len(around)):
        around[at] = degrees[at] * direction[at] - alpha * around[at]
        curvature += around[at] * direction[at]
    pace = progress / curvature if curvature > 0 else 0.0
    for at in range(len(around)):
        residual[at] -= pace * around[at]
        around[at] = residual[at] / degrees[at]
        left += residual[at] * around[at]
    turn = left / progress if progress > 0 else 0.0
    for at in range(len(around)):
        solution[at] += pace * direction[at]
        direction[at] = around[at] + turn * direction[at]
    return left


@kernel
def _is_settled(residual: np.ndarray, degrees: np.ndarray, solution: np.ndarray, tolerance: float) -> bool:
    for node in range(len(residual)):
        left = total = 0.0
        for label in range(residual.shape[1]):
            left, total = left + abs(residual[node, label]), total + solution[node, label]
        if left / degrees[node, 0] > tolerance * total + _NEGLIGIBLE:
            return False
    return True
