"""`fit tree`, `fit bagging` and `fit forest`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.core.params import Count, Flag
from kimbal_dsl.core.serialization import stored
from kimbal_dsl.methods.declare import Context, Step, method
from kimbal_dsl.methods.model import Prediction
from kimbal_dsl.methods.preprocessing.items import Items
from kimbal_dsl.methods.trees.discretized import grow_in_original_units
from kimbal_dsl.methods.trees.grower import TreeGrower
from kimbal_dsl.methods.trees.histogram_grower import MAX_BINNED_CLASSES, HistogramGrower, bins_suffice
from kimbal_dsl.methods.trees.model import BaseTreeModel, TreeModel
from kimbal_dsl.methods.trees.nodes import LEAF, NO_NODE, Trees
from kimbal_dsl.methods.trees.paths import describe_path
from kimbal_dsl.methods.weighting import integer_weights
from kimbal_dsl.table import Schema, Table

_MAX_BLOCK_LEAVES = 2**19  # Bounds the memory of the trees × rows array in prediction.
_MAX_BLOCK_DRAWS = 2**15  # A small table's bootstrap samples are drawn and grown together, to save calls.
# A row is out of the bag of 37% of the trees. With fewer trees, those votes are too unlike the whole vote.
_MIN_TREES_OUT_OF_BAG = 20
_MIN_BINNED_ROWS = 100_000


@stored("bagging")
@dataclass(frozen=True, eq=False)
class BaggingModel(BaseTreeModel):
    """An ensemble of trees with soft voting: the class probabilities of their leaves are averaged."""

    memorizes_rows = True

    def _blocks(self, n_rows: int) -> Iterator[slice]:
        step = 1 + _MAX_BLOCK_LEAVES // len(self.trees.roots)
        return (slice(start, start + step) for start in range(0, n_rows, step))

    def predict(self, X: np.ndarray) -> Prediction:
        sums = np.zeros((len(X), len(self.trees.schema.classes)))
        for block in self._blocks(len(X)):
            _add_leaf_shares(self.trees.leaf_indices(X[block]), self.trees.counts, sums[block])
        proba = sums / len(self.trees.roots)
        return Prediction(proba.argmax(1).astype(np.int32), proba)

    def predict_out_of_bag(self, X: np.ndarray, rows: np.ndarray, in_bag: Sequence[np.ndarray]) -> Prediction:
        """Predict `rows` of the training matrix, each by the trees that did not draw it; NaN if all did.

        `in_bag` has each tree's mask of the rows that it drew, packed by `np.packbits`.
        """
        trees, packed = self.trees, np.array(in_bag)
        sums = np.zeros((len(rows), len(trees.schema.classes)))
        for block in self._blocks(len(rows)):
            own = rows[block]
            is_drawn = packed.take(own >> 3, 1) & (128 >> (own & 7)).astype(np.uint8) > 0
            # NO_NODE has every bit set. `np.where` would branch, and be slower.
            starts = trees.roots[:, None] | NO_NODE * is_drawn.view(np.int8)
            _add_leaf_shares(trees.leaf_indices(X.take(own, 0), starts), trees.counts, sums[block])
        n_votes = sums.sum(1, keepdims=True)
        proba = sums / np.where(n_votes, n_votes, np.nan)
        return Prediction(proba.argmax(1).astype(np.int32), proba)

    def explain(self, X: np.ndarray) -> list[str]:
        return self.evidence(X, self.trees.schema, self.predict(X).labels)

    def evidence(self, X: np.ndarray, schema: Schema, labels: np.ndarray) -> list[str]:
        """The vote, and the path to the leaf that has most training rows of each row's class."""
        trees, parents, given = self.trees, self.trees.parents(), labels
        reasons: list[str] = []
        majority = trees.counts.argmax(1)
        for block in self._blocks(len(X)):
            rows, labels, leaves = X[block], given[block], trees.leaf_indices(X[block])
            agrees = majority[leaves] == labels
            strongest = (trees.counts[leaves, labels] * agrees).argmax(0)
            for i, (label, votes) in enumerate(zip(labels, agrees.sum(0), strict=True)):
                path = describe_path(trees, parents, leaves[strongest[i], i], rows[i])
                name = trees.schema.classes[label]
                reasons.append(f"{votes} of {len(trees.roots)} trees say {name}; the strongest: {path}")
        return reasons


@kernel(allocates=False)
def _add_leaf_shares(leaves: np.ndarray, counts: np.ndarray, sums: np.ndarray) -> None:
    """Add each leaf's class shares to its row of `sums`. `leaves` is trees × rows, and may hold NO_NODE."""
    for tree in range(len(leaves)):
        for row in range(leaves.shape[1]):
            leaf, total = leaves[tree, row], 0
            node = np.uint64(max(leaf, 0))  # A branch on NO_NODE would often be mispredicted.
            for c in range(counts.shape[1]):
                total += counts[node, c]
            for c in range(counts.shape[1]):
                sums[row, c] += (leaf != NO_NODE) * counts[node, c] / total


@method("fit", takes=("table", "items"), takes_weights=True)
def tree(
    data: Table | Items,
    context: Context,
    *,
    prune: Annotated[bool, Flag("Prune the tree; if not, grow it until its leaves are pure")] = True,
) -> TreeModel:
    """One C4.5 decision tree.

    It splits by gain ratio and is pruned by pessimistic error, at 25% confidence. Three choices are ours, so
    that each row has one short path: a test sets one category against the rest, missing cells all go one
    way, and pruning never raises a subtree. On a rare class, resample first.

    It learns from missing cells: they go the way that fits best, or are split off alone. Where no training
    row lacked the tested cell, they follow the larger branch. After `discretize`, it cuts a number only
    between bins.
    """

    def grow(table: Table) -> Trees:
        weight = integer_weights(table)
        return TreeGrower(table).grow(
            [np.ones(len(table), np.int64) if weight is None else weight], pruned=prune
        )

    trees = grow_in_original_units(data, grow)
    context.facts["leaves"] = int(np.count_nonzero(trees.column == LEAF))
    if not context.inspected:
        return TreeModel(trees)
    table = data.table if isinstance(data, Items) else data
    has_gap = np.isnan((context.unsampled() if context.unsampled else table).X).any(0)
    return TreeModel(trees, tuple(np.flatnonzero(~has_gap).tolist()))


@method("fit", takes=("table", "items"), example="fit bagging(trees=25)", takes_weights=True)
def bagging(
    data: Table | Items,
    context: Context,
    *,
    trees: Annotated[int, Count("How many trees vote", most=10_000)] = 25,
) -> BaggingModel:
    """Unpruned trees, each grown on a bootstrap sample of the rows, whose votes are averaged.

    The trees split by information gain, and treat categories, bins and missing cells as `tree` does. From
    100,000 unweighted rows they cut a column only between 31 bins, if a trial shows that those are enough.
    """

    def grow(table: Table, weights: Iterator[np.ndarray]) -> Trees:
        is_large = len(table) >= _MIN_BINNED_ROWS and len(table.schema.classes) <= MAX_BINNED_CLASSES
        if is_large and table.weight is None and bins_suffice(table):
            grower = HistogramGrower(table)
            if grower.names_all_categories():
                return grower.grow(weights)
        return TreeGrower(table).grow(weights, pruned=False)

    context.stand_in = _with_fewer_trees("bagging", trees)
    return _bag(data, trees, context, grow)


@method("fit", takes=("table", "items"), example="fit forest(trees=100)", takes_weights=True)
def forest(
    data: Table | Items,
    context: Context,
    *,
    trees: Annotated[int, Count("How many trees vote", most=10_000)] = 100,
    leaf: Annotated[int, Count("The fewest rows in a leaf")] = 1,
) -> BaggingModel:
    """A random forest: `bagging` in which each split tries a random few of the columns (Breiman 2001).

    Of 100 columns it tries 10, their square root. On a rare class, resample first.
    """
    context.stand_in = _with_fewer_trees("forest", trees, leaf=leaf)
    return _bag(
        data, trees, context, lambda table, weights: TreeGrower(table).grow_random(weights, leaf, context.rng)
    )


def _with_fewer_trees(name: str, n_trees: int, **arguments: int) -> Step | None:
    """The method with half the trees, which is more than vote on a row out of bag, if those are enough."""
    if n_trees < _MIN_TREES_OUT_OF_BAG:
        return None
    return Step.of("fit", name, trees=n_trees // 2, **arguments)


def _bag(
    data: Table | Items,
    n_trees: int,
    context: Context,
    grow: Callable[[Table, Iterator[np.ndarray]], Trees],
) -> BaggingModel:
    """Bootstrap aggregation of the trees that `grow` gives for a series of sample weights."""
    in_bag: list[np.ndarray] = []

    def bootstrap_weights(n_rows: int, weight: np.ndarray | None) -> Iterator[np.ndarray]:
        # Drawing by weight instead would leave out most of a rare class whose rows are light.
        step = 1 + _MAX_BLOCK_DRAWS // n_rows
        for first in range(0, n_trees, step):
            drawn = (context.rng.random((min(step, n_trees - first), n_rows)) * n_rows).astype(np.int64)
            drawn += np.arange(0, drawn.size, n_rows)[:, None]
            block = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape)
            in_bag.extend(np.packbits(block > 0, axis=1))
            if weight is not None:
                block *= weight
                block[~block.any(1)] = weight  # Rounding can leave all the drawn rows at 0.
            yield block

    def grow_all(table: Table) -> Trees:
        return grow(table, bootstrap_weights(len(table), integer_weights(table)))

    model = BaggingModel(grow_in_original_units(data, grow_all))
    # Out-of-bag votes serve calibration, unless they are few or bins saw the labels.
    if isinstance(data, Table) and n_trees >= _MIN_TREES_OUT_OF_BAG:
        context.out_of_bag = partial(model.predict_out_of_bag, data.X, in_bag=in_bag)
    return model
