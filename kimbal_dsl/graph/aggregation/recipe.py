"""What a model keeps of `aggregate`: enough to compute the same columns on another graph."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kimbal_dsl.core.serialization import require, require_array, stored
from kimbal_dsl.graph.aggregation.names import TEMPLATES, class_phrase, indicator_phrase
from kimbal_dsl.graph.network import LINK_KINDS
from kimbal_dsl.table import SHARE_UNIT, Column, Schema

# The statistics, by what they read. `2` marks those over walks of two steps. They are in the file format.
OF_PLACE = ("degree", "weight", "in", "out", "mean degree", "least degree", "greatest degree")
OF_NUMBERS = ("mean", "least", "greatest", "mean 2")
OF_CATEGORIES = ("share", "share 2", "same")
OF_NEAR_LABELS = ("label count", "label share")
OF_FAR_LABELS = ("label count 2", "label share 2", "label walk 2", "label surplus 2")
OF_LABELS = (*OF_NEAR_LABELS, *OF_FAR_LABELS)
OF_ONE_LINK = ("degree", *OF_NEAR_LABELS)
_SHARES = (*OF_CATEGORIES, "label share", "label share 2", "label walk 2")
# The statistics that pick out one category of their column, and all that read a column.
_OF_ONE_CATEGORY = ("share", "share 2", "label surplus 2")
_OF_COLUMNS = (*OF_NUMBERS, *OF_CATEGORIES, "label surplus 2")
# Rounding to more places than these, either way, would overflow.
MAX_DECIMALS = 100


@stored("neighbour feature")
@dataclass(frozen=True)
class Feature:
    """One new column: a `statistic` of a node `column`, of one `category` of it, or of the class `label`.

    What does not apply is -1. The `category` of a column of 0 and 1 is 1. Values are rounded to `decimals`.
    `via` is a position in `shared_by`, to count only the neighbors that share that column's value.
    """

    statistic: str
    column: int = -1
    category: int = -1
    label: int = -1
    decimals: int = 4
    via: int = -1

    @property
    def reads_labels(self) -> bool:
        return self.statistic in OF_LABELS

    def check_input(self, schema: Schema, n_shared: int) -> None:
        """Validate the stored fields against the schema of the nodes and the number of linking columns."""
        numbers = (self.column, self.category, self.label, self.decimals, self.via)
        require(self.statistic in TEMPLATES and all(type(n) is int for n in numbers), "neighbour column")
        require(abs(self.decimals) <= MAX_DECIMALS, "precision")
        require(self.label in (range(len(schema.classes)) if self.reads_labels else [-1]), "class")
        columns = range(len(schema.columns)) if self.statistic in _OF_COLUMNS else [-1]
        require(self.column in columns, "neighbour column")
        is_one = self.statistic in _OF_ONE_CATEGORY
        require(self.category in (range(schema.levels[self.column] or 2) if is_one else [-1]), "category")
        require(self.via in range(-1, n_shared if self.statistic in OF_ONE_LINK else 0), "kind of link")


@stored("aggregation")
@dataclass(frozen=True, eq=False)
class AggregationRecipe:
    """The `features` that follow the columns of `nodes`, over links of this `kind` or `shared_by` columns.

    `prior` has the class shares in training, which stand in for unknown labels. `unit` is the median link
    weight there, and `labeled_share` the share of the nodes that had a label.
    `id_column` and `missing` are as in `Network`.
    """

    nodes: Schema
    features: tuple[Feature, ...]
    kind: str
    shared_by: tuple[str, ...]
    is_weighted: bool
    unit: float
    prior: np.ndarray
    labeled_share: float
    id_column: str = ""
    missing: tuple[str, ...] | None = None

    @cached_property
    def schema(self) -> Schema:
        """The schema of the table that results."""
        taken = {self.nodes.target, *(column.name for column in (*self.nodes.columns, *self.nodes.inputs))}
        added = []
        for column in map(self._column, self.features):
            while column.name in taken:
                column = replace(column, name=f"{column.name} (from links)")
            taken.add(column.name)
            added.append(column)
        return replace(self.nodes, columns=(*self.nodes.columns, *added))

    @cached_property
    def label_columns(self) -> frozenset[int]:
        """The positions in `schema` of the features that read labels."""
        numbered = enumerate(self.features, len(self.nodes.columns))
        return frozenset(position for position, feature in numbered if feature.reads_labels)

    def features_at(self, positions: Iterable[int]) -> list[Feature]:
        """The features among these columns of `schema`."""
        n_own = len(self.nodes.columns)
        return [self.features[position - n_own] for position in positions if position >= n_own]

    def input_columns(self, positions: list[int]) -> list[int]:
        """The rising positions in `nodes` of the columns that these columns of `schema` depend on."""
        read = {*positions, *(feature.column for feature in self.features_at(positions))}
        return [position for position in range(len(self.nodes.columns)) if position in read]

    def _column(self, feature: Feature) -> Column:
        source = self.nodes.columns[feature.column] if feature.column >= 0 else Column("")
        name = TEMPLATES[feature.statistic].format(
            column=source.name,
            category=indicator_phrase(source, feature.category) if feature.category >= 0 else "",
            label=class_phrase(self.nodes, feature.label) if feature.reads_labels else "",
            via=f"{self.shared_by[feature.via]} " if feature.via >= 0 else "",
            weight="link weight to " if self.is_weighted else "",
        )
        if feature.statistic in _SHARES:
            return Column(name, unit=SHARE_UNIT)
        if feature.statistic not in OF_NUMBERS:
            return Column(name)
        order = source.order if feature.statistic in ("least", "greatest") else None
        return Column(name, is_date=source.is_date, unit=source.unit, order=order)

    def check(self) -> None:
        require(isinstance(self.nodes, Schema) and isinstance(self.features, tuple), "aggregation")
        require(isinstance(self.shared_by, tuple), "kind of link")
        for feature in self.features:
            require(isinstance(feature, Feature), "neighbour column")
            feature.check_input(self.nodes, len(self.shared_by))
        require(len(set(self.features)) == len(self.features), "neighbour columns")
        texts = (self.kind, *self.shared_by, self.id_column, *(self.missing or ()))
        require(all(isinstance(text, str) for text in texts), "aggregation")
        require(self.shared_by or self.kind in LINK_KINDS, "kind of link")
        require(0 < self.unit < np.inf and 0 <= self.labeled_share <= 1, "aggregation")
        require_array(self.prior, np.float64, (len(self.nodes.classes),), "class shares")
        require(((self.prior >= 0) & (self.prior <= 1)).all(), "class shares")
