"""Gives classes back as the objects that they came in as. Within kimbal a class is its text."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import pandas as pd

from kimbal_dsl.io.raw import match_columns, positions
from kimbal_dsl.parsing.spelling import text_of
from kimbal_dsl.rules.table import RuleTable
from kimbal_dsl.store.record import RunRecord


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LabelledRules(RuleTable):
    """An estimator's rules. `classes` are its `classes_`."""

    classes: np.ndarray

    @classmethod
    def of(cls, rules: RuleTable, classes: np.ndarray) -> Self:
        return cls(**{part.name: getattr(rules, part.name) for part in fields(RuleTable)}, classes=classes)

    def to_frame(self) -> pd.DataFrame:
        return super().to_frame().assign(**{"class": self.classes[self.label]})


def given_labels(record: RunRecord, data: Any) -> dict[str, Any]:
    """For each class that a DataFrame or a NetworkX graph held as something other than text, that value."""
    labels: dict[str, Any] = {}
    for report in (dataset.report for dataset in record.datasets):
        values = [value for value in _distinct_values(data, report.target) if not isinstance(value, str)]
        classes = list(report.classes)
        found = zip(positions(list(map(text_of, values)), classes), values, strict=True)
        labels |= {classes[at]: value for at, value in found if at >= 0}
    return labels


def _distinct_values(data: Any, target: str) -> Sequence[Any]:
    if isinstance(data, pd.DataFrame):
        names = list(map(str, data.columns))
        name = match_columns([target], names, "the DataFrame").get(target)
        return [] if name is None else data.iloc[:, names.index(name)].dropna().unique().tolist()
    held = (
        value for _, values in data.nodes(data=True) for key, value in values.items() if str(key) == target
    )
    return list(dict.fromkeys(held))


def with_labels(frame: pd.DataFrame, columns: Iterable[str], labels: Mapping[str, Any]) -> pd.DataFrame:
    for name in columns if labels else ():
        codes, texts = pd.factorize(frame[name])
        frame[name] = pd.Series([labels.get(text, text) for text in texts]).take(codes).array
    return frame
