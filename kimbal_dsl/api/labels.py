"""Gives classes back as the objects that they came in as. Within kimbal a class is its text."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from kimbal_dsl.datasets.frames.reading import names_of
from kimbal_dsl.parsing.matching import match_categories
from kimbal_dsl.parsing.spelling import text_of
from kimbal_dsl.rules.table import RuleTable
from kimbal_dsl.store.record import RunRecord


class LabeledRules:
    """An estimator's rules: a proxy for its model's RuleTable, whose frame has the estimator's `classes_`."""

    def __init__(self, rules: RuleTable, classes: np.ndarray) -> None:
        self._rules, self.classes = rules, classes

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # Unpickling asks before `_rules` is set.
            raise AttributeError(name)
        return getattr(self._rules, name)

    def __dir__(self) -> list[str]:
        return [*dir(self._rules), "classes"]

    def __len__(self) -> int:
        return len(self._rules)

    def __repr__(self) -> str:
        return repr(self._rules)

    def take(self, positions: np.ndarray | Sequence[int]) -> Self:
        return type(self)(self._rules.take(positions), self.classes)

    def to_frame(self) -> pd.DataFrame:
        return self._rules.to_frame().assign(**{"class": self.classes[self._rules.label]})


def original_labels(record: RunRecord, data: Any) -> dict[str, Any]:
    """For each class that a frame or a NetworkX graph held as something other than text, that value."""
    labels: dict[str, Any] = {}
    for report in (dataset.report for dataset in record.datasets):
        classes = list(report.classes)
        values = [v for v in _distinct_values(data, report.target, classes) if not isinstance(v, str)]
        found = zip(match_categories(list(map(text_of, values)), classes), values, strict=True)
        labels |= {classes[label]: value for label, value in found if label >= 0}
    return labels


def _distinct_values(data: Any, target: str, classes: list[str]) -> Sequence[Any]:
    """The distinct values of a frame's column, or of a graph's node attribute."""
    if isinstance(data, pd.DataFrame | nw.DataFrame) and target not in names_of(data):
        return [False, True] if set(classes) == {"false", "true"} else []  # The target is derived.
    if isinstance(data, pd.DataFrame):
        return data.iloc[:, names_of(data).index(target)].dropna().unique().tolist()
    if isinstance(data, nw.DataFrame):
        return data[:, names_of(data).index(target)].drop_nulls().unique().to_list()
    targets = (
        value for _, values in data.nodes(data=True) for key, value in values.items() if str(key) == target
    )
    return list(dict.fromkeys(targets))


def restore_labels(frame: pd.DataFrame, columns: Iterable[str], labels: Mapping[str, Any]) -> pd.DataFrame:
    """Replace, in place, the class names in these columns by their `labels`."""
    for name in columns if labels else ():
        codes, texts = pd.factorize(frame[name])
        frame[name] = pd.Series([labels.get(text, text) for text in texts]).take(codes).array
    return frame
