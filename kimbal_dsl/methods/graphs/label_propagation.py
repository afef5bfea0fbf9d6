"""Label propagation (`fit harmonic`) and label spreading (`fit consistency`), as sparse linear systems."""

from typing import Annotated

import numpy as np

from kimbal_dsl.core.cancellation import raise_if_cancelled
from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.core.params import Share
from kimbal_dsl.graph.relations import Relation
from kimbal_dsl.graph.sparse_ops import pad_columns
from kimbal_dsl.methods.declare import Context
from kimbal_dsl.methods.graphs.graph import Graph, Labeling, graph_method, note_unreachable
from kimbal_dsl.methods.graphs.rebalance import Rebalance, normalize_class_mass
from kimbal_dsl.methods.graphs.subgraph import unlabeled_subgraph

# An iteration carries a label one link further, so long chains need thousands.
_MAX_ITERATIONS = 10_000
# A node whose scores sum to less counts as unreached. Scores fall off geometrically with distance.
_NEGLIGIBLE = 1e-100
# Relative tolerances. That of `consistency` is scaled by 1 - alpha, since its error grows with the inverse.
_HARMONIC_TOLERANCE = 1e-8
_CONSISTENCY_TOLERANCE = 1e-4


@graph_method()
def harmonic(graph: Graph, context: Context, *, rebalance: Rebalance = False) -> Labeling:
    """Zhu's harmonic function: the exact point at which `wvrn` would come to rest.

    A node's probability of a class is the chance that a random walk from it meets that class first. Labels
    carry along chains of thousands of nodes, where `wvrn` stops at 99. A node that no known label can reach
    gets the classes' shares.

    With few labels, all nodes get nearly the same probabilities, and so one class. Where under 15% are known
    and that happens, a note says so. `rebalance=true`, which is ours, then goes by how each node differs from
    the mean, and leans towards the known classes' shares.
    """
    rows = graph.unknown[graph.reachable]
    scores = np.zeros((len(graph.unknown), graph.n_classes))
    if len(rows):
        solution = _conjugate_gradient(
            *unlabeled_subgraph(graph, rows), graph.relation.degrees[rows], 1.0, _HARMONIC_TOLERANCE, context
        )
        scores[graph.reachable] = solution[:, : graph.n_classes]
    labeling = _scores_to_labeling(graph, context, scores)
    if rebalance:
        return normalize_class_mass(labeling, context) or labeling
    if normalize_class_mass(labeling, Context()):
        context.note("With so few labels one class took nearly every node; `rebalance=true` undoes that.")
    return labeling


@graph_method("fit consistency(alpha=0.9)")
def consistency(
    graph: Graph,
    context: Context,
    *,
    alpha: Annotated[
        float, Share("How much a node takes from its neighbours, against its own label", whole=False)
    ] = 0.9,
) -> Labeling:
    """Zhou's local and global consistency, which spreads labels but lets known ones be outvoted.

    It solves `F = αSF + (1−α)Y`, with S the links scaled by the roots of their ends' degrees. Zhou and
    NetworkX set `alpha=0.99`; run to convergence, that favours the commonest class, so our default is lower.
    A node that no known label can reach gets the classes' shares.
    """
    return _scores_to_labeling(graph, context, label_spreading_scores(graph, alpha, context))


def label_spreading_scores(graph: Graph, alpha: float, context: Context) -> np.ndarray:
    """Label spreading's class scores, (n_unknown, n_classes). Each row is right up to a factor."""
    degrees = graph.relation.degrees
    scores = graph.label_distributions() * np.sqrt(degrees[:, None])
    if len(graph.unknown):
        scores = _conjugate_gradient(
            graph.relation, scores, degrees, alpha, _CONSISTENCY_TOLERANCE * (1 - alpha), context
        )
    return scores.take(graph.unknown, 0)[:, : graph.n_classes]


def _scores_to_labeling(graph: Graph, context: Context, scores: np.ndarray) -> Labeling:
    """Normalize scores (n_unknown, n_classes). A node with none gets the prior, and a note says so."""
    scores = np.maximum(scores, 0)
    reached = scores.sum(1) > _NEGLIGIBLE
    scores[~reached] = graph.prior
    note_unreachable(context, reached, "the classes' shares")
    return Labeling.of(graph, scores, kinds=(graph.kind,))


def _conjugate_gradient(
    relation: Relation,
    rhs: np.ndarray,
    degrees: np.ndarray,
    alpha: float,
    tolerance: float,
    context: Context,
) -> np.ndarray:
    """Solve `(D − αW) x = rhs` by Jacobi-preconditioned conjugate gradients, all classes as one vector.

    W is `relation` and D its `degrees`. `rhs` is (n_nodes, n_classes), and the solution has padded columns.
    `tolerance` is relative to each node's own total, which is tiny far from any label.
    """
    residual = pad_columns(rhs, np.float64)
    degrees = np.where(degrees > 0, degrees, 1).repeat(residual.shape[1]).reshape(residual.shape)
    solution, direction = np.zeros_like(residual), pad_columns(residual / degrees, np.float64)
    rho = np.vdot(residual, direction)
    flat = [array.ravel() for array in (degrees, direction, residual, solution)]
    for _ in range(_MAX_ITERATIONS):
        raise_if_cancelled()
        if _has_converged(residual, degrees, solution, tolerance):
            return solution
        rho = _conjugate_gradient_step(relation.matmul(direction).ravel(), alpha, rho, *flat)
    context.note(f"The labels had not settled after {_MAX_ITERATIONS:,} steps, so distant nodes' are rough.")
    return solution


@kernel(fastmath={"reassoc"})
def _conjugate_gradient_step(
    product: np.ndarray,
    alpha: float,
    rho: float,
    degrees: np.ndarray,
    direction: np.ndarray,
    residual: np.ndarray,
    solution: np.ndarray,
) -> float:
    """Update `direction`, `residual` and `solution` in place, and return the new `rho`. All arrays are flat.

    `product` is W times `direction`, and is overwritten. `rho` is the residual's dot product with its
    preconditioned form.
    """
    curvature = new_rho = 0.0
    for i in range(len(product)):
        product[i] = degrees[i] * direction[i] - alpha * product[i]
        curvature += product[i] * direction[i]
    step_size = rho / curvature if curvature > 0 else 0.0
    for i in range(len(product)):
        residual[i] -= step_size * product[i]
        product[i] = residual[i] / degrees[i]
        new_rho += residual[i] * product[i]
    beta = new_rho / rho if rho > 0 else 0.0
    for i in range(len(product)):
        solution[i] += step_size * direction[i]
        direction[i] = product[i] + beta * direction[i]
    return new_rho


@kernel
def _has_converged(residual: np.ndarray, degrees: np.ndarray, solution: np.ndarray, tolerance: float) -> bool:
    """Whether every node's residual, over its degree, is within `tolerance` of its solution's total."""
    for node in range(len(residual)):
        error = total = 0.0
        for label in range(residual.shape[1]):
            error, total = error + abs(residual[node, label]), total + solution[node, label]
        if error / degrees[node, 0] > tolerance * total + _NEGLIGIBLE:
            return False
    return True
