"""What every graph reader gives: raw nodes with their ids, and an edge list between them."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.text import pluralize
from kimbal_dsl.graph.network import CSRMatrix
from kimbal_dsl.io.raw import RawTable

# The reason shown for a column that a run added to the graph that it wrote.
ADDED_BY_RUN = "written by an earlier run"
# The reason shown for the column of ids.
NODE_ID = "the node id"


@dataclass(frozen=True, eq=False)
class RawLinks:
    """An edge list: each link's endpoints as positions among the nodes, or -1 for an unknown id."""

    sources: np.ndarray
    targets: np.ndarray
    weights: np.ndarray | None = None
    directed: bool = True


@dataclass(frozen=True, eq=False)
class RawGraph:
    """What every graph reader gives. `nodes` declares its target.

    `metadata` maps the columns that are no features, such as the id, to the reason shown for them.
    `text` names columns of free text. `words` is a ready document-term matrix, with its vocabulary.
    `is_table` says that only `links shared` will link the nodes.
    """

    nodes: RawTable
    ids: list[str]
    links: RawLinks
    metadata: dict[str, str]
    text: tuple[str, ...] = ()
    words: tuple[CSRMatrix, tuple[str, ...]] | None = None
    notes: tuple[str, ...] = ()
    is_table: bool = False


def require_unique_ids(ids: list[str], title: str) -> None:
    """Refuse an empty or repeated node id."""
    distinct = set(ids)
    if "" in distinct:
        raise KimbalError(f"node {ids.index('') + 1:,} of {title} has no id", "give every node an id")
    if len(distinct) < len(ids):
        repeated = [name for name, count in Counter(ids).items() if count > 1]
        first = ids.index(repeated[0])
        raise KimbalError(
            f"{title} repeats {pluralize(len(repeated), 'node id')}: `{repeated[0][:80]}` is in rows "
            f"{first + 1:,} and {ids.index(repeated[0], first + 1) + 1:,}",
            "keep one row for each node or, if these are not the ids, name their column with `id=`",
        )


def adjacency_matrix(links: RawLinks, node_rows: np.ndarray) -> tuple[CSRMatrix, list[str]]:
    """The weighted adjacency matrix, and notes. Repeated links add up. `node_rows` is each node's row."""
    weights = np.ones(len(links.sources), np.float32) if links.weights is None else links.weights
    is_dangling = (links.sources < 0) | (links.targets < 0)
    is_self_loop = ~is_dangling & (links.sources == links.targets)
    is_kept = ~is_dangling & ~is_self_loop & (weights > 0)
    endpoints = tuple(node_rows.astype(np.int32)[nodes[is_kept]] for nodes in (links.sources, links.targets))
    matrix = sparse.coo_array((weights[is_kept], endpoints), (len(node_rows), len(node_rows))).tocsr()
    skipped = []
    if n_dangling := int(is_dangling.sum()):
        skipped.append(pluralize(n_dangling, "link to a missing node", "links to missing nodes"))
    if n_self_loops := int(is_self_loop.sum()):
        skipped.append(pluralize(n_self_loops, "self-link"))
    notes = [f"Skipped {' and '.join(skipped)}."] if skipped else []
    if not is_kept.any():
        notes.append("No link joins two nodes.")
    return CSRMatrix.of(matrix if links.directed else matrix + matrix.T), notes
