"""`fit forest`."""

from typing import Annotated, Any

import numpy as np

from kimbal_dsl.core.params import Count
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.preprocessing.items import Items
from kimbal_dsl.methods.preprocessing.preprocessor import Design, trusting_sklearn
from kimbal_dsl.methods.trees.binned import grown_on
from kimbal_dsl.methods.trees.classifiers import BaggingModel
from kimbal_dsl.methods.trees.nodes import LEAF, Trees
from kimbal_dsl.table import Table


@method("fit", takes=("table", "items"), example="fit forest(trees=100)")
def forest(
    given: Table | Items,
    context: Context,
    *,
    trees: Annotated[int, Count("How many trees vote", most=10_000)] = 100,
    leaf: Annotated[int, Count("The fewest rows in a leaf")] = 1,
) -> BaggingModel:
    """scikit-learn's random forest.

    Each of a column's 64 commonest categories can be split off, and empty cells go the way that fits best.
    On a rare class, resample first.
    """
    return BaggingModel(grown_on(given, lambda table: _grow(table, trees, leaf, context)))


def _grow(table: Table, trees: int, leaf: int, context: Context) -> Trees:
    from sklearn.tree import DecisionTreeClassifier

    design = Design.of(table)
    # scikit-learn splits in single precision, which centring keeps fine enough for dates and large codes.
    cells = np.hstack([design.standardised(table.X), design.indicators(table.X)], dtype=np.float32)
    cells = np.asfortranarray(cells)
    # RandomForestClassifier fits these same trees, but spends as long again on copying and checking each.
    grower = DecisionTreeClassifier(
        max_features="sqrt",
        min_samples_leaf=leaf,
        random_state=np.random.RandomState(context.rng.integers(2**31)),
    )
    grown, has_gaps = [], bool(np.isnan(cells).any())  # It learns of empty cells only by checking its input.
    with trusting_sklearn():
        for _ in range(trees):
            drawn = np.bincount(context.rng.integers(len(table), size=len(table)), minlength=len(table))
            grown.append(grower.fit(cells, table.y, drawn.astype(np.float64), check_input=has_gaps).tree_)
    return _as_trees(grown, design, table)


def _as_trees(grown: list[Any], design: Design, table: Table) -> Trees:
    """The same trees on the user's own columns and units, with siblings side by side."""

    def joined(part: str) -> np.ndarray:
        return np.concatenate([getattr(tree, part) for tree in grown])

    sizes = np.array([tree.node_count for tree in grown])
    starts = np.cumsum(sizes) - sizes
    inner = np.flatnonzero(joined("children_left") >= 0)
    offset = np.repeat(starts, sizes)[inner]
    left, right = joined("children_left")[inner] + offset, joined("children_right")[inner] + offset
    feature, threshold = joined("feature")[inner], joined("threshold")[inner]
    is_indicator = feature >= len(design.numeric)

    first_child = len(grown) + 2 * np.arange(len(inner))
    place = np.empty(sizes.sum(), np.int64)
    place[starts] = np.arange(len(grown))
    # An indicator's right branch is the one where the category's test holds.
    place[left], place[right] = first_child + is_indicator, first_child + ~is_indicator

    column, child, missing = np.full(len(place), LEAF, np.int32), *np.zeros((2, len(place)), np.int32)
    value, at = np.zeros(len(place)), place[inner]
    column[at], child[at] = np.concatenate([design.numeric, design.columns])[feature], first_child
    scale = np.concatenate([design.scale, np.zeros(len(design.codes))])[feature]
    cuts = np.concatenate([design.centre, design.codes])[feature] + threshold * scale
    # Digits past single precision are noise, which would show in reasons as 0.4999999983.
    fineness = 10.0 ** np.floor(5 - np.log10(np.where(is_indicator, 1, scale))).clip(-300, 300)
    # An infinite threshold parts the rows that have the cell from those that lack it.
    value[at] = np.where(np.isinf(threshold), np.nan, np.rint(cuts * fineness) / fineness)
    missing[at] = is_indicator | (joined("missing_go_to_left")[inner] == 0)
    counts = np.zeros((len(place), len(table.schema.classes)), np.int32)
    rows = joined("value")[:, 0] * joined("weighted_n_node_samples")[:, None]
    counts[np.ix_(place, np.flatnonzero(table.class_counts))] = np.rint(rows)
    return Trees(table.schema, np.arange(len(grown)), column, value, child, missing, counts)
