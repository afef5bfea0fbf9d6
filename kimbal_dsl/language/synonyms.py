"""Finds a metric by the name that another tool or field gives it."""

import re

from kimbal_dsl.core.errors import suggest
from kimbal_dsl.evaluation.metrics import METRICS


def resolve_metric(word: str) -> str | None:
    """The metric with this name or synonym, whatever the case, punctuation and scikit-learn's `_score`."""
    names = {
        _normalize(synonym): metric.name
        for metric in METRICS.values()
        for synonym in (metric.name, *metric.synonyms)
    }
    key = _normalize(word)
    return names.get(key) or names.get(key.removesuffix("score"))


def suggest_metric(word: str) -> str:
    """The fix for an unknown metric."""
    if _normalize(word) == "gini":
        return "write `auc`: Gini is 2 × `auc` − 1"
    name = resolve_metric(word)
    return f"did you mean `{name}`?" if name else suggest(word, METRICS)


def _normalize(word: str) -> str:
    return re.sub(r"[\W_]", "", word.casefold())
