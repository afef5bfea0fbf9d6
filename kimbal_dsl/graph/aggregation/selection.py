"""Chooses the features for a graph. No label is read, so every fold gets the same."""

import math

import numpy as np

from kimbal_dsl.graph.aggregation.neighborhoods import CHUNK, Neighborhoods, same_category_share
from kimbal_dsl.graph.aggregation.recipe import MAX_DECIMALS, Feature
from kimbal_dsl.table import Schema

# Node columns and words that get at least a mean.
MAX_DESCRIBED = 128
# Those of the columns that get every statistic.
_MAX_DETAILED = 32
# A column's commonest categories get a share each.
_MAX_CATEGORIES = 6
# Categories and flags through which second neighbors' labels are counted apart.
_MAX_MIDDLES = 12
# With more classes, all but the positive one get only a count.
_MAX_DETAILED_CLASSES = 20
# Digits of a mean that are kept, counted from the first of its column's spread.
_DIGITS = 4


def link_unit(nodes: Neighborhoods) -> tuple[float, bool]:
    """The median weight between two neighbors, and whether any link has a weight other than 1."""
    adjacency, n_steps = nodes.relation.adjacency, 1 if nodes.relation.members is None else 2
    return adjacency.median**n_steps, bool((adjacency.values != 1).any())


def label_free_features(nodes: Neighborhoods, schema: Schema, n_words: int, hops: int) -> list[Feature]:
    """The node's place, then its neighbors' columns. The last `n_words` columns count words."""
    unit, is_weighted = link_unit(nodes)
    hops = hops if nodes.has_second_neighbors else 1
    features = [Feature("degree", via=via) for via in _vias(nodes)]
    features += [Feature("weight", decimals=_decimals(unit))] if is_weighted else []
    features += [Feature("in"), Feature("out")] if nodes.links is not None else []
    features += [Feature(f"{statistic} degree", decimals=2) for statistic in ("mean", "least", "greatest")]
    n_columns = len(schema.columns) - n_words
    ranked = np.arange(len(schema.columns))
    if n_columns > _MAX_DETAILED or len(ranked) > MAX_DESCRIBED:
        ranked = np.argsort(-_autocorrelations(nodes, schema), kind="stable")
    detailed = ranked[ranked < n_columns][:_MAX_DETAILED]
    for column in sorted(detailed.tolist()):
        features += _column_features(nodes, schema, column, hops)
    for column in sorted(ranked[~np.isin(ranked, detailed)][: MAX_DESCRIBED - len(detailed)].tolist()):
        features += _column_features(nodes, schema, column, hops)[:1]
    return features


def label_features(nodes: Neighborhoods, schema: Schema, others: list[Feature], hops: int) -> list[Feature]:
    """The features that read labels, to go with the `others`. Of two classes, one's shares say it all."""
    unit, is_weighted = link_unit(nodes)
    near, far = (_decimals(unit), _decimals(unit**2)) if is_weighted else (0, 0)
    labels, positive = range(len(schema.classes)), schema.positive
    vias = _vias(nodes) if len(labels) <= _MAX_DETAILED_CLASSES else [-1]
    features = [Feature("label count", label=c, decimals=near, via=via) for via in vias for c in labels]
    for label in labels if 2 < len(labels) <= _MAX_DETAILED_CLASSES else [positive]:
        features += [Feature("label share", label=label, via=via) for via in vias]
        if hops > 1 and nodes.has_second_neighbors:
            features.append(Feature("label count 2", label=label, decimals=far))
            features += [Feature(statistic, label=label) for statistic in ("label share 2", "label walk 2")]
    middles = [feature for feature in others if feature.statistic == "share 2"][:_MAX_MIDDLES]
    decimals = far if is_weighted else 2
    return features + [Feature("label surplus 2", f.column, f.category, positive, decimals) for f in middles]


def _vias(nodes: Neighborhoods) -> list[int]:
    """All links together, then each of several linking columns, lest a common value drown a telling one."""
    return [*range(-1, len(nodes.shared) if len(nodes.shared) > 1 else 0)]


def _column_features(nodes: Neighborhoods, schema: Schema, column: int, hops: int) -> list[Feature]:
    """The features of one node column, the most general first."""
    cells = nodes.X[:, column]
    cells = cells[~np.isnan(cells)]
    if not len(cells) or cells.min() == cells.max():
        return []
    shares = ("share", "share 2")[:hops]
    if schema.categorical[column]:
        counts = np.bincount(cells.astype(np.intp))
        n_present = np.count_nonzero(counts)
        commonest = np.argsort(-counts, kind="stable")[:n_present].tolist()
        chosen = commonest[1:] if n_present == 2 else commonest[:_MAX_CATEGORIES]
        return [Feature("same", column), *(Feature(s, column, code) for code in chosen for s in shares)]
    if schema.columns[column].order is None and ((cells == 0) | (cells == 1)).all():
        return [Feature(statistic, column, 1) for statistic in shares]
    low, high = np.quantile(cells, [0.25, 0.75])
    decimals = _decimals(high - low or abs(cells - low).mean())
    statistics = ("mean", "least", "greatest", "mean 2")[: 2 + hops]
    return [Feature(statistic, column, decimals=decimals) for statistic in statistics]


def _decimals(spread: float) -> int:
    digits = _DIGITS - 1 - math.floor(math.log10(spread)) if 0 < spread < math.inf else 0
    return min(max(digits, 0), MAX_DECIMALS)


def _autocorrelations(nodes: Neighborhoods, schema: Schema) -> np.ndarray:
    """How far each column's cells go with their neighbors': the size of Moran's I, or of Cohen's kappa.

    A number that is mostly zero, as a rare word's count is, shows that by chance, and is marked down.
    """
    degrees, scores = nodes.relation.degrees, np.zeros(len(schema.columns))
    with np.errstate(all="ignore"):
        for start in range(0, len(scores), CHUNK):
            cells = nodes.X[:, start : start + CHUNK]
            is_present, filled = ~np.isnan(cells), np.nan_to_num(cells)
            centered = (filled - degrees @ filled / (degrees @ is_present)) * is_present
            moran = (centered * nodes.relation.matmul(centered)).sum(0) / (degrees @ centered**2)
            scores[start : start + CHUNK] = abs(moran) * np.sqrt((filled != 0).mean(0))
        for column in np.flatnonzero(schema.categorical):
            codes = nodes.X[:, column]
            counts = np.bincount(codes[codes >= 0].astype(np.intp))
            same, chance = same_category_share(nodes.relation, codes), counts @ counts / counts.sum() ** 2
            scores[column] = abs(np.nansum(same) / np.isfinite(same).sum() - chance) / (1 - chance)
    return np.nan_to_num(scores, posinf=0)
