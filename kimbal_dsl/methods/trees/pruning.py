"""The compiled kernel that prunes trees, as `kernels` wrote them."""

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.methods.trees.kernels import CHILD, COLUMN, MISSING

_CONFIDENCE = 0.25  # C4.5's default for pruning.
_Z_SCORE = 0.6744897501960817  # The normal quantile that has _CONFIDENCE above it.
_PRUNING_MARGIN = 0.1  # As in C4.5, a subtree must save more than this many errors.


@kernel(allocates=False)
def prune_trees(
    n_nodes: int,
    nodes: np.ndarray,
    value: np.ndarray,
    counts: np.ndarray,
    errors: np.ndarray,
    new_parent: np.ndarray,
) -> int:
    """C4.5's error-based pruning, in place and without subtree raising. Returns the new number of nodes.

    `errors` and `new_parent` are work arrays with an item for each node; `new_parent` starts as -1s.
    """
    for node in range(n_nodes - 1, -1, -1):
        total = majority = 0
        for c in range(counts.shape[1]):
            total += counts[node, c]
            majority = counts[node, c] if counts[node, c] > majority else majority
        if majority == total:
            errors[node] = total * (1 - np.exp(np.log(_CONFIDENCE) / total))
        else:  # The upper end of Wilson's interval, with a continuity correction.
            wrong, z_squared = total - majority + 0.5, _Z_SCORE * _Z_SCORE
            margin = _Z_SCORE * np.sqrt(wrong * (1 - wrong / total) + z_squared / 4)
            errors[node] = total * (wrong + z_squared / 2 + margin) / (total + z_squared)
        if nodes[COLUMN, node] >= 0:
            new_parent[nodes[CHILD, node]] = new_parent[nodes[CHILD, node] + 1] = 0
            subtree_errors = errors[nodes[CHILD, node]] + errors[nodes[CHILD, node] + 1]
            if errors[node] <= subtree_errors + _PRUNING_MARGIN:
                nodes[COLUMN, node], nodes[CHILD, node], nodes[MISSING, node], value[node] = -1, 0, 0, 0.0
            else:
                errors[node] = subtree_errors
    # Compact the arrays. `new_parent` is the parent's new index plus 1; 0 if pruned, and -1 for a root.
    n_kept = 0
    for node in range(n_nodes):
        if not new_parent[node]:
            continue
        if new_parent[node] > 0 and nodes[CHILD, new_parent[node] - 1] == node:
            nodes[CHILD, new_parent[node] - 1] = n_kept
        if nodes[COLUMN, node] >= 0:
            new_parent[nodes[CHILD, node]] = new_parent[nodes[CHILD, node] + 1] = n_kept + 1
        for field in range(3):
            nodes[field, n_kept] = nodes[field, node]
        for c in range(counts.shape[1]):
            counts[n_kept, c] = counts[node, c]
        value[n_kept] = value[node]
        n_kept += 1
    return n_kept
