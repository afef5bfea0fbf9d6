"""Results' figures, and which results lead on them."""

from collections.abc import Sequence

from kimbal_dsl.evaluation.metrics import METRICS
from kimbal_dsl.store.record import Result


def mean_of(result: Result, metric: str) -> float | None:
    return result.metrics[metric].mean if metric in result.metrics else None


def metrics_of(results: Sequence[Result]) -> list[str]:
    return list(dict.fromkeys(name for result in results for name in result.metrics))


def leaders(results: Sequence[Result], metric: str) -> list[Result]:
    """Those with the best mean. Figures from part of the folds count only if no result is whole."""
    scored = [result for result in results if mean_of(result, metric) is not None]
    scored = [result for result in scored if result.status == "done"] or scored
    sign = 1 if scored and METRICS[metric].higher_is_better else -1
    merits = [round(sign * (mean_of(result, metric) or 0), 12) for result in scored]
    best = max(merits, default=0)
    return [result for result, merit in zip(scored, merits, strict=True) if merit == best]


def best_of(results: Sequence[Result]) -> Result:
    """The best on the first metric; of equals, the first."""
    return [*leaders(results, next(iter(metrics_of(results)), "")), *results][0]
