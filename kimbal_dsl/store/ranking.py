"""Ranking of results by their mean scores."""

from collections.abc import Sequence

from kimbal_dsl.evaluation.metrics import METRICS
from kimbal_dsl.store.record import Result


def mean_score(result: Result, metric: str) -> float | None:
    """The result's mean score on a metric, or None if it has none."""
    return result.metrics[metric].mean if metric in result.metrics else None


def metric_names(results: Sequence[Result]) -> list[str]:
    """The names of the results' metrics, in order of first appearance."""
    return list(dict.fromkeys(name for result in results for name in result.metrics))


def best_results(results: Sequence[Result], metric: str) -> list[Result]:
    """The results that tie for the best mean. Unfinished ones count only if none is finished."""
    scored = [result for result in results if mean_score(result, metric) is not None]
    scored = [result for result in scored if result.status == "done"] or scored
    utilities = [round(METRICS[metric].utility(mean_score(result, metric) or 0), 12) for result in scored]
    best = max(utilities, default=0)
    return [result for result, utility in zip(scored, utilities, strict=True) if utility == best]


def best_result(results: Sequence[Result]) -> Result:
    """The best result on the first metric; of equals, the first."""
    return [*best_results(results, next(iter(metric_names(results)), "")), *results][0]
